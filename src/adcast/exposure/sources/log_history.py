"""From a log to a History."""

import math
from collections import Counter
from datetime import UTC, datetime, time, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl

from adcast.core.arrays import Array, Doubles
from adcast.core.errors import AdcastError, listing
from adcast.core.findings import note
from adcast.core.keys import draws
from adcast.core.personal import is_personal
from adcast.core.schema import plain_name
from adcast.exposure.history import MOST_ATTRIBUTES, MOST_DAYS, RESERVED, SETTINGS, History, SavedFrame, carried_forward
from adcast.exposure.hours import HALF_HOURS
from adcast.exposure.sources.columns import as_texts
from adcast.exposure.sources.log import Impressions, Log
from adcast.exposure.sources.log_market import market_of
from adcast.exposure.sources.versions import days_of, versions_of

_HOUR = 3600  # seconds
_SAMPLED_IMPRESSIONS = 400_000  # about this many are kept for the network's lists and vectors

_TIMES_FOR_THE_MIDDLE = 100_000  # the median time is taken from this many rows
_LATEST_TIME = 2**34  # seconds since 1970, which is in the 26th century
_DAYS_EACH_WAY = 2000  # a row further than this from the median time is a stray
_BULK = 0.98  # a usual day is the median of the busiest days that hold this share of the rows
_STRAY_DAY = 0.02  # days at either end with no more than this share of a usual day's rows are strays
# The first or last day is partial if it lacks this much time, and has under this share of a usual day's rows.
_LATE_START = 4 * _HOUR
_EARLY_END = 3 * _HOUR
_PART_OF_A_DAY = 0.7

_NOT_ATTRIBUTES = {*RESERVED, "adid", "shown", "edited", "born", "start"}  # with the working columns of `_ads`


def history_of(log: Log, seed: int) -> History:
    rows, cleaning = log.impressions, log.cleaning
    first_day, midnights = _cut_into_days(log)
    ads, attributes = _ads(log, midnights)
    versions = versions_of(ads, log.edits.with_columns(as_texts(log.edits["ad_id"])), cleaning)
    daily = days_of(versions, len(ads), midnights)
    _add_measures(daily, rows, cleaning)
    standing = versions.unique("ad", keep="last", maintain_order=True).select(SETTINGS)
    if "bid" in daily:
        standing = standing.with_columns(pl.col("bid").fill_nan(pl.lit(carried_forward(daily["bid"])[:, -1])))
    table = SavedFrame.of(ads.select("ad_id", *attributes).hstack(standing))
    version_table = SavedFrame.of(versions.select("targeting", "periods"))
    history = History(first_day, table, attributes, daily, dict(+cleaning), version_table)
    half_hours = (rows["time"] - midnights[rows["day"]]) // (_HOUR // 2)
    rows.columns["half_hour"] = np.minimum(half_hours, HALF_HOURS - 1).astype(np.int8)  # a day can have 25 hours
    history.market, daily["cell"] = market_of(log, history, seed)
    history.sample = _sample(rows) if "user" in rows else None
    return history


def _cut_into_days(log: Log) -> tuple[int, Doubles]:
    """Give each impression its day. Return the first day since 1970, and the midnights that bound the days.

    Days at either end that the log holds only a part of are dropped.
    """
    rows = log.impressions
    middle = np.median(rows["time"][:: math.ceil(len(rows["time"]) / _TIMES_FOR_THE_MIDDLE)])
    if not 0 < middle < _LATEST_TIME:
        raise AdcastError(f"the times in {log.name} are not dates")
    middle_date = datetime.fromtimestamp(middle, UTC).date()
    dates = [middle_date + timedelta(days) for days in range(-_DAYS_EACH_WAY, _DAYS_EACH_WAY)]
    zone = ZoneInfo(log.timezone)
    midnights = np.array([datetime.combine(date, time(), zone).timestamp() for date in dates])
    day = np.searchsorted(midnights, rows["time"], side="right").astype(np.int16) - 1
    first, last = _whole_days(rows["time"], day, midnights)
    first = max(first, last - MOST_DAYS + 1)
    rows.columns["day"] = day - np.int16(first)
    wanted = (day >= first) & (day <= last)
    log.cleaning["log rows on partial, stray or very old days dropped"] += int((~wanted).sum())
    rows.keep(wanted)
    return (dates[first] - datetime.fromtimestamp(0, UTC).date()).days, midnights[first : last + 2]


def _whole_days(times: Doubles, day: Array, midnights: Doubles) -> tuple[int, int]:
    """The first and the last day that are neither stray nor partial."""
    counts = np.bincount(day[(day >= 0) & (day < len(midnights) - 1)])
    busiest_first = np.sort(counts)[::-1]
    busy_days = np.searchsorted(np.cumsum(busiest_first), _BULK * counts.sum()) + 1
    usual = np.median(busiest_first[:busy_days])
    first, last = np.flatnonzero(counts > _STRAY_DAY * usual)[[0, -1]].tolist()
    starts_late = times[day == first].min() > midnights[first] + _LATE_START
    ends_early = times[day == last].max() < midnights[last + 1] - _EARLY_END
    if starts_late and counts[first] < _PART_OF_A_DAY * usual:
        first += 1
    if ends_early and counts[last] < _PART_OF_A_DAY * usual:
        last -= 1
    return first, last


def _ads(log: Log, midnights: Doubles) -> tuple[pl.DataFrame, tuple[str, ...]]:
    """A row for each ad, and the attributes' names.

    Ads in the log keep their numbers. One starts when it was created, or else at its first edit or impression.
    """
    rows, cleaning = log.impressions, log.cleaning
    shown = np.full(len(rows.ad_ids), len(midnights) - 1, np.int16)
    np.minimum.at(shown, rows["ad"], rows["day"])
    ads = pl.DataFrame({"ad_id": rows.ad_ids, "shown": np.append(midnights[:-1], np.inf)[shown]})
    edited = log.edits.group_by(as_texts(log.edits["ad_id"])).agg(
        edited=pl.col("time").min(), born=pl.col("time").is_null().any()
    )
    listed = pl.DataFrame(schema={"ad_id": pl.String, "created": pl.Float64}) if log.ads is None else log.ads
    listed = listed.with_columns(as_texts(cells) for cells in listed.drop("created")).drop_nulls("ad_id")
    static = listed.unique("ad_id", keep="last", maintain_order=True)
    cleaning["repeated ads dropped"] += len(listed) - len(static)
    named = (edited if len(edited) else static).select("ad_id").drop_nulls()
    unshown = named.join(ads, on="ad_id", how="anti").sort("ad_id")
    attributes = [name for name in static.columns if name != "created" and plain_name(name) not in _NOT_ATTRIBUTES]
    others = [name for name in attributes if name != "account_id"]  # that is the advertiser's, as in a report
    if personal := [name for name in others if is_personal(name, static[name].drop_nulls().unique())]:
        note(f"{listing(personal)} may name people, so the model does not keep that")
        attributes = [name for name in attributes if name not in personal]
    ads = pl.concat([ads, unshown], how="diagonal").join(edited, on="ad_id", how="left", maintain_order="left")
    if log.ads is not None:
        cleaning["ads missing from the table of ads"] += len(ads.join(static, on="ad_id", how="anti"))
    if len(edited):
        cleaning["ads with no settings at creation"] += len(ads) - int(ads["born"].sum())
    ads = ads.join(static.select("ad_id", "created", *attributes), on="ad_id", how="left", maintain_order="left")
    evidence = pl.min_horizontal("shown", "edited").fill_null(float(midnights[0]))
    known = pl.col("born").fill_null(False) | pl.lit(not len(edited))
    start = (
        pl.when(known & pl.col("created").is_not_null())
        .then("created")
        .otherwise(pl.max_horizontal(evidence, "created"))
    )
    return ads.with_row_index("ad").with_columns(start=start), tuple(attributes[:MOST_ATTRIBUTES])


def _add_measures(daily: dict[str, Array], rows: Impressions, cleaning: Counter[str]) -> None:
    """Add the log's sums and means by ad and day to `daily`. Rows that have no price get one."""
    shape = daily["cover"].shape
    cells = rows["ad"].astype(np.int64) * shape[1] + rows["day"]

    def summed(values: Array | None) -> Array:
        """With no values, the count of rows."""
        weights = None if values is None else np.nan_to_num(values)
        return np.bincount(cells, weights, shape[0] * shape[1]).reshape(shape).astype(np.float32)

    def averaged(values: Array) -> Array:
        with np.errstate(invalid="ignore"):
            return summed(values) / summed(~np.isnan(values))

    entered = summed(None)
    exposure = summed(rows["won"]) if "won" in rows else entered
    logged = np.bincount(rows["day"], minlength=shape[1]) > 0
    live = (daily["cover"] > 0) & logged
    cleaning["days with no log left out"] += int((~logged).sum())
    cleaning["impressions of ads that were switched off left out"] += int(exposure[~live].sum())
    cleaning["live ad-days with no impressions counted as zeros"] += int((live & (exposure == 0)).sum())
    cleaning["ad-days with a mid-day edit kept as history, but not as labels"] += int((live & ~daily["clean"]).sum())
    sums = {"exposure": exposure} | {name: summed(rows[name]) for name in ("clicks", "spend") if name in rows}
    if "won" in rows:
        sums["requests"] = entered
    daily |= {name: np.where(live, values, np.float32(np.nan)) for name, values in sums.items()}
    if "bid" in rows:
        logged_bids = carried_forward(averaged(np.where(rows["bid"] > 0, rows["bid"], np.nan)))
        daily["bid"] = np.where(np.isnan(daily["bid"]), logged_bids, daily["bid"])
    if "price" not in rows:
        bids = rows["bid"] if "bid" in rows else daily["bid"].ravel()[cells]
        rows.columns["price"] = bids * rows.columns.get("pctr", 1) + rows.columns.get("quality", 0)
    daily |= {name: averaged(rows[name]) for name in ("price", "quality") if name in rows}
    for name in ("bid", "budget"):
        if np.isnan(daily[name]).all():
            del daily[name]


def _sample(rows: Impressions) -> pl.DataFrame:
    """Every impression of some users, in order of time."""
    shown = rows["user"] >= 0
    if "won" in rows:
        shown &= rows["won"] > 0
    chosen = draws(np.arange(rows.users.size + 1), 0) < _SAMPLED_IMPRESSIONS / max(shown.sum(), 1)
    wanted = np.flatnonzero(shown & chosen[rows["user"]])
    names = [name for name in ("day", "user", "ad", "position", "half_hour", "time") if name in rows]
    return pl.DataFrame({name: rows[name][wanted] for name in names}).sort("time", maintain_order=True)
