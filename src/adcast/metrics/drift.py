"""How far one sample's distribution lies from another's."""

import numpy as np

from adcast.core.arrays import Array

_BINS = 10  # quantiles of a number
# A category has a bin of its own if it is among the most frequent, and has enough rows. The others share one.
_FREQUENT = 30
_FEWEST_FOR_A_BIN = 15
_PRIOR_ROWS = 0.1  # in every bin, so that none is empty
_CHANCE_DEVIATIONS = 3  # the index is forgiven up to this many standard deviations above its mean by chance


def number_drift(before: Array, after: Array) -> float:
    """The stability index over the quantiles of `before`, with a bin for missing values."""
    known = before[~np.isnan(before)]
    edges = np.unique(np.quantile(known, np.arange(1, _BINS) / _BINS, method="lower")) if len(known) else known

    def bins(values: Array) -> Array:
        # A value that is an edge, as a frequent one is, has a bin of its own.
        places = np.searchsorted(edges, values) + np.searchsorted(edges, values, "right")
        return np.where(np.isnan(values), 0, 1 + places)

    return _stability_index(bins(before), bins(after))


def category_drift(before: Array, after: Array) -> float:
    """The stability index over the frequent keys of `before`, with a bin for the missing key."""
    values, counts = np.unique(before, return_counts=True)
    frequent = np.argsort(-counts)[:_FREQUENT]
    kept = np.union1d(values[frequent[counts[frequent] >= _FEWEST_FOR_A_BIN]], np.zeros(1, values.dtype))

    def bins(keys: Array) -> Array:
        return np.where(np.isin(keys, kept), 1 + np.searchsorted(kept, keys), 0)

    return _stability_index(bins(before), bins(after))


def _stability_index(before: Array, after: Array) -> float:
    """The population stability index, less what chance alone would seldom pass."""
    if not (len(before) and len(after)):
        return 0.0
    size = int(max(before.max(), after.max())) + 1
    counts = np.array([np.bincount(part, minlength=size) for part in (before, after)])
    counts = counts[:, counts.any(axis=0)]
    # Each sample also gets one row that is spread as both together are.
    smoothed = counts + counts.sum(axis=0) / counts.sum() + _PRIOR_ROWS
    old, new = smoothed / (counts.sum(axis=1, keepdims=True) + 1 + _PRIOR_ROWS * counts.shape[1])
    # By chance alone, the index is a scaled chi-squared variable.
    freedom = len(old) - 1
    chance = (freedom + _CHANCE_DEVIATIONS * np.sqrt(2 * freedom)) * (1 / len(before) + 1 / len(after))
    return max(float(((new - old) * np.log(new / old)).sum() - chance), 0.0)
