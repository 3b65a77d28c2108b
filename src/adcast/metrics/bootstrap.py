"""Paired bootstrap intervals: every model is measured on the same resampled rows."""

import numpy as np

from adcast.core.arrays import Array, Doubles
from adcast.core.compute import threads
from adcast.core.rows import Scored
from adcast.core.schema import Target
from adcast.metrics.scores import auc, logit, losses, mean

_DRAWS, _FEWEST_DRAWS, _MOST_WORK = 400, 100, 100_000_000


def resampled(models: list[Scored], target: Target, seed: int) -> Doubles:
    """(draws, models, 2): AUC, which is NaN for amounts, and the objective's mean loss."""
    binary, labels, weights = target.objective == "binary", models[0].labels, models[0].weights
    each = [losses(target.objective, logit(m.scores) if binary else m.scores, labels, target.quantile) for m in models]
    orders = [np.argsort(model.scores) for model in models]

    def draw(number: int) -> Array:
        picked = np.random.default_rng([seed, number]).integers(len(labels), size=len(labels))
        counts = np.bincount(picked, minlength=len(labels)) * weights
        aucs = [
            auc(m.scores, labels, counts, order) if binary else np.nan for m, order in zip(models, orders, strict=True)
        ]
        return np.column_stack((aucs, [mean(loss, counts) for loss in each]))

    return np.array(threads.each(draw, range(int(np.clip(_MOST_WORK // len(labels), _FEWEST_DRAWS, _DRAWS)))))


def interval(draws: Doubles, level: float = 0.95) -> list[float] | None:
    known = draws[~np.isnan(draws)]
    return np.quantile(known, [(1 - level) / 2, (1 + level) / 2]).tolist() if len(known) else None
