"""The features of a log's plans. Past days are rescaled to the plan's own settings, and shown relative to the rule."""

import numpy as np

from adcast.core.arrays import Array, Doubles
from adcast.exposure.averages import known_mean, known_median
from adcast.exposure.forecasting.bid_response import BidResponse
from adcast.exposure.forecasting.origins import LAGS, PlansAsOf
from adcast.exposure.forecasting.rules import BY_WEEKDAY, REPLAY, PlannedDays, rules_and_traits
from adcast.exposure.history import same_weekday_lag
from adcast.exposure.hours import periods_of
from adcast.exposure.targeting import clauses_of

LONG_DAYS = 112  # sixteen weeks: the furthest back that any column looks, and so all that a saved model keeps

# The 2019 winner's rule weighs the k-th latest day by 1 / (0.71 k - 0.36) - 0.134, for eleven days.
_RULE_DAYS = 11
_RULE_WEIGHTS = np.pad(1 / (0.71 * np.arange(1, _RULE_DAYS + 1) - 0.36) - 0.134, (0, LAGS - _RULE_DAYS))
_PRIOR_IMPRESSIONS = 0.3  # at the peers' yield, added to the rule's sums; they decide it for an ad with no past
_HALF_AN_IMPRESSION = 0.5  # so that an ad that got none has a log yield


@np.errstate(all="ignore")  # an ad with no history has NaN for most
def describe(known: PlansAsOf, response: BidResponse, bids: Doubles) -> PlannedDays:
    """The plans at these bids. Beside the common rules is the winner's weighted mean of past days.

    An ad's opportunity is what its reach and bid are worth, and its yield is its exposure for each unit of that.
    """
    plans = known.plans
    days = plans["day"].to_numpy()
    horizon = days - known.origin
    weekdays = known.history.weekday(days)
    log_reach, terms = known.planned_terms(bids)
    opportunity = np.exp(response(log_reach, terms))
    exposure, past_opportunity = _past_days(known, response)
    recent_exposure, recent_opportunity = _past_days(known.recent, response)

    peers_yield = np.exp(known.peers.estimate(_log_yield(recent_exposure[:, :7], recent_opportunity[:, :7])))
    weighted_exposure = np.nan_to_num(exposure) @ _RULE_WEIGHTS
    weighted_opportunity = np.nan_to_num(past_opportunity) @ _RULE_WEIGHTS + _PRIOR_IMPRESSIONS / peers_yield
    rule = opportunity * (weighted_exposure + _PRIOR_IMPRESSIONS) / weighted_opportunity

    scaled = exposure * opportunity[:, None] / past_opportunity
    rules, columns = rules_and_traits(exposure, np.where(exposure > 0, np.maximum(scaled, 1), np.nan))
    for name in BY_WEEKDAY:
        columns[name] = columns[name][np.arange(len(days)), same_weekday_lag(horizon)]
    levels = _levels(scaled, horizon) | _long_levels(known)
    levels |= {"peers' level": opportunity * peers_yield, "own level": np.exp(columns["level"])}
    columns |= {name: np.log1p(level) - np.log1p(rule) for name, level in levels.items()}
    columns |= {
        "rule": rule,
        "horizon": horizon,
        "weekday": weekdays,
        "evidence": weighted_exposure,
        "live days": np.isfinite(exposure).sum(axis=1),
        "hidden": known.ads != plans["ad"].to_numpy(),
        "change": opportunity / past_opportunity[:, 0],
    }
    columns |= _shape(exposure, scaled) | known.peers.statistics(np.log1p(known_mean(recent_exposure[:, :7], axis=1)))
    columns |= _other_measures(known) | _settings(known, bids, weekdays)
    if known.has_market:
        columns |= {
            "reach": log_reach,
            "win share": terms[:, 0],
            "replayed wins": np.log1p(opportunity) - np.log1p(rule),
            "requests given": ~np.isnan(plans["requests"].to_numpy()),
        }
    members = {name: np.where(np.isnan(level), rule, level) for name, level in rules.items()} | {REPLAY: rule}
    members = {name: np.maximum(level, 1) for name, level in members.items()}
    origins = plans.with_columns(origin=known.origin)
    return PlannedDays(members, columns, np.log(members[REPLAY]), columns["live days"] == 0, origins)


def _past_days(known: PlansAsOf, response: BidResponse) -> tuple[Doubles, Doubles]:
    """Each recent day's exposure and opportunity, both NaN where either is."""
    exposure = known.past("exposure").astype(np.float64)
    opportunity = np.exp(response(*known.past_terms()))
    return exposure + 0 * opportunity, opportunity + 0 * exposure


def _log_yield(exposure: Doubles, opportunity: Doubles) -> Doubles:
    return np.log((np.nansum(exposure, axis=1) + _HALF_AN_IMPRESSION) / np.nansum(opportunity, axis=1))


def _long_levels(known: PlansAsOf) -> dict[str, Array]:
    """Averages over months, of the days as they were."""
    levels = {}
    for days in (LONG_DAYS // 2, LONG_DAYS):
        past = known.past("exposure", days)
        levels[f"mean of {days}"] = known_mean(past, axis=1)
        levels[f"typical of {days}"] = _geometric_mean(past)
    return levels


def _other_measures(known: PlansAsOf) -> dict[str, Array]:
    """What the history holds beside exposure."""
    daily = known.history.daily
    names = [name for name in ("bid", "price", "quality", "cover", "clicks") if name in daily]
    columns: dict[str, Array] = {f"latest {name}": known.latest(name) for name in names}
    if "clicks" in daily:
        clicks = known_mean(known.past("clicks")[:, :7], axis=1)
        shown = known_mean(known.past("exposure")[:, :7], axis=1)
        columns |= {"clicks of 7": clicks, "click rate": clicks / (shown + 1)}
    return columns


def _settings(known: PlansAsOf, bids: Doubles, weekdays: Array) -> dict[str, Array]:
    """The plan's budget and bid against the ad's own, and how narrow its periods and targeting are."""
    history, plans = known.history, known.plans
    columns: dict[str, Array] = {}
    if "budget" in history.daily:
        columns["budget change"] = plans["budget"].to_numpy() / known.latest("budget")
        columns["budget used"] = known_mean((known.past("spend") / known.past("budget"))[:, :7], axis=1)
    if history.has_bids:
        columns["bid change"] = bids / known.base_bids
    if history.versions:
        masks = (periods_of(periods)[weekday] for periods, weekday in zip(plans["periods"], weekdays, strict=True))
        columns["half hours"] = np.array([mask.bit_count() for mask in masks])
        columns["clauses"] = np.array([len(clauses_of(targeting)) for targeting in plans["targeting"]])
    return columns


def _levels(scaled: Doubles, horizon: Array) -> dict[str, Array]:
    """Guesses at the planned day's exposure in which days with none count too, as they do not in the rules."""
    same_weekdays = np.take_along_axis(scaled, same_weekday_lag(horizon[:, None]) + np.arange(0, LAGS, 7), axis=1)
    levels = {f"lag {lag + 1}": scaled[:, lag] for lag in range(3)}
    levels |= {"same weekday": same_weekdays[:, 0], "same weekdays": known_median(same_weekdays)}
    levels |= {f"mean of {days}": known_mean(scaled[:, :days], axis=1) for days in (3, 7, 14, 28)}
    return levels | {f"typical of {days}": _geometric_mean(scaled[:, :days]) for days in (2, 5, 14)}


def _shape(exposure: Doubles, scaled: Doubles) -> dict[str, Array]:
    """How the ad has trended, and how much its days differ, counting those with nothing."""
    levels = {days: np.log1p(_geometric_mean(scaled[:, :days])) for days in (1, 3, 7, 14, 28)}
    shape = {f"{near} over {far}": levels[near] - levels[far] for near, far in ((1, 7), (3, 14), (7, 28))}
    for days in (7, 28):
        logs = np.log1p(exposure[:, :days])
        shape[f"spread of {days}"] = known_mean((logs - known_mean(logs, axis=1, keepdims=True)) ** 2, axis=1) ** 0.5
    return shape


def _geometric_mean(values: Array) -> Array:
    return np.expm1(known_mean(np.log1p(values), axis=1))
