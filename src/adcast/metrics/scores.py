"""Losses and ranking metrics. All take optional row weights."""

import math
from collections.abc import Sequence

import numpy as np

from adcast.core.arrays import Array, Doubles, Indices, Keys
from adcast.core.compute.kernel import kernel
from adcast.core.schema import Objective

_SMALLEST_PROBABILITY = 1e-7  # so that log-odds and log loss stay finite


def sigmoid(logits: Array) -> Doubles:
    return np.exp(-np.logaddexp(0, -logits, dtype=np.float64))


def logit(probabilities: Array | float) -> Doubles:
    clipped = np.clip(probabilities, _SMALLEST_PROBABILITY, 1 - _SMALLEST_PROBABILITY, dtype=np.float64)
    return np.log(clipped / (1 - clipped))


def mean(values: Array | Sequence[float], weights: Array | None = None) -> float:
    if weights is None:
        return float(np.mean(values, dtype=np.float64))
    total = weights.sum(dtype=np.float64)
    return float((values * weights).sum(dtype=np.float64) / total) if total else math.nan


def losses(objective: Objective, raw: Array, labels: Array, quantile: float = 0.5) -> Array:
    """Each row's log loss from log-odds, squared error, or pinball loss."""
    if objective == "binary":
        return np.maximum(raw, 0) - raw * labels + np.log1p(np.exp(-np.abs(raw)))
    error: Array = labels - raw
    return error**2 if objective == "regression" else np.maximum(quantile * error, (quantile - 1) * error)


def mean_loss(objective: Objective, raw: Array, labels: Array, weights: Array | None, quantile: float = 0.5) -> float:
    return mean(losses(objective, raw, labels, quantile), weights)


def log_loss(probabilities: Array, labels: Array, weights: Array | None = None) -> float:
    return mean_loss("binary", logit(probabilities), labels, weights)


def auc(scores: Array, labels: Array, weights: Array | None = None, order: Indices | None = None) -> float:
    """NaN when there is one class. `order` is the scores' argsort, if it is at hand."""
    return group_auc(scores, labels, np.zeros(len(scores), np.uint64), weights, order)


def group_auc(
    scores: Array, labels: Array, groups: Keys, weights: Array | None = None, order: Indices | None = None
) -> float:
    """The plain mean of the AUCs within groups that have both classes."""
    if order is None:
        order = np.lexsort((scores, groups)) if groups.any() else np.argsort(scores)
    weights = np.ones(len(scores)) if weights is None else weights.astype(np.float64)
    return _mean_auc(order, scores.astype(np.float64), labels > 0, weights, groups)


@kernel
def _mean_auc(order: Indices, scores: Doubles, positive: Array, weights: Doubles, groups: Keys) -> float:
    """One pass over rows in order of group and score. A tied pair counts as half."""
    total = 0.0
    counted = 0
    area = positives = negatives = tied_positives = tied_negatives = 0.0
    for place, row in enumerate(order):
        tied_positives += weights[row] * positive[row]
        tied_negatives += weights[row] * (not positive[row])
        group_ends = place + 1 == len(order) or groups[order[place + 1]] != groups[row]
        if group_ends or scores[order[place + 1]] != scores[row]:
            area += tied_positives * (negatives + tied_negatives / 2)
            positives += tied_positives
            negatives += tied_negatives
            tied_positives = tied_negatives = 0.0
        if group_ends:
            if positives and negatives:
                total += area / (positives * negatives)
                counted += 1
            area = positives = negatives = 0.0
    return total / counted if counted else np.nan
