"""The response to a budget, with diminishing returns: a measure grows as a power of what the budget lets be spent.

Spend follows demand, so days of high spend say little of what more money would buy. The powers, or elasticities, are
learned only from edits of budgets: the week after each against the week before, less what the other ads did meanwhile.
An account's are drawn toward priors, and each ad's toward its account's. The price of a bid is learned likewise.
"""

from dataclasses import dataclass, field, replace

import numpy as np

from adcast.core.arrays import Array, Doubles, Indices
from adcast.core.saved import saved
from adcast.exposure.averages import known_mean
from adcast.exposure.forecasting.distribution import DECILE
from adcast.exposure.history import BINDING, OVERSPENT, History

# For a raise of a budget that binds, and for a cut. Further impressions cost more, and convert less often.
# The powers lie between the planner's two rules of thumb: a straight line, and a square root.
_PRIOR_POWERS = {
    "spend": (1.0, 1.0),
    "exposure": (0.7, 1.0),
    "clicks": (0.65, 0.8),
    "conversions": (0.6, 0.6),
    "revenue": (0.6, 0.6),
}
_PRIOR_PRICE_POWER = 0.5  # of the price in the bid: between paying one's bid, and a price that it does not move
_ACCOUNT_SPREAD, _AD_SPREAD = 0.2, 0.1  # standard deviations: of a power around its prior, and an ad's around that
_RAISES_FOR_HALF = 5  # of the variance of an account's power to be gone
_MOST_RETURN = 0.95  # the power of conversions or revenue, as a share of that of spend, so that they stay concave
_LEAST_POWER = 0.05  # so that more budget still buys more
_LEAST_PRICE_POWER = 0.1  # a smaller one is taken for none
_LEAST_IDLE_POWER = 0.05  # likewise
_MOST_DAYS = 365  # only edits this recent are learned from
_DAYS_EACH_SIDE = 7  # of an edit, that are compared
_LEAST_EDIT = 0.05  # in logs
_DRIFT = 0.3  # the variance of a week's level, as a share of that of its days
_LEAST_VARIANCE = 0.03**2
_DAILY_VARIANCE = 0.3**2  # where too few days show their own
_SMALLEST_SHARE = 0.02  # added to both sides of an edit, as a share of their sum, so that nothing has a logarithm
_PRIOR_DAYS = 30  # the prior range of spending counts as this many days at the budget
_LEAST_RANGE = 0.05  # on each side of a budget
# A column of forecasts: the standard deviation, in logs, that a change of budget adds. It is below zero for a cut.
BUDGET_DOUBT = "budget_doubt"


@saved("exposure.budget_response")
@dataclass(frozen=True)
class BudgetResponse:
    """The defaults are the priors."""

    powers: dict[str, Doubles] = field(default_factory=dict)  # (ads + 1, 2) for raises and cuts; last, the account's
    idle_powers: dict[str, float] = field(default_factory=dict)  # for an edit of a budget that is not being spent
    price_power: float = _PRIOR_PRICE_POWER
    raises: int = 0  # the edits that were learned from
    price_edits: int = 0
    daily_range: tuple[float, float] = (0.8, 1.2)  # what 80% of days spend of a binding budget

    def power(self, measure: str, ads: Indices, is_cut: Array | bool) -> Doubles:
        """Each ad's elasticity. A new ad, -1, has the account's."""
        if measure not in self.powers:
            return np.where(is_cut, *_PRIOR_POWERS[measure][::-1]) + np.zeros(ads.shape)
        return np.where(is_cut, self.powers[measure][ads, 1], self.powers[measure][ads, 0])

    @property
    def doubt_parts(self) -> tuple[float, float]:
        """Standard deviations: of the error in the account's power, which all its ads share, and of each ad's own."""
        return _ACCOUNT_SPREAD / float(np.sqrt(1 + self.raises / _RAISES_FOR_HALF)), _AD_SPREAD

    @property
    def doubt(self) -> float:
        """The standard deviation of the whole error in an ad's power."""
        return float(np.hypot(*self.doubt_parts))

    def log_gain(self, measure: str, ads: Indices, old: Array, new: Array, spent: Array) -> Doubles:
        """The log of the change in a measure, for ads that `spent` so much under the `old` budget."""
        held, idle = log_changes(old, new, spent)
        return self.power(measure, ads, held < 0) * held + self.idle_powers.get(measure, 0) * idle

    @classmethod
    @np.errstate(invalid="ignore", divide="ignore")
    def fit(cls, history: History) -> "BudgetResponse":
        history = history.span(max(history.days - _MOST_DAYS, 0), history.days)
        daily, learned = history.daily, cls()
        if "spend" not in daily:
            return learned
        if "bid" in daily:
            edits = _Edits.of(history, daily["bid"])
            changes, variances = edits.changes(daily["spend"] / daily["exposure"])
            power = min(_slope(np.log(edits.new / edits.old), changes, variances, _PRIOR_PRICE_POWER), 1)
            count = int(np.isfinite(changes).sum())
            learned = replace(learned, price_power=power * (power >= _LEAST_PRICE_POWER), price_edits=count)
        if "budget" not in daily:
            return learned

        edits, spent = _Edits.of(history, daily["budget"]), spent_of_budgets(history)
        before, after = edits.sides(spent)
        held, idle = log_changes(edits.old, edits.new, known_mean(before, axis=1))
        powers: dict[str, Doubles] = {}
        idle_powers = {}
        for name in ("exposure", *history.measures):
            changes, variances = edits.changes(daily[name], beyond_others=True)
            priors = np.array(_PRIOR_POWERS[name])
            if name not in ("exposure", "spend"):  # they are few, and their returns fall where those of impressions do
                priors *= (powers["exposure"][-1] / _PRIOR_POWERS["exposure"]).mean()
            powers[name] = _powers(edits.ads, held, changes, variances, priors, len(spent))
            power = _slope(np.where(held == 0, idle, 0), changes, variances, 0)
            idle_powers[name] = min(power, 1) * (power >= _LEAST_IDLE_POWER)
        powers["spend"][:, 1] = 1  # a budget is kept to
        for name in {"conversions", "revenue"} & powers.keys():
            powers[name] = np.minimum(powers[name], _MOST_RETURN * powers["spend"])
            idle_powers[name] = min(idle_powers[name], _MOST_RETURN * idle_powers["spend"])
        for name in {"clicks", "spend"} & powers.keys():  # where one of these stands in for impressions
            if history.is_report and len(ads := np.flatnonzero(history.ads.frame["volume"] == name)):
                ads = np.append(ads, -1) if history.volume == name else ads
                powers["exposure"][ads] = powers[name][ads]
        used = spent / daily["budget"]
        return replace(
            learned,
            powers=powers,
            idle_powers=idle_powers if idle_powers["spend"] else {},
            raises=int(np.count_nonzero((held > 0) & np.isfinite(after).any(axis=1))),
            daily_range=_range(used[:, 1:][used[:, :-1] >= BINDING], learned.daily_range),
        )


def doubted_sides(column: str, means: Doubles, doubt: Doubles) -> tuple[Doubles, Doubles]:
    """How far below and above a column of `means` a wrong power could put the outcome, one time in ten each.

    A raise may find no demand, but is never overspent. A cut is kept to, and buys impressions at their recent price.
    """
    size = DECILE * (doubt.clip(0) if column in ("expected", "spend") else np.abs(doubt))
    return -means * np.expm1(-size), means * np.expm1(size) * (column != "spend")


@np.errstate(invalid="ignore", divide="ignore")
def log_changes(old: Array, new: Array, spent: Array) -> tuple[Doubles, Doubles]:
    """An edit of a budget in two parts: that which changes what can be spent, and that which lies above the spend."""
    whole = np.log(new / old)
    cut = np.minimum(np.log(new / np.minimum(old, spent)), 0)
    held = np.where(new > old, np.where(spent >= BINDING * old, whole, 0), cut)
    held, whole = (np.nan_to_num(part, posinf=0, neginf=0) for part in (held, whole))
    return held, np.where(held == 0, whole, 0)


def spent_of_budgets(history: History) -> Array:
    """(ads, days): what was spent of each ad's budget, by it and by the ads that share that budget."""
    spend = history.daily["spend"]
    if not history.budget_level:
        return spend
    groups = history.budget_groups
    sums = np.zeros((groups.max() + 1, history.days), np.float32)
    np.add.at(sums, groups, np.nan_to_num(spend))
    return np.where(np.isnan(spend), np.nan, sums[groups])


@dataclass(frozen=True)
class _Edits:
    """Each change of a setting, with the days on either side that had the `old` and the `new` value."""

    history: History
    ads: Indices
    days: Indices  # (edits, 2 x _DAYS_EACH_SIDE); -1 for one that is left out
    old: Array
    new: Array
    is_steady: Array  # (ads, days): whether no edit is near

    @classmethod
    def of(cls, history: History, settings: Array) -> "_Edits":
        sizes = np.abs(np.log(settings[:, 1:] / settings[:, :-1]))
        ads, firsts = np.nonzero(np.isfinite(sizes) & (sizes >= _LEAST_EDIT))
        old, new = settings[ads, firsts], settings[ads, firsts + 1]
        steps = np.arange(-_DAYS_EACH_SIDE, _DAYS_EACH_SIDE)
        wanted = firsts[:, None] + 1 + steps
        days = wanted.clip(0, history.days - 1)
        own = np.where(steps < 0, old[:, None], new[:, None])
        usable = (days == wanted) & (np.abs(np.log(settings[ads[:, None], days] / own)) < _LEAST_EDIT)
        is_steady = np.ones(settings.shape, bool)
        is_steady[ads[:, None], days] = False
        return cls(history, ads, np.where(usable, days, -1), old, new, is_steady)

    def sides(self, values: Array) -> list[Array]:
        """The days before each edit, and those after it."""
        own = np.where(self.days >= 0, values[self.ads[:, None], self.days], np.nan)
        return np.hsplit(np.where(np.isfinite(own), own, np.nan).astype(np.float64), 2)

    def changes(self, values: Array, beyond_others: bool = False) -> tuple[Doubles, Doubles]:
        """The log of how each edit's ad changed, and the variance that chance gives that."""
        sides = self.sides(values / self._demand(values) if beyond_others and len(self.ads) else values)
        before, after = (known_mean(side, axis=1) for side in sides)
        least = _SMALLEST_SHARE * (before + after)
        changes = np.log(np.maximum(after, least) / np.maximum(before, least))
        counts = [np.isfinite(side).sum(axis=1) for side in sides]
        squares = sum(np.nansum((side / known_mean(side, 1, keepdims=True) - 1) ** 2, axis=1) for side in sides)
        daily = (squares + _DAILY_VARIANCE) / (np.maximum(counts[0] + counts[1] - 2, 0) + 1)
        return changes, daily * (1 / counts[0] + 1 / counts[1] + _DRIFT) + _LEAST_VARIANCE

    def _demand(self, values: Array) -> Doubles:
        """(ads, days): an index for each ad's pool, chained from day to day over the ads with no edit near."""
        has_both = self.is_steady[:, 1:] & self.is_steady[:, :-1] & (values[:, 1:] > 0) & (values[:, :-1] > 0)
        steps = np.where(has_both, np.log(values[:, 1:] / values[:, :-1]), 0).clip(-1, 1)
        sums, counts = (np.nan_to_num(self.history.by_pool(part)) for part in (steps + has_both, has_both * 1.0))
        moves = np.pad((sums - counts) / (counts + 2), ((0, 0), (1, 0)))  # one or two ads say little of all
        return np.exp(np.cumsum(moves, axis=1))[self.history.pools]


def _slope(sizes: Doubles, changes: Doubles, variances: Doubles, prior: float) -> float:
    """Of `changes` in `sizes`, drawn toward a prior. An edit far off the line counts for little."""
    usable = (sizes != 0) & np.isfinite(changes + variances)
    sizes, changes, variances = sizes[usable], changes[usable], variances[usable] + (_AD_SPREAD * sizes[usable]) ** 2
    weights, slope = 1 / variances, prior
    for _ in range(3):
        slope = ((weights * sizes) @ changes + prior / _ACCOUNT_SPREAD**2) / (weights @ sizes**2 + _ACCOUNT_SPREAD**-2)
        weights = 5 / (4 * variances + (changes - slope * sizes) ** 2)  # those of Student's t with four degrees
    return float(slope)


def _powers(ads: Indices, sizes: Doubles, changes: Doubles, variances: Doubles, priors: Doubles, count: int) -> Doubles:
    """(count + 1, 2): the account's powers for raises and for cuts, and each ad's distance from them."""
    # An account whose raises buy less than the prior says is likely to lose less by its cuts too.
    priors = priors + _slope(sizes, changes - sizes * np.where(sizes < 0, priors[1], priors[0]), variances, 0)
    raising = _slope(sizes.clip(0), changes, variances, priors[0])
    cutting = _slope(sizes.clip(None, 0), changes, variances, priors[1])
    misses = changes - sizes * np.where(sizes < 0, cutting, raising)
    weights = np.nan_to_num(5 / (4 * variances + misses**2))
    evidence = np.bincount(ads, weights * sizes**2, count + 1)
    own = np.bincount(ads, weights * sizes * np.nan_to_num(misses), count + 1) / (evidence + _AD_SPREAD**-2)
    return (own[:, None] + [raising, cutting]).clip(_LEAST_POWER, 1)


def _range(used: Array, prior: tuple[float, float]) -> tuple[float, float]:
    """The first and the last decile of the shares of a budget that were `used`, drawn toward a prior."""
    used = used[(used > 0) & (used < OVERSPENT)]
    if not len(used):
        return prior
    seen = np.quantile(used / used.mean(), [0.1, 0.9])
    low, high = (len(used) * seen + _PRIOR_DAYS * np.array(prior)) / (len(used) + _PRIOR_DAYS)
    return min(float(low), 1 - _LEAST_RANGE), max(float(high), 1 + _LEAST_RANGE)
