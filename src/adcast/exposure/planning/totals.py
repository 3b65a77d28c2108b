"""Forecasts added up by the levels and periods that a planner names, with the part of ads yet to be created."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from adcast.core.arrays import Indices
from adcast.core.errors import AdcastError, quoted, suggestion
from adcast.core.findings import warn
from adcast.core.schema import find_name, plain_name
from adcast.exposure.forecasting.account import NEW_RANGE, AccountForecast
from adcast.exposure.forecasting.budget_response import BUDGET_DOUBT
from adcast.exposure.forecasting.dependence import RATIOS, Dependence
from adcast.exposure.history import MONEY, RANGES, History, counts_per_unit

FUTURE = "(yet to be created)"  # the id and the campaign of ads that the account is expected to add
OF_A_POOL = ("platform", "account_id", "account", "currency")
_PERIODS = ("day", "week", "month")
_OF_MONEY = [column for name in ("spend", "revenue") for column in (name, *RANGES[name])]


def future_rows(account: AccountForecast, history: History, days: Indices) -> pl.DataFrame | None:
    """A row for each day and each pool that is expected to add ads, if any is. Plans' numbers are below zero."""
    ads = history.ads.frame
    is_live = np.bincount(history.pools, ads["live"].to_numpy()) > 0
    if not account.new or not len(pools := np.flatnonzero(account.new["exposure"].any(axis=1) & is_live)):
        return None
    pools, days = np.repeat(pools, len(days)), np.tile(days, len(pools))
    alike = np.unique(history.pools, return_index=True)[1][pools]
    means = {name: own[pools, days - history.days] for name, own in account.new.items()}
    means["expected"] = np.where(
        history.has_volume[alike], means.pop("exposure") / counts_per_unit(history.volume), np.nan
    )
    for name in history.measures:
        is_reported = np.bincount(history.pools, np.isfinite(history.daily[name]).any(axis=1)) > 0
        means[name] = np.where(is_reported[pools], means[name], np.nan)
    bounds = {
        bound: mean * share
        for name, mean in means.items()
        for bound, share in zip(RANGES[name], NEW_RANGE, strict=True)
    }
    rows = pl.DataFrame(means | bounds | {"exposure": means["expected"]}, nan_to_null=True)
    if history.volume not in MONEY:
        rows = rows.with_columns(pl.col("exposure", "low", "high").round().cast(pl.Int64))
    return rows.with_columns(
        *(ads[name][alike] for name in OF_A_POOL if name in ads.columns),
        *(pl.lit(FUTURE).alias(name) for name in ("ad_id", *history.levels) if name not in OF_A_POOL),
        ad=pl.lit(-1, pl.Int64),
        plan_number=-1 - pools,
        day=days,
        date=pl.Series(days + history.first_day).cast(pl.Date),
        future=True,
        note=pl.lit("ads that the account's history says will be added"),
    )


def totals_of(rows: pl.DataFrame, by: Sequence[str], history: History, dependence: Dependence) -> pl.DataFrame:
    """Of a forecast's rows, in order of their keys. Each currency has totals of its own, and so has each asked bid."""
    keys = keys_for(by, history)
    if mixes_currencies(rows) and (history.volume in MONEY or {"spend", "revenue"} & {*rows.columns}):
        keys["currency"] = pl.col("currency")
    if "asked_bid" in rows.columns:
        keys["bid"] = pl.col("asked_bid")
    cases = pl.struct("ad_id", "day", *(["bid"] if "bid" in keys else []))
    if rows.select((cases.is_duplicated() & ~pl.col("future")).any()).item():
        warn("some ads have several plans, and the totals count each of them")
    measures = [name for name in RANGES if name in rows.columns]
    parts = {f"{name}_new": pl.col(name) * pl.col("future") for name in measures if rows["future"].any()}
    amounts = [column for name in measures for column in (name, *RANGES[name])]
    amounts += [name for name in rows.columns if name.startswith("actual") and name not in history.attributes]
    amounts += [BUDGET_DOUBT] * (BUDGET_DOUBT in rows.columns)
    rows = rows.select(family_of(rows), "day", *amounts, ad="plan_number", **parts, **keys)
    return _with_ratios(rows, list(keys), dependence)


def _with_ratios(rows: pl.DataFrame, keys: list[str], dependence: Dependence) -> pl.DataFrame:
    """The totals. A ratio is of the ads that have both its measures: spend with no known conversions is in no CPA."""
    totals = dependence.with_ratios(dependence.add_up(rows, keys))
    for ratio, (top, bottom) in RATIOS.items():
        if ratio in totals.columns and (rows[top].is_null() != rows[bottom].is_null()).any():
            unknown = pl.col(top).is_null() | pl.col(bottom).is_null()
            matched = rows.with_columns(
                pl.when(~unknown).then(name) for measure in (top, bottom) for name in (measure, *RANGES[measure])
            )
            own = dependence.with_ratios(dependence.add_up(matched, keys))
            totals = totals.with_columns(own.select(ratio, f"{ratio}_low", f"{ratio}_high"))
    return totals


def mixes_currencies(rows: pl.DataFrame) -> bool:
    return "currency" in rows.columns and rows["currency"].n_unique() > 1


def summable(rows: pl.DataFrame) -> pl.DataFrame:
    """Without spend and revenue if they are in several currencies, so that the rest can make one total."""
    return rows.drop(_OF_MONEY, strict=False) if mixes_currencies(rows) else rows


def family_of(plans: pl.DataFrame) -> pl.Series:
    """The campaign of each plan, or else its ad."""
    campaign = filter(None, (find_name(name, plans.columns) for name in ("campaign_id", "campaign")))
    parts = [*["platform"] * ("platform" in plans.columns), pl.coalesce(*campaign, "ad_id")]
    return plans.select(family=pl.concat_str(parts, separator=" / ", ignore_nulls=True)).to_series()


def keys_for(by: Sequence[str], history: History) -> dict[str, pl.Expr]:
    """The columns to add up by. `total` is everything, and so is `account` unless the report has several."""
    columns = [*history.levels, *history.attributes, *["currency"] * ("currency" in history.ads.frame.columns)]
    sources = {plain_name(history.names[level]): level for level in history.levels}
    keys = {}
    for word in by:
        plain = plain_name(word)
        column = find_name(word, columns) or find_name(f"{word}_id", columns) or sources.get(plain)
        if plain in (*_PERIODS, "date"):
            period = {"week": "1w", "month": "1mo"}.get(plain)
            keys[plain if period else "date"] = pl.col("date").dt.truncate(period) if period else pl.col("date")
        elif column:
            keys |= {name: pl.col(name) for name in (*_owners(column, history), column)}
        elif plain in ("ad", "adid"):
            keys["ad_id"] = pl.col("ad_id")
        elif plain not in ("account", "total"):
            choices = dict.fromkeys(["total", "account", *columns, "ad", *_PERIODS])
            raise AdcastError(f"cannot add up by {quoted(word)}; {suggestion(word, choices)}")
    return keys


def _owners(column: str, history: History) -> list[str]:
    """The platform or account that must stand beside a level, since one of its names is in several."""
    if column not in history.levels:
        return []
    ads = history.ads.frame.drop_nulls(column)
    above = {"platform": [], "account": ["platform"]}.get(column.removesuffix("_id"), ["platform", "account"])
    owners = [next((name for name in (level, f"{level}_id") if name in history.levels), None) for level in above]
    return [name for name in filter(None, owners) if ads.select(pl.col(name).n_unique().over(column).max()).item() > 1]
