"""What budgets let plans deliver, and what that costs."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from adcast.core.arrays import Array, Doubles
from adcast.exposure.averages import known_mean
from adcast.exposure.forecasting.budget_response import Budgets
from adcast.exposure.forecasting.distribution import DECILE
from adcast.exposure.forecasting.origins import PlansAsOf
from adcast.exposure.history import BINDING, DAYS_OF_SPEND, History
from adcast.exposure.planning.rates import per_impression

# Days vary, so spend bends toward a budget before demand reaches it. At this sharpness, demand that equals the budget
# spends 92% of it.
_SHARPNESS = 8
_MOST_USED = 0.99  # of a budget; the demand behind more cannot be told
_FULLY_HELD = 0.3  # once a budget turns this share of demand away, it alone decides how much days vary


@dataclass(frozen=True)
class Spending:
    """How each plan's ad has lately used its budget."""

    budget: Doubles  # NaN if there is none, or it does not hold
    share: Doubles  # of that budget's spend; less than one if other ads draw on it too
    binds: Array
    outspent: Doubles  # a budget that the report states, and that does not hold since the ad spends far more

    @classmethod
    @np.errstate(invalid="ignore", divide="ignore")
    def of(cls, known: PlansAsOf, spent: Array) -> "Spending":
        """`spent` is `spent_of_budgets`."""
        stated = known.latest("budget")
        budget = stated.copy()
        if known.history.is_report:
            budget[np.isnan(known.history.ads.frame["budget"].to_numpy()[known.ads])] = np.nan
        of_budget = spent[known.ads, : -DAYS_OF_SPEND - 1 : -1]
        days = of_budget.shape[1]
        share = np.nansum(known.past("spend", days), axis=1) / np.nansum(of_budget, axis=1)
        binds = known_mean(of_budget / known.past("budget", days), axis=1) >= BINDING
        outspent = np.where(np.isnan(budget), stated, np.nan)
        return cls(
            np.where(budget > 0, budget, np.nan), np.where(share > 0, share, 1.0), binds & (budget > 0), outspent
        )


def with_sharing(plans: pl.DataFrame, history: History) -> pl.DataFrame:
    """Plans with the same number in `sharing` draw on one budget on one day. An ad's second plan is another case."""
    if not history.budget_level:
        return plans.with_columns(sharing=pl.int_range(pl.len()))
    ads = plans["ad"].to_numpy()
    group = pl.lit(pl.Series("group", np.where(ads >= 0, history.budget_groups[ads], -1)))
    case = pl.int_range(pl.len()).over("ad", "day").alias("case")
    return plans.with_columns(sharing=pl.struct(group, "day", case).rank("dense"))


@np.errstate(invalid="ignore", divide="ignore", over="ignore")
def deliver(
    counts: dict[str, Doubles],
    demand: Doubles,
    runs: Array,
    known: PlansAsOf,
    budgets: Budgets,
    spending: Spending | None,
) -> dict[str, Array]:
    """Hold `counts` to the plans' budgets, and add the other measures. `demand` is the factor that the bid brought.

    An ad as it stands is left alone, since its history already shows what its budget does. `held` is the share of
    demand that the budget turns away beyond that.
    """
    rates = per_impression(known)
    if spending is None:
        return counts | {name: counts["expected"] * rate for name, rate in rates.items()}
    price = (known.bids / known.usual_bids) ** budgets.price_power
    usual = counts["expected"] / demand * rates["spend"] / spending.share
    sharing = np.unique(known.plans["sharing"].to_numpy(), return_inverse=True)[1]
    old = spending.budget
    new = _shared_budgets(known.plans["budget"].to_numpy(), old, sharing)
    # What each ad asks for, against its usual; and all ads of its budget together. One that stops asks for nothing.
    stops = ~runs & known.history.ads.frame["live"].to_numpy()[known.ads]
    own = np.where(stops, 0, demand * price)
    together = np.maximum(1 + np.bincount(sharing, spending.share * (own - 1))[sharing], spending.share * own)
    used = np.nan_to_num(usual / old).clip(0, _MOST_USED)
    wanted = usual / (1 - used**_SHARPNESS) ** (1 / _SHARPNESS) * together

    standing = np.where(np.isnan(old), np.inf, np.maximum(old, usual / _MOST_USED))
    is_raised = new > old
    is_outspent = new >= spending.outspent  # it is no cut, so it must not bring less than the ad spends now
    is_cut = (new > 0) & ~(new >= old) & ~is_outspent
    limit = np.where(is_cut, new, np.where(is_raised & ~spending.binds, np.maximum(new, standing), standing))
    before = _within(wanted, standing)
    after = np.where(is_outspent, np.minimum(wanted, np.maximum(new, usual)), _within(wanted, limit))
    growth = np.where(is_raised & spending.binds, new / old, 1)
    by_budget = (after / before) ** np.where(is_cut, budgets.cut_power, 1) * growth**budgets.raise_power
    factor = np.nan_to_num(before / (usual * together) * by_budget, nan=1, posinf=1)
    held = np.nan_to_num(1 - after / (usual * together), neginf=0).clip(0, 1)

    found = {name: values * factor for name, values in counts.items()}
    found |= _steadied(found, np.where(spending.binds, 0, held / _FULLY_HELD).clip(0, 1), known, budgets)
    found |= {name: found["expected"] * rate for name, rate in rates.items()}
    spend = np.nan_to_num(after * spending.share * own / together) * growth**budgets.spend_power
    spend[np.isnan(rates["spend"])] = np.nan
    return found | {"spend": spend, "held": held, "outspent": is_outspent & (new < usual)}


def _shared_budgets(planned: Doubles, old: Doubles, sharing: Array) -> Doubles:
    """A plan that changes a shared budget changes it for all its ads. Of two such, the lesser counts."""
    changed = np.full(sharing.max(initial=0) + 1, np.nan)
    np.fmin.at(changed, sharing, np.where((planned > 0) & (planned != old), planned, np.nan))
    return np.where(np.isnan(changed[sharing]), planned, changed[sharing])


def _within(wanted: Doubles, limit: Doubles) -> Doubles:
    """A smooth minimum."""
    least, most = np.minimum(wanted, limit), np.maximum(wanted, limit)
    return least / (1 + np.nan_to_num(least / most) ** _SHARPNESS) ** (1 / _SHARPNESS)


def _steadied(found: dict[str, Doubles], weight: Doubles, known: PlansAsOf, budgets: Budgets) -> dict[str, Doubles]:
    """The point and the interval, moved by `weight` to those of a day that spends its budget.

    Such days still vary: platforms overspend and underspend, prices move, and small counts are noisy.
    """
    prices = np.log(known.past("spend") / known.past("exposure"))
    prices[np.isinf(prices)] = np.nan
    price_variance = np.nan_to_num(known_mean((prices - known_mean(prices, 1, keepdims=True)) ** 2, axis=1))
    noise = DECILE**2 * (price_variance + 1 / (found["expected"] + 1))
    below, above = (np.sqrt(np.log(share) ** 2 + noise) for share in budgets.daily_range)
    moved = {}
    for name, offset in (("exposure", 0), ("low", -below), ("high", above)):
        blended = (1 - weight) * found[name] + weight * found["expected"] * np.exp(offset)
        moved[name] = np.where(found[name] > 0, blended, 0).round()
    return moved
