"""The gap between two models on the same rows, and how much of it chance could explain.

A metric's error is the sum of each row's influence on it, as in DeLong's test of two AUCs. The rows of one user rise
and fall together, so their influences are added up before they are squared (cluster-robust standard errors).
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from adcast.core.arrays import Array, Indices
from adcast.core.rows import Scored
from adcast.core.schema import Target
from adcast.metrics.scores import logit, losses, mean

LOSSES = {"binary": "log_loss", "regression": "rmse", "quantile": "pinball_loss"}
FEWEST_EVENTS = 10  # with fewer, the rows do not show how far a metric varies


@dataclass(frozen=True)
class Gap:
    value: float
    error: float  # the standard error
    freedom: float  # the degrees of freedom: few where a few rows make most of the error

    def bound(self, chance: float) -> float:
        """The value that the true gap lies below with this chance."""
        from scipy.special import stdtrit

        return self.value + float(stdtrit(self.freedom, chance)) * self.error

    @classmethod
    def pooled(cls, gaps: Sequence["Gap"], weights: Array) -> "Gap":
        """The weighted sum of independent gaps."""
        values, errors, freedoms = np.array([(gap.value, gap.error, gap.freedom) for gap in gaps]).T
        variances = (weights * errors) ** 2
        freedom = variances.sum() ** 2 / (variances**2 / freedoms).sum() if variances.any() else 1.0  # Satterthwaite
        return cls(float(weights @ values), math.sqrt(variances.sum()), float(freedom))


@dataclass(frozen=True)
class Estimate:
    """A metric, and each user's share of its error."""

    value: float
    influences: Array

    def less(self, other: "Estimate") -> Gap:
        return _gap(self.value - other.value, self.influences - other.influences)

    def share_above(self, other: "Estimate") -> Gap:
        base = max(other.value, float(np.finfo(np.float32).tiny))
        return _gap((self.value - other.value) / base, (self.influences - self.value / base * other.influences) / base)


@dataclass(frozen=True)
class Estimates:
    auc: Estimate | None  # none for amounts, and for rows of one class
    loss: Estimate  # as `LOSSES` names it

    @classmethod
    def of(cls, scored: Scored, users: Indices, target: Target) -> "Estimates":
        """`users` numbers each row's user, from zero."""
        binary, weights = target.objective == "binary", scored.weights.astype(np.float64)
        raw = logit(scored.scores) if binary else scored.scores.astype(np.float64)
        each = losses(target.objective, raw, scored.labels, target.quantile)
        loss = mean(each, weights)
        influences = np.bincount(users, weights * (each - loss)) / weights.sum()
        if target.objective == "regression" and loss:
            loss, influences = math.sqrt(loss), influences / (2 * math.sqrt(loss))
        return cls(_auc(scored, users) if binary else None, Estimate(loss, influences))


def events_in(scored: Scored, users: Indices) -> int:
    """How many users have a label above the lowest, or one below the highest, whichever is fewer."""
    counted = scored.weights > 0
    labels, users = scored.labels[counted], users[counted]
    if not len(labels):
        return 0
    return min(len(np.unique(users[labels != end])) for end in (labels.min(), labels.max()))


def _auc(scored: Scored, users: Indices) -> Estimate | None:
    ranks = np.unique(scored.scores, return_inverse=True)[1]
    positive, weights = scored.labels > 0, scored.weights.astype(np.float64)
    positives, negatives = (np.bincount(ranks, weights * own) for own in (positive, ~positive))
    if not (positives.any() and negatives.any()):
        return None
    # At each score: the share of the other class that a row outranks in the right direction. A tie counts as half.
    of_positive = (negatives.cumsum() - negatives / 2) / negatives.sum()
    of_negative = 1 - (positives.cumsum() - positives / 2) / positives.sum()
    auc = float(positives @ of_positive / positives.sum())
    each = np.where(
        positive, (of_positive[ranks] - auc) / positives.sum(), (of_negative[ranks] - auc) / negatives.sum()
    )
    return Estimate(auc, np.bincount(users, weights * each))


def _gap(value: float, influences: Array) -> Gap:
    count, variance = len(influences), float(influences @ influences)
    if count < 2 or not variance:
        return Gap(value, 0.0, 1.0)
    shares = influences**2 / variance
    freedom = 2 / max(float(shares @ shares) - 1 / count, 2 / (count - 1))  # Satterthwaite, from their kurtosis
    return Gap(value, math.sqrt(variance * count / (count - 1)), freedom)
