"""The few numbers that validation days set: the response of new ads, the mean's scale, and the interval's width."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from adcast.core.arrays import Array, Doubles
from adcast.exposure.forecasting.distribution import COVERAGE, Distribution
from adcast.exposure.learning.examples import Examples
from adcast.exposure.learning.learners import Learners, is_new
from adcast.exposure.metrics import smape

SIZEABLE = 10  # expected impressions; below it, an interval of whole numbers is too coarse to judge

# The values that are tried.
_RESPONSE_SCALES = np.arange(0.4, 1.25, 0.1)
_THRESHOLDS = np.arange(0.45, 0.71, 0.025)
_WIDTHS = np.geomspace(0.4, 3, 40)
_MEAN_SCALE_RANGE = (0.5, 2)

# With this many examples, a number moves half way from its default to the best value.
_PRIOR_EXAMPLES = 50
_THRESHOLD_PRIOR_EXAMPLES = 2000
_RESPONSE_DISCOUNT = 4  # for the response's scale, this many examples count as one
_WIDTH_TIE_BREAK = 1e-3  # of widths that cover alike, the nearest to one wins


def calibrate(learners: Learners, levels: dict[str, Doubles], valid: Examples) -> Learners:
    """The learners with those numbers set."""
    actual = valid.actual
    new = is_new(valid.usual) > 0
    groups = ~new, new
    plain = learners.distribution(valid.usual, levels, valid.shift)

    response_scale = _response_scale(plain, actual, new, learners.threshold) if valid.shift[new].any() else 1.0
    found = _with_response_scaled(plain, new, response_scale)
    threshold = _threshold(found, actual, learners.threshold)
    return replace(
        learners,
        response_scales=(1.0, response_scale),
        threshold=threshold,
        mean_scales=tuple(_mean_scale(found.mean[group], actual[group]) for group in groups),
        widths=tuple(_width(found, actual, group & (found.mean >= SIZEABLE)) for group in groups),
    )


def crossed_smape(tuned: Callable[[Array], Learners], levels: dict[str, Doubles], valid: Examples) -> float | None:
    """Each half of the ads is forecast by the learners as they are `tuned` on the other half. One ad has no halves."""
    in_first = valid.plans["ad"].rank("dense").to_numpy() % 2 == 1
    if not (valid.actual[in_first].any() and valid.actual[~in_first].any()):
        return None
    points = np.zeros(len(in_first))
    for half in (in_first, ~in_first):
        learners = tuned(~half)
        points[half] = learners.distribution(valid.usual, levels, valid.shift).point(learners.threshold)[half]
    return smape(points, valid.actual)


def _with_response_scaled(found: Distribution, new: Array, scale: float) -> Distribution:
    return replace(found, shift=found.shift * np.where(new, scale, 1))


def _response_scale(found: Distribution, actual: Doubles, new: Array, threshold: float) -> float:
    """How much of the bid response holds for new ads, whose usual bid is that of other ads.

    Ads that bid more differ in other ways too, so across ads the bid may say less than within one.
    """

    def error(scale: float) -> float:
        return smape(_with_response_scaled(found, new, scale).point(threshold)[new], actual[new])

    return _shrunk(min(_RESPONSE_SCALES, key=error), new.sum() / _RESPONSE_DISCOUNT)


def _threshold(found: Distribution, actual: Doubles, default: float) -> float:
    """The least chance of an impression at which to forecast any."""
    best = min(_THRESHOLDS, key=lambda threshold: smape(found.point(threshold), actual))
    return default + float(best - default) * len(actual) / (len(actual) + _THRESHOLD_PRIOR_EXAMPLES)


def _mean_scale(means: Doubles, actual: Doubles) -> float:
    """Actual over expected impressions. Large ads count for less than their size, or one of them would decide it."""
    weights = 1 / np.sqrt(means + SIZEABLE)
    ratio = (actual @ weights + 1) / (means @ weights + 1)
    return _shrunk(float(np.clip(ratio, *_MEAN_SCALE_RANGE)), len(means))


def _width(found: Distribution, actual: Doubles, wanted: Array) -> float:
    """The factor on the spread at which the wanted examples' intervals cover as often as they should."""

    def miss(width: float) -> float:
        low, high = found.interval(width)
        covered = ((low <= actual) & (actual <= high))[wanted]
        return abs(covered.mean() - COVERAGE) + _WIDTH_TIE_BREAK * abs(np.log(width))

    return _shrunk(min(_WIDTHS, key=miss), wanted.sum()) if wanted.any() else 1.0


def _shrunk(scale: float, examples: float) -> float:
    """Draw a scale toward one, the more the fewer examples it rests on."""
    return float(scale ** (examples / (examples + _PRIOR_EXAMPLES)))
