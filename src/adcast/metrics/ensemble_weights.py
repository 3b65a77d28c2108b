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
    shares = _best_line(raw, labels, weights, target, spread)[:-1]
    shares = shares / shares.sum() if shares.sum() > 0 else np.full(len(shares), 1 / len(shares))
    shares[shares < min(_SMALLEST_WEIGHT, shares.max())] = 0
    return shares / shares.sum()


def best_blend(raw: Array, labels: Array, weights: Array, target: Target) -> Doubles:
    """The raw scores of the best blend of (rows, members) scores, once it is calibrated on these rows."""
    line = _best_line(raw, labels, weights, target, USUAL_SPREAD)
    return (raw - raw.mean(axis=0, dtype=np.float64)) @ line[:-1] + line[-1]


def _best_line(raw: Array, labels: Array, weights: Array, target: Target, spread: float) -> Doubles:
    """A weight for each member's centred scores, and an intercept. Their sum is free, as calibration would be."""
    from scipy.optimize import minimize

    count, some = raw.shape[1], slice(None, None, math.ceil(len(raw) / _MOST_ROWS))
    centred, labels, weights = raw[some] - raw.mean(axis=0, dtype=np.float64), labels[some], weights[some]
    inputs = np.column_stack((centred, np.ones(len(centred))))

    def loss_and_gradient(values: Doubles) -> tuple[float, Doubles]:
        scores = inputs @ values
        stray = np.append(values[:-1] - values[:-1].mean(), 0) / spread
        if target.objective == "binary":
            slopes: Array = sigmoid(scores) - labels
        else:
            slopes = 2 * (scores - labels) if target.objective == "regression" else (scores > labels) - target.quantile
        loss = weights @ losses(target.objective, scores, labels, target.quantile) + stray @ stray / 2
        return loss, inputs.T @ (weights * slopes) + stray / spread

    start = np.append(np.full(count, 1 / count), raw.mean(dtype=np.float64))
    bounds = [(0, None)] * count + [(None, None)]
    line: Doubles = minimize(loss_and_gradient, start, jac=True, bounds=bounds).x
    return line
