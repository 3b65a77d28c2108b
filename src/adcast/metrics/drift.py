"""How far one sample's distribution lies from another's."""

import numpy as np

from adcast.core.arrays import Array

_BINS, _FREQUENT, _FEWEST_FOR_A_BIN = 10, 30, 15


def number_drift(before: Array, after: Array) -> float:
    known = before[~np.isnan(before)]
    edges = np.unique(np.quantile(known, np.arange(1, _BINS) / _BINS, method="lower")) if len(known) else known

    def bins(values: Array) -> Array:
        # A value that is an edge, as a frequent one is, has a bin of its own.
        return np.where(
            np.isnan(values), 0, 1 + np.searchsorted(edges, values) + np.searchsorted(edges, values, "right")
        )

    return _stability_index(bins(before), bins(after))


def category_drift(before: Array, after: Array) -> float:
    values, counts = np.unique(before, return_counts=True)
    frequent = np.argsort(-counts)[:_FREQUENT]
    kept = np.union1d(values[frequent[counts[frequent] >= _FEWEST_FOR_A_BIN]], np.zeros(1, values.dtype))
    return _stability_index(*(np.isin(part, kept) * (1 + np.searchsorted(kept, part)) for part in (before, after)))


def _stability_index(before: Array, after: Array) -> float:
    """The population stability index, less what chance alone would seldom pass."""
    if not (len(before) and len(after)):
        return 0.0
    size = int(max(before.max(), after.max())) + 1
    counts = np.array([np.bincount(part, minlength=size) for part in (before, after)])
    counts = counts[:, counts.any(axis=0)]
    old, new = (counts + counts.sum(axis=0) / counts.sum() + 0.1) / (
        counts.sum(axis=1, keepdims=True) + 1 + 0.1 * len(counts.T)
    )
    freedom = len(old) - 1
    chance = (freedom + 3 * np.sqrt(2 * freedom)) * (1 / len(before) + 1 / len(after))
    return max(float(((new - old) * np.log(new / old)).sum() - chance), 0.0)
