"""The few numbers that validation days set: the response of new ads, the mean's scale, and the interval's width."""

from typing import Any

import numpy as np

from adcast.core.arrays import Array, Doubles
from adcast.exposure.distribution import Distribution
from adcast.exposure.examples import Examples
from adcast.exposure.learners import Learners, is_new
from adcast.exposure.scoring import smape

COVERAGE, SIZEABLE = 0.8, 10
_PRIOR_EXAMPLES = 50


def calibrate(learners: Learners, levels: dict[str, Doubles], valid: Examples) -> dict[str, Any]:
    """Set them, and return the validation metrics."""
    actual, new = valid.actual, is_new(valid.usual) > 0
    plain = learners.distribution(valid.usual, levels, valid.shift)

    def shifted(scale: float) -> Distribution:
        return Distribution(
            plain.usual_zero, plain.usual_level, plain.usual_spread, plain.shift * np.where(new, scale, 1)
        )

    if valid.shift[new].any():
        # Ads that bid more differ in other ways too, so across ads the bid may say less than within one.
        scale = min(
            np.arange(0.4, 1.25, 0.1),
            key=lambda scale: smape(shifted(scale).point(learners.threshold)[new], actual[new]),
        )
        learners.response_scales = 1.0, _shrunk(scale, new.sum() / 4)
    found = shifted(learners.response_scales[1])
    best = min(np.arange(0.45, 0.71, 0.025), key=lambda threshold: smape(found.point(threshold), actual))
    learners.threshold += float(best - learners.threshold) * len(actual) / (len(actual) + 40 * _PRIOR_EXAMPLES)
    learners.mean_scales = tuple(_mean_scale(found.mean[group], actual[group]) for group in (~new, new))
    learners.widths = tuple(_width(found, actual, group & (found.mean >= SIZEABLE)) for group in (~new, new))
    return {"examples": len(actual), "smape": smape(found.point(learners.threshold), actual)}


def _mean_scale(means: Doubles, actual: Doubles) -> float:
    """Large ads count for less than their size, or one of them would decide it."""
    weights = 1 / np.sqrt(means + SIZEABLE)
    return _shrunk(float(np.clip((actual @ weights + 1) / (means @ weights + 1), 0.5, 2)), len(means))


def _width(found: Distribution, actual: Doubles, wanted: Array) -> float:
    def miss(width: float) -> float:
        low, high = (found.quantile(0.5 + side * COVERAGE / 2, width)[wanted] for side in (-1, 1))
        return abs(((low <= actual[wanted]) & (actual[wanted] <= high)).mean() - COVERAGE) + 1e-3 * abs(np.log(width))

    return _shrunk(min(np.geomspace(0.4, 3, 40), key=miss), wanted.sum()) if wanted.any() else 1.0


def _shrunk(scale: float, examples: float) -> float:
    return float(scale ** (examples / (examples + _PRIOR_EXAMPLES)))
