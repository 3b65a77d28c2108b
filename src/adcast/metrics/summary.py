"""The metrics that `evaluate` reports."""

import math
from typing import Any

import numpy as np

from adcast.core.arrays import Array
from adcast.core.rows import Scored
from adcast.core.schema import Target
from adcast.metrics.scores import auc, group_auc, log_loss, mean, mean_loss


def summarise(scored: Scored, target: Target) -> dict[str, Any]:
    """A metric that the rows leave undefined is None."""
    objective, quantile = target.objective, target.quantile
    scores, weights = scored.scores, scored.weights
    labels = scored.labels.astype(np.float64)
    mean_label, mean_score = mean(labels, weights), mean(scores, weights)
    metrics: dict[str, float] = {"rows": len(scores)}
    if objective == "binary":
        metrics["auc"] = auc(scores, labels, weights)
        if scored.groups is not None:
            metrics["group_auc"] = group_auc(scores, labels, scored.groups, weights)
        metrics["log_loss"] = log_loss(scores, labels, weights)
        entropy = log_loss(np.full(len(scores), mean_label), labels, weights) if 0 < mean_label < 1 else math.nan
        metrics["normalized_entropy"] = metrics["log_loss"] / entropy
        metrics["calibration_error"] = calibration_error(scored)
    else:
        squared = mean((scores - labels) ** 2, weights)
        variance = mean((labels - mean_label) ** 2, weights)
        metrics["rmse"] = math.sqrt(squared)
        metrics["mae"] = mean(np.abs(scores - labels), weights)
        metrics["r2"] = 1 - squared / variance if variance else math.nan
    if objective == "quantile":
        metrics["pinball_loss"] = mean_loss(objective, scores, labels, weights, quantile)
        metrics["coverage"] = mean(labels <= scores, weights)
    metrics["calibration"] = mean_score / mean_label if mean_label else math.nan
    metrics |= {"mean_score": mean_score, "mean_label": mean_label}
    return {name: None if math.isnan(value) else value for name, value in metrics.items()}


def reliability(scored: Scored, bins: int = 10) -> tuple[Array, Array, Array]:
    """Mean score, mean label and weight in each quantile of the score."""
    edges = np.unique(np.quantile(scored.scores, np.linspace(0, 1, bins + 1)[1:-1]))
    places = np.searchsorted(edges, scored.scores)
    weight = np.bincount(places, scored.weights)
    scores, labels = (np.bincount(places, scored.weights * part) for part in (scored.scores, scored.labels))
    used = weight > 0
    return scores[used] / weight[used], labels[used] / weight[used], weight[used]


def calibration_error(scored: Scored) -> float:
    """The mean gap between score and label, over the quantiles of the score."""
    scores, labels, weights = reliability(scored)
    return mean(np.abs(scores - labels), weights)
