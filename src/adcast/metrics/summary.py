"""What `evaluate` reports: the metrics, their curves, and a verdict that sets them beside having no model."""

import math
from typing import Any

import numpy as np

from adcast.core.arrays import Array, Doubles
from adcast.core.rows import Scored
from adcast.core.schema import Target
from adcast.metrics.scores import auc, group_auc, log_loss, mean, mean_loss

_NEAR = 0.05  # a mean score within this share of the mean label is right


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


def gains(scored: Scored, points: int = 200) -> tuple[Doubles, Doubles, Doubles]:
    """From the highest score down: the shares of all rows, of the negatives, and of the positives so far."""
    order = np.argsort(-scored.scores)
    ends = np.flatnonzero(np.diff(scored.scores[order], append=np.nan))  # rows with equal scores come together
    ends = ends[np.unique(np.linspace(0, len(ends) - 1, points + 1).astype(np.int64))]
    weights = scored.weights[order].astype(np.float64)
    labels = scored.labels[order]
    sums = [np.append(0, np.cumsum(part)[ends]) for part in (weights, weights * (1 - labels), weights * labels)]
    rows, negatives, positives = (part / (part[-1] or 1) for part in sums)
    return rows, negatives, positives


def verdict(metrics: dict[str, Any], quantile: float = 0.5) -> str:
    """`quantile` is the one that was learned, if one was."""
    if "log_loss" in metrics:
        return f"{_of_ranking(metrics)}{_of_level(metrics)}."
    if "coverage" in metrics:
        return f"{metrics['coverage']:.1%} of the labels lie at or below their score, where {100 * quantile:g}% should."
    if metrics.get("r2") is None:
        return "These rows all have one label, or none, so there is nothing to compare."
    error = max(1 - metrics["r2"], 0) ** 0.5
    return (
        f"The scores' typical error is {_against(error)} that of always answering these rows' mean{_of_level(metrics)}."
    )


def _of_ranking(metrics: dict[str, Any]) -> str:
    if metrics["auc"] is None:
        return "These rows all have one label, so there is no ranking to judge"
    return (
        f"A positive row outscores a negative one {metrics['auc']:.1%} of the time, against 50% by chance, and the log "
        f"loss is {_against(metrics['normalized_entropy'])} that of always answering these rows' rate"
    )


def _of_level(metrics: dict[str, Any]) -> str:
    if (ratio := metrics["calibration"]) is None or metrics["mean_label"] < 0:
        return ""
    if abs(ratio - 1) <= _NEAR:
        return f"; on average the scores are right within {_NEAR:.0%}"
    return f"; on average the scores are {abs(ratio - 1):.0%} too {'high' if ratio > 1 else 'low'}"


def _against(ratio: float) -> str:
    return f"{abs(ratio - 1):.1%} {'above' if ratio > 1 else 'below'}"
