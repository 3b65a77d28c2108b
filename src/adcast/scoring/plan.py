"""What to fit: features, and the models that may become members. A model keeps its plan for `train --like`."""

from dataclasses import dataclass, field

from adcast.core.options import DenseEncoding, IdEncoding, Options
from adcast.core.rows import Layout
from adcast.core.saved import saved
from adcast.features.base import Feature


@saved("candidate")
@dataclass(frozen=True)
class Candidate:
    name: str
    model: str
    options: Options
    id_columns: Layout  # for each view, if the model reads it
    dense_columns: Layout
    cost: float = 1.0  # its claim on a time limit, against the other candidates'
    on_trial: bool = False  # where a full fit is dear, it gets one only if cheap fits add to the blend

    @property
    def columns(self) -> set[str]:
        """Those that the model reads."""
        views = (IdEncoding, self.id_columns), (DenseEncoding, self.dense_columns)
        return {name for kind, layout in views if isinstance(self.options, kind) for name in layout.names}


@saved("plan")
@dataclass(frozen=True)
class Plan:
    features: list[Feature]  # not fitted yet
    candidates: list[Candidate]
    choices: list[str] = field(default_factory=list)  # what was decided for the user, in words
    negatives: float | None = None  # the share of negative rows to train on
