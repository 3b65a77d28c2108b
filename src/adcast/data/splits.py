"""Which rows are held out."""

import numpy as np

from adcast.core.arrays import Array, Doubles

_MOST_TO_STRATIFY = 4_000_000  # past this, chance shares them out as well


def random_folds(labels: Array, count: int, seed: int) -> Array:
    """A fold for each row. Folds get equal shares of each label, so that rare positives reach all."""
    if len(labels) > _MOST_TO_STRATIFY:
        return np.random.default_rng(seed).integers(count, size=len(labels), dtype=np.int16)
    shuffled = np.random.default_rng(seed).permutation(len(labels))
    folds = np.empty(len(labels), np.int16)
    folds[shuffled[np.argsort(labels[shuffled], kind="stable")]] = np.arange(len(labels)) % count
    return folds


def latest(times: Doubles, share: float) -> Array | None:
    """About the latest `share` of the rows, never parting equal times. None if the times cannot be cut."""
    known = times[~np.isnan(times)]
    if not len(known):
        return None
    cut = np.quantile(known, 1 - share, method="lower")
    best = min((times > cut, times >= cut), key=lambda held: abs(np.log((held.mean() + 1e-9) / share)))
    return best if 0 < best.mean() <= 0.75 else None
