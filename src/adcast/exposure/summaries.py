"""Forecasts and backtests as people read them: a verdict, a few tables, and what a page draws."""

from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from adcast.core.arrays import Doubles
from adcast.core.findings import Finding
from adcast.exposure.averages import known_mean
from adcast.exposure.forecaster import Forecaster
from adcast.exposure.history import MEASURES, MONEY
from adcast.exposure.metrics import SIMPLE_RULES
from adcast.exposure.planning.totals import mixes_currencies, summable

_LEVEL = 0.02  # errors this close to each other are called level
_WHOLE_FROM = 10
_DAYS_DRAWN = 56
_ADS_DRAWN = 9
_MOST_LISTED = 20  # campaigns or ads in a table


def forecast_verdict(model: Forecaster, rows: pl.DataFrame) -> str:
    """The total of a forecast's rows, beside what the same ads got in the last week."""
    totals = [_total_in_words(model, own, unit) for unit, own in _by_unit(model, rows).items()]
    return (
        " ".join(totals)
        or f"The reports of these ads have no {model.history.volume}, so only other measures are forecast."
    )


def _by_unit(model: Forecaster, rows: pl.DataFrame) -> dict[str, pl.DataFrame]:
    """The rows that make one total, by what it counts. There are several only for spend in several currencies."""
    volume, rows = model.history.volume, summable(rows.drop_nulls("expected"))
    if volume in MONEY and mixes_currencies(rows):
        return {f"{code} of {volume}": own for (code,), own in rows.partition_by("currency", as_dict=True).items()}
    return {f"of {volume}" if volume in MONEY else volume: rows} if len(rows) else {}


def _total_in_words(model: Forecaster, rows: pl.DataFrame, unit: str) -> str:
    total = model.added_up(rows, ()).row(0, named=True)
    lately = np.nansum(known_mean(_past(model, rows, 7), axis=1)) * total["days"]
    first, last = rows["date"][0], rows["date"][-1]
    return (
        f"Expect {total['expected']:,.0f} {unit} from {total['ads']:,} ad{'s' * (total['ads'] > 1)} "
        f"{f'on {first}' if first == last else f'between {first} and {last}'}, with an 80% chance of "
        f"{total['low']:,.0f} to {total['high']:,.0f}; at the last week's pace it would be {lately:,.0f}."
    )


def write_forecast_page(model: Forecaster, rows: pl.DataFrame, findings: list[Finding], path: Path) -> None:
    """Totals first, then the largest ads. The rows are of one bid for each plan, and `findings` are their own."""
    from adcast.report.exposure import Line, write_forecast

    def line(title: str, own: pl.DataFrame) -> Line:
        past = _past(model, own, _DAYS_DRAWN)[:, : model.history.days]
        dates = np.datetime64(own["date"][0]) - 1 - np.arange(past.shape[1])
        counted = np.where(np.isnan(past).all(axis=0), np.nan, np.nansum(past, axis=0))
        return Line(title, pl.DataFrame({"date": dates, "actual": counted}), model.added_up(summable(own), "day"))

    def largest(by: str) -> pl.DataFrame:
        return (
            model.added_up(rows, by)
            .sort("expected", descending=True, nulls_last=True, maintain_order=True)
            .head(_MOST_LISTED)
        )

    tables = {"By week, from Monday; low and high bound an 80% interval": model.added_up(rows, "week")}
    if "platform" in rows.columns and rows["platform"].n_unique() > 1:
        tables["By platform"] = largest("platform")
    if {"campaign", "campaign_id"} & {*model.history.levels} and (campaigns := largest("campaign"))["ads"].max() != 1:
        tables["The largest campaigns"] = campaigns
    titles = _titles(model, rows)
    ads = largest("ad").drop("ads").join(titles, on="ad_id", how="left", maintain_order="left")
    tables["The largest ads, which the charts below show too"] = ads.drop("ad_id").select("ad", pl.exclude("ad"))
    if "note" in rows.columns:
        noted = rows.drop_nulls("note").group_by("note").agg(ads=pl.col("ad_id").n_unique())
        tables["Notes"] = noted.sort("ads", "note", descending=[True, False]).head(_MOST_LISTED)
    volume, figures = model.history.volume, {}
    if len(whole := model.added_up(summable(rows), ())) == 1:
        total = whole.rename({"expected": volume}) if volume not in whole.columns else whole
        figures = {
            name: round(total[name][0])
            for name in (volume, "low", "high", *MEASURES)
            if name in total and total[name].count()
        }
    units = _by_unit(model, rows)
    totals = [line("All ads" if len(units) == 1 else f"All ads, in {unit}", own) for unit, own in units.items()]
    drawn = ads.drop_nulls("expected").head(_ADS_DRAWN)
    lines = [line(ad["ad"], rows.filter(ad_id=ad["ad_id"])) for ad in drawn.iter_rows(named=True)]
    listed = {title: readable(table) for title, table in tables.items()}
    verdict = forecast_verdict(model, rows)
    write_forecast(verdict, figures, volume, totals, lines, listed, [*model.findings, *findings], path)


def readable(table: pl.DataFrame) -> list[dict[str, Any]]:
    """Without empty columns, and with whole numbers for amounts that are large enough to need no more."""
    large = [cells.name for cells in table if cells.dtype.is_float() and (cells >= _WHOLE_FROM).any()]
    whole = pl.col(name for name in large if name not in ("bid", "budget")).round().cast(pl.Int64)
    return table.with_columns(whole).select(cells.name for cells in table if cells.count()).to_dicts()


def _past(model: Forecaster, rows: pl.DataFrame, days: int) -> Doubles:
    history = model.history
    return history.window(history.counted, rows["ad"].unique().to_numpy(), history.days, days).astype(np.float64)


def _titles(model: Forecaster, rows: pl.DataFrame) -> pl.DataFrame:
    """Each ad's name with its id, if the report has both."""
    name = model.history.name_level
    named = pl.when(pl.col(name) != pl.col("own_id")).then(pl.format("{} ({})", name, "ad_id")) if name else "ad_id"
    return rows.unique("ad_id").select("ad_id", ad=pl.coalesce(named, "ad_id"))


def backtest_verdict(
    measured: dict[str, Any], cutoffs: list[dict[str, Any]], days: int, volume: str = "impressions"
) -> str:
    """Against the simple rule with the least error, which is known only afterwards and so is hard to beat."""
    if measured["wape"] is None:
        return f"No ad had any {volume} on the days that were forecast, so they cannot judge the model."
    rules = measured["naive_wape"]
    best = min(rules, key=rules.get)
    ours, theirs = measured["wape"], rules[best]
    outcome = "beats" if ours < theirs else "loses to"
    if abs(ours - theirs) <= _LEVEL * theirs:
        outcome = "is level with"
    wins = sum(part["wape"] < part["naive_wape"][best] for part in cutoffs if part["wape"] is not None)
    return (
        f"Up to {days} day{'s' * (days > 1)} ahead, the model {outcome} the best simple rule, the {best}: its errors "
        f"are {ours:.1%} of the {volume} against {theirs:.1%}, it is better at {wins} of {len(cutoffs)} cut-offs, "
        f"and its 80% intervals hold {measured['coverage']:.0%} of the days."
    )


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
        for name, part in result["measures"].items()
    ]
    tables = {
        f"WAPE of the mean: the sum of errors over the sum of {result['volume']}": beside_rules(
            cutoffs, "cut-off", "wape"
        ),
        "SMAPE of the typical day, in which every ad counts alike": beside_rules(cutoffs, "cut-off", "smape"),
        "By kind of ad; coverage is the share of days inside the 80% interval": listed(result["ads"], "ads"),
        "Totals": listed(result["totals"], "by"),
        "WAPE of the other measures": measures,
    }
    return {title: table for title, table in tables.items() if table}
