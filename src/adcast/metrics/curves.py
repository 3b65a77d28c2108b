"""ROC and lift curves."""

import numpy as np

from adcast.core.arrays import Doubles
from adcast.core.rows import Scored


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
