"""Which rows are held out: stratified folds for cross-validation, or the latest rows."""

import numpy as np

from adcast.core.arrays import Array, Doubles

_MOST_TO_STRATIFY = 4_000_000  # past this, chance shares them out as well
_FINE_FOLDS = 1000


def random_folds(labels: Array, count: int, seed: int) -> Array:
    """A fold for each row. Folds get equal shares of each label, so that rare positives reach all."""
    if len(labels) > _MOST_TO_STRATIFY:
        return np.random.default_rng(seed).integers(count, size=len(labels), dtype=np.int16)
    shuffled = np.random.default_rng(seed).permutation(len(labels))
    folds = np.empty(len(labels), np.int16)
    folds[shuffled[np.argsort(labels[shuffled], kind="stable")]] = np.arange(len(labels)) % count
    return folds


def random_share(labels: Array, share: float, seed: int) -> Array:
    """That share of the rows of each label. Folds are dealt in turn, so evenly spaced ones make it up."""
    folds = np.arange(_FINE_FOLDS)
    return (np.ceil((folds + 1) * share) > np.ceil(folds * share))[random_folds(labels, _FINE_FOLDS, seed)]


def latest(times: Doubles, share: float) -> Array | None:
    """About the latest `share` of the rows, never parting equal times. None if the times cannot be cut."""
    known = times[~np.isnan(times)]
    if not len(known):
        return None
    cut = np.quantile(known, 1 - share, method="lower")
    best = min((times > cut, times >= cut), key=lambda held: abs(np.log((held.mean() + 1e-9) / share)))
    return best if 0 < best.mean() <= 0.75 else None
