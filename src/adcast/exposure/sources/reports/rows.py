"""A report's chunks as one frame of parsed rows, less its totals and footers."""

from collections import Counter
from dataclasses import replace

import polars as pl

from adcast.data.chunk import TOTAL, Chunk
from adcast.exposure.history import MEASURES
from adcast.exposure.sources.columns import as_texts
from adcast.exposure.sources.reports.layout import Layout
from adcast.exposure.sources.reports.subtotals import ALL

_WHOLE_ACCOUNT = "account"  # the one ad of a report that has a row for each day and no ids
_NO_VALUE = ("-", "--")
_NAMED_LIKE_A_TOTAL = r"(?i)^\s*\w+\s*-"  # as a campaign of the brand Total may be
_PART_OF_AN_ACCOUNT = r"(?i)-\s*(?:all\b|account$|filtered|search$|display|other)"
_OFFSET = r"(\d:\d\d(?::\d\d(?:\.\d+)?)?) ?(?:Z|UTC|[+-]\d\d(?::?\d\d)?)\s*$"
_LOCAL_MIDNIGHT = r"([T ]00:00(?::00(?:\.0+)?)?) ?[+-]\d\d(?::?\d\d)?\s*$"


def parse_rows(chunks: list[Chunk], layout: Layout, cleaning: Counter[str]) -> pl.DataFrame:
    """Columns are named by role, and the others by their place. `file` numbers the files."""
    files = {name: place for place, name in enumerate(dict.fromkeys(chunk.origin.name for chunk in chunks))}
    parts = []
    for chunk in chunks:
        rows = _without_totals(chunk, layout, cleaning)
        parts.append(_parsed(rows, layout, cleaning).with_columns(file=files[chunk.origin.name]))
    return pl.concat(parts)


def is_total(names: pl.Series) -> pl.Series:
    is_a_name = names.str.contains(_NAMED_LIKE_A_TOTAL) & ~names.str.contains(_PART_OF_AN_ACCOUNT)
    return (names.str.contains(TOTAL) & ~is_a_name).fill_null(False)


def _without_totals(chunk: Chunk, layout: Layout, cleaning: Counter[str]) -> Chunk:
    columns = layout.columns
    ids = _ids(chunk, layout)
    dates = named(columns.texts(chunk, "date"))
    is_footer = columns.cells(chunk, "impressions").is_null() & ~dates.str.contains(r"^[\w /.,:+-]+$").fill_null(False)
    is_of_all_days = (dates.str.contains(TOTAL) | dates.str.contains(ALL)).fill_null(False)
    dropped = is_of_all_days | is_total(ids) | ids.is_null() | is_footer
    dropped |= ids.str.contains(TOTAL) & dates.is_null()
    cleaning["totals and rows with no ad dropped"] += int(dropped.sum())
    return chunk.where(~dropped.to_numpy())


def _ids(chunk: Chunk, layout: Layout) -> pl.Series:
    if "ad_id" not in layout.columns:
        return pl.repeat(_WHOLE_ACCOUNT, len(chunk), eager=True)
    return named(layout.columns.texts(chunk, "ad_id"))


def named(texts: pl.Series) -> pl.Series:
    """Null where a platform writes dashes for no name."""
    return texts.replace(_NO_VALUE, None)


def _parsed(chunk: Chunk, layout: Layout, cleaning: Counter[str]) -> pl.DataFrame:
    columns = layout.columns
    moments = _local_times(chunk, layout, "date")
    if moments.has_nulls():
        raise chunk.error(columns.names["date"], moments.is_null().arg_true()[0], "the row has no date")
    parsed = {"ad_id": _ids(chunk, layout), "day": moments.dt.date().cast(pl.Int64), "moment": moments}
    if "date_end" in columns:
        parsed["last_day"] = _local_times(chunk, layout, "date_end").dt.date().cast(pl.Int64)
    if "exported" in columns:
        parsed["exported"] = _local_times(chunk, layout, "exported")
    for role in (role for role in ("impressions", *MEASURES) if role in columns):
        is_signed = role not in ("impressions", "clicks")  # refunds are reported below zero
        parsed[role] = pl.Series(columns.numbers(chunk, role, is_signed), nan_to_null=True)
    parsed |= {role: _setting(chunk, layout, role, cleaning) for role in ("bid", "budget") if role in columns}
    parsed |= {role: named(columns.texts(chunk, role)) for role in layout.levels}
    for name in layout.others:
        cells = chunk.find(name)
        parsed[layout.place(name)] = parsed["ad_id"].clear(len(chunk)) if cells is None else as_texts(cells)
    return pl.DataFrame(parsed)


def _local_times(chunk: Chunk, layout: Layout, role: str) -> pl.Series:
    """The times as they are written, since an offset is that of the account's own days.

    If the user named a zone, they are converted to it, unless they plainly mark the start of a day.
    """
    columns = layout.columns
    cells = columns.cells(chunk, role)
    if cells.dtype == pl.String:
        cells = cells.str.replace(_LOCAL_MIDNIGHT if layout.converts_times else _OFFSET, "$1")
    elif cells.dtype == pl.Datetime and not layout.converts_times:
        cells = cells.dt.replace_time_zone(None)
    seconds = columns.times(replace(chunk, frame=cells.to_frame(columns.names[role])), role)
    moments = pl.Series(seconds * 1000, nan_to_null=True).cast(pl.Datetime("ms", "UTC"))
    return moments.dt.convert_time_zone(columns.conventions.timezone)


def _setting(chunk: Chunk, layout: Layout, role: str, cleaning: Counter[str]) -> pl.Series:
    """Null for words such as `Using campaign budget`, and for a budget that is not for one day."""
    columns = layout.columns
    cells = columns.cells(chunk, role)
    unusable = pl.repeat(False, len(chunk), eager=True)
    if cells.dtype == pl.String:
        unusable = cells.str.contains(r"^\D*\p{L}{4}\D*$").fill_null(False)
    if role == "budget" and "budget_type" in columns:
        kinds = columns.texts(chunk, "budget_type")
        unusable |= kinds.str.contains("(?i)lifetime|total|monthly|custom|laufzeit").fill_null(False)
    cleaning[f"{role}s left out that are no {'daily ' * (role == 'budget')}amount"] += int(unusable.sum())
    if unusable.any():
        chunk = replace(chunk, frame=cells.zip_with(~unusable, cells.clear(len(cells))).to_frame(columns.names[role]))
    return pl.Series(columns.numbers(chunk, role), nan_to_null=True)
