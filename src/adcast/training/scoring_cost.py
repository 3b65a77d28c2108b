"""What it costs to score one row with some of the candidates, and whether they are worth it."""

import math
import statistics
import timeit
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from adcast.core.rows import Rows
from adcast.training.fitting import Fit
from adcast.training.folds import Folds

# auto takes a blend that is twice as slow only if its loss is this much lower: about 0.001 of AUC.
_LOSS_FOR_A_DOUBLING = 0.001
_SHARED_MICROSECONDS = 60  # parsing, features and views, on the machine that `Model.microseconds` stands for

_SECONDS_TO_PARSE_A_COLUMN = 0.7e-6  # of a dict
_SLOWER_IN_TURN = 1.7  # than each step over and over, since the steps push each other out of the cache
_TIMINGS = 31


def penalty(fits: Sequence[Fit], copies: int) -> float:
    """A factor on a blend's loss for its cost. That is reckoned, not timed, so that a seed repeats the choice."""
    members = copies * sum(fit.model.microseconds(fit.view.space) for fit in fits)
    return 1 + _LOSS_FOR_A_DOUBLING * math.log2(1 + members / _SHARED_MICROSECONDS)


@dataclass(frozen=True)
class Timings:
    """Seconds for one row, on this machine."""

    shared: float
    members: list[float]

    @classmethod
    def of(cls, fits: Sequence[Fit], folds: Folds, copies: int) -> "Timings":
        row = next(iter(folds.dataset.rows)).take(slice(1))
        shared = _seconds(lambda: folds.features.extend(row)) + _SECONDS_TO_PARSE_A_COLUMN * len(row.layout.names)
        return cls(shared, [copies * _seconds_to_score(fit, folds.features.extend(row)) for fit in fits])

    def with_members(self, places: Sequence[int]) -> float:
        return _SLOWER_IN_TURN * (self.shared + sum(self.members[place] for place in places))


def _seconds_to_score(fit: Fit, row: Rows) -> float:
    fit.model.prepare()
    return _seconds(lambda: fit.model.predict(fit.view.encode(row)))


def _seconds(work: Callable[[], object]) -> float:
    return statistics.median(timeit.repeat(work, number=1, repeat=_TIMINGS))
