"""A report's dates: the day of each row, the time of its export, and each ad's schedule."""

import calendar
from dataclasses import replace
from datetime import date

import numpy as np
import polars as pl

from adcast.core.errors import AdcastError, quoted_cell
from adcast.core.findings import note
from adcast.data.chunk import Chunk
from adcast.exposure.sources.columns import RoleColumns, as_texts
from adcast.exposure.sources.names import usual_for
from adcast.exposure.sources.reports.categorical import encoded, first_rows, places_among
from adcast.exposure.sources.reports.files import title

SECONDS_A_DAY = 86_400
DATE = r"^\s*(?:\d{4}[-/.年]\s?\d\d?[-/.月]\s?\d|\d\d?[-/.]\d\d?[-/.]\d\d)"  # how most written dates begin
_OFFSET = r"(\d:\d\d(?::\d\d(?:\.\d+)?)?) ?(?:Z|UTC|[+-]\d\d(?::?\d\d)?)\s*$"
_LOCAL_MIDNIGHT = r"([T ]00:00(?::00(?:\.0+)?)?) ?[+-]\d\d(?::?\d\d)?\s*$"
_HOUR_AFTER_A_BAR = r"\|\s*(\d\d?)$"  # as Microsoft writes it
_EAST_ASIAN = r"^(\d{4})(?:[年년]|\. )\s*(\d\d?)[月월.]\s*(\d\d?)[日일.]?\s*(?:\(.\))?"
_DAY_AND_MONTH = r"^\s*(?<first>\d\d?)[/-](?<second>\d\d?)[/-](?<year>\d{2,4})"
_SAMPLED = 100  # cells, which show how a column is written
_MONTHS = {name.casefold(): number for number, name in enumerate(calendar.month_abbr) if name}


def local_times(file: Chunk, columns: RoleColumns, role: str, converts: bool) -> pl.DataFrame:
    """The `day` since 1970 and its `second`, on the account's own clock.

    Times are taken as written, since an offset is that of the account's days. With `converts`, they are moved to the
    zone that the user named, unless they plainly mark the start of a day.
    """
    cells = columns.cells(file, role)
    if cells.dtype.is_temporal():
        naive = cells.dt.replace_time_zone(None) if cells.dtype == pl.Datetime and not converts else cells
        return _times(replace(file, frame=naive.to_frame(columns.names[role])), columns, role)
    cells = cells if cells.dtype == pl.Categorical else encoded(cells)
    firsts = first_rows(cells)
    texts = cells.gather(firsts).cast(pl.String)
    texts = texts.str.replace(_EAST_ASIAN, "$1/$2/$3").str.replace(_HOUR_AFTER_A_BAR, " $1:00")
    texts = texts.str.replace(_LOCAL_MIDNIGHT if converts else _OFFSET, "$1")
    if role != "date":  # such as "Ongoing"
        texts = texts.set(~texts.str.contains("[1-9]").fill_null(False), None)
    distinct = Chunk(texts.to_frame(columns.names[role]), file.origin, file.row_numbers[firsts.to_numpy()])
    times, places = _times(distinct, columns, role), pl.Series(places_among(cells, firsts))
    if times["second"].max():
        return times[places]
    return times.select("day")[places].with_columns(second=pl.lit(0, pl.Int32))


def _times(chunk: Chunk, columns: RoleColumns, role: str) -> pl.DataFrame:
    moments = pl.Series(columns.times(chunk, role) * 1000, nan_to_null=True).cast(pl.Datetime("ms", "UTC"))
    local = moments.dt.convert_time_zone(columns.conventions.timezone).dt.replace_time_zone(None).dt.epoch("s")
    return pl.DataFrame({"day": local // SECONDS_A_DAY, "second": local % SECONDS_A_DAY}).cast(pl.Int32)


def day_first_of(files: list[Chunk], name: str) -> bool | None:
    """Whether 01/02/2026 is in February: as some date shows, or else in the one order that makes the days a run."""
    if not any(file.frame[name].head(_SAMPLED).str.contains(_DAY_AND_MONTH).any() for file in files):
        return None
    texts = pl.concat(file.frame[name].unique().cast(pl.String) for file in files).unique()
    parts = texts.str.extract_groups(_DAY_AND_MONTH).struct.unnest().drop_nulls().cast(pl.Int32)
    first_varies, second_varies = (parts[place].n_unique() > 1 for place in ("first", "second"))
    is_day = (parts["first"] > 12).any(), (parts["second"] > 12).any()
    if any(is_day):
        return None if all(is_day) else is_day[0]
    # The first of each month is as likely a monthly report as January's first days.
    month = parts["second" if first_varies else "first"]
    if first_varies == second_varies or (month == 1).all():
        return None
    note(f"{title(files)}: dates are read with the {'day' if first_varies else 'month'} first, which makes them daily")
    return first_varies


def with_whole_dates(files: list[Chunk], year: int | None) -> list[Chunk]:
    """Columns for the day of the month, the month and perhaps the year become one column of dates."""
    if not all(map(_split_date, files)):
        return files
    day, *rest = _split_date(files[0])
    parts = [_parts_of_dates(file, day, *rest) for file in files]
    if not any(part["year"].count() for part in parts):
        parts = _with_years(parts, year, title(files))
    texts = pl.format("{}/{}/{}", "year", "month", "day").alias(day)
    return [
        replace(file, frame=file.frame.drop(rest).with_columns(part.select(texts)))
        for file, part in zip(files, parts, strict=True)
    ]


def lacks_years(file: Chunk) -> bool:
    names = _split_date(file)
    return bool(names) and not _parts_of_dates(file, *names)["year"].count()


def _split_date(file: Chunk) -> list[str]:
    """The columns of the day of the month, the month, and the year if there is one; or none, if dates are whole."""
    days, months, years = (usual_for(role, file.frame.columns)[:1] for role in ("date", "month", "year"))
    if not (days and months) or (cells := file.frame[days[0]]).dtype.is_temporal():
        return []
    return [*days, *months, *years] if as_texts(cells.head(_SAMPLED)).str.contains(r"^\d\d?$").all() else []


def _parts_of_dates(file: Chunk, day: str, month: str, year: str | None = None) -> pl.DataFrame:
    """A month is a number, an English name, or has its year with it, as `2026-03` and `March 2026` do."""
    written = as_texts(file.frame[month])
    by_name = written.str.to_lowercase().str.slice(0, 3).replace_strict(_MONTHS, default=None, return_dtype=pl.Int32)
    months = by_name.fill_null(written.str.extract(r"(?:^|\D)(\d\d?)(?:\D|$)").cast(pl.Int32))
    days = as_texts(file.frame[day])
    if len(unread := (months.is_null() & days.is_not_null() & written.is_not_null()).arg_true()):
        raise file.error(month, unread[0], f"{quoted_cell(written[unread[0]])} is not a month's number or English name")
    years = as_texts(file.frame[year]) if year else written.str.extract(r"(\d{4})")
    return pl.DataFrame({"year": years, "month": months, "day": days})


def _with_years(parts: list[pl.DataFrame], last_year: int | None, name: str) -> list[pl.DataFrame]:
    """The report ends before the longest run of months that it lacks, or else with its last row."""
    every = pl.concat(parts).drop_nulls("month")
    if every.is_empty():
        raise AdcastError(f"{name} has no row with a month")
    months = every["month"].unique().sort().to_numpy()
    gaps = np.diff(months, append=months[0] + 12)
    last_month = int(months[gaps.argmax()] if gaps.max() > 1 else every["month"][-1])
    if last_year is None:
        today = date.today()
        last_year = today.year - (last_month > today.month)
        while len(every.filter(month=2, day="29")) and not calendar.isleap(last_year - (last_month < 2)):
            last_year -= 1
        note(f"{name} has no year, so it is taken to end in {last_year}; name another with --set year=YEAR")
    return [part.with_columns(year=last_year - (pl.col("month") > last_month).cast(pl.Int32)) for part in parts]
