"""A daily report, as ad platforms export it."""

from collections import Counter
from dataclasses import replace

import numpy as np
import polars as pl

from adcast.core.errors import AdcastError, note, quoted, warn
from adcast.core.schema import Conventions, plain_name
from adcast.data.chunk import TOTAL, Chunk
from adcast.data.source import Data, Source
from adcast.exposure.history import MOST_ATTRIBUTES, MOST_DAYS, RESERVED, History, Table, carried_forward, matrix
from adcast.exposure.options import ExposureOptions
from adcast.exposure.sources.columns import Columns, as_texts, is_live

_NEEDED = ("date", "ad_id", "impressions")
_OPTIONAL = ("bid", "budget", "clicks", "spend")
_MEASURES = ("impressions", "clicks", "spend")
_SETTINGS = ("bid", "budget")
_LONGEST_USUAL_GAP = 28  # days between two dates; a longer gap brings a warning

# A column is an attribute if it keeps one value in this share of the ads that have enough rows to show a change.
_STEADY_SHARE = 0.9
_ROWS_TO_SHOW_A_CHANGE = 3


def read_report(data: Data, options: ExposureOptions) -> History:
    source = Source.of(data, encoding=options.encoding)
    cleaning = Counter[str]()
    conventions = Conventions(options.decimal, options.day_first, options.timezone or "UTC")
    first = source.sample(10)[0]
    columns = Columns.find(first, _NEEDED, _OPTIONAL, dict(options), conventions, "--{flag}")
    note(f"{source.name}: " + ", ".join(f"{role} is {quoted(name)}" for role, name in columns.names.items()))
    others = columns.others(first)
    rows = pl.concat([_parsed(chunk, columns, others, cleaning) for chunk in source])
    if rows.is_empty():
        raise AdcastError(f"{source.name} has no rows")
    distinct = rows.unique(maintain_order=True)
    recent = distinct.filter(pl.col("day") > pl.col("day").max() - MOST_DAYS).sort("day", maintain_order=True)
    cleaning["repeated rows dropped"] = len(rows) - len(distinct)
    cleaning[f"rows over {MOST_DAYS} days old dropped"] = len(distinct) - len(recent)
    gaps = np.diff(distinct["day"].unique().sort())
    if len(gaps) > 1 and (usual := int(np.median(gaps))) >= 7:
        raise AdcastError(f"the dates of {source.name} are {usual} days apart; export the report by day")
    if (gap := gaps.max(initial=0)) > _LONGEST_USUAL_GAP:
        warn(f"{source.name} has no row for {gap - 1:,} days in a run, which count as zeros; check its dates")
    return replace(_history(recent, others, cleaning), names=columns.names)


def _parsed(chunk: Chunk, columns: Columns, others: list[str], cleaning: Counter[str]) -> pl.DataFrame:
    """A chunk's rows less its totals. Columns are named by role, and `others` by their place in that list."""
    ids = columns.texts(chunk, "ad_id")
    dates = columns.texts(chunk, "date")
    totals = (dates.str.contains(TOTAL) | ids.str.contains(TOTAL)).fill_null(False) | ids.is_null() | (ids == "--")
    if (undated := dates.is_null() & ~totals).any():
        raise chunk.error(columns.names["date"], undated.arg_true()[0], "the row has no date")
    cleaning["totals and rows with no ad dropped"] += int(totals.sum())
    chunk = chunk.where(~totals.to_numpy())
    moments = pl.Series(columns.times(chunk, "date") * 1000, nan_to_null=True).cast(pl.Datetime("ms", "UTC"))
    if moments.has_nulls():
        raise chunk.error(columns.names["date"], moments.is_null().arg_true()[0], "the row has no date")
    local = moments.dt.convert_time_zone(columns.conventions.timezone)
    parsed: dict[str, pl.Series] = {
        "ad_id": ids.filter(~totals),
        "day": local.dt.date().cast(pl.Int64),
        "moment": moments,
    }
    parsed |= {
        role: pl.Series(columns.numbers(chunk, role), nan_to_null=True)
        for role in _MEASURES + _SETTINGS
        if role in columns
    }
    for place, name in enumerate(others):
        cells = chunk.find(name)
        parsed[str(place)] = (
            pl.repeat(None, len(chunk), dtype=pl.String, eager=True) if cells is None else as_texts(cells)
        )
    return pl.DataFrame(parsed)


def _history(rows: pl.DataFrame, others: list[str], cleaning: Counter[str]) -> History:
    """Spread the rows over ads and days. An ad is live from its first row on."""
    measures = [name for name in _MEASURES if name in rows.columns]
    settings = [name for name in _SETTINGS if name in rows.columns and (rows[name] > 0).any()]
    ads, attributes = _ads(rows, others)
    days = rows.group_by("ad_id", "day").agg(
        *(pl.col(name).sum() for name in measures), *(pl.col(name).filter(pl.col(name) > 0).max() for name in settings)
    )
    first_day = rows["day"][0]
    day_count = rows["day"][-1] - first_day + 1
    places = ads["ad_id"].search_sorted(days["ad_id"]).to_numpy(), days["day"].to_numpy() - first_day
    daily = {name: matrix(len(ads), day_count) for name in measures + settings}
    for name, values in daily.items():
        values[places] = days[name].to_numpy()
    live = np.maximum.accumulate(~np.isnan(daily["impressions"]), axis=1)
    daily |= {name: np.where(live, np.nan_to_num(daily[name]), np.float32(np.nan)) for name in measures}
    daily |= {name: carried_forward(daily[name]) for name in settings}
    daily["exposure"] = daily.pop("impressions")
    cleaning["rows of one ad and day added together"] = len(rows) - len(days)
    cleaning["days with no row counted as zeros"] = int(live.sum()) - len(days)
    standing = {
        name: pl.Series(daily[name][:, -1].astype(np.float64)) if name in daily else pl.lit(np.nan)
        for name in _SETTINGS
    }
    cleaning["ads whose latest status is off"] = len(ads) - int(ads["live"].sum())
    return History(first_day, Table.of(ads.with_columns(**standing)), attributes, daily, dict(+cleaning))


def _ads(rows: pl.DataFrame, others: list[str]) -> tuple[pl.DataFrame, tuple[str, ...]]:
    """A row for each ad, with its attributes and whether it is live now; and the attributes' names."""
    places = {name: str(others.index(name)) for name in sorted(others, key=plain_name)}
    statuses = [places.pop(name) for name in others if plain_name(name).endswith(("status", "delivery"))]
    # A column that changes from day to day is a result, such as a click rate, and is not known in advance.
    steady = rows.group_by("ad_id").agg(pl.len(), pl.col(list(places.values())).drop_nulls().n_unique() <= 1)
    steady = steady.filter(pl.col("len") >= min(_ROWS_TO_SHOW_A_CHANGE, steady["len"].max() or 0))
    telling = [name for name in places if rows[places[name]].n_unique() > 1 and plain_name(name) not in RESERVED]
    attributes = [name for name in telling if steady[places[name]].sum() >= _STEADY_SHARE * len(steady)]
    attributes = attributes[:MOST_ATTRIBUTES]
    live = pl.all_horizontal(pl.lit(True), *(is_live(rows[place]).fill_null(True) for place in statuses))
    by_ad = rows.with_columns(live=live).group_by("ad_id")
    ads = by_ad.agg(pl.last("live"), **{name: pl.col(places[name]).drop_nulls().first() for name in attributes})
    return ads.sort("ad_id"), tuple(attributes)
