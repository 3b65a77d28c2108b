"""Metrics in a sentence, beside what no model at all would get."""

from typing import Any

_NEAR = 0.05  # a mean score within this share of the mean label is right


def verdict(metrics: dict[str, Any]) -> str:
    if "log_loss" in metrics:
        return f"{_of_ranking(metrics)}{_of_level(metrics)}."
    if "coverage" in metrics:
        return f"{metrics['coverage']:.0%} of the labels lie at or below their score; the quantile is the aim."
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
