"""`adcast.exposure.backtest`"""

import math
from dataclasses import asdict, replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from pydantic import Field

from adcast.core.arrays import Array
from adcast.core.compute import threads
from adcast.core.errors import AdcastError
from adcast.core.findings import Finding, collected, note, warn
from adcast.core.io.config import Config, merged
from adcast.core.io.locations import Location, located
from adcast.core.options import Options
from adcast.data.source import Data
from adcast.exposure.fitting import fit_history
from adcast.exposure.forecaster import counts_in_words
from adcast.exposure.history import FEWEST_DAYS, MEASURES, MONEY, History, SavedFrame
from adcast.exposure.learning.calibrating import SIZEABLE
from adcast.exposure.metrics import accuracy, contest_score, monotonicity, simple_rules, smape, wape
from adcast.exposure.options import ExposureOptions
from adcast.exposure.planning.totals import Dependence, family_of
from adcast.exposure.sources import read_history
from adcast.exposure.summaries import backtest_tables, backtest_verdict

_OTHER_BIDS = np.geomspace(0.4, 2.5, 10)  # as factors of the real one; the winner too tested ten
_TOTALS = {
    "account": (),
    "account and day": ("day",),
    "account and week": ("week",),
    "campaign and week": ("family", "week"),
}
_MOST_FOR_MONOTONICITY = 3000  # plans of one cut-off that are also forecast at the other bids
_CURVES = 6  # the bid curves that a report draws


class _Spans(Options):
    days: int = Field(ge=1, le=366)
    cutoffs: int = Field(ge=1, le=100)


class _Outcome(NamedTuple):
    """Of one cut-off."""

    rows: pl.DataFrame  # forecasts, beside the truth and the naive rules
    totals: pl.DataFrame  # sums of those, beside the truth
    curves: pl.DataFrame | None  # a few plans at other bids, if the history has bids


def backtest(
    source: Data,
    days: int = 1,
    cutoffs: int = 4,
    *,
    report: Location | None = None,
    config: Config = None,
    **options: Any,
) -> dict[str, Any]:
    """At each of the last `cutoffs` spans of `days`, fit on the days before it, and forecast the ads that ran in it.

    The result opens with a `verdict`. It has the model's errors and the simple rules' on the same rows.
    """
    asked = ExposureOptions.parse(merged(config, options), "exposure")
    spans = _Spans.parse({"days": days, "cutoffs": cutoffs}, "backtest")
    with threads.limit(asked.threads):
        with collected() as findings:
            history = read_history(source, asked)
            for message in counts_in_words(history.cleaning):
                note(message)
        if history.has_currencies and history.volume in MONEY:
            raise AdcastError("spend in several currencies has no one error; convert it with --rate CODE=RATE")
        judged = history.labelled(slice(None)) & history.has_volume[:, None]
        end = int(np.flatnonzero(judged.any(axis=0)).max(initial=0)) + 1
        cuts = [cut for cut in range(end - spans.cutoffs * spans.days, end, spans.days) if cut >= FEWEST_DAYS]
        outcomes = [
            _outcome(history, judged, cut, spans.days, asked)
            for cut in cuts
            if judged[:, cut : cut + spans.days].any() and (history.daily["exposure"][:, 1:cut] > 0).any()
        ]
    if not outcomes:
        raise AdcastError(
            f"the history's {history.days} days are too few to forecast {spans.days} and fit on {FEWEST_DAYS}"
        )
    if len(outcomes) < spans.cutoffs:
        warn(f"the history has room for only {len(outcomes)} of {spans.cutoffs} cut-offs")
    rows = pl.concat(outcome.rows for outcome in outcomes)
    result = _result(history, rows, pl.concat(outcome.totals for outcome in outcomes), spans.days, findings)
    if report is not None:
        from adcast.report.exposure import write_backtest

        write_backtest(result, backtest_tables(result), rows, outcomes[-1].curves, findings, located(report))
    return result


def _result(
    history: History, rows: pl.DataFrame, totals: pl.DataFrame, days: int, findings: list[Finding]
) -> dict[str, Any]:
    """A report is judged on its `running` ads. No planner forecasts those that had ended or not begun."""
    groups = {"all": rows, "old": rows.filter(~pl.col("new")), "new": rows.filter("new")}
    if history.is_report:
        groups["running"] = rows.filter("running")
    judged = "running" if len(groups.get("running", ())) else "all"
    ads = {name: _measured(part) for name, part in groups.items() if len(part)}
    cutoffs = {
        str(np.datetime64(history.first_day + cut, "D")): _measured(part)
        for (cut,), part in groups[judged].partition_by("cut", as_dict=True).items()
    }
    measures = [name for name in MEASURES if name in history.daily and not (history.has_currencies and name in MONEY)]
    return {
        "verdict": backtest_verdict(ads[judged], list(cutoffs.values()), days, history.volume),
        "days": days,
        "judged": judged,
        "volume": history.volume,
        "cleaning": history.cleaning,
        "findings": list(map(asdict, findings)),
        "ads": ads,
        "cutoffs": cutoffs,
        "totals": {by: _of_totals(part) for (by,), part in totals.partition_by("by", as_dict=True).items()},
        "measures": {name: _of_measure(history, groups[judged], name) for name in measures},
    }


def _outcome(history: History, judged: Array, cut: int, days: int, options: ExposureOptions) -> _Outcome:
    """Fit on the days before the cut, and forecast those from it on with the bids and budgets that they had."""
    forecaster = fit_history(_before(history, cut), options)
    ads, ahead = np.nonzero(judged[:, cut : cut + days])
    plans = history.plans(ads, cut + ahead).with_columns(day=forecaster.history.days + ahead, live=True)
    if history.is_report:  # a budget that never changes may be of a later day, so it is no plan
        last = history.plans(ads, np.full(len(ads), cut - 1))["budget"]
        budget = pl.when(pl.col("budget") != last).then("budget").otherwise(np.nan)
        plans = plans.with_columns(budget=budget, live=forecaster.history.ads.frame["live"][ads])
    found = forecaster.answers(plans).with_columns(
        family_of(history.ads.frame)[ads],
        **_naive(history, ads, cut, ahead),
        ad=ads,
        day=cut + ahead,
        actual=history.daily[history.counted][ads, cut + ahead].astype(np.float64),
        cut=cut,
    )
    found = found.with_columns(running=plans["live"] & ~found["new"])
    totals = _totals(forecaster.dependence, found.filter("running") if history.is_report else found)
    if not (history.has_bids and plans["live"].any()):
        return _Outcome(found, totals, None)
    live = np.flatnonzero(plans["live"])
    sampled = live[:: math.ceil(len(live) / _MOST_FOR_MONOTONICITY)]
    places = np.repeat(sampled, len(_OTHER_BIDS))
    bids = found["bid"].to_numpy()[sampled, None] * _OTHER_BIDS
    curves = forecaster.answers(plans[places].with_columns(bid=bids.ravel()))
    curves = curves.with_columns(ad_id=history.ads.frame["ad_id"][ads[places]], plan=places)
    by_size = sampled[np.argsort(found["expected"].to_numpy()[sampled])]
    drawn = by_size[np.linspace(len(sampled) // 2, len(sampled) - 1, _CURVES).astype(int)]  # from the larger half
    found = found.with_columns(monotone=_monotone(found, curves))
    return _Outcome(found, totals, curves.filter(pl.col("plan").is_in(drawn.tolist())))


def _before(history: History, cut: int) -> History:
    """A report's statuses are of its last day, so no earlier morning knows them."""
    earlier = history.span(0, cut)
    if not history.is_report:
        return earlier
    return replace(earlier, ads=SavedFrame.of(history.ads.frame.with_columns(live=True, off=pl.lit(None, pl.String))))


def _naive(history: History, ads: Array, cut: int, ahead: Array) -> dict[str, Array]:
    """The simple rules, and which ads are `new`. Those get what a typical ad got on the last day."""
    rules = simple_rules(history, ads, np.full(len(ads), cut), cut + ahead, history.counted)
    last_day = history.daily[history.counted][history.labelled(cut - 1), cut - 1]
    typical = float(np.median(last_day)) if len(last_day) else 0.0
    columns = {name: np.nan_to_num(values, nan=typical) for name, values in rules.items()}
    return columns | {"new": np.isfinite(history.daily["exposure"][ads, :cut]).sum(axis=1) == 0}


def _totals(dependence: Dependence, rows: pl.DataFrame) -> pl.DataFrame:
    rows = rows.with_columns(week=(pl.col("day") - pl.col("cut")) // 7)
    return pl.concat(
        dependence.add_up(rows, keys).select("expected", "low", "high", "actual", by=pl.lit(by))
        for by, keys in _TOTALS.items()
    )


def _monotone(found: pl.DataFrame, curves: pl.DataFrame) -> pl.Series:
    """The contest's measure for each plan that has a curve."""
    forecasts = found["rising"].to_numpy()
    bids = found["bid"].to_numpy()
    measured = np.full(len(found), np.nan)
    for (plan,), curve in curves.partition_by("plan", as_dict=True).items():
        other_forecasts = curve["rising"].to_numpy()[None]
        other_bids = curve["bid"].to_numpy()[None]
        measured[plan] = monotonicity(forecasts[[plan]], bids[[plan]], other_forecasts, other_bids)
    return pl.Series(measured, nan_to_null=True)


def _measured(rows: pl.DataFrame) -> dict[str, Any]:
    actual = rows["actual"].to_numpy().astype(np.float64)
    covered = pl.col("actual").is_between("low", "high")
    measured: dict[str, Any] = {"rows": len(rows)} | accuracy(rows)
    if "monotone" in rows.columns and rows["monotone"].count():
        measured["monotonicity"] = rows["monotone"].mean()
        measured["contest_score"] = contest_score(smape(rows["rising"].to_numpy(), actual), measured["monotonicity"])
    measured["bias"] = float(rows["expected"].to_numpy().sum() / actual.sum() - 1) if actual.any() else None
    measured["coverage_from_10"] = rows.select(covered.filter(pl.col("expected") >= SIZEABLE).mean()).item()
    return measured


def _of_totals(totals: pl.DataFrame) -> dict[str, Any]:
    return {
        "totals": len(totals),
        "wape": wape(totals["expected"].to_numpy(), totals["actual"].to_numpy()),
        "coverage": totals.select(pl.col("actual").is_between("low", "high").mean()).item(),
    }


def _of_measure(history: History, rows: pl.DataFrame, name: str) -> dict[str, Any]:
    rows = rows.drop_nulls(name)
    ads, cuts, days = (rows[column].to_numpy().astype(np.int64) for column in ("ad", "cut", "day"))
    actual = np.nan_to_num(history.daily[name][ads, days]).astype(np.float64)
    rules = simple_rules(history, ads, cuts, days, name)
    naive = {rule: wape(np.nan_to_num(values), actual) for rule, values in rules.items()}
    return {"wape": wape(rows[name].to_numpy(), actual), "naive_wape": naive}
