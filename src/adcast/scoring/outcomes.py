"""What a model holds for each label, and multi-task scoring: the labels' scorers share one set of features."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from adcast.core.arrays import Doubles
from adcast.core.compute import threads
from adcast.core.findings import Finding
from adcast.core.rows import Rows
from adcast.core.saved import saved, written_once
from adcast.scoring.plan import Plan
from adcast.scoring.presentation import NegativeSampling, Standardisation
from adcast.scoring.scorer import BLOCK_ROWS, Done, Scorer

written_once("features", "view", "mmoe")


@saved("record")
@dataclass(frozen=True)
class Record:
    model: str
    rows: int
    seconds: float = 0.0
    held_out: str | None = None  # which rows validated it, in words
    validation: dict[str, Any] = field(default_factory=dict)
    members: list[dict[str, Any]] = field(default_factory=list)  # name, weight, held-out metrics, history
    options: dict[str, Any] = field(default_factory=dict)  # the settings that `train --like` repeats
    updates: list[dict[str, Any]] = field(default_factory=list)  # rows, metrics before learning, frozen members
    fingerprints: list[str] = field(default_factory=list)  # of the files that it has learned from
    tradeoff: list[dict[str, Any]] = field(default_factory=list)  # sets of members: microseconds and held-out metrics
    latest_time: float | None = None  # of the rows that it has learned from
    findings: list[Finding] = field(default_factory=list)  # the notes, warnings and choices of its training

    @property
    def choices(self) -> list[str]:
        return [finding.message for finding in self.findings if finding.level == "choice"]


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
