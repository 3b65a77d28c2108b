"""The bid response, learned from how ads' exposure moved when their bids were edited.

log opportunity = log reach + the sum of weight x term. Every term rises with the bid and no weight is
negative, so the response is monotone by construction.
"""

from dataclasses import dataclass

import numpy as np

from adcast.core.arrays import Array, Doubles
from adcast.core.errors import warn
from adcast.core.saved import saved
from adcast.exposure.history import History
from adcast.exposure.situation import TERMS, Situation
from adcast.metrics.scores import sigmoid

_DAYS_EACH_SIDE, _FEWEST_EDITS, _MOST_DAYS = 3, 10, 120
_PRIORS = {True: (0.3, 0.6, 0.0, 0.0, 0.0), False: (0.0, 0.0, 0.4, 0.4, 0.2)}  # with a market to replay, and without
_PRIOR_SPREAD, _LEAST_ELASTICITY, _OVERDISPERSION = 0.5, 0.05, 0.1


@saved("exposure.response")
@dataclass
class Response:
    weights: Doubles
    edits: int = 0  # that it was learned from

    def __call__(self, log_reach: Doubles, terms: Doubles) -> Doubles:
        return log_reach + terms @ self.weights

    @classmethod
    def fit(cls, history: History, replays: bool) -> "Response":
        prior = np.array(_PRIORS[replays and history.market is not None])
        if not history.has_bids:
            return cls(np.zeros(len(TERMS)))
        found = [_around_edits(history, day, replays) for day in range(max(1, history.days - _MOST_DAYS), history.days)]
        pairs, edits = (
            np.concatenate([np.empty((0, 3 + len(TERMS))), *(p for p, _ in found)]),
            sum(count for _, count in found),
        )
        if edits < _FEWEST_EDITS:
            warn(f"bids were edited only {edits} times in the history, so the bid response rests mostly on its prior")
        weights = _best_weights(pairs, prior)
        if weights.sum() < _LEAST_ELASTICITY:
            warn("in the history, higher bids brought no more exposure; forecasts barely rise with the bid")
            weights[TERMS.index("log bid")] = _LEAST_ELASTICITY
        return cls(weights, edits)


def _around_edits(history: History, day: int, replays: bool) -> tuple[Array, int]:
    """For bids that changed as `day` began, pairs of days around that: exposure before and after, and what changed."""
    daily, stop = history.daily, min(day + _DAYS_EACH_SIDE + 1, history.days)
    edited = np.flatnonzero(np.abs(np.log(daily["bid"][:, day] / daily["bid"][:, day - 1])) > 0.01)
    if not len(edited):
        return np.empty((0, 3 + len(TERMS))), 0
    situation = Situation(history, stop, history.plans(edited, np.full(len(edited), day)), replays)
    (sizes, terms), exposure, pairs = situation.past_terms(), situation.past("exposure"), []
    if not situation.has_market:  # other ads show what the day itself was worth
        sizes = sizes + np.log1p(np.nansum(situation.everyone.past("exposure"), axis=0) - np.nan_to_num(exposure))
    capped = situation.past("spend") >= 0.95 * situation.past("budget")
    usable = ~np.isnan(exposure) & ~capped & (situation.past("clean") != 0)
    for after in range(stop - day):
        for before in range(stop - day, stop - day + _DAYS_EACH_SIDE):
            changes = sizes[:, after] - sizes[:, before], terms[:, after] - terms[:, before]
            pairs.append(
                np.column_stack((exposure[:, before], exposure[:, after], *changes))[
                    usable[:, before] & usable[:, after]
                ]
            )
    return np.concatenate(pairs), len(edited)


def _best_weights(pairs: Array, prior: Doubles) -> Doubles:
    """Given a pair's total, the share that came after is binomial, whatever the ad's own level."""
    from scipy.optimize import minimize

    pairs = pairs[pairs[:, :2].sum(axis=1) > 0]
    totals, offsets, changes = pairs[:, :2].sum(axis=1), pairs[:, 2], pairs[:, 3:]
    shares, trust = pairs[:, 1] / totals, totals / (1 + _OVERDISPERSION * totals) / _DAYS_EACH_SIDE

    def loss_and_gradient(weights: Doubles) -> tuple[float, Doubles]:
        odds, stray = offsets + changes @ weights, (weights - prior) / _PRIOR_SPREAD
        loss = trust @ (np.logaddexp(0, odds) - shares * odds) + stray @ stray / 2
        return loss, changes.T @ (trust * (sigmoid(odds) - shares)) + stray / _PRIOR_SPREAD

    return minimize(loss_and_gradient, prior, jac=True, bounds=[(0, None)] * len(prior)).x
