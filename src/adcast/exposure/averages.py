"""Averages that leave out NaN, and are NaN where nothing is left."""

import numpy as np

from adcast.core.arrays import Array, Doubles

_CALM_GAIN = 0.15  # the share of an ordinary surprise that a level follows
_JUMP = 5  # a surprise of this many typical ones is followed over half way
_FIRST_SURPRISE = 0.15  # the typical one, until values show their own
_SURPRISE_GAIN = 0.1
_LARGEST_SURPRISE = 3  # times the typical, that counts toward it; a jump is not noise
_LEAST_SURPRISE = 0.005
_DEVIATION_OF_MEDIAN_SIZE = 1.4826  # for a normal variable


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


def jumping_mean(logs: Doubles) -> Doubles:
    """Of each row, latest first: a level that smooths over the row's typical noise, but follows a jump at once."""
    level = np.full(len(logs), np.nan)
    typical = np.full(len(logs), _FIRST_SURPRISE)
    for values in logs.T[::-1]:
        surprise = values - level
        is_known = ~np.isnan(surprise)
        gain = _CALM_GAIN + (1 - _CALM_GAIN) * surprise**2 / (surprise**2 + (_JUMP * typical) ** 2)
        level = np.where(is_known, level + gain * surprise, np.fmax(level, values))
        size = np.minimum(np.abs(surprise), _LARGEST_SURPRISE * typical) + _LEAST_SURPRISE
        typical = np.where(is_known, typical + _SURPRISE_GAIN * (size - typical), typical)
    return level


@np.errstate(invalid="ignore", divide="ignore")
def moving_mean(values: Array, days: int, fewest: int = 1) -> Array:
    """Of the `days` around each day of each row, if at least `fewest` of them are known."""
    from scipy.ndimage import convolve1d

    is_known = ~np.isnan(values)
    sums, counts = (
        convolve1d(part, np.ones(days), axis=1, mode="constant")
        for part in (np.where(is_known, values, 0), is_known.astype(values.dtype))
    )
    return np.where(counts >= fewest, sums / counts, np.nan)


def robust_spread(values: Doubles) -> Doubles:
    """Of each row: the standard deviation around zero that its median size implies, which a few jumps do not move."""
    return _DEVIATION_OF_MEDIAN_SIZE * known_median(np.abs(values))
