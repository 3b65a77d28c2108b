"""Whether values differ by a column beyond chance: a one-way analysis of variance, as a z-score."""

import math

import numpy as np

from adcast.core.arrays import Array, Doubles, Indices
from adcast.metrics.scores import mean

_BINS = 10  # of a number


def spread_between(groups: Indices, values: Doubles) -> float:
    """How far the groups' means differ beyond chance, in standard errors. It allows for values with long tails."""
    if not np.ptp(values):
        return 0.0
    standard, sizes = (values - values.mean()) / values.std(), np.bincount(groups)
    count, rows = len(sizes), len(values)
    between = np.sum(np.bincount(groups, standard) ** 2 / sizes)
    kurtosis = max(mean(standard**4) - 3, 0)
    variance = 2 * (count - 1) * (1 - count / rows) + kurtosis * (np.sum(1 / sizes) - count**2 / rows)
    return float(between - (count - 1) * rows / (rows - 1)) / math.sqrt(variance + 2)


def binned(numbers: Array) -> Indices:
    """By quantile. Missing numbers sort last, and so share a bin."""
    return np.searchsorted(np.sort(numbers), numbers) * _BINS // len(numbers)


def codes(values: Array) -> Indices:
    return np.unique(values, return_inverse=True)[1]
