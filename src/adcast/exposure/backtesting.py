"""`adcast.exposure.backtest`"""

import math
from dataclasses import asdict, replace
from typing import Any, Literal, NamedTuple

import numpy as np
import polars as pl
from pydantic import Field

from adcast.core.arrays import Array
from adcast.core.compute import threads
from adcast.core.errors import AdcastError
from adcast.core.findings import Finding, collected, warn
from adcast.core.io.config import Config, merged
from adcast.core.io.locations import Location, located
from adcast.core.options import Names, Options
from adcast.data.source import Data
from adcast.exposure.contest.score import contest_score, monotonicity
from adcast.exposure.fitting import fit_history, read
from adcast.exposure.forecaster import Forecaster
from adcast.exposure.forecasting.distribution import SIZEABLE
from adcast.exposure.history import DEFAULT_HORIZON, FEWEST_DAYS, LONGEST_HORIZON, MONEY, RANGES, History, SavedFrame
from adcast.exposure.metrics import SIMPLE_RULES, accuracy, simple_rules, smape, wape
from adcast.exposure.options import ExposureOptions
from adcast.exposure.planning.totals import OF_A_POOL, family_of, future_rows, keys_for, summable

_OTHER_BIDS = np.geomspace(0.4, 2.5, 10)  # as factors of the real one; the winner too tested ten
_TOTALS = {
    "account": (),
    "account and day": ("day",),
    "account and week": ("week",),
    "campaign and week": ("family", "week"),
}
_MOST_AT_OTHER_BIDS = 3000  # plans of one cut-off
_CURVES = 6  # the bid curves that a report draws
_YEAR = 364  # days, so that weekdays match
_LEVEL = 0.02  # errors this close to each other are called level


class _BacktestOptions(Options):
    days: int | None = Field(ge=1, le=LONGEST_HORIZON)
    cutoffs: int = Field(ge=1, le=100)
    of: Literal["impressions", "clicks", "spend", "conversions", "revenue"] | None
    by: Names


class _CutOffResult(NamedTuple):
    """Of one cut-off."""

    rows: pl.DataFrame  # forecasts, beside the truth and the naive rules
    totals: pl.DataFrame  # sums of those, beside the truth
    asked: pl.DataFrame  # the measure at the level that was asked for: forecast, low, high, actual, and each rule
    curves: pl.DataFrame | None  # a few plans at other bids, if the history has bids


def backtest(
    source: Data,
    days: int | None = None,
    cutoffs: int = 4,
    *,
    of: str | None = None,
    by: str | tuple[str, ...] | list[str] = "ad,day",
    report: Location | None = None,
    config: Config = None,
    **options: Any,
) -> dict[str, Any]:
    """At each of the last `cutoffs` spans of `days`, fit on the days before it, and forecast the ads that ran in it.

    `days` is 14 by default, or as many as a short history has room for. The result opens with a `verdict` on the
    measure `of` at the level `by`, as in `totals`, and `asked` has its errors, bias and coverage beside simple rules'.
    """
    asked = ExposureOptions.parse(merged(config, options), "exposure")
    question = _BacktestOptions.parse({"days": days, "cutoffs": cutoffs, "of": of, "by": by}, "backtest")
    with threads.limit(asked.threads):
        with collected() as findings:
            history, calendar = read(source, asked)
        of = question.of or history.volume
        if of not in (history.volume, *history.measures):
            raise AdcastError(f"the history has no {of}, so they cannot be judged")
        if history.has_currencies and {history.volume, of} & {*MONEY}:
            raise AdcastError("money in several currencies has no one error; convert it with --rate CODE=RATE")
        keys_for(question.by, history)
        judged = history.labelled(slice(None)) & history.has_volume[:, None]
        end = int(np.flatnonzero(judged.any(axis=0)).max(initial=0)) + 1
        days = question.days or int(np.clip(end // (2 * question.cutoffs), 1, DEFAULT_HORIZON))
        outcomes = []
        for cut in range(end - question.cutoffs * days, end, days):
            if (
                cut >= FEWEST_DAYS
                and judged[:, cut : cut + days].any()
                and (history.daily["exposure"][:, 1:cut] > 0).any()
            ):
                with collected(silently=True):  # they would be of days long past
                    forecaster = fit_history(_before(history, cut), asked, calendar)
                outcomes.append(_outcome(forecaster, history, judged[:, cut : cut + days], cut, of, question.by))
    if not outcomes:
        raise AdcastError(f"the history's {history.days} days are too few to forecast {days} and fit on {FEWEST_DAYS}")
    if len(outcomes) < question.cutoffs:
        warn(f"the history has room for only {len(outcomes)} of {question.cutoffs} cut-offs")
    rows = pl.concat(outcome.rows for outcome in outcomes)
    lead = {"of": of, "by": list(question.by)} | _of_asked([outcome.asked for outcome in outcomes])
    result = {"verdict": backtest_verdict(lead, days), "asked": lead, "days": days}
    result |= _result(history, rows, pl.concat(outcome.totals for outcome in outcomes), findings)
    if report is not None:
        from adcast.report.exposure import write_backtest

        write_backtest(result, backtest_tables(result), rows, outcomes[-1].curves, findings, located(report))
    return result


def _result(history: History, rows: pl.DataFrame, totals: pl.DataFrame, findings: list[Finding]) -> dict[str, Any]:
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
    measures = [name for name in history.measures if not (history.has_currencies and name in MONEY)]
    return {
        "judged": judged,
        "volume": history.volume,
        "cleaning": history.cleaning,
        "findings": list(map(asdict, findings)),
        "ads": ads,
        "cutoffs": cutoffs,
        "totals": {by: _of_totals(part) for (by,), part in totals.partition_by("by", as_dict=True).items()},
        "measures": {name: _of_measure(history, groups[judged], name) for name in measures},
    }


def _outcome(
    forecaster: Forecaster, history: History, judged: Array, cut: int, of: str, by: tuple[str, ...]
) -> _CutOffResult:
    """Forecast the days from the cut on that are `judged`, with the bids and budgets that they had."""
    ads, horizons = np.nonzero(judged)
    plans = history.plans(ads, cut + horizons).with_columns(day=forecaster.history.days + horizons, live=True)
    if history.is_report:  # a budget that never changes may be of a later day, so it is no plan
        last = history.plans(ads, np.full(len(ads), cut - 1))["budget"]
        budget = pl.when(pl.col("budget") != last).then("budget").otherwise(np.nan)
        plans = plans.with_columns(budget=budget, live=forecaster.history.ads.frame["live"][ads])
    found = forecaster.predict(plans).with_columns(
        family_of(history.ads.frame)[ads],
        **_naive(history, ads, cut, horizons),
        ad=ads,
        day=cut + horizons,
        actual=history.daily[history.counted][ads, cut + horizons].astype(np.float64),
        cut=cut,
    )
    found = found.with_columns(running=plans["live"] & ~found["new"])
    totals = _totals(forecaster, found.filter("running") if history.is_report else found)
    asked = _at_level(forecaster, history, found, judged.shape[1], of, by)
    if not (history.has_bids and plans["live"].any()):
        return _CutOffResult(found, totals, asked, None)
    live = np.flatnonzero(plans["live"])
    sampled = live[:: math.ceil(len(live) / _MOST_AT_OTHER_BIDS)]
    places = np.repeat(sampled, len(_OTHER_BIDS))
    bids = found["bid"].to_numpy()[sampled, None] * _OTHER_BIDS
    curves = forecaster.predict(plans[places].with_columns(bid=bids.ravel()))
    curves = curves.with_columns(ad_id=history.ads.frame["ad_id"][ads[places]], plan=places)
    by_size = sampled[np.argsort(found["expected"].to_numpy()[sampled])]
    drawn = by_size[np.linspace(len(sampled) // 2, len(sampled) - 1, _CURVES).astype(int)]  # from the larger half
    if not history.is_report:
        found = found.with_columns(monotone=_monotone(found, curves))
    return _CutOffResult(found, totals, asked, curves.filter(pl.col("plan").is_in(drawn.tolist())))


def _at_level(
    forecaster: Forecaster, history: History, rows: pl.DataFrame, days: int, of: str, by: tuple[str, ...]
) -> pl.DataFrame:
    """The total of an account or a platform is of all its ads, so those that began after the cut count too."""
    cut, ads = rows["cut"][0], history.ads.frame
    column, measure = ("expected", history.counted) if of == history.volume else (of, of)
    own, when = rows["ad"].to_numpy(), rows["day"].to_numpy()
    truths = {"actual": history.daily[measure][own, when]} | simple_rules(history, own, 0 * own + cut, when, measure)
    if cut >= _YEAR:
        truths["year before"] = history.daily[measure][
            own, np.where(when - _YEAR < cut, when - _YEAR, when - 2 * _YEAR)
        ]
        truths["mean of the last week and the year before"] = np.nan_to_num(
            [truths["year before"], truths["7-day mean"]]
        ).mean(axis=0)
    described = {*OF_A_POOL, "ad_id", *history.levels, *history.attributes}
    rows = rows.select(
        "ad", "day", "running", *(name for mean in RANGES for name in (mean, *RANGES[mean]) if name in rows)
    )
    rows = rows.with_columns(
        *(ads[name][own] for name in described if name in ads.columns),
        *(pl.Series(f"actual {name}", np.nan_to_num(values), pl.Float64) for name, values in truths.items()),
        plan_number=own,
        date=pl.Series(when + history.first_day).cast(pl.Date),
        future=False,
    )
    if history.is_report and keys_for(by, history).keys() <= {*OF_A_POOL, "date", "week", "month"}:
        rows = rows.with_columns(pl.col(column, *RANGES[column]) * pl.col("running"))
        future = future_rows(forecaster.account, forecaster.history, cut + np.arange(days))
        rows = rows if future is None else pl.concat([rows, future], how="diagonal_relaxed")
    elif history.is_report and rows["running"].any():
        rows = rows.filter("running")
    totals = forecaster.added_up(summable(rows.drop_nulls(column)), by)
    names = dict(zip((column, *RANGES[column]), ("forecast", "low", "high"), strict=True))
    names |= {f"actual {name}": name for name in truths}
    return totals.select(pl.col(old).cast(pl.Float64).fill_null(0).alias(new) for old, new in names.items())


def _of_asked(cutoffs: list[pl.DataFrame]) -> dict[str, Any]:
    """Against the simple rule with the least error, which is known only afterwards and so is hard to beat."""
    rules = [name for name in cutoffs[0].columns if name not in ("forecast", "low", "high", "actual")]
    totals = pl.concat(own.select(cutoffs[0].columns) for own in cutoffs)
    forecast, actual = totals["forecast"].to_numpy(), totals["actual"].to_numpy()
    naive = {rule: wape(totals[rule].to_numpy(), actual) for rule in rules}
    best = min(rules, key=lambda rule: naive[rule] or 0)
    errors = [own.select((pl.col("forecast", best) - pl.col("actual")).abs().sum()).row(0) for own in cutoffs]
    return {
        "totals": len(totals),
        "wape": wape(forecast, actual),
        "bias": _bias(forecast, actual),
        "coverage": totals.select(pl.col("actual").is_between("low", "high").mean()).item(),
        "best_rule": best,
        "naive_wape": naive,
        "naive_bias": {rule: _bias(totals[rule].to_numpy(), actual) for rule in rules},
        "wins": sum(ours < theirs for ours, theirs in errors),
        "cutoffs": len(cutoffs),
    }


def _bias(forecast: Array, actual: Array) -> float | None:
    return float(forecast.sum() / actual.sum() - 1) if actual.any() else None


def _before(history: History, cut: int) -> History:
    """A report's statuses are of its last day, so no earlier origin knows them."""
    earlier = history.span(0, cut)
    if not history.is_report:
        return earlier
    return replace(earlier, ads=SavedFrame.of(history.ads.frame.with_columns(live=True, off=pl.lit(None, pl.String))))


def _naive(history: History, ads: Array, cut: int, horizons: Array) -> dict[str, Array]:
    """The simple rules, and which ads are `new`. Those get what a typical ad got on the last day."""
    rules = simple_rules(history, ads, np.full(len(ads), cut), cut + horizons, history.counted)
    last_day = history.daily[history.counted][history.labelled(cut - 1), cut - 1]
    typical = float(np.median(last_day)) if len(last_day) else 0.0
    columns = {name: np.nan_to_num(values, nan=typical) for name, values in rules.items()}
    return columns | {"new": np.isfinite(history.daily["exposure"][ads, :cut]).sum(axis=1) == 0}


def _totals(forecaster: Forecaster, rows: pl.DataFrame) -> pl.DataFrame:
    week = (pl.col("day") - pl.col("cut")) // 7
    rows = rows.select("family", "ad", "day", "expected", "low", "high", "actual", week=week)
    return pl.concat(
        forecaster.dependence.add_up(rows, keys).select("expected", "low", "high", "actual", by=pl.lit(by))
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
    measured["bias"] = _bias(rows["expected"].to_numpy(), actual)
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
    forecast, low, high = rows.select(name, *RANGES[name]).to_numpy().T
    coverage = float(np.mean((low <= actual) & (actual <= high))) if len(rows) else None
    return {"wape": wape(forecast, actual), "bias": _bias(forecast, actual), "coverage": coverage, "naive_wape": naive}


def backtest_verdict(asked: dict[str, Any], days: int) -> str:
    if asked["wape"] is None:
        return f"No ad had any {asked['of']} on the days that were forecast, so they cannot judge the model."
    best = asked["best_rule"]
    ours, theirs = asked["wape"], asked["naive_wape"][best]
    outcome = "is level with" if abs(ours - theirs) <= _LEVEL * theirs else "beats" if ours < theirs else "loses to"
    return (
        f"For {asked['of']} {_in_words(asked['by'])}, up to {days} day{'s' * (days > 1)} ahead, the model {outcome} "
        f"the best simple rule, the {best}: its errors are {ours:.1%} against {theirs:.1%}, and it is better at "
        f"{asked['wins']} of {asked['cutoffs']} cut-offs. Its bias is {asked['bias']:+.1%}, and its 80% intervals hold "
        f"{asked['coverage']:.0%} of the outcomes."
    )


def _in_words(by: list[str]) -> str:
    return "in total" if {*by} <= {"total"} else "by " + " and ".join(by)


def backtest_tables(result: dict[str, Any]) -> dict[str, list[dict[str, Any]]]:
    """By their titles."""

    def beside_rules(groups: dict[str, dict[str, Any]], title: str, metric: str) -> list[dict[str, Any]]:
        return [{title: name, "model": part[metric]} | part[f"naive_{metric}"] for name, part in groups.items()]

    def listed(groups: dict[str, dict[str, Any]], title: str) -> list[dict[str, Any]]:
        names = dict.fromkeys(name for part in groups.values() for name in part if not name.startswith("naive"))
        return [{title: group} | {name: part.get(name) for name in names} for group, part in groups.items()]

    cutoffs = result["cutoffs"] | {"together": result["ads"][result["judged"]]}
    measures = [
        {"measure": name, "model": part["wape"], SIMPLE_RULES[-1]: part["naive_wape"][SIMPLE_RULES[-1]]}
        | {"bias": part["bias"], "coverage": part["coverage"]}
        for name, part in result["measures"].items()
    ]
    asked = result["asked"]
    lead = [{"forecast": "model", "WAPE": asked["wape"], "bias": asked["bias"], "coverage": asked["coverage"]}]
    lead += [
        {"forecast": rule, "WAPE": error, "bias": asked["naive_bias"][rule], "coverage": None}
        for rule, error in asked["naive_wape"].items()
    ]
    tables = {
        f"{asked['of'].capitalize()} {_in_words(asked['by'])}": lead,
        f"WAPE of the mean: the sum of errors over the sum of {result['volume']}": beside_rules(
            cutoffs, "cut-off", "wape"
        ),
        "SMAPE of the typical day, in which every ad counts alike": beside_rules(cutoffs, "cut-off", "smape"),
        "By kind of ad; coverage is the share of days inside the 80% interval": listed(result["ads"], "ads"),
        f"Totals of {result['volume']}, of the ads that were forecast, and how often their 80% interval held": [
            {"by": by, "number of totals": part["totals"], "WAPE": part["wape"], "coverage": part["coverage"]}
            for by, part in result["totals"].items()
        ],
        "WAPE of the other measures": measures,
    }
    return {title: table for title, table in tables.items() if table}
