"""The level of a model's scores: the shift that makes their mean that of the labels, as they are now.

The latest rows alone are too few to tell a rate within a few percent, and all rows together miss a change. So the level
comes from the longest stretch of latest rows in which it did not change.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from adcast.core.arrays import Array, Doubles
from adcast.core.keys import draws
from adcast.core.rows import Rows, Scored
from adcast.core.stream import Stream
from adcast.data.dataset import Dataset
from adcast.scoring.calibration import Calibration
from adcast.scoring.scorer import Scorer
from adcast.training.calibration.line import FIXED, FREE, Spreads, curvatures, fitted_line

_MOST_OF_A_KIND = 100_000  # rows with a label of zero, and with another: enough to tell a mean within half a percent
_SAMPLE_SALT = -4  # keeps these draws apart from others of the same rows
_BLOCKS = 200  # a change is placed within half a percent of the rows
_FEWEST_IN_A_BLOCK = 50
_SHORTEST_STRETCH = 0.02  # of the rows
_BLOCKS_IN_A_STRETCH = round(_SHORTEST_STRETCH * _BLOCKS)
_SIGNIFICANT = 4.0  # standard errors: so many, since a change is looked for at every block
_FEWEST_PAIRS = 10  # with fewer, a dispersion cannot be told from a change
_ERROR_OF_DISPERSION = 2.5  # its relative standard error, times the root of the pairs: so much is put down to chance
_ABOVE_ZERO = 1e-30  # for a block whose rows all have no weight
_MEDIAN_SQUARE = 0.455  # of a standard normal variable


@dataclass(frozen=True)
class Sample:
    """Raw scores beside their labels. Weights make up for the rows that were not sampled."""

    raw: Scored
    times: Doubles | None = None


def sample_scores(scorer: Scorer, extended: Stream[Rows], dataset: Dataset, mean_weight: float) -> Sample:
    """Of the dataset's rows, which come with features that do not leak, and are scored as if they came next."""
    others = int(np.count_nonzero(dataset.labels))
    shares = _MOST_OF_A_KIND / np.maximum([len(dataset) - others, others], _MOST_OF_A_KIND)

    def chances(index: Array) -> Doubles:
        return shares[(dataset.labels[index] != 0).astype(np.int8)]

    time, latest = dataset.schema.time, dataset.latest_time
    raw, indices = [], []
    for rows in extended.where(lambda rows: draws(rows.index, _SAMPLE_SALT) < chances(rows.index)):
        raw.append(scorer.raw(rows if time is None or latest is None else _at(rows, time, latest)))
        indices.append(rows.index)
    index = np.concatenate(indices)
    weights = dataset.weights[index] / mean_weight / chances(index)
    return Sample(Scored(np.concatenate(raw), dataset.labels[index], weights), dataset.times[index] if time else None)


def levelled(start: Calibration, sample: Sample, spreads: Spreads = FREE, noise: float = 0.0) -> Calibration:
    """`start`, shifted to the level of the sample's latest steady stretch."""
    raw = sample.raw
    if sample.times is not None:
        overall = fitted_line(start, raw, FIXED, FREE)
        raw = raw.take(np.flatnonzero(_since_last_change(overall, raw, np.nan_to_num(sample.times, nan=-np.inf))))
    return fitted_line(start, raw, FIXED, spreads, noise)


def _at(rows: Rows, column: str, time: float) -> Rows:
    """Trees that read the time give every later row what they give the latest, whether that is a trend or noise."""
    numbers = rows.numbers.copy()
    numbers[:, rows.layout.numbers.index(column)] = time
    return replace(rows, numbers=numbers)


def _since_last_change(calibration: Calibration, raw: Scored, times: Doubles) -> Array:
    """Which rows follow the last change in how far labels lie from scores, by binary segmentation over blocks."""
    count = max(min(_BLOCKS, len(raw) // _FEWEST_IN_A_BLOCK), 1)
    starts = np.unique(np.quantile(times, np.arange(count) / count, method="lower"))
    blocks = np.searchsorted(starts, times, side="right") - 1
    totals = _Totals.by_block(calibration, raw, blocks)
    threshold = _SIGNIFICANT * math.sqrt(
        _dispersion(_Totals.by_block(calibration, raw, blocks // _BLOCKS_IN_A_STRETCH))
    )
    last_start = len(starts) - math.ceil(_SHORTEST_STRETCH * len(starts))
    first = 0
    while first < last_start:
        before, after = totals.on_either_side(first, last_start)
        squared_gaps = (before.shifts - after.shifts) ** 2
        likeliest = int(np.argmax(squared_gaps / (1 / before.curvatures + 1 / after.curvatures)))
        if not squared_gaps[likeliest] > threshold**2 * (before.variances + after.variances)[likeliest]:
            break
        first += likeliest + 1
    return blocks >= first


@dataclass(frozen=True)
class _Totals:
    """Sums over each of several sets of rows."""

    residuals: Array
    curvatures: Array
    expected_squares: Array  # of the residuals, if the rows were like all rows
    squares: Array

    @classmethod
    def by_block(cls, calibration: Calibration, raw: Scored, blocks: Array) -> "_Totals":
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

    def on_either_side(self, first: int, last_start: int) -> tuple["_Totals", "_Totals"]:
        """For each cut before a block from `first + 1` to `last_start`: the sums from `first` to it, and after it."""
        parts = np.array([self.residuals, self.curvatures, self.expected_squares, self.squares])
        before = parts[:, first:last_start].cumsum(axis=1)
        from_each_on = parts[:, ::-1].cumsum(axis=1)[:, ::-1]
        return _Totals(*before), _Totals(*from_each_on[:, first + 1 : last_start + 1])


def _dispersion(stretches: _Totals) -> float:
    """How many times more than chance neighbouring stretches differ, as the hours and days of a real log do."""
    pairs = len(stretches.shifts) - 1
    if pairs < _FEWEST_PAIRS:
        return 1.0
    squares = np.diff(stretches.shifts) ** 2 / (stretches.variances[1:] + stretches.variances[:-1])
    measured = float(np.median(squares)) / _MEDIAN_SQUARE
    return max(measured / (1 + _ERROR_OF_DISPERSION / math.sqrt(pairs)), 1.0)
