"""Scoring several labels. Their scorers hold one set of features, and may hold parts of one network."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from adcast.core.arrays import Doubles
from adcast.core.compute import threads
from adcast.core.rows import Rows
from adcast.core.saved import saved, written_once
from adcast.scoring.plan import Plan
from adcast.scoring.presentation import NegativeSampling, Standardisation
from adcast.scoring.record import Record
from adcast.scoring.scorer import BLOCK_ROWS, Done, Scorer

written_once("features", "view", "mmoe")


@saved("outcome")
@dataclass(frozen=True)
class Outcome:
    """What a model holds for each label. Scoring needs only the scorer; the rest is for `update` and `train --like`."""

    scorer: Scorer
    record: Record
    plan: Plan
    standardisation: Standardisation
    sampling: NegativeSampling
    waiting: Rows | None = None  # of small updates, with their features, until they are enough to calibrate on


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
        done: Done = {}
        return np.column_stack([scorer.scores(extended, done) for scorer in self.each])


def linked(outcomes: Sequence[Outcome]) -> list[Outcome]:
    """With each scorer holding the present scorers of the labels that it follows. One alone keeps those that it has."""
    if len(outcomes) == 1:
        return list(outcomes)
    scorers: dict[int, Scorer] = {}

    def scorer_of(place: int) -> Scorer:
        if place not in scorers:
            own = outcomes[place].scorer
            scorers[place] = replace(own, leaders=tuple(map(scorer_of, own.follows)))
        return scorers[place]

    return [replace(outcome, scorer=scorer_of(place)) for place, outcome in enumerate(outcomes)]
