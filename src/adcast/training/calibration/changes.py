"""Finding the latest stretch of rows in which labels kept one level against their scores."""

import math
from dataclasses import dataclass

import numpy as np

from adcast.core.arrays import Array, Doubles, Indices
from adcast.core.rows import Scored
from adcast.scoring.calibration import Calibration
from adcast.training.calibration.line import curvatures

_BLOCKS = 200  # a change is placed within half a percent of the rows
_FEWEST_IN_A_BLOCK = 50
_SHORTEST_STRETCH = 0.04  # of the rows; a shorter one says little of tomorrow
_SIGNIFICANT = 4.0  # standard errors: so many, since a change is looked for at every block
_ABOVE_ZERO = 1e-30  # for a block whose rows all have no weight
_DAY = 86_400
_NEARLY_A_DAY = 0.9 * _DAY

# To measure how far a real log wanders beyond chance.
_BLOCKS_TO_COMPARE = 4  # at a time, with the next so many
_FEWEST_PAIRS = 10  # with fewer, wandering cannot be told from a change
_ERROR_OF_DISPERSION = 2.5  # its relative standard error, times the root of the pairs: so much is put down to chance
_MEDIAN_SQUARE = 0.455  # of a standard normal variable


def since_last_change(calibration: Calibration, raw: Scored, times: Doubles, in_seconds: bool) -> Array:
    """Which rows follow the last change, found by binary segmentation over blocks. All, if there was none."""
    blocks = _blocks(times)
    count = int(blocks.max()) + 1
    totals = Totals.by_block(calibration, raw, blocks)
    threshold = _SIGNIFICANT**2 * dispersion_of(calibration, raw, times)
    last_start = count - math.ceil(_SHORTEST_STRETCH * count)
    first = 0
    while first < last_start:
        before, after = totals.on_either_side(first, last_start)
        squared_gaps = (before.shifts - after.shifts) ** 2
        likeliest = int(np.argmax(squared_gaps / (1 / before.curvatures + 1 / after.curvatures)))
        if not squared_gaps[likeliest] > threshold * (before.variances + after.variances)[likeliest]:
            break
        cut = first + likeliest + 1
        if in_seconds and _is_the_time_of_day(calibration, raw, times, blocks >= first, blocks >= cut, threshold):
            break
        first = cut
    return blocks >= first


def _blocks(times: Doubles) -> Indices:
    """Numbered in the order of time, each with about as many rows."""
    count = max(min(_BLOCKS, len(times) // _FEWEST_IN_A_BLOCK), 1)
    starts = np.unique(np.quantile(times, np.arange(count) / count, method="lower"))
    return np.searchsorted(starts, times, side="right") - 1


def _is_the_time_of_day(
    calibration: Calibration, raw: Scored, times: Doubles, among: Array, latest: Array, threshold: float
) -> bool:
    """Whether the latest rows span less than a day, and are no different from the same hours of earlier days."""
    start, span = times[latest].min(), np.ptp(times[latest])
    same_hours = among & ~latest & ((times - start) % _DAY <= span)
    if span >= _DAY:
        return False
    if same_hours.sum() < latest.sum() / 2:  # nothing to compare with, so a whole day is not cut into
        return bool(np.ptp(times[among]) >= _NEARLY_A_DAY)
    totals = Totals.by_block(calibration, raw, np.select([latest, same_hours], [0, 1], 2))
    return bool((totals.shifts[0] - totals.shifts[1]) ** 2 <= threshold * totals.variances[:2].sum())


@dataclass(frozen=True)
class Totals:
    """Sums over each of several sets of rows."""

    residuals: Array
    curvatures: Array
    expected_squares: Array  # of the residuals, if the rows were like all rows
    squares: Array

    @classmethod
    def by_block(cls, calibration: Calibration, raw: Scored, blocks: Array) -> "Totals":
        scores = calibration(raw.scores)
        residuals = raw.weights * (raw.labels - scores)
        slopes = np.bincount(blocks, raw.weights * curvatures(calibration, scores)) + _ABOVE_ZERO
        squares = np.bincount(blocks, residuals**2) + _ABOVE_ZERO
        return cls(np.bincount(blocks, residuals), slopes, slopes * squares.sum() / slopes.sum(), squares)

    @property
    def shifts(self) -> Array:
        """About the best for each set."""
        return self.residuals / self.curvatures

    @property
    def variances(self) -> Array:
        """Of those shifts. By the larger measure, neither one huge amount nor a lull in them passes for a change."""
        return np.maximum(self.expected_squares, self.squares) / self.curvatures**2

    def on_either_side(self, first: int, last_start: int) -> tuple["Totals", "Totals"]:
        """For each cut before a block from `first + 1` to `last_start`: the sums from `first` to it, and after it."""
        parts = np.array([self.residuals, self.curvatures, self.expected_squares, self.squares])
        before = parts[:, first:last_start].cumsum(axis=1)
        from_each_on = parts[:, ::-1].cumsum(axis=1)[:, ::-1]
        return Totals(*before), Totals(*from_each_on[:, first + 1 : last_start + 1])


def dispersion_of(calibration: Calibration, raw: Scored, times: Doubles) -> float:
    """How many times more than chance neighbouring stretches differ, as the hours and days of a real log do."""
    stretches = Totals.by_block(calibration, raw, _blocks(times) // _BLOCKS_TO_COMPARE)
    pairs = len(stretches.shifts) - 1
    if pairs < _FEWEST_PAIRS:
        return 1.0
    squares = np.diff(stretches.shifts) ** 2 / (stretches.variances[1:] + stretches.variances[:-1])
    measured = float(np.median(squares)) / _MEDIAN_SQUARE
    return max(measured / (1 + _ERROR_OF_DISPERSION / math.sqrt(pairs)), 1.0)
