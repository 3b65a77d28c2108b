"""Whether one column decides another, as an ad does its advertiser."""

import numpy as np

from adcast.core.arrays import Keys

_FEWEST_PAIRS = 10
_MOST_EXCEPTIONS = 0.02  # against the share of all pairs of rows that differ


def decides(first: Keys, second: Keys) -> bool:
    """Whether rows that agree in the first column all but always agree in the second."""
    order = np.argsort(first, kind="stable")
    repeats = np.flatnonzero(first[order][1:] == first[order][:-1])
    if len(repeats) < _FEWEST_PAIRS:
        return False
    shares = np.unique(second, return_counts=True)[1] / len(second)
    differing = np.mean(second[order[repeats]] != second[order[repeats + 1]])
    return bool(differing <= _MOST_EXCEPTIONS * (1 - shares @ shares))
