"""`pace`: where a period's spend is heading, and the daily budgets that land it on a figure."""

import re
from dataclasses import dataclass
from datetime import date
from typing import Any

import numpy as np
import polars as pl
from pydantic import Field

from adcast.core.arrays import Array, Doubles
from adcast.core.errors import AdcastError, quoted
from adcast.core.findings import collected, note
from adcast.core.options import Options
from adcast.data.source import Data
from adcast.exposure.averages import known_mean
from adcast.exposure.decisions.frontier import Aim, Frontier, factors_for, in_proportion, spend_for
from adcast.exposure.decisions.portfolio import MOST_PLAN_DAYS, Forecasts, Portfolio
from adcast.exposure.decisions.returns import Returns, sales_measure
from adcast.exposure.decisions.scopes import AdFinder, Scope, read_scopes
from adcast.exposure.decisions.targets import one_way
from adcast.exposure.decisions.wording import about, amount, chance, counted, date_of, day_of, with_range
from adcast.exposure.history import DAYS_OF_SPEND, LONGEST_HORIZON, RANGES, History
from adcast.exposure.planning.totals import family_of

_HEADERS = {
    "budget": ("budget", "amount", "total", "monthly_budget", "total_budget"),
    "month": ("month",),
    "starts": ("from", "start", "start_date"),
    "ends": ("to", "end", "end_date"),
}
_FACTORS = (2**-8, 4)  # on a daily budget; a higher one may well find no demand
_LANDS = 0.005  # a total within this share of its budget is on it
_NOTICEABLY_NEW = 0.02  # of what is still to be spent
_DRAWS = 2000
_SPEND = ("spend", *RANGES["spend"])


class PaceRequest(Options):
    budget: float | None = Field(None, gt=0)  # None where a table has them
    start: date | None = None
    end: date | None = None
    month: str | None = None
    campaign: str | None = None
    platform: str | None = None
    account: str | None = None


@dataclass(frozen=True)
class _Period:
    """One budget. Days count from the history's first, and `stop` is the one after its last."""

    scope: Scope
    budget: float
    start: int
    stop: int
    currency: str | None
    daily: Doubles  # spent on each of its days that the history has
    unreported: float  # an estimate of what the last of those days lack

    @property
    def spent(self) -> float:
        return float(self.daily.sum())

    @property
    def left(self) -> float:
        return self.budget - self.spent - self.unreported


def pace(model: Forecasts, asked: PaceRequest, table: Data, encoding: str | None) -> dict[str, Any]:
    history = model.history
    if "spend" not in history.daily:
        raise AdcastError("the history has no spend, so there is nothing to pace")
    periods = _periods(history, asked, table, encoding)
    rows = _coming_rows(model, periods)
    budgets = _projected(model, periods, rows)
    plans, campaigns, planned = _landing(model, periods, rows)
    for own, period, spend in zip(budgets, periods, planned, strict=True):
        own["planned"] = period.spent + period.unreported + spend
        own["reached"] = bool(abs(own["planned"] - period.budget) <= _LANDS * period.budget)
    totals = budgets[0] if len(periods) == 1 else _overall(model, periods, rows, budgets)
    result = {
        "reached": all(own["reached"] for own in budgets),
        "totals": totals,
        "budgets": budgets,
        "plans": plans,
        "campaigns": campaigns,
        "days": _by_day(model, periods, rows) if totals else [],
    }
    verdict = _verdict_of_one(budgets[0]) if len(periods) == 1 else _verdict_of_several(budgets, totals)
    return {"verdict": verdict} | result


def _periods(history: History, asked: PaceRequest, table: Data, encoding: str | None) -> list[_Period]:
    named = {level: name for level in ("platform", "account", "campaign") if (name := getattr(asked, level))}
    if asked.budget:
        scopes = [Scope(named, AdFinder(history).ads(named), dict.fromkeys(_HEADERS) | {"budget": asked.budget})]
    elif named:
        raise AdcastError("a file of budgets names its own campaigns, accounts and platforms, in columns")
    else:
        scopes = read_scopes(table, history, _HEADERS, encoding)
    if asked.month and any(scope.values["month"] for scope in scopes):
        scopes = [scope for scope in scopes if scope.values["month"] in (None, asked.month)]
        if not scopes:
            raise AdcastError(f"none of the budgets is for {asked.month}")
    return _without_later_ones(history, [_period(history, scope, asked) for scope in scopes])


def _without_later_ones(history: History, periods: list[_Period]) -> list[_Period]:
    """A daily budget can serve only one period at a time, so one that follows another has to wait for its turn."""
    taken, later = np.full(len(history.pools), -1), set()
    for place in sorted(range(len(periods)), key=lambda place: periods[place].start):
        period = periods[place]
        if period.stop <= history.days:
            continue
        groups = history.budget_groups[period.scope.ads]
        others = [periods[other] for other in np.unique(taken[groups]) if other >= 0]
        if rival := next((other for other in others if other.stop > period.start), None):
            raise AdcastError(
                f"the budgets of {quoted(rival.scope.title)} and {quoted(period.scope.title)} draw on the same daily "
                "budgets on the same days; pace them one at a time"
            )
        if others:
            later.add(place)
        else:
            taken[groups] = place
    if later:
        note(f"left out: {counted(len(later), 'budget')} for later days, whose ads have an earlier one to spend first")
    return [period for place, period in enumerate(periods) if place not in later]


def _period(history: History, scope: Scope, asked: PaceRequest) -> _Period:
    title = "the budget" + (f" of {quoted(scope.title)}" if scope.names else "")
    if not scope.values["budget"]:
        raise AdcastError(f"{title} needs an amount above zero")
    month = scope.values["month"] or asked.month
    first, last = _dates(history, scope.values["starts"] or asked.start, scope.values["ends"] or asked.end, month)
    start, stop = day_of(history, first), day_of(history, last) + 1
    if stop <= start:
        raise AdcastError(f"{title} ends on {last}, before it starts on {first}")
    if start < 0:
        begins = date_of(history, 0)
        raise AdcastError(
            f"{title} starts on {first}, and the history only on {begins}, so what was spent is not known; export the "
            f"earlier days too, or pace what was left on {begins} with --from {begins}"
        )
    if stop > history.days + LONGEST_HORIZON:
        raise AdcastError(f"{title} ends over {LONGEST_HORIZON} days after the history")
    ads = history.ads.frame.filter(scope.ads)
    currencies = ads["currency"].unique() if "currency" in ads.columns else [None]
    if len(currencies) > 1:
        raise AdcastError(
            f"{title} is for ads in several currencies; give each --platform or --account its own, or fit with --rate"
        )

    spend = history.daily["spend"][scope.ads].astype(np.float64)
    if np.isnan(spend).all():
        raise AdcastError(f"{title} is for ads whose spend is not in the history")
    # A partial last day is unknown, and so are the last days of a report that ends before the others.
    is_missing = (
        ~np.logical_or.accumulate(np.isfinite(spend)[:, ::-1], axis=1)[:, ::-1] & ads["live"].to_numpy()[:, None]
    )
    lately = np.nan_to_num(known_mean(spend[:, -2 * DAYS_OF_SPEND :], axis=1))
    unreported = float(lately @ is_missing[:, start:stop].sum(axis=1)) if history.is_report else 0.0
    if unreported:
        note(f"the last days of {title} are not whole in the report; about {about(unreported)} is projected for them")
    daily = np.nansum(spend[:, start:stop], axis=0)
    return _Period(scope, scope.values["budget"], start, stop, currencies[0], daily, unreported)


def _dates(history: History, first: date | None, last: date | None, month: str | None) -> tuple[date, date]:
    """A date that is not given is the first or the last of its month; by default, that in which the history ends."""
    if month and (first or last):
        raise AdcastError("give either a month or dates")
    if month and not re.fullmatch(r"[12]\d{3}-(0[1-9]|1[0-2])", month):
        raise AdcastError(f"{quoted(month)} is not a month such as 2026-11")
    latest = date_of(history, history.days - 1)
    starts = np.datetime64(month or min(latest, last or latest), "M")
    ends = np.datetime64(month or max(latest, first or latest), "M") + 1
    return first or starts.astype("datetime64[D]").item(), last or (ends.astype("datetime64[D]") - 1).item()


def _coming_rows(model: Forecasts, periods: list[_Period]) -> pl.DataFrame:
    """The account's forecast for the days that are left of each `period`, which the rows name by its place."""
    history = model.history
    days = max(period.stop for period in periods) - history.days
    if days <= 0 or not history.ads.frame["live"].any():
        return pl.DataFrame(schema={"period": pl.Int64, "day": pl.Int64, "future": pl.Boolean})
    rows = model.forecast_rows(None, days, most=MOST_PLAN_DAYS)
    of_ads, of_pools = np.full(len(history.pools), -1), np.full(history.pools.max() + 1, -1)
    for place, period in enumerate(periods):
        if period.stop > history.days:
            of_ads[period.scope.ads] = place
            # Campaigns that are yet to be created draw on the budget of a whole account or platform.
            if {level.removesuffix("_id") for level in period.scope.names} <= {"platform", "account"}:
                of_pools[history.pools[period.scope.ads]] = place
    is_future, days_of_rows = rows["future"].to_numpy(), rows["day"].to_numpy()
    pools = np.where(is_future, -1 - rows["plan_number"].to_numpy(), 0)
    places = np.where(is_future, of_pools[pools], of_ads[rows["ad"].to_numpy()])
    starts, stops = np.array([(period.start, period.stop) for period in periods])[places].T
    is_within = (places >= 0) & (starts <= days_of_rows) & (days_of_rows < stops)
    return rows.with_columns(period=places).filter(is_within).drop_nulls("spend")


def _sums(model: Forecasts, rows: pl.DataFrame, keys: list[str]) -> pl.DataFrame:
    own = rows.select(family_of(rows), "expected", "low", "high", *_SPEND, *{"day", *keys}, ad="plan_number")
    return model.dependence.add_up(own, keys)


def _outlook(model: Forecasts, coming: pl.DataFrame | None, past: float, budget: float) -> dict[str, float]:
    """From the total of the days to come, and what is `past` changing."""
    mean, low, high = (0.0, 0.0, 0.0) if coming is None else coming.select(_SPEND).row(0)
    draws = np.zeros(1) if coming is None else model.dependence.draws(coming, _DRAWS)["spend"][0]
    return {
        "projected": past + mean,
        "projected_low": past + low,
        "projected_high": past + high,
        "chance_of_overspending": float(np.mean(past + draws > budget)),
    }


def _projected(model: Forecasts, periods: list[_Period], rows: pl.DataFrame) -> list[dict[str, Any]]:
    history = model.history
    sums = _sums(model, rows, ["period"]).partition_by("period", as_dict=True) if len(rows) else {}
    new = dict(rows.filter("future").group_by("period").agg(pl.sum("spend")).rows()) if len(rows) else {}
    found = []
    for place, period in enumerate(periods):
        past, length = period.spent + period.unreported, period.stop - period.start
        days_left = length - len(period.daily)
        found.append(
            {
                "name": period.scope.title,
                "from": str(date_of(history, period.start)),
                "to": str(date_of(history, period.stop - 1)),
                "currency": period.currency,
                "budget": period.budget,
                "spent": period.spent,
                **_outlook(model, sums.get((place,)), past, period.budget),
                "projected_new": new.get(place, 0.0),
                "straight_line": past * length / len(period.daily) if len(period.daily) else None,
                "days_left": days_left,
                "left_a_day": max(period.left, 0) / days_left if days_left else None,
            }
        )
    return found


def _overall(
    model: Forecasts, periods: list[_Period], rows: pl.DataFrame, budgets: list[dict[str, Any]]
) -> dict[str, Any] | None:
    """All budgets as one; None if they are in several currencies."""
    if len({period.currency for period in periods}) > 1:
        return None
    sums = {name: sum(own[name] for own in budgets) for name in ("budget", "spent", "projected_new", "planned")}
    lines = [own["straight_line"] for own in budgets]
    past = sum(period.spent + period.unreported for period in periods)
    outlook = _outlook(model, _sums(model, rows, []) if len(rows) else None, past, sums["budget"])
    return sums | outlook | {"straight_line": None if None in lines else sum(lines)}


def _by_day(model: Forecasts, periods: list[_Period], rows: pl.DataFrame) -> list[dict[str, Any]]:
    """All budgets' spend up to each day: `spent` for past days, and `projected` for the rest."""
    history = model.history
    first, stop = min(period.start for period in periods), max(period.stop for period in periods)
    daily = np.zeros((3, stop - first))
    for period in periods:
        daily[0, period.start - first :][: len(period.daily)] += period.daily
        daily[1, max(history.days - first, 0) :][:1] += period.unreported
        daily[2, period.start - first : period.stop - first] += period.budget / (period.stop - period.start)
    days = np.arange(first, stop)
    table = pl.DataFrame(
        {"date": [str(date_of(history, day)) for day in range(first, stop)], "even_pace": daily[2].cumsum()}
    )
    columns = {"spent": np.where(days < history.days, daily[0].cumsum(), np.nan)}
    if len(rows):
        np.add.at(daily[1], rows["day"].to_numpy() - first, rows["spend"].to_numpy())
        columns["projected"] = np.where(days >= history.days, daily[:2].sum(axis=0).cumsum(), np.nan)
    return table.hstack(pl.DataFrame(columns, nan_to_null=True)).to_dicts()


def _landing(
    model: Forecasts, periods: list[_Period], rows: pl.DataFrame
) -> tuple[list[dict[str, Any]], list[dict[str, Any]], Doubles]:
    """The plans, their table, and what they spend of each budget. Cuts fall first where money brings the least."""
    live = rows.filter(~pl.col("future"))
    if live.is_empty():
        return [], [], np.zeros(len(periods))
    if (new := float(rows.filter("future")["spend"].sum())) > _NOTICEABLY_NEW * float(rows["spend"].sum()):
        note(
            f"{about(new)} of the projection is for campaigns that are yet to be created; the plans give all that is "
            "left to today's, so a launch has to come out of them"
        )
    with collected(silently=True):  # the projection has told of these ads
        planned = model.planned(None, int(live["day"].to_numpy().max()) + 1 - model.history.days, most=MOST_PLAN_DAYS)
    planned = planned.join(live.select("ad", "day", "period"), on=["ad", "day"], maintain_order="left")
    portfolio = Portfolio(model, planned.drop("period"), by_campaign=True)
    places = np.zeros(portfolio.count, np.int64)
    places[portfolio.owners] = planned["period"].to_numpy()

    left = np.array([period.left for period in periods])
    curves = portfolio.curves(*_FACTORS)
    today, low, high = curves.today, curves.spend[:, 0], curves.spend[:, -1]
    outcome = sales_measure(portfolio) if len({period.currency for period in periods}) == 1 else None
    returns = Returns.of(portfolio, curves, outcome) if outcome else None
    unproven: Array = np.zeros(portfolio.count, bool) if returns is None else returns.is_unproven
    high = np.where(unproven, today, high)
    aims = []
    for place in np.unique(places):
        own = np.flatnonzero(places == place)
        if left[place] <= 0 or abs(today[own].sum() - left[place]) <= _LANDS * left[place]:
            continue
        own_curves, path = curves.of(own), in_proportion(today[own], low[own], high[own])
        if returns is not None:
            bounds = one_way(today[own], spend_for(left[place], path, own_curves, "spend"))
            path = Frontier(own_curves, returns.values[own], *(side.clip(low[own], high[own]) for side in bounds))
        aims.append(Aim(own, path, left[place] * (1 - _LANDS / 5)))  # just under, since a budget is a limit
    factors = factors_for(aims, curves, "spend", portfolio.totals) if aims else np.ones(portfolio.count)

    is_spent = left[places] <= 0
    portfolio = portfolio.stopped(is_spent)
    portfolio.rows(factors)  # for its warnings
    notes = portfolio.reasons(factors, unproven).set(pl.Series(is_spent), "the budget is spent, so it is paused")
    spend = np.bincount(places, portfolio.totals(factors)["cost"], len(periods)).astype(np.float64)
    return portfolio.plans(factors), portfolio.table(factors, {"note": notes}), spend


def _verdict_of_one(own: dict[str, Any]) -> str:
    budget, spent = amount(own["budget"]), about(own["spent"])
    if not own["days_left"]:
        gap = own["projected"] - own["budget"]
        return (
            f"The budget of {budget} ended on {own['to']} with {spent} spent, {about(abs(gap))} "
            f"{'over' if gap > 0 else 'under'}; --month, or --from and --to, pace a later one."
        )
    outlook = f"expect {with_range(own, 'projected')} by {own['to']}"
    if own["straight_line"] is not None:
        outlook += f", where a straight line says {about(own['straight_line'])}"
    opening, days = f"With {spent} of {budget} spent,", f"the {counted(own['days_left'], 'day')} left"
    if own["straight_line"] is None:  # it has not begun, so its daily budgets are not for today
        days = f"the {counted(own['days_left'], 'day')} from {own['from']}"
    if not own["left_a_day"]:
        return f"{opening} nothing is left for {days}: pause the ads, or {outlook}."
    opening += f" {outlook}, and the chance of overspending is {chance(own['chance_of_overspending'])}"
    if own["reached"]:
        return f"{opening}; to land on the budget, spend {about(own['left_a_day'])} a day for {days}, as listed."
    nearest = "most" if own["planned"] < own["budget"] else "least"
    return f"{opening}; the {nearest} that daily budgets can bring it to is {about(own['planned'])}, as listed."


def _verdict_of_several(budgets: list[dict[str, Any]], totals: dict[str, Any] | None) -> str:
    over = [own for own in budgets if own["projected_low"] > own["budget"]]
    under = [own for own in budgets if own["projected_high"] < own["budget"]]
    verdict = f"Of {len(budgets):,} budgets, {len(over):,} will likely be overspent and {len(under):,} underspent"
    if totals:
        line = f", and a straight line says {about(totals['straight_line'])}" if totals["straight_line"] else ""
        verdict += (
            f": with {about(totals['spent'])} of {amount(totals['budget'])} spent, expect "
            f"{with_range(totals, 'projected')} in all{line}"
        )
    landed = sum(own["reached"] for own in budgets)
    return f"{verdict}; the daily budgets listed land {'all' if landed == len(budgets) else landed} of them."
