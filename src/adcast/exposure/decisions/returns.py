"""What each budget's money brings, with the luck taken out (empirical Bayes shrinkage).

An optimiser favours the campaigns that look best, and some of them were only lucky. So each budget's recent outcome
for its spend is drawn toward the mean of all, as far as noise could explain the gap:

    rate_i = mean + Z_i (seen_i - mean),   Z_i = between / (between + noise_i)

The forecaster's curves are then scaled to those rates. Their shape is its own, and so is the total, as things
stand, of the budgets that have had an outcome.
Source: Buhlmann and Straub, 1970 (credibility); `between` is DerSimonian and Laird's, 1986.
"""

from dataclasses import dataclass

import numpy as np

from adcast.core.arrays import Array, Doubles
from adcast.exposure.decisions.frontier import Curves
from adcast.exposure.decisions.portfolio import Portfolio

SALES = ("conversions", "revenue")

_WEEKS = 8
_HALF_LIFE = 3  # weeks
_WEEKS_TO_PROVE = 4  # a budget with no outcome in these is not raised
_PRIOR_DRIFT = 0.1**2  # the variance of a week's rate, beyond that of counting its events
_FEWEST_DEGREES = 6  # of freedom, for weeks to show their own noise
_LEAST_NOISE = 0.01**2
_BY_CHANCE = 0.005  # budgets whose rates differ no more than they would this often by chance are taken as alike


@dataclass(frozen=True)
class Returns:
    """For each budget."""

    values: Doubles  # the outcome on the grid of the curves: concave, and at the shrunk rate
    doubt: Doubles  # the standard deviation of the rate, as a share of it
    is_known: Array  # whether its report has the outcome; if not, it is valued at the mean rate
    is_unproven: Array  # whether it has lately spent and had no outcome, while others had some

    @classmethod
    @np.errstate(invalid="ignore", divide="ignore")
    def of(cls, portfolio: Portfolio, curves: Curves, outcome: str) -> "Returns":
        today = curves.today
        forecast = curves.at(curves.measures[outcome], today)
        is_known = np.isfinite(forecast)
        seen, settled, spend = _by_week(portfolio, outcome)
        # Silent days are filled in at an earlier rate. A budget that has never had an outcome has none to fill with.
        amounts = np.where(seen.any(axis=1, keepdims=True) | ~seen.any(), settled, 0)
        sizes = portfolio.model.evidence.event_sizes
        size = float(sizes[outcome][:, -1].max()) if outcome in sizes else 1.0
        rates, doubt = _shrunk(amounts, spend * is_known[:, None], size)
        has_had_some = is_known & (amounts.any(axis=1) | ~amounts.any())
        rates *= np.nan_to_num(forecast[has_had_some].sum() / (rates * today)[has_had_some].sum())

        power = portfolio.model.evidence.budgets.power(outcome, np.array([-1]), True)
        shapes = curves.measures[outcome] / forecast[:, None]
        shapes = np.where((forecast > 0)[:, None], shapes, (curves.spend / today[:, None]) ** power)
        values = curves.concave(np.nan_to_num(shapes * (rates * today)[:, None], posinf=0))
        is_silent = ~seen[:, :_WEEKS_TO_PROVE].any(axis=1) | _untracked(portfolio)
        is_unproven = is_silent & is_known & spend.any(axis=1) & (outcome in SALES)
        return cls(values, doubt, is_known, is_unproven & (is_known & ~is_silent).any())


def sales_measure(portfolio: Portfolio) -> str | None:
    """What money is weighed by where no outcome is named: conversions, or else revenue."""
    return next((name for name in SALES if name in portfolio.now.columns and portfolio.now[name].sum() > 0), None)


def _untracked(portfolio: Portfolio) -> Array:
    """Whether all of a budget's ads have run for a week with no conversion, where many were to be expected."""
    ads, owners = portfolio.ads()
    return np.bincount(owners, ~portfolio.model.evidence.settled.untracked[ads], portfolio.count) == 0


def _by_week(portfolio: Portfolio, outcome: str) -> list[Doubles]:
    """(budgets, weeks), latest first: the outcome as reported, the same once all of it is in, and the spend.

    The last two are as they would have been at today's bids and budgets.
    """
    evidence, history = portfolio.model.evidence, portfolio.history
    ads, owners = portfolio.ads()
    days = history.days - 1 - np.arange(min(7 * _WEEKS, history.days))
    cells = np.ix_(ads, days)
    is_known = np.isfinite(history.daily[outcome][cells] + history.daily["spend"][cells])
    daily = [history.daily[outcome][cells]]
    for name in (outcome, "spend"):
        daily.append(evidence.daily[name][cells] * np.exp(evidence.log_gain(name, ads[:, None], days, days[:1])))
    sums = np.zeros((len(daily), portfolio.count, _WEEKS))
    for own, values in zip(sums, daily, strict=True):
        np.add.at(own, (owners[:, None], np.arange(len(days)) // 7), np.where(is_known, values, 0).clip(0))
    return list(sums)


def _shrunk(amounts: Doubles, spend: Doubles, event_size: float) -> tuple[Doubles, Doubles]:
    """From (budgets, weeks): each budget's rate, on any common scale, and its relative standard deviation."""
    from scipy.special import fdtrc

    rates, doubt = np.ones(len(spend)), np.zeros(len(spend))
    has_run = spend.any(axis=1)
    amounts, spend = (amounts * (spend > 0))[has_run], spend[has_run]
    if len(spend) < 2 or not amounts.any():
        return rates, doubt
    # What each week would have brought at the mean rate. A good or a bad week for all says nothing of any one budget.
    usual = spend * amounts.sum() / spend.sum()
    for _ in range(3):
        own = np.nan_to_num(amounts.sum(axis=1) / usual.sum(axis=1), nan=1)[:, None]
        usual = usual * (amounts.sum(axis=0) + event_size) / ((own * usual).sum(axis=0) + event_size)
    degrees = int(np.count_nonzero(own * usual) - np.count_nonzero(own) - usual.any(axis=0).sum() + 1)
    counting, drift = _noise(amounts, own * usual, event_size, degrees)

    say = 0.5 ** (np.arange(spend.shape[1]) / _HALF_LIFE)
    seen = (amounts @ say) / (usual @ say)

    def noise_at(rate: Doubles, wandering: Doubles) -> Doubles:
        variances = counting * rate[:, None] * usual + drift * (wandering[:, None] * usual) ** 2
        return (variances @ say**2) / (usual @ say) ** 2 + _LEAST_NOISE * rate**2

    ones = np.ones(len(seen))
    weights = 1 / noise_at(ones, ones)
    scatter = weights @ (seen - weights @ seen / weights.sum()) ** 2
    between = (scatter - len(seen) + 1) / (weights.sum() - weights @ weights / weights.sum())
    differ = fdtrc(len(seen) - 1, max(degrees, _FEWEST_DEGREES**2), scatter / (len(seen) - 1)) < _BY_CHANCE
    # A rate wanders by a share of itself, so wandering cannot explain one that is near zero.
    credibility = between / (between + noise_at(ones, np.sqrt(seen.clip(0, 1)))) if differ else 0 * ones
    mean = np.average(seen, weights=credibility if differ else weights)
    shrunk = mean + credibility * (seen - mean)
    rates[:], doubt[:] = mean, np.sqrt(between * differ) / mean
    rates[has_run], doubt[has_run] = shrunk, np.sqrt(credibility * noise_at(shrunk, shrunk)) / shrunk
    return rates, doubt


def _noise(amounts: Doubles, means: Doubles, event_size: float, degrees: int) -> tuple[float, float]:
    """The a and b for which a week's variance is a x mean + b x mean^2: counting, and a rate that wanders."""
    from scipy.optimize import nnls

    found = prior = np.array([event_size, _PRIOR_DRIFT])
    if degrees >= _FEWEST_DEGREES:
        squares, means = ((amounts - means) ** 2)[means > 0], means[means > 0]
        terms = np.column_stack((means, means**2))
        for _ in range(3):
            scale = terms @ (found + prior / 100)
            found = nnls(terms / scale[:, None], squares * len(means) / degrees / scale)[0]
        found = (degrees * found + _FEWEST_DEGREES * prior) / (degrees + _FEWEST_DEGREES)
    return float(found[0]), float(found[1])
