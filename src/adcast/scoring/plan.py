"""What to fit: features, and the models that may become members."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from adcast.core.compute import memory
from adcast.core.errors import AdcastError, quoted, suggestion
from adcast.core.options import DenseEncoding, IdEncoding, Options
from adcast.core.rows import Layout
from adcast.core.saved import saved
from adcast.core.schema import Objective
from adcast.features.base import Feature
from adcast.models.base import Model
from adcast.models.registry import MODEL_NAMES, model_class
from adcast.pipeline.settings import Settings

_UNASKED = IdEncoding().model_dump(include={"min_count", "max_ids", "hash_bits"}).items()
_FEWEST_IDS = 1000


@saved("candidate")
@dataclass
class Candidate:
    name: str
    model: str
    options: Options
    id_columns: Layout  # for each view, if the model reads it
    dense_columns: Layout
    cost: float = 1.0  # its claim on a time limit, against the other candidates'
    on_trial: bool = False  # it gets the other folds only if it earns a good weight on the first

    @property
    def columns(self) -> set[str]:
        views = (IdEncoding, self.id_columns), (DenseEncoding, self.dense_columns)
        return {name for kind, layout in views if isinstance(self.options, kind) for name in layout.names}


@saved("plan")
@dataclass
class Plan:
    features: list[Feature]  # not fitted yet
    candidates: list[Candidate]
    choices: list[str] = field(default_factory=list)
    negatives: float | None = None


def model_named(name: str, objective: Objective) -> type[Model]:
    if name not in MODEL_NAMES:
        raise AdcastError(f"there is no model {quoted(name)}; {suggestion(name, ['auto', 'blend', *MODEL_NAMES])}")
    if objective not in model_class(name).objectives:
        raise AdcastError(f"{name} has no {objective} objective; lightgbm and the networks do")
    return model_class(name)


def options_for(names: Sequence[str], given: Mapping[str, Any], objective: Objective) -> dict[str, Options]:
    """Each model's options. A plain one goes to every model that has it, and `ffm.dim` to ffm alone."""
    if not names:
        raise AdcastError("a blend needs members, such as --set members=ffm,lightgbm")
    kinds = {name: model_named(name, objective).options_type for name in names}
    known = {option for kind in kinds.values() for option in kind.model_fields}
    for option, value in given.items():
        if option not in known and not (option in kinds and isinstance(value, Mapping)):
            hint = suggestion(option, [*sorted(known), *Settings.model_fields])
            raise AdcastError(f"{' and '.join(kinds)} training has no option {quoted(option)}; {hint}")
    return {
        name: kind.parse({key: given[key] for key in given if key in kind.model_fields} | given.get(name, {}), name)
        for name, kind in kinds.items()
    }


def within_memory(plan: Plan, copies: int) -> Plan:
    """With no more ids than fit in half the budget, unless the user has said how many to keep."""

    def is_free(options: Options) -> bool:
        return isinstance(options, IdEncoding) and all(getattr(options, name) == value for name, value in _UNASKED)

    free = [one for one in plan.candidates if is_free(one.options)]
    size = sum(model_class(one.model)(one.options).bytes_per_id(len(one.id_columns.names)) for one in free)
    most = min(max(memory.budget() // max(2 * copies * size, 1), _FEWEST_IDS), IdEncoding().max_ids)
    capped = [replace(one, options=one.options.but(max_ids=most)) if one in free else one for one in plan.candidates]
    return replace(plan, candidates=capped)
