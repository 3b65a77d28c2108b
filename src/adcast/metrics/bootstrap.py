"""Paired bootstrap intervals: every model is measured on the same resampled rows."""

import numpy as np

from adcast.core.arrays import Array, Doubles
from adcast.core.compute import threads
from adcast.core.rows import Scored
from adcast.core.schema import Target
from adcast.metrics.scores import auc, logit, losses, mean

_MOST_DRAWS = 400
_FEWEST_DRAWS = 100
_MOST_WORK = 100_000_000  # rows times draws: between those bounds, more rows get fewer draws


def resampled(models: list[Scored], target: Target, seed: int) -> Doubles:
    """(draws, models, 2): AUC, which is NaN for amounts, and the objective's mean loss."""
    binary = target.objective == "binary"
    labels, weights = models[0].labels, models[0].weights
    raw_scores = (logit(model.scores) if binary else model.scores for model in models)
    row_losses = [losses(target.objective, raw, labels, target.quantile) for raw in raw_scores]
    orders = [np.argsort(model.scores) for model in models]

    def draw(number: int) -> Array:
        picked = np.random.default_rng([seed, number]).integers(len(labels), size=len(labels))
        counts = np.bincount(picked, minlength=len(labels)) * weights
        aucs = [
            auc(m.scores, labels, counts, order) if binary else np.nan for m, order in zip(models, orders, strict=True)
        ]
        return np.column_stack((aucs, [mean(loss, counts) for loss in row_losses]))

    draws = int(np.clip(_MOST_WORK // len(labels), _FEWEST_DRAWS, _MOST_DRAWS))
    return np.array(threads.each(draw, range(draws)))


def interval(draws: Doubles, level: float = 0.95) -> list[float] | None:
    """The bounds of the middle `level` of the draws that are defined, or None if none is."""
    known = draws[~np.isnan(draws)]
    return np.quantile(known, [(1 - level) / 2, (1 + level) / 2]).tolist() if len(known) else None
