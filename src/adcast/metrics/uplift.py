"""The uplift curve: what treating the users with the best scores first would gain, against treating at random.

Each function takes the users' `uplifts`, as a model scores them, and their `effects`: unbiased readings of their own
effects, such as doubly robust scores. The Qini curve is the same but for its scale.

Source: Yadlowsky et al., 2021, "Evaluating Treatment Prioritization Rules via Rank-Weighted Average Treatment Effects".
"""

import numpy as np

from adcast.core.arrays import Doubles
from adcast.metrics.effects import Z_95, Interval, mean_interval


def shares_below(scores: Doubles) -> Doubles:
    """Each one's rank, from 0 to 1. Equal scores share a place."""
    _, places, counts = np.unique(scores, return_inverse=True, return_counts=True)
    return np.asarray((np.cumsum(counts) - counts / 2)[places] / len(scores))


def uplift_area(uplifts: Doubles, effects: Doubles) -> Interval:
    """The mean height of the curve above the straight line, for each user."""
    return mean_interval((shares_below(uplifts) - 0.5) * (effects - effects.mean()))


def uplift_curve(uplifts: Doubles, effects: Doubles, points: int = 50) -> dict[str, list[float]]:
    """For each `share` that is treated: the `gain` for each of all users, with the range of its lead over chance."""
    centred = (effects - effects.mean())[np.argsort(-uplifts, kind="stable")]
    counts = np.linspace(0, len(effects), points + 1).round().astype(np.int64)
    shares = counts / len(effects)
    sums, squares = (np.append(0, np.cumsum(values))[counts] for values in (centred, centred**2))
    reach = Z_95 * np.sqrt((1 - shares) ** 2 * squares + shares**2 * (squares[-1] - squares)) / len(effects)
    gains = sums / len(effects) + shares * effects.mean()
    curve = {"share": shares, "gain": gains, "low": gains - reach, "high": gains + reach}
    return {name: values.tolist() for name, values in curve.items()}
