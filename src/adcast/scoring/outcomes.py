"""Scoring several labels. Their scorers hold one set of features, and may hold parts of one network."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from adcast.core.arrays import Array, Doubles, Floats
from adcast.core.compute import threads
from adcast.core.rows import Rows
from adcast.core.saved import saved, written_once
from adcast.models.joint import Output
from adcast.scoring.plan import Plan
from adcast.scoring.presentation import NegativeSampling, Standardisation
from adcast.scoring.record import Record
from adcast.scoring.scorer import BLOCK_ROWS, Scorer

written_once("features", "view", "mmoe")


@saved("outcome")
@dataclass(frozen=True)
class Outcome:
    """What a model holds for each label. These are fields of the model itself for the first."""

    scorer: Scorer
    record: Record
    plan: Plan
    standardisation: Standardisation
    sampling: NegativeSampling
    waiting: Rows | None = None


@dataclass(frozen=True)
class Scorers:
    """Rows to (rows, labels). Features are made once, and a network that serves several labels runs once."""

    each: Sequence[Scorer]

    def __call__(self, rows: Rows) -> Doubles:
        if len(self.each) == 1:
            return self.each[0](rows)[:, None]
        if len(rows) > BLOCK_ROWS:
            return np.concatenate(threads.each(self, rows.chunks(BLOCK_ROWS)))
        extended = self.each[0].extended(rows)
        shared: dict[int, Floats] = {}
        return np.column_stack([scorer.calibration(_raw(scorer, extended, shared)) for scorer in self.each])


def _raw(scorer: Scorer, extended: Rows, shared: dict[int, Floats]) -> Array:
    """As `Scorer.raw`. `shared` keeps the scores of each network of several labels, by its identity."""
    if not any(isinstance(member.model, Output) for member in scorer.members):
        return scorer.raw(extended)
    raw = np.zeros(len(extended))
    batches = {}
    for member in scorer.members:
        model, view = member.model, scorer.views[member.view]
        if isinstance(model, Output):
            if id(model.network) not in shared:
                shared[id(model.network)] = model.network.predict(view.encode(extended))
            scores = model.among(shared[id(model.network)])
        else:
            if member.view not in batches:
                batches[member.view] = view.encode(extended)
            scores = model.predict(batches[member.view])
        raw += member.weight * scores.astype(np.float64)
    return raw
