"""Weights for a blend, from held-out scores."""

import math

import numpy as np

from adcast.core.arrays import Array, Doubles
from adcast.core.schema import Target
from adcast.metrics.scores import losses, sigmoid

_SMALLEST_WEIGHT = 0.03  # a member with less is not worth its time in scoring
_MOST_ROWS = 500_000  # plenty for a handful of weights
USUAL_SPREAD = 0.25  # how far weights are expected to stray from equal, which decides when rows are few


def ensemble_weights(
    raw: Array, labels: Array, weights: Array, target: Target, spread: float = USUAL_SPREAD
) -> Doubles:
    """For (rows, members) raw scores: weights of zero or more that sum to one. Negligible ones are zero."""
    if raw.shape[1] == 1:
        return np.ones(1)
    some = slice(None, None, math.ceil(len(raw) / _MOST_ROWS))
    shares = _best_shares(raw[some].astype(np.float64), labels[some], weights[some], target, spread)
    shares[shares < min(_SMALLEST_WEIGHT, shares.max())] = 0
    return shares / shares.sum()


def _best_shares(raw: Doubles, labels: Array, weights: Array, target: Target, spread: float) -> Doubles:
    """They are fitted beside a free intercept and with a free sum, so that calibration does not decide them."""
    from scipy.optimize import minimize

    count = raw.shape[1]
    inputs = np.column_stack((raw - raw.mean(axis=0), np.ones(len(raw))))

    def loss_and_gradient(values: Doubles) -> tuple[float, Doubles]:
        scores = inputs @ values
        stray = np.append(values[:-1] - values[:-1].mean(), 0) / spread
        if target.objective == "binary":
            slopes: Array = sigmoid(scores) - labels
        else:
            slopes = 2 * (scores - labels) if target.objective == "regression" else (scores > labels) - target.quantile
        loss = weights @ losses(target.objective, scores, labels, target.quantile) + stray @ stray / 2
        return loss, inputs.T @ (weights * slopes) + stray / spread

    start = np.append(np.full(count, 1 / count), raw.mean())
    bounds = [(0, None)] * count + [(None, None)]
    shares: Doubles = minimize(loss_and_gradient, start, jac=True, bounds=bounds).x[:-1]
    return shares / shares.sum() if shares.sum() > 0 else start[:-1]
