"""From a daily report to a History: find the columns, parse the rows, keep the latest figures, and tell ads apart."""

from collections import Counter
from dataclasses import replace

import numpy as np
import polars as pl

from adcast.core.errors import AdcastError, quoted
from adcast.core.findings import note
from adcast.data.source import Data, Source
from adcast.exposure.history import FEWEST_DAYS, MOST_DAYS, History, Table
from adcast.exposure.options import ExposureOptions
from adcast.exposure.sources.reports.ads import budget_level, describe_ads, with_distinct_ids
from adcast.exposure.sources.reports.days import spread_over_days
from adcast.exposure.sources.reports.doubts import warn_of_cents, warn_of_rows
from adcast.exposure.sources.reports.layout import Layout
from adcast.exposure.sources.reports.overlaps import latest_figures
from adcast.exposure.sources.reports.rows import parse_rows
from adcast.exposure.sources.reports.subtotals import without_subtotals


def read_report(data: Data, options: ExposureOptions) -> History:
    source = Source.of(data, encoding=options.encoding)
    cleaning = Counter[str]()
    chunks = list(source)
    layout = Layout.find(chunks, options)
    names = layout.columns.names
    note(f"{source.name}: " + ", ".join(f"{role} is {quoted(name)}" for role, name in names.items()))

    rows = parse_rows(chunks, layout, cleaning)
    if rows.is_empty():
        lacking = f" with a value for {quoted(names['ad_id'])}" if any(chunks) and "ad_id" in names else ""
        raise AdcastError(f"{source.name} has no rows{lacking}")
    _refuse_unless_daily(rows, source.name)
    warn_of_rows(chunks, rows, layout)
    rows = without_subtotals(rows, layout, cleaning)
    rows = with_distinct_ids(rows.sort("day", maintain_order=True), layout, cleaning)
    rows = latest_figures(rows, layout, cleaning)
    recent = _recent(rows, source.name, cleaning)

    ads, attributes = describe_ads(rows, layout)
    daily = spread_over_days(recent, ads, source.name, cleaning)
    standing = {name: daily[name][:, -1].astype(np.float64) if name in daily else np.nan for name in ("bid", "budget")}
    cleaning["ads whose latest status is off"] = ads["off"].count()
    history = History(
        first_day=recent["day"][0],
        ads=Table.of(ads.with_columns(**standing, live=pl.col("off").is_null())),
        attributes=attributes,
        daily=daily,
        cleaning=dict(+cleaning),
        names=names,
        levels=layout.levels,
        decimal=layout.columns.conventions.decimal,
        left_out=tuple(name for name in layout.others if name not in (*attributes, *layout.statuses)),
    )
    history = replace(history, budget_level=budget_level(history, layout))
    warn_of_cents(history)
    return history


def _recent(rows: pl.DataFrame, name: str, cleaning: Counter[str]) -> pl.DataFrame:
    """One mistyped year would otherwise push every other row out."""
    recent = rows.filter(pl.col("day") > pl.col("day").max() - MOST_DAYS)
    if len(recent) < len(rows) and recent["day"].n_unique() < FEWEST_DAYS:
        last = np.datetime64(recent["day"][-1], "D")
        raise AdcastError(
            f"{name} has a row for {last}, over {MOST_DAYS} days after nearly all others; check that date"
        )
    cleaning[f"rows over {MOST_DAYS} days old dropped"] = len(rows) - len(recent)
    return recent


def _refuse_unless_daily(rows: pl.DataFrame, name: str) -> None:
    gaps = np.diff(rows["day"].unique().sort())
    if len(gaps) > 1 and (usual := int(np.median(gaps))) >= 7:
        raise AdcastError(f"the dates of {name} are {usual} days apart; export the report by day")
    if "last_day" in rows.columns and (span := (rows["last_day"] - rows["day"]).to_frame().median().item()):
        raise AdcastError(f"each row of {name} covers {span + 1:.0f} days; export the report with a breakdown by day")
