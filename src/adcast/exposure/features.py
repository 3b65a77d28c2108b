"""A plan's numbers. Past days are rescaled to the plan's own settings, and shown relative to the rule."""

import numpy as np

from adcast.core.arrays import Array, Doubles
from adcast.exposure.response import Response
from adcast.exposure.situation import LAGS, Situation
from adcast.exposure.targeting import clauses_of, periods_of

LONG_DAYS = 112
_RULE_WEIGHTS = np.pad(1 / (0.71 * np.arange(1, 12) - 0.36) - 0.134, (0, LAGS - 11))
_PRIOR_IMPRESSIONS = 0.3


@np.errstate(all="ignore")  # an ad with no history has NaN for most
def describe(situation: Situation, response: Response, bids: Doubles) -> dict[str, Array]:
    """Columns for the plans at these bids. `rule` is the winner's weighted mean of past days."""
    history, everyone, plans = situation.history, situation.everyone, situation.plans
    log_reach, terms = situation.planned_terms(bids)
    planned, (exposure, chances) = np.exp(response(log_reach, terms)), _record(situation, response)
    others, their_chances = _record(everyone, response)
    efficiency = np.log((np.nansum(others[:, :7], axis=1) + 0.5) / np.nansum(their_chances[:, :7], axis=1))
    typical = np.exp(situation.peers.estimate(efficiency))
    sums = [np.nan_to_num(part) @ _RULE_WEIGHTS for part in (exposure, chances)]
    rule = planned * (sums[0] + _PRIOR_IMPRESSIONS) / (sums[1] + _PRIOR_IMPRESSIONS / typical)
    scaled, ahead = exposure * planned[:, None] / chances, plans["day"].to_numpy() - situation.origin
    levels = _levels(scaled, ahead) | {"peers' level": planned * typical}
    for days in (56, LONG_DAYS):
        past = situation.past("exposure", days)
        levels |= {f"mean of {days}": _mean(past, axis=1), f"typical of {days}": _geometric_mean(past)}
    columns = {name: np.log1p(level) - np.log1p(rule) for name, level in levels.items()}
    columns |= {"rule": rule, "ahead": ahead, "weekday": history.weekday(plans["day"].to_numpy()), "evidence": sums[0]}
    columns |= {"hidden": situation.ads != plans["ad"].to_numpy(), "change": planned / chances[:, 0]}
    columns |= _shape(exposure) | _calendar(situation, ahead) | _trends(scaled)
    columns |= situation.peers.statistics(np.log1p(_mean(others[:, :7], axis=1)))
    columns |= {
        f"latest {name}": situation.latest(name)
        for name in ("bid", "price", "quality", "cover", "clicks")
        if name in history.daily
    }
    if "clicks" in history.daily:
        clicks, shown = (_mean(situation.past(name)[:, :7], axis=1) for name in ("clicks", "exposure"))
        columns |= {"clicks of 7": clicks, "click rate": clicks / (shown + 1)}
    if "budget" in history.daily:
        columns["budget change"] = plans["budget"].to_numpy() / situation.latest("budget")
        columns["budget used"] = _mean((situation.past("spend") / situation.past("budget"))[:, :7], axis=1)
    if history.has_bids:
        columns["bid change"] = bids / situation.usual_bids
    if history.versions:
        columns["half hours"] = np.array(
            [periods_of(p)[day].bit_count() for p, day in zip(plans["periods"], columns["weekday"], strict=True)]
        )
        columns["clauses"] = np.array([len(clauses_of(targeting)) for targeting in plans["targeting"]])
    if situation.has_market:
        columns |= {"reach": log_reach, "win share": terms[:, 0], "replayed wins": np.log1p(planned) - np.log1p(rule)}
        columns["requests given"] = ~np.isnan(plans["requests"].to_numpy())
    return columns


def _record(situation: Situation, response: Response) -> tuple[Doubles, Doubles]:
    """Each recent day's exposure and opportunity, both NaN where either is."""
    exposure, chances = situation.past("exposure").astype(np.float64), np.exp(response(*situation.past_terms()))
    return exposure + 0 * chances, chances + 0 * exposure


def _levels(scaled: Doubles, ahead: Array) -> dict[str, Array]:
    weeks = np.take_along_axis(scaled, 6 - ahead[:, None] % 7 + np.arange(0, LAGS, 7), axis=1)
    positive = np.where(scaled > 0, scaled, np.nan)
    levels = {f"lag {lag + 1}": scaled[:, lag] for lag in range(3)} | {
        "same weekday": weeks[:, 0],
        "same weekdays": _median(weeks),
    }
    for days in (3, 7, 14, 28):
        levels |= {
            f"mean of {days}": _mean(scaled[:, :days], axis=1),
            f"median of {days}": _median(positive[:, :days]),
        }
    levels |= {f"typical of {days}": _geometric_mean(scaled[:, :days]) for days in (2, 5, 14)}
    return levels | {"least": np.fmin.reduce(scaled[:, :7], axis=1), "most": np.fmax.reduce(scaled[:, :14], axis=1)}


def _trends(scaled: Doubles) -> dict[str, Array]:
    logs = {days: _mean_log(scaled[:, :days]) for days in (1, 3, 7, 14, 28)}
    return {f"{near} over {far}": logs[near] - logs[far] for near, far in ((1, 7), (3, 14), (7, 28))}


def _shape(exposure: Doubles) -> dict[str, Array]:
    logs, live, shown = np.log1p(exposure), ~np.isnan(exposure), exposure > 0
    shape = {
        f"zeros of {days}": (exposure[:, :days] == 0).sum(axis=1) / live[:, :days].sum(axis=1) for days in (3, 7, 28)
    }
    shape |= {
        f"spread of {days}": _mean((logs[:, :days] - _mean(logs[:, :days], axis=1, keepdims=True)) ** 2, axis=1) ** 0.5
        for days in (7, 28)
    }
    shape["roughness"] = _mean(np.abs(np.diff(logs[:, :15], axis=1)), axis=1)
    return shape | {
        "live days": live.sum(axis=1),
        "days since shown": np.where(shown.any(axis=1), shown.argmax(axis=1), LAGS),
    }


def _calendar(situation: Situation, ahead: Array) -> dict[str, Array]:
    """How this weekday usually compares with its week."""
    days = 6 - ahead[:, None] % 7 + np.arange(0, LONG_DAYS, 7)
    weeks = np.log1p(situation.past("exposure", LONG_DAYS)).reshape(len(ahead), -1, 7)
    lifts = (weeks - _mean(weeks, axis=2, keepdims=True)).reshape(len(ahead), -1)
    return {
        "weekday lift": _mean(np.take_along_axis(lifts, days, axis=1), axis=1),
        "yesterday's weekday lift": _mean(lifts[:, ::7], axis=1),
    }


def _geometric_mean(values: Array) -> Array:
    return np.expm1(_mean_log(values))


def _mean_log(values: Array) -> Array:
    return _mean(np.log1p(values), axis=1)


def _median(values: Doubles) -> Doubles:
    ordered, count = np.sort(values, axis=1), (~np.isnan(values)).sum(axis=1, keepdims=True)
    return np.take_along_axis(ordered, np.hstack(((count - 1) // 2, count // 2)), axis=1).mean(axis=1)


def _mean(values: Array, axis: int, keepdims: bool = False) -> Array:
    """As np.nanmean, whose warnings cannot be silenced for one thread."""
    return np.nansum(values, axis, keepdims=keepdims) / (~np.isnan(values)).sum(axis, keepdims=keepdims)
