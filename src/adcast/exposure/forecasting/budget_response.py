"""What a change of budget does to impressions, and a change of bid to their price."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from adcast.core.arrays import Array, Doubles
from adcast.core.saved import saved
from adcast.exposure.averages import known_mean
from adcast.exposure.history import BINDING, OVERSPENT, History

_MOST_DAYS = 180  # only edits this recent are learned from
_DAYS_EACH_SIDE = 3  # of an edit, that are compared
_LEAST_EDIT = 0.05  # in logs
_PRIOR_EDITS = 0.25  # an assumption counts as much as edits whose squared log sizes add up to this
_LEAST_POWER = 0.05  # so that more budget still buys more
_LEAST_PRICE_POWER = 0.1  # a smaller one is taken for none
_PRIOR_DAYS = 30  # the usual range of spending counts as this many days at the budget
_LEAST_RANGE = 0.05  # on each side of a budget


@saved("exposure.budgets")
@dataclass(frozen=True)
class Budgets:
    """Powers are elasticities. The defaults are what is assumed of a history with no edits."""

    raise_power: float = 0.8  # of impressions, for a binding budget; further ones cost more
    spend_power: float = 1.0  # of spend, likewise
    cut_power: float = 1.0
    price_power: float = 0.5  # of the price in the bid: between paying one's bid, and a price that it does not move
    raises: int = 0  # the edits that each was learned from
    price_edits: int = 0
    daily_range: tuple[float, float] = (0.8, 1.2)  # what 80% of days spend of a binding budget

    @classmethod
    @np.errstate(invalid="ignore")
    def fit(cls, history: History) -> "Budgets":
        """Learn from the days around each edit, as far as there are any."""
        history = history.span(max(history.days - _MOST_DAYS, 0), history.days)
        daily, assumed = history.daily, cls()
        if "spend" not in daily or history.days < 2:
            return assumed
        gains = _log_ratio(*_sides(daily["exposure"]))
        spend_gains = _log_ratio(*_sides(daily["spend"]))
        learned = assumed
        if "bid" in daily:
            power, count = _power(_edits(daily["bid"]), spend_gains - gains, assumed.price_power)
            learned = replace(learned, price_power=power * (power >= _LEAST_PRICE_POWER), price_edits=count)
        if "budget" not in daily:
            return learned
        used = spent_of_budgets(history) / np.where(daily["budget"] > 0, daily["budget"], np.nan)
        binding = _sides(used)[0] >= BINDING
        edits = np.where(binding, _edits(daily["budget"]), 0)
        raises, cuts = np.maximum(edits, 0), np.minimum(edits, 0)
        raise_power, count = _power(raises, gains, assumed.raise_power)
        return replace(
            learned,
            raise_power=raise_power,
            spend_power=_power(raises, spend_gains, assumed.spend_power)[0],
            cut_power=_power(cuts, gains, assumed.cut_power)[0],
            raises=count,
            daily_range=_range(used[:, 1:][binding], assumed.daily_range),
        )

    @np.errstate(invalid="ignore", divide="ignore")
    def log_gain(self, old: Array, new: Array, spent: Array) -> Doubles:
        """The log of the change in impressions, for an ad that `spent` so much under the `old` budget."""
        raised = np.where(spent >= BINDING * old, self.raise_power * np.log(new / old), 0)
        cut = self.cut_power * np.minimum(np.log(new / np.minimum(old, spent)), 0)
        return np.nan_to_num(np.where(new > old, raised, cut), posinf=0, neginf=0)


def spent_of_budgets(history: History) -> Array:
    """(ads, days): what was spent of each ad's budget, by it and by the ads that share that budget."""
    spend = history.daily["spend"]
    if not history.budget_level:
        return spend
    groups = history.budget_groups
    sums = np.zeros((groups.max() + 1, history.days), np.float32)
    np.add.at(sums, groups, np.nan_to_num(spend))
    return np.where(np.isnan(spend), np.nan, sums[groups])


def _sides(values: Array) -> tuple[Array, Array]:
    """For each day but the first, the mean of the few days before it, and of those from it on."""
    padded = np.pad(values, ((0, 0), (_DAYS_EACH_SIDE - 1,) * 2), constant_values=np.nan)
    means = known_mean(sliding_window_view(padded, _DAYS_EACH_SIDE, axis=1), axis=2)
    return means[:, :-_DAYS_EACH_SIDE], means[:, _DAYS_EACH_SIDE:]


@np.errstate(invalid="ignore", divide="ignore")
def _log_ratio(before: Array, after: Array) -> Array:
    return np.log(after / before)


def _edits(settings: Array) -> Array:
    """For each day but the first, the log of the change that it began with, or zero."""
    changes = _log_ratio(settings[:, :-1], settings[:, 1:])
    return np.where(np.isfinite(changes) & (np.abs(changes) >= _LEAST_EDIT), changes, 0)


def _power(edits: Array, changes: Array, assumed: float) -> tuple[float, int]:
    """The slope of `changes` in `edits`, drawn toward `assumed`; and the number of edits."""
    usable = (edits != 0) & np.isfinite(changes)
    edits, changes = edits[usable], changes[usable]
    slope = (edits @ changes + _PRIOR_EDITS * assumed) / (edits @ edits + _PRIOR_EDITS)
    return float(np.clip(slope, _LEAST_POWER, 1)), len(edits)


def _range(used: Array, assumed: tuple[float, float]) -> tuple[float, float]:
    """The first and the last decile of the shares of a budget that were `used`, drawn toward `assumed`."""
    used = used[(used > 0) & (used < OVERSPENT)]
    if not len(used):
        return assumed
    seen = np.quantile(used / used.mean(), [0.1, 0.9])
    low, high = (len(used) * seen + _PRIOR_DAYS * np.array(assumed)) / (len(used) + _PRIOR_DAYS)
    return min(float(low), 1 - _LEAST_RANGE), max(float(high), 1 + _LEAST_RANGE)
