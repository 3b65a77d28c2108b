"""The contest's score: accuracy at each ad's real bid, and whether forecasts rise with the bid."""

import numpy as np

from adcast.core.arrays import Array

# As in the evaluator of the contest's winner.
_ACCURACY_WEIGHT = 0.4
_MONOTONICITY_WEIGHT = 0.6


def monotonicity(forecast: Array, bid: Array, other_forecasts: Array, other_bids: Array) -> float:
    """From -1 to 1, for (ads, other bids) beside each ad's real one. A tie counts as -1."""
    return float(np.where((forecast[:, None] - other_forecasts) * (bid[:, None] - other_bids) > 0, 1, -1).mean())


def contest_score(error: float, rising: float) -> float:
    """From 0 to 100, for a SMAPE and a monotonicity."""
    return 100 * (_ACCURACY_WEIGHT * (1 - error / 2) + _MONOTONICITY_WEIGHT * (rising + 1) / 2)
