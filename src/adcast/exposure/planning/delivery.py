"""From plans that have a day and every setting to their forecasts: what each ad would get, held to its budget."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import polars as pl

from adcast.core.arrays import Array, Doubles
from adcast.exposure.averages import known_mean
from adcast.exposure.forecasting.account import AccountForecast
from adcast.exposure.forecasting.ad_model import AdModel
from adcast.exposure.forecasting.budget_response import BUDGET_DOUBT, BudgetResponse, doubted_sides
from adcast.exposure.forecasting.distribution import DECILE
from adcast.exposure.forecasting.evidence import Evidence
from adcast.exposure.forecasting.origins import PlansAsOf
from adcast.exposure.history import BINDING, DAYS_OF_SPEND, LIMITED, MONEY, RANGES, History, counts_per_unit
from adcast.exposure.hours import periods_of
from adcast.exposure.planning.notes import unscheduled

_AT_ONCE = 20_000  # plans that are described together, which bounds memory
_DIGITS = 10  # later ones would depend on which plans were forecast together
_COUNTS = ("exposure", "low", "high")
_MOST_IN_A_DAY = 2  # times its budget, that a platform lets an ad spend
_OVERSPENDING = 1.05  # of a budget, day after day; an ad that spends more will pass a lower one too
# Days vary, so spend bends toward a budget before demand reaches it. At this sharpness, demand that equals the budget
# spends 92% of it.
_SHARPNESS = 8
_SLACK_FADES = 4  # the power of a cut by which that stops; at half the budget, a sixteenth of the excess is left
_MOST_USED = 0.99  # of a budget; the demand behind more cannot be told
_FULLY_HELD = 0.3  # once a budget turns this share of demand away, it alone decides how much days vary


@dataclass(frozen=True)
class _Spending:
    """How each plan's ad has lately used its budget."""

    budget: Doubles  # NaN if there is none, or it does not hold
    share: Doubles  # of that budget's spend; less than one if other ads draw on it too
    is_kept_to: Array  # whether they never spent far more, as they do where a report has today's budget on every row
    holds_in_peaks: Array  # likewise, and neither did the ads that have had most of their account's spend
    used: Doubles  # the share of the budget that its ads spend
    outspent: Doubles  # a budget that the report states, and that does not hold since the ad spends far more

    @classmethod
    @np.errstate(invalid="ignore", divide="ignore")
    def of(cls, known: PlansAsOf, spent: Array) -> "_Spending":
        """`spent` is `spent_of_budgets`."""
        stated = known.latest("budget")
        budget = stated.copy()
        if known.history.is_report:
            budget[np.isnan(known.history.ads.frame["budget"].to_numpy()[known.ads])] = np.nan
        of_budget = spent[known.ads, : -DAYS_OF_SPEND - 1 : -1]
        days = of_budget.shape[1]
        share = np.nansum(known.past("spend", days), axis=1) / np.nansum(of_budget, axis=1)
        used = np.where(budget > 0, known_mean(of_budget / known.past("budget", days), axis=1), np.nan)
        outspent = np.where(np.isnan(budget), stated, np.nan)
        ads, places = np.unique(known.ads, return_inverse=True)
        is_kept_to = np.fmax.reduce(spent[ads], axis=1)[places] <= _MOST_IN_A_DAY * budget
        holds_in_peaks = is_kept_to & ~_passes_budgets(known.history, spent)[known.pools]
        budget, share = np.where(budget > 0, budget, np.nan), np.where(share > 0, share, 1.0)
        return cls(budget, share, is_kept_to, holds_in_peaks, used, outspent)

    @property
    def binds(self) -> Array:
        return self.used >= BINDING

    def with_limited(self, plans: pl.DataFrame, spend: Doubles) -> tuple["_Spending", Doubles]:
        """For ads whose plans say that a budget limits them, and the share of each one's `spend` that this leaves.

        A known budget holds, but for what the ad has lately spent past it. An unknown one is taken to be that spend.
        """
        if LIMITED not in plans.columns:
            return self, np.ones(len(spend))
        is_limited = plans[LIMITED].fill_null(False).to_numpy() & (spend > 0)
        budget = np.where(is_limited & np.isnan(self.budget), spend, self.budget)
        used = np.where(is_limited, np.fmax(np.where(np.isnan(self.budget), 1, self.used), 1), self.used)
        return replace(self, budget=budget, used=used), np.where(is_limited, np.fmin(budget * used / spend, 1), 1)


class _BudgetEffect(NamedTuple):
    factors: dict[str, Doubles]  # on each measure
    cut_to: Doubles  # what a lower budget lets a day spend; infinite where there is no cut
    about: dict[str, Array]  # what notes are made from, and what totals need beside the forecasts


def delivered(plans: pl.DataFrame, evidence: Evidence, model: AdModel, account: AccountForecast) -> pl.DataFrame:
    """Beside the forecasts come `rising`, which is the contest's, and what notes are made from. Null is unknown."""
    plans = _with_sharing(plans, evidence.history)
    order = np.argsort(plans["sharing"].to_numpy(), kind="stable")
    sharing = plans["sharing"].to_numpy()[order]
    cuts = np.unique(np.searchsorted(sharing, sharing[::_AT_ONCE]))[1:]  # none divides the plans of one budget
    parts = (pl.DataFrame(_of_plans(plans[part], evidence, model, account)) for part in np.split(order, cuts))
    found = pl.concat(parts)[np.argsort(order)]
    found = found.with_columns(pl.selectors.float().exclude("base_budget").fill_nan(None).round_sig_figs(_DIGITS))
    return found if evidence.history.volume in MONEY else found.with_columns(pl.col(_COUNTS).cast(pl.Int64))


def _of_plans(plans: pl.DataFrame, evidence: Evidence, model: AdModel, account: AccountForecast) -> dict[str, Array]:
    history = evidence.history
    known = PlansAsOf(history, history.days, plans, evidence.replays)
    runs, shift, days = _runs(known), evidence.bids.shift(known), plans["day"].to_numpy()
    found = _before_budgets(known, shift, evidence, model, account)
    about: dict[str, Array] = {}
    if "spend" in history.daily:
        season, spending = _season(known, evidence), _Spending.of(known, evidence.spent)
        effect = _budget_effect(found["spend"], np.exp(shift), season, runs, known, evidence.budgets, spending)
        _hold_to_budgets(found, effect, known, evidence.budgets)
        about = effect.about
    found |= {"exposure": found["exposure"].round(), "low": np.minimum(found["low"], found["exposure"]).round()}
    found["high"] = np.maximum(found["high"], found["exposure"]).round()

    volumes = _volumes(known)
    for name in ("clicks", "spend"):  # where one of these is the volume, it has one forecast
        for own, of_volume in zip((name, *RANGES[name]), ("expected", *RANGES["expected"]), strict=True):
            if own in found:
                found[own] = np.where(volumes == name, found[of_volume] / counts_per_unit(name), found[own])
    per_unit = np.where(volumes == history.volume, counts_per_unit(history.volume), np.nan)
    found |= {name: found[name] / per_unit for name in (*_COUNTS, "expected")}
    found = {name: np.where(runs, values, 0) for name, values in found.items()}

    bids = np.where(known.has_fixed_bid & history.has_bids, known.latest("bid"), known.bids)
    planned = plans["bid"].to_numpy()
    is_ignored = known.has_fixed_bid & ~np.isnan(planned) & ~np.isclose(planned, bids, rtol=1e-5)
    unseen = evidence.seasons.unseen[known.pools, days] & history.is_report
    return found | about | {"bid": bids, "base_bid": known.base_bids, "bid_ignored": is_ignored, "unseen": unseen}


class WhatIf:
    """The means that `delivered` gives for some plans, at any other bids and budgets.

    The ads' own forecast takes nearly all of the time, and no setting changes it but by a factor, so it is made once.
    """

    def __init__(self, plans: pl.DataFrame, evidence: Evidence, model: AdModel, account: AccountForecast) -> None:
        history = evidence.history
        self._evidence = evidence
        self._known = known = PlansAsOf(history, history.days, _with_sharing(plans, history), evidence.replays)
        self._runs, self._shift = _runs(known), evidence.bids.shift(known)
        batches = (replace(known, plans=batch) for batch in plans.iter_slices(_AT_ONCE))
        parts = [_before_budgets(own, evidence.bids.shift(own), evidence, model, account) for own in batches]
        self._means = {name: np.concatenate([part[name] for part in parts]) for name in ("expected", *history.measures)}
        if "spend" in history.daily:
            self._season, self._spending = _season(known, evidence), _Spending.of(known, evidence.spent)

    @np.errstate(invalid="ignore", divide="ignore")
    def at(self, bids: Doubles, budgets: Doubles) -> dict[str, Doubles]:
        """By measure, a mean for each plan. Those of the volume are `exposure`, and NaN is unknown."""
        evidence, first, history = self._evidence, self._known, self._evidence.history
        known = replace(first, plans=first.plans.with_columns(bid=bids, budget=budgets))
        known.base_bids = first.base_bids  # cached, and slow to find again
        is_same = np.array_equal(known.bids, first.bids, equal_nan=True)
        shift = self._shift if is_same else evidence.bids.shift(known)
        more, dearer = shift - self._shift, np.log(known.bids / first.bids)
        means = {
            "exposure" if name == "expected" else name: own * np.exp(evidence.bid_gain(name, more, dearer))
            for name, own in self._means.items()
        }
        if "spend" in means:
            effect = _budget_effect(
                means["spend"], np.exp(shift), self._season, self._runs, known, evidence.budgets, self._spending
            )
            means = {name: own * effect.factors[name] for name, own in means.items()}
        volumes = _volumes(known)
        for name in {"clicks", "spend"} & means.keys():
            means[name] = np.where(volumes == name, means["exposure"] / counts_per_unit(name), means[name])
        means["exposure"] /= np.where(volumes == history.volume, counts_per_unit(history.volume), np.nan)
        return {name: np.where(self._runs, own, 0) for name, own in means.items()}


def _before_budgets(
    known: PlansAsOf, shift: Doubles, evidence: Evidence, model: AdModel, account: AccountForecast
) -> dict[str, Doubles]:
    """At the plans' bids and the ads' last budgets, reconciled to the account."""
    found = model.forecast(evidence, known, shift)
    horizons = known.plans["day"].to_numpy() - known.origin
    for name, factors in account.factors.items():
        _scale(found, name, np.where(known.ads >= 0, factors[known.pools, horizons], 1))
    return found


def _passes_budgets(history: History, spent: Array) -> Array:
    """For each pool, whether most of its spend was by ads that have gone far past the budgets that they last had."""
    if "budget" not in history.daily:
        return np.zeros(history.pools.max() + 1, bool)
    has_passed = np.fmax.reduce(spent, axis=1) > _MOST_IN_A_DAY * history.daily["budget"][:, -1]
    spend = np.nansum(history.daily["spend"], axis=1)
    return np.bincount(history.pools, spend * has_passed) > np.bincount(history.pools, spend) / 2


def _season(known: PlansAsOf, evidence: Evidence) -> Doubles:
    """The factor by which each plan's day is above the origin's season, if it is."""
    days = known.plans["day"].to_numpy()
    lifts = (evidence.seasons.lifts("spend", known.ads, own) for own in (days, 0 * days + known.origin - 1))
    return np.exp(np.subtract(*lifts).clip(0))


def _volumes(known: PlansAsOf) -> Array:
    """What each plan's exposure counts."""
    history = known.history
    return history.ads.frame["volume"].to_numpy()[known.alike] if history.is_report else np.array(history.volume)


def _scale(found: dict[str, Doubles], measure: str, factor: Doubles) -> None:
    """A measure's mean and its bounds."""
    mean = "expected" if measure == "exposure" else measure
    found |= {name: found[name] * factor for name in (mean, *RANGES[mean])}


def _runs(known: PlansAsOf) -> Array:
    """Whether each plan is live, and its schedule and its periods include its day."""
    plans = known.plans
    if known.history.is_report:
        return plans.select(pl.col("live") & unscheduled(plans, known.history).is_null()).to_series().to_numpy()
    days = zip(plans["periods"], known.history.weekday(plans["day"]), strict=True)
    return plans["live"].to_numpy() & np.array([bool(periods_of(periods)[weekday]) for periods, weekday in days])


def _with_sharing(plans: pl.DataFrame, history: History) -> pl.DataFrame:
    """Plans with the same number in `sharing` draw on one budget on one day. An ad's second plan is another case."""
    if not history.budget_level:
        return plans.with_columns(sharing=pl.int_range(pl.len()))
    ads = plans["ad"].to_numpy()
    group = pl.lit(pl.Series("group", np.where(ads >= 0, history.budget_groups[ads], -1)))
    case = pl.int_range(pl.len()).over("ad", "day").alias("case")
    return plans.with_columns(sharing=pl.struct(group, "day", case).rank("dense"))


@np.errstate(invalid="ignore", divide="ignore", over="ignore")
def _budget_effect(
    spend: Doubles,
    demand: Doubles,
    season: Doubles,
    runs: Array,
    known: PlansAsOf,
    budgets: BudgetResponse,
    spending: _Spending,
) -> _BudgetEffect:
    """What the plans' budgets do to ads that would `spend` so much under their last ones.

    `demand` is the factor that the bid brought, and `season` that by which the day is above the origin's season.

    An ad as it stands is left alone, since its history already shows what its budget does. `held` is the share of
    demand that the budget turns away beyond that.
    """
    price = (known.bids / known.base_bids) ** budgets.price_power
    base = spend / (demand * price) / spending.share
    spending, left = spending.with_limited(known.plans, base)
    base = base * left
    sharing = np.unique(known.plans["sharing"].to_numpy(), return_inverse=True)[1]
    old = spending.budget
    new = _shared_budgets(known.plans["budget"].to_numpy(), old, sharing)
    # What each ad asks for, against its spend; and all ads of its budget together. One that stops asks for nothing.
    stops = ~runs & known.history.ads.frame["live"].to_numpy()[known.ads]
    own = np.where(stops, 0, demand * price)
    together = np.maximum(1 + np.bincount(sharing, spending.share * (own - 1))[sharing], spending.share * own)
    # A season or a sale brings demand as a bid does, and a budget that holds turns the surplus away.
    holds = spending.holds_in_peaks | (new != old)
    surge = np.nan_to_num(np.where(holds, np.clip(base / (old * np.fmax(spending.used, 1)), 1, season), 1), nan=1)
    base, together = base / surge, together * surge
    used = np.nan_to_num(base / old).clip(0, _MOST_USED)
    wanted = base / (1 - used**_SHARPNESS) ** (1 / _SHARPNESS) * together

    present = np.where(np.isnan(old), np.inf, np.maximum(old, base / _MOST_USED))
    is_raised = new > old
    is_outspent = new >= spending.outspent  # it is no cut, so it must not bring less than the ad spends now
    is_cut = (new > 0) & ~(new >= old) & ~is_outspent
    lower = new * np.where(spending.is_kept_to & (spending.used > _OVERSPENDING), spending.used, 1)
    # A day that spends past its budget still does so after a small cut, and no cut brings more than the present budget.
    lower = np.fmin(np.fmax(lower, new * (present / old) ** ((new / old) ** _SLACK_FADES)), present)
    limit = np.where(is_cut, lower, np.where(is_raised & ~spending.binds, np.maximum(new, present), present))
    before = _within(wanted, present)
    after = np.where(is_outspent, np.minimum(wanted, np.maximum(new, base)), _within(wanted, limit))
    growth = np.where(is_raised & spending.binds, new / old, 1)
    idle = np.where(spending.binds | ~(new > 0) | np.isnan(old), 1, np.maximum(new, np.minimum(base, old)) / old)
    held = np.nan_to_num(1 - after / (base * together), neginf=0).clip(0, 1)

    factors = {}
    for name in ("exposure", *known.history.measures):
        freed = (after / before) ** np.where(is_cut, budgets.power(name, known.ads, True), 1)
        freed *= left ** budgets.power(name, known.ads, True)
        raised = growth ** budgets.power(name, known.ads, False) * idle ** budgets.idle_powers.get(name, 0)
        factors[name] = np.nan_to_num(before / (base * together) * freed * raised, nan=1, posinf=1)
    about = {"base_budget": old, "binds": spending.binds, "budget_share": spending.share}
    about |= {"held": held, "outspent": is_outspent & (new < base)}
    about[BUDGET_DOUBT] = budgets.doubt * np.nan_to_num(np.log(np.where(is_cut, after / before, growth)), neginf=0)
    return _BudgetEffect(factors, np.where(is_cut, lower, np.inf), about)


@np.errstate(invalid="ignore", divide="ignore", over="ignore")
def _hold_to_budgets(
    found: dict[str, Doubles], effect: _BudgetEffect, known: PlansAsOf, budgets: BudgetResponse
) -> None:
    """Move what was `found` to the plans' budgets."""
    for name, factor in effect.factors.items():
        _scale(found, name, factor)
    found |= {point: found[point] * effect.factors["exposure"] for point in ("exposure", "rising")}
    steadiness = np.where(effect.about["binds"], 0, effect.about["held"] / _FULLY_HELD).clip(0, 1)
    found |= _steadied(found, steadiness, known, budgets)
    for name in (name for name in RANGES if name in found):
        mean, (low, high) = found[name], RANGES[name]
        below, above = doubted_sides(name, mean, effect.about[BUDGET_DOUBT])
        found[low] = np.where(below > 0, (mean - np.hypot(mean - found[low], below)).clip(0, found[low]), found[low])
        found[high] = np.where(above > 0, mean + np.hypot((found[high] - mean).clip(0), above), found[high])
    most = np.fmax(effect.cut_to * budgets.daily_range[1], found["spend"])
    found["spend_high"] = np.minimum(found["spend_high"], most)


def _shared_budgets(planned: Doubles, old: Doubles, sharing: Array) -> Doubles:
    """A plan that changes a shared budget changes it for all its ads. Of two such, the lesser counts."""
    changed = np.full(sharing.max(initial=0) + 1, np.nan)
    np.fmin.at(changed, sharing, np.where((planned > 0) & (planned != old), planned, np.nan))
    return np.where(np.isnan(changed[sharing]), planned, changed[sharing])


def _within(wanted: Doubles, limit: Doubles) -> Doubles:
    """A smooth minimum."""
    least, most = np.minimum(wanted, limit), np.maximum(wanted, limit)
    return least / (1 + np.nan_to_num(least / most) ** _SHARPNESS) ** (1 / _SHARPNESS)


def _steadied(
    found: dict[str, Doubles], weight: Doubles, known: PlansAsOf, budgets: BudgetResponse
) -> dict[str, Doubles]:
    """The point and the intervals, moved by `weight` to those of a day that spends its budget.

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
        moved[name] = np.where(found[name] > 0, blended, 0)
    for name, share in zip(RANGES["spend"], budgets.daily_range, strict=True):
        moved[name] = (1 - weight) * found[name] + weight * found["spend"] * share
    return moved
