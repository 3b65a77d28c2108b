"""Forecasts as people read them: a verdict, a few tables, and what a page draws."""

from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from adcast.core.arrays import Doubles
from adcast.core.findings import Finding
from adcast.exposure.averages import known_mean
from adcast.exposure.forecaster import Forecaster
from adcast.exposure.forecasting.dependence import RATIOS
from adcast.exposure.history import MEASURES, MONEY
from adcast.exposure.planning.totals import FUTURE, mixes_currencies, summable

_WHOLE_FROM = 10
_DAYS_DRAWN = 56
_ADS_DRAWN = 9
_MOST_LISTED = 20  # campaigns or ads in a table


def forecast_verdict(model: Forecaster, rows: pl.DataFrame) -> str:
    """The total of a forecast's rows beside what the same ads got in the last week, and then its other measures."""
    totals = [_total_in_words(model, own, unit) for unit, own in _by_unit(model, rows).items()]
    totals = totals or [
        f"The reports of these ads have no {model.history.volume}, so only other measures are forecast."
    ]
    others = (_measures_in_words(total, model.history.volume) for total in model.added_up(rows, ()).to_dicts())
    return "\n".join(filter(None, [" ".join(totals), *others]))


def _measures_in_words(total: dict[str, Any], volume: str) -> str:
    def with_range(name: str) -> str:
        digits = 0 if total[name] >= _WHOLE_FROM**2 else 2
        mean, low, high = (total[column] for column in (name, f"{name}_low", f"{name}_high"))
        span = f"{low:,.{digits}f} " + ("or more" if high is None else f"to {high:,.{digits}f}")
        return f"{name.upper() if name in RATIOS else name} {mean:,.{digits}f} ({span})"

    names = [name for name in (*MEASURES, *RATIOS) if name != volume and total.get(name) is not None]
    parts = list(map(with_range, names))
    lines = [f"With it{' in ' + total['currency'] if total.get('currency') else ''}: {', '.join(parts)}."] * bool(parts)
    lead = "spend" if total.get("spend") else "expected"
    if total.get(f"{lead}_new"):
        share = total[f"{lead}_new"] / total[lead]
        lines.append(
            f"Ads that are yet to be created make up {share:.1%} of the {volume if lead == 'expected' else lead}."
        )
    return "\n".join(lines)


def _by_unit(model: Forecaster, rows: pl.DataFrame) -> dict[str, pl.DataFrame]:
    """The rows that make one total, by what it counts. There are several only for spend in several currencies."""
    volume, rows = model.history.volume, summable(rows.drop_nulls("expected"))
    if volume in MONEY and mixes_currencies(rows):
        return {f"{code} of {volume}": own for (code,), own in rows.partition_by("currency", as_dict=True).items()}
    return {f"of {volume}" if volume in MONEY else volume: rows} if len(rows) else {}


def _total_in_words(model: Forecaster, rows: pl.DataFrame, unit: str) -> str:
    total = model.added_up(rows, ()).row(0, named=True)
    lately = np.nansum(known_mean(_past(model, rows, 7), axis=1)) * total["days"]
    first, last = str(rows["date"].min()), str(rows["date"].max())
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
        dates = np.datetime64(model.history.first_day + model.history.days - 1, "D") - np.arange(past.shape[1])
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
    titles = pl.col("ad_id").replace(model.history.ads.frame["ad_id"], model.history.titles)
    ads = largest("ad").drop("ads").with_columns(ad=titles)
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
    drawn = ads.drop_nulls("expected").filter(pl.col("ad_id") != FUTURE).head(_ADS_DRAWN)
    lines = [line(ad["ad"], rows.filter(ad_id=ad["ad_id"])) for ad in drawn.iter_rows(named=True)]
    listed = {title: readable(table) for title, table in tables.items()}
    verdict = forecast_verdict(model, rows).replace("\n", " ")
    told = list(dict.fromkeys([*model.findings, *findings]))  # a forecast repeats those of the fit that bear on it
    write_forecast(verdict, figures, volume, totals, lines, listed, told, path)


def readable(table: pl.DataFrame) -> list[dict[str, Any]]:
    """Without empty columns and most ranges, and with whole numbers for amounts that are large enough."""
    details = [f"{name}_{part}" for name in ("expected", *MEASURES, *RATIOS) for part in ("low", "high", "new")]
    table = table.drop({*details} - {"spend_low", "spend_high"}, strict=False)
    large = [cells.name for cells in table if cells.dtype.is_float() and (cells >= _WHOLE_FROM).any()]
    whole = pl.col(name for name in large if name not in ("bid", "budget", *RATIOS)).round().cast(pl.Int64)
    return table.with_columns(whole).select(cells.name for cells in table if cells.count()).to_dicts()


def _past(model: Forecaster, rows: pl.DataFrame, days: int) -> Doubles:
    history = model.history
    return history.window(history.counted, rows["ad"].unique().to_numpy(), history.days, days).astype(np.float64)
