"""The members' weights. They weigh logs, so the blend is geometric."""

import itertools
from typing import Literal

import numpy as np

from adcast.core.arrays import Array, Doubles
from adcast.exposure.learning.examples import Examples
from adcast.exposure.metrics import smape

Weights = dict[str, float]

_WINNERS_WEIGHTS = {"trees": 0.3, "network": 0.3, "rule": 0.4}  # the 2019 winner's 6:4 of models to rule
_STEPS = 10  # weights are tried in tenths
_GAIN_TO_STAY = 0.003  # the share of the error that a member must save


def weigh(
    levels: dict[str, Doubles], valid: Examples, blend: Literal["validated", "winner"]
) -> tuple[Weights, Weights]:
    """The weights for old ads, and for new ones."""
    if blend == "winner":
        total = sum(_WINNERS_WEIGHTS[name] for name in levels)
        for_old_ads = {name: _WINNERS_WEIGHTS[name] / total for name in levels}
        for_new_ads = {"trees": 1.0} if "trees" in levels else for_old_ads
        return for_old_ads, for_new_ads
    weights = _best_weights(levels, valid)
    return weights, weights


def _best_weights(levels: dict[str, Doubles], valid: Examples) -> Weights:
    """Try every blend on the days with impressions. A member stays only if the best without it is clearly worse."""
    shown = valid.actual > 0
    logs = np.column_stack(list(levels.values()))[shown]

    def cost(steps: Array) -> float:
        forecast = np.exp(logs @ steps / _STEPS + valid.shift[shown]).clip(1)
        return smape(forecast, valid.actual[shown]) * (1 + _GAIN_TO_STAY * np.count_nonzero(steps))

    grid = itertools.product(range(_STEPS + 1), repeat=len(levels))
    best = min((np.array(steps) for steps in grid if sum(steps) == _STEPS), key=cost)
    return {name: steps / _STEPS for name, steps in zip(levels, best.tolist(), strict=True) if steps}
