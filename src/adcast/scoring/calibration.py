"""From raw scores to what the user gets: probabilities, or amounts in the label's own unit."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from adcast.core.arrays import Array, Doubles, contiguous
from adcast.core.compute.kernel import kernel
from adcast.core.key_table import KeyTable
from adcast.core.replay.tracing import entries
from adcast.core.rows import Rows
from adcast.core.saved import saved
from adcast.core.schema import Objective
from adcast.features.clock import local_times

_HOUR, _DAY, _WEEK = 3600, 86_400, 7 * 86_400
_FIRST_SATURDAY = 2 * 86_400  # 3 January 1970


@saved("calibration")
@dataclass(frozen=True)
class Calibration:
    """score = link(slope x raw + shift). The link is the sigmoid for clicks, and keeps amounts within `bounds`."""

    objective: Objective
    slope: float = 1.0  # zero in a model of the base rate
    shift: float = 0.0
    bounds: tuple[float, float] | None = None  # the least and the greatest amount among the labels that were learned

    def __call__(self, raw: Array) -> Doubles:
        return _calibrated(contiguous(raw, np.float64), self._terms, self.objective == "binary")

    def line(self, raw: Array) -> Doubles:
        """The scores, or for clicks their log-odds."""
        return _calibrated(contiguous(raw, np.float64), self._terms, False)

    def shifted(self, change: float) -> "Calibration":
        return replace(self, shift=self.shift + change)

    def widened(self, labels: Array) -> "Calibration":
        """With bounds that hold these further labels too."""
        if self.bounds is None:
            return self
        low, high = self.bounds
        return replace(self, bounds=(float(labels.min(initial=low)), float(labels.max(initial=high))))

    @cached_property
    def _terms(self) -> Doubles:
        return np.array([self.slope, self.shift, *(self.bounds or (-math.inf, math.inf))], np.float64)


@kernel
def _calibrated(raw: Doubles, terms: Doubles, sigmoid: bool) -> Doubles:
    slope, shift, low, high = terms
    scores = np.empty(len(raw))
    for row in range(len(raw)):
        line = slope * raw[row] + shift
        scores[row] = 1 / (1 + np.exp(-line)) if sigmoid else min(max(line, low), high)
    return scores


@saved("weekend")
@dataclass(frozen=True)
class Weekend:
    """Adds `shift` to the raw score of each row whose time falls on a weekend."""

    column: str
    timezone: str
    hours_late: int = 0  # how long after the start of Saturday it begins, as in a log that is kept in another zone
    days: int = 2
    shift: float = 0.0

    def __call__(self, rows: Rows) -> Doubles:
        return self.shift * self.holds(rows.number_column(self.column))

    def holds(self, times: Doubles) -> Array:
        since_a_start = local_times(times, self.timezone) - _FIRST_SATURDAY - self.hours_late * _HOUR
        return np.mod(since_a_start, _WEEK) < self.days * _DAY


@saved("segment_shifts")
@dataclass(frozen=True)
class SegmentShifts:
    """Adds to each row's raw score the shift of its value in a column, such as its advertiser's."""

    column: str
    table: KeyTable
    shifts: Doubles  # one for each key of the table, and then a zero, which is where an absent key's row points

    def __call__(self, rows: Rows) -> Doubles:
        return entries(self.shifts, self.table.find(rows.key_column(self.column)))
