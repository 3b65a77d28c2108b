"""What a column of times shows of its time zone. A seed's plain date begins at a midnight that depends on it."""

import re
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo, available_timezones

import polars as pl

from adcast.core.names import words_of
from adcast.data.cells.texts import canonical_texts
from adcast.data.cells.times import unit_of
from adcast.data.cells.typed import plain_cells
from adcast.data.source import Source

_OFFSET = r"\d:\d\d(?:\.\d+)?\s*(Z|UTC|GMT|[+-]\d\d(?::?\d\d)?)$"
_NO_OFFSET = r"^(?:Z|UTC|GMT|[+-]00(?::?00)?)$"
_UNIX_UNITS = ("seconds", "milliseconds", "microseconds", "nanoseconds")
_MOST_OFFSETS = 2  # of one zone: in winter and in summer


def are_instants(cells: pl.Series) -> bool:
    """Whether some of these times state their zone, as `Z`, `+09:00` and Unix times do, and are not a local clock's."""
    if "utc" in words_of(cells.name):
        return True
    cells = plain_cells(cells)
    if isinstance(cells.dtype, pl.Datetime):
        return cells.dtype.time_zone is not None
    if cells.dtype == pl.Date:
        return False
    return bool(canonical_texts(cells).str.contains(_OFFSET).any()) or unit_of(cells) in _UNIX_UNITS


def zone_shown(source: Source, column: str) -> str | None:
    """A zone that has every offset in the column at the time that it is written with. None for UTC, or for several."""
    first = source.sample()[0].raw(column)
    if first is None or isinstance(first.dtype, pl.Datetime):
        zone = None if first is None else getattr(first.dtype, "time_zone", None)
        return zone if zone and not re.search(_NO_OFFSET, zone.removeprefix("Etc/")) else None
    if _offsets(first).str.contains(_NO_OFFSET).all():
        return None
    moments: list[datetime] = []
    for chunk in source:  # all of them, since summer time may begin after the sample
        if (cells := chunk.raw(column)) is None:
            continue
        frame = pl.DataFrame({"text": canonical_texts(plain_cells(cells)), "offset": _offsets(cells)}).drop_nulls()
        ends = frame.group_by("offset").agg(first=pl.min("text"), last=pl.max("text"))
        if len(ends) > _MOST_OFFSETS:
            return None
        try:
            moments += [datetime.fromisoformat(text.replace(" UTC", "Z")) for text in (*ends["first"], *ends["last"])]
        except ValueError:
            return None
    return _zone_with(moments)


def _offsets(cells: pl.Series) -> pl.Series:
    return canonical_texts(plain_cells(cells)).str.extract(_OFFSET)


def _zone_with(moments: list[datetime]) -> str | None:
    """A fixed offset if one fits. Otherwise any place that keeps these offsets, which then all agree on midnight."""
    offsets = {moment.utcoffset() or timedelta() for moment in moments}
    fixed = [f"Etc/GMT{-offset // timedelta(hours=1):+d}" for offset in offsets]
    places = available_timezones()
    for name in (*(name for name in fixed if name in places), *sorted(name for name in places if "/" in name)):
        if all(moment.astimezone(ZoneInfo(name)).utcoffset() == moment.utcoffset() for moment in moments):
            return name
    return None
