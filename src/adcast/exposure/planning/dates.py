"""The days that are forecast, and plans whose settings hold only from one day to another."""

import re
from datetime import date

import numpy as np
import polars as pl

from adcast.core.arrays import Indices
from adcast.core.errors import AdcastError, quoted
from adcast.core.findings import note
from adcast.exposure.history import LONGEST_HORIZON, History

DATED = ("from", "to")  # the columns of a plan; both days are included


def days_of_month(month: str, history: History) -> Indices:
    """Those that the history does not have yet."""
    if not re.fullmatch(r"\d{4}-(0[1-9]|1[0-2])", month):
        raise AdcastError(f"{quoted(month)} is not a month such as 2026-11")
    first, stop = (np.datetime64(month) + np.arange(2)).astype("datetime64[D]").astype(np.int64) - history.first_day
    last_day = np.datetime64(history.first_day + history.days - 1, "D")
    if stop <= history.days:
        raise AdcastError(f"the history runs to {last_day}, so {month} is over; `backtest` forecasts past days")
    if stop > history.days + LONGEST_HORIZON:
        raise AdcastError(f"{month} ends over {LONGEST_HORIZON} days after the history, which runs to {last_day}")
    if first < history.days:
        days = slice(max(first, 0), None)
        knows_spend = "spend" in history.daily and not history.has_currencies
        spent = (
            f", in which the account spent {np.nansum(history.daily['spend'][:, days], dtype=float):,.0f}"
            if knows_spend
            else ""
        )
        note(f"the history has the days of {month} up to {last_day}{spent}; the forecast is of the rest")
    return np.arange(max(first, history.days), stop)


def on_their_days(rows: pl.DataFrame, dated: pl.DataFrame, history: History) -> pl.DataFrame:
    """Rows of plans and days, with the settings of the `dated` plans on the days that those are for.

    A dated plan has each setting that it leaves alone as null.
    """
    days = rows.select("day").unique().with_columns(date=(pl.col("day") + history.first_day).cast(pl.Date))
    is_within = pl.col("date").is_between(pl.col("from").fill_null(date.min), pl.col("to").fill_null(date.max))
    changes = dated.with_row_index("change").join(days, how="cross").filter(is_within)
    if len(idle := dated.filter(~pl.int_range(pl.len()).is_in(changes["change"].implode()))):
        span = f"{days['date'].min()!s} to {days['date'].max()!s}"
        raise AdcastError(
            f"a plan for {quoted(idle['ad_id'][0])} has dates outside the days that are forecast, {span}; "
            "ask for its days with --days or --month, or leave it out"
        )
    settings = [name for name in dated.columns if name not in ("ad_id", *DATED)]
    for name in settings:
        if len(clashes := changes.filter(pl.col(name).drop_nulls().n_unique().over("ad_id", "day") > 1)):
            what = "status" if name == "live" else name
            raise AdcastError(f"two plans give {quoted(clashes['ad_id'][0])} a {what} on {clashes['date'][0]}")
    changes = changes.group_by("ad_id", "day").agg(pl.col(settings).drop_nulls().first().name.suffix(" then"))
    rows = rows.join(changes, on=["ad_id", "day"], how="left", maintain_order="left")
    return rows.with_columns(pl.coalesce(f"{name} then", name).alias(name) for name in settings).drop(
        f"{name} then" for name in settings
    )
