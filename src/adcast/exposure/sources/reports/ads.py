"""A report's ads: telling them apart, and what is known of each."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from adcast.core.arrays import Array, Indices
from adcast.core.errors import AdcastError, listing, quoted
from adcast.core.findings import note
from adcast.core.personal import is_personal, shown
from adcast.core.schema import plain_name
from adcast.exposure.history import IDLE_DAYS, LEVELS, MEASURES, RESERVED, SCHEDULE
from adcast.exposure.platforms import letters
from adcast.exposure.sources.names import bare, is_segment
from adcast.exposure.sources.reports.categorical import codes, first_rows, places_among
from adcast.exposure.sources.reports.report import Report
from adcast.exposure.sources.reports.rows import OTHER, STATUS
from adcast.exposure.sources.statuses import is_live

# A column is an attribute if it keeps one value in this share of the ads that have enough rows to show a change.
_STEADY_SHARE = 0.9
_ROWS_TO_SHOW_A_CHANGE = 3


def numbered(report: Report, cleaning: Counter[str]) -> tuple[pl.DataFrame, pl.Series]:
    """The rows with `ad`, each one's place among the ads; and the ads' ids, in order.

    A name that is in two campaigns or ad groups is two ads, called `campaign / name`. An id that moves between them
    stays one ad, since that is how renaming looks, unless it is in both on one day.
    """
    rows = report.rows
    parents = [*["currency"] * ("currency" in rows.columns), *report.parents]
    firsts = first_rows(rows["ad_id"])
    places = places_among(rows["ad_id"], firsts)
    varying = [name for name in parents if _changes(rows[name], places, len(firsts)).any()]
    ids = rows["ad_id"].gather(firsts).cast(pl.String)
    if varying:
        keys = ["ad_id", *varying]
        kinds = _with_distinct_ids(rows, keys, bare(report.names.get("ad_id", "")).endswith("id"))
        places = (
            rows.select(keys)
            .join(kinds.with_row_index(), keys, nulls_equal=True, maintain_order="left")["index"]
            .to_numpy()
        )
        ids = kinds["id"]
        renamed = ids.filter(ids != kinds["ad_id"].cast(pl.String)).n_unique()
        cleaning["ads that share a name, and are told apart by their campaign or ad group"] += renamed
    ranks = (ids.rank("dense") - 1).to_numpy().astype(np.int64)
    return rows.with_columns(ad=ranks.take(places)), ids.unique().sort().alias("ad_id")


def _with_distinct_ids(rows: pl.DataFrame, keys: list[str], is_id: bool) -> pl.DataFrame:
    """The distinct values of `keys`, which are the ad and then its parents, each with an `id`."""
    at_once = [name for name in ("day", "file", "exported") if name in rows.columns and is_id]
    kinds = rows.select(*keys, *at_once).unique().with_columns(id=pl.col("ad_id").cast(pl.String))
    for parent in reversed(keys[1:]):
        within = ["id", *(at_once if parent != "currency" and not parent.startswith("account") else [])]
        repeats = (pl.col(parent).drop_nulls().n_unique().over(within) > 1).any().over("id")
        longer = pl.concat_str(pl.col(parent).cast(pl.String), "id", separator=" / ", ignore_nulls=True)
        kinds = kinds.with_columns(id=pl.when(repeats).then(longer).otherwise("id"))
    return kinds.select(*keys, "id").unique(keys)


def _changes(cells: pl.Series, ads: Indices, count: int) -> Array:
    """Whether each ad has more than one value in the column."""
    numbers = codes(cells)
    if cells.has_nulls():
        numbers, ads = numbers[numbers > 0], ads[numbers > 0]
    changes = np.zeros(count, bool)
    if len(numbers) and numbers.min() < numbers.max():
        any_one = np.zeros(count, numbers.dtype)
        any_one[ads] = numbers
        changes[ads[numbers != any_one.take(ads)]] = True
    return changes


@dataclass
class ByAd:
    """A report's rows, to be summed up for each ad."""

    rows: pl.DataFrame
    count: int

    @cached_property
    def ads(self) -> Indices:
        return self.rows["ad"].to_numpy()

    @cached_property
    def days(self) -> Indices:
        return self.rows["day"].to_numpy()

    @cached_property
    def last_days(self) -> Indices:
        return self._most(self.ads, self.days)

    @cached_property
    def on_last_days(self) -> pl.DataFrame:
        return self.rows.filter(self.days == self.last_days.take(self.ads))

    def latest(self, name: str, or_earlier: bool = True) -> pl.Series:
        """Each ad's value on its last day; or, if that is blank, on the last day that has one."""
        values = self._last(self.on_last_days, name)
        if or_earlier and values.has_nulls():
            earlier = self.rows.select("ad", "day", name).filter(values.is_null().to_numpy()[self.ads])
            values = values.fill_null(self._last(earlier.drop_nulls(name).sort("day"), name))
        return values.cast(pl.String) if values.dtype == pl.Categorical else values

    def _last(self, rows: pl.DataFrame, name: str) -> pl.Series:
        filled = rows.select("ad", name).drop_nulls()
        places = pl.Series(self._most(filled["ad"].to_numpy(), np.arange(len(filled))))
        return filled[name].gather(places.set(places < 0, None))

    def _most(self, ads: Indices, values: Indices) -> Indices:
        most = np.full(self.count, np.iinfo(values.dtype).min, values.dtype)
        np.maximum.at(most, ads, values)
        return most


def attributes_of(by_ad: ByAd, report: Report) -> dict[str, pl.Series]:
    """The columns that describe an ad. One that changes from day to day is a result, and is not known in advance."""
    taken = {*RESERVED, *LEVELS, *MEASURES, *SCHEDULE, "impressions", "currency", "report", "budget_name"}
    names = [name.removeprefix(OTHER) for name in by_ad.rows.columns if name.startswith(OTHER)]
    names = sorted((name for name in names if not {name, plain_name(name)} & taken), key=plain_name)
    if not names:
        return {}
    sizes = np.bincount(by_ad.ads, minlength=by_ad.count)
    telling = sizes >= min(_ROWS_TO_SHOW_A_CHANGE, sizes.max())
    steady = [
        name
        for name in names
        if _changes(by_ad.rows[OTHER + name], by_ad.ads, by_ad.count)[telling].mean() <= 1 - _STEADY_SHARE
    ]
    values = {name: by_ad.latest(OTHER + name).alias(name) for name in steady}
    personal = [name for name in steady if is_personal(name, values[name].drop_nulls().unique())]
    if personal:
        note(f"{report.title}: {listing(personal)} may name people, so the model does not keep that")
    return {name: cells for name, cells in values.items() if name not in personal}


def segments_of(by_ad: ByAd) -> list[str]:
    """The columns by which platforms divide an ad's day, if they do so here."""
    names = [name for name in by_ad.rows.columns if name.startswith(OTHER) and is_segment(name.removeprefix(OTHER))]
    last = by_ad.on_last_days
    return [
        name.removeprefix(OTHER) for name in names if _changes(last[name], last["ad"].to_numpy(), by_ad.count).any()
    ]


def switched_off(by_ad: ByAd, report: Report, given: Mapping[str, str]) -> pl.Series:
    """Which status keeps each ad from running, if one does in every row of its last day. `given` are the user's."""
    last = by_ad.on_last_days
    columns = [name for name in last.columns if name.startswith(STATUS)]
    meanings = {letters(word): meaning == "on" for word, meaning in given.items()}
    states = {}
    for column in columns:
        texts = last[column].cast(pl.String)
        words = texts.unique().drop_nulls()
        known = {word: meanings.get(letters(word), live) for word, live in zip(words, is_live(words), strict=True)}
        states[column] = texts.replace_strict(known, default=None, return_dtype=pl.Boolean)
    reasons = [
        pl.when(~live).then(pl.lit(f"its {column.removeprefix(STATUS)} is ") + pl.col(column).cast(pl.String))
        for column, live in states.items()
    ]
    last = last.with_columns(off=pl.coalesce(*reasons, pl.lit(None, pl.String)))
    may_run = last["off"].is_null() & (last["day"] > by_ad.last_days.max() - IDLE_DAYS)
    for column, live in states.items():
        if len(unknown := last.filter(may_run & live.is_null() & last[column].is_not_null())):
            raise _unknown_status(unknown.sort("file", "row"), column, report)
    return last.group_by("ad").agg(pl.col("off").sort(nulls_last=False).first()).sort("ad")["off"]


def _unknown_status(rows: pl.DataFrame, column: str, report: Report) -> AdcastError:
    name, word = quoted(column.removeprefix(STATUS)), quoted(shown("status", rows[column][0]))
    return AdcastError(
        f"{report.files[rows['file'][0]].origin.name}, row {rows['row'][0]}, column {name}: it is not known whether an "
        f"ad with the status {word} runs; say so with --status {word}=on or =off, or leave the column out with --ignore"
    )
