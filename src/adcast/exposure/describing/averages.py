"""Averages that leave out NaN, and are NaN where nothing is left."""

import numpy as np

from adcast.core.arrays import Array, Doubles


@np.errstate(invalid="ignore")
def known_median(values: Doubles) -> Doubles:
    """Of each row."""
    ordered = np.sort(values, axis=1)
    count = (~np.isnan(values)).sum(axis=1, keepdims=True)
    return np.take_along_axis(ordered, np.hstack(((count - 1) // 2, count // 2)), axis=1).mean(axis=1)


@np.errstate(invalid="ignore")
def known_mean(values: Array, axis: int, keepdims: bool = False) -> Array:
    """As np.nanmean, whose warnings cannot be silenced for one thread."""
    return np.nansum(values, axis, keepdims=keepdims) / (~np.isnan(values)).sum(axis, keepdims=keepdims)


@np.errstate(invalid="ignore")
def fading_mean(values: Array, half_life: float) -> Doubles:
    """Of each row, whose columns count for half as much every `half_life`."""
    weights = 0.5 ** (np.arange(values.shape[1]) / half_life)
    return np.nan_to_num(values) @ weights / (~np.isnan(values) @ weights)
