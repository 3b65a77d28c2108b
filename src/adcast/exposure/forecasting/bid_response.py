"""The bid response, learned from how ads' exposure moved when their bids were edited.

log opportunity = log reach + the sum of weight x term. Every term rises with the bid and no weight is
negative, so the response is monotone by construction.
"""

from dataclasses import dataclass

import numpy as np

from adcast.core.arrays import Array, Doubles
from adcast.core.findings import warn
from adcast.core.saved import saved
from adcast.exposure.forecasting.origins import TERMS, PlansAsOf
from adcast.exposure.history import History
from adcast.metrics.scores import sigmoid

_MOST_DAYS = 120  # only edits this recent are learned from
_DAYS_EACH_SIDE = 3  # of an edit, that are compared; the edit's own day comes on top
_LEAST_EDIT = 0.01  # a smaller change of the log bid is none
FEWEST_EDITS = 10  # fewer bring a warning
_BUDGET_SPENT = 0.95  # past this share of its budget, a day says more of the budget than of the bid

# A weight for each of TERMS.
_PRIOR_WITH_REPLAY = (0.3, 0.6, 0.0, 0.0, 0.0)
_PRIOR_WITHOUT_REPLAY = (0.0, 0.0, 0.4, 0.4, 0.2)
_PRIOR_SPREAD = 0.5  # the standard deviation of each weight around its prior
_LEAST_ELASTICITY = 0.05  # so that forecasts still rise strictly with the bid
_OVERDISPERSION = 0.1  # days vary by more than counting: a pair is worth at most 1 / this many impressions

# A pair of days is a row: exposure before, exposure after, the change in log reach, and the change in each term.
_NO_PAIRS = np.empty((0, 3 + len(TERMS)))


@saved("exposure.response")
@dataclass
class BidResponse:
    weights: Doubles
    edits: int = 0  # that it was learned from

    def __call__(self, log_reach: Doubles, terms: Doubles) -> Doubles:
        return log_reach + terms @ self.weights

    def shift(self, known: PlansAsOf) -> Doubles:
        """The log of what each plan's bid brings, against its ad's base bid."""
        return self(*known.planned_terms(known.bids)) - self(*known.planned_terms(known.base_bids))

    @classmethod
    def fit(cls, history: History, replays: bool) -> "BidResponse":
        """Learn the weights from the history's bid edits."""
        if not history.has_bids:
            return cls(np.zeros(len(TERMS)))
        prior = np.array(_PRIOR_WITH_REPLAY if replays and history.market is not None else _PRIOR_WITHOUT_REPLAY)
        days = range(max(1, history.days - _MOST_DAYS), history.days)
        by_day = [_around_edits(history, day, replays) for day in days]
        pairs = np.concatenate([_NO_PAIRS, *(day_pairs for day_pairs, _ in by_day)])
        edits = sum(count for _, count in by_day)
        if edits < FEWEST_EDITS:
            warn(f"bids were edited only {edits} times in the history, so the bid response rests mostly on its prior")
        weights = _best_weights(pairs, prior)
        if weights.sum() < _LEAST_ELASTICITY:
            warn("in the history, higher bids brought no more exposure; forecasts barely rise with the bid")
            weights[TERMS.index("log bid")] = _LEAST_ELASTICITY
        return cls(weights, edits)


def _around_edits(history: History, day: int, replays: bool) -> tuple[Array, int]:
    """Pairs of days from either side of the bid edits made as `day` began, and the number of those edits."""
    bids = history.daily["bid"]
    edited = np.flatnonzero(np.abs(np.log(bids[:, day] / bids[:, day - 1])) > _LEAST_EDIT)
    if not len(edited):
        return _NO_PAIRS, 0
    stop = min(day + _DAYS_EACH_SIDE + 1, history.days)
    known = PlansAsOf(history, stop, history.plans(edited, np.full(len(edited), day)), replays)
    log_reach, terms = known.past_terms()
    exposure = known.past("exposure")
    if not known.has_market:  # other ads show what the day itself was worth
        log_reach = log_reach + np.log1p(np.nansum(known.recent.past("exposure"), axis=0) - np.nan_to_num(exposure))
    capped = known.past("spend") >= _BUDGET_SPENT * known.past("budget")
    usable = ~np.isnan(exposure) & ~capped & (known.past("clean") != 0)
    days_after = stop - day  # past days run from the latest back, so these come first
    pairs = []
    for after in range(days_after):
        for before in range(days_after, days_after + _DAYS_EACH_SIDE):
            changes = log_reach[:, after] - log_reach[:, before], terms[:, after] - terms[:, before]
            pair = np.column_stack((exposure[:, before], exposure[:, after], *changes))
            pairs.append(pair[usable[:, before] & usable[:, after]])
    return np.concatenate(pairs), len(edited)


def _best_weights(pairs: Array, prior: Doubles) -> Doubles:
    """The likeliest weights of zero or more, under a normal prior.

    Given a pair's total, the share that came after is binomial, whatever the ad's own level.
    """
    from scipy.optimize import minimize

    pairs = pairs[pairs[:, :2].sum(axis=1) > 0]
    totals = pairs[:, :2].sum(axis=1)
    shares = pairs[:, 1] / totals
    offsets, changes = pairs[:, 2], pairs[:, 3:]
    trust = totals / (1 + _OVERDISPERSION * totals) / _DAYS_EACH_SIDE  # each day is in several pairs

    def loss_and_gradient(weights: Doubles) -> tuple[float, Doubles]:
        odds = offsets + changes @ weights
        stray = (weights - prior) / _PRIOR_SPREAD
        loss = trust @ (np.logaddexp(0, odds) - shares * odds) + stray @ stray / 2
        return loss, changes.T @ (trust * (sigmoid(odds) - shares)) + stray / _PRIOR_SPREAD

    return minimize(loss_and_gradient, prior, jac=True, bounds=[(0, None)] * len(prior)).x
