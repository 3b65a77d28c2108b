"""The column that tells when each row happened, and the time of day that a log may keep beside a date."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace

import numpy as np
import polars as pl

from adcast.core.arrays import Doubles
from adcast.core.errors import quoted
from adcast.core.findings import note
from adcast.core.names import words_of
from adcast.core.schema import Column, Schema
from adcast.data.cells.per_cell import BadCell
from adcast.data.cells.texts import canonical_texts
from adcast.data.cells.times import STEPS, TIME_OF_DAY, day_first_shown, instants_of
from adcast.data.cells.typed import plain_cells, written_cells

# The name of an event's time is made of these alone. A birth date or a signup time has other words.
_WHEN = ("timestamp", "datetime", "time", "date", "day", "hour", "epoch", "when", "ts", "dt", "ds", "at")
_EVENTS = {"", "event", "impression", "imp", "log", "logged", "request", "requested", "bid", "auction", "served"}
_EVENTS |= {"shown", "occurred", "unix", "utc", "local", "server"}
_UNITS = {"ms", "s", "us", "ns", "sec", "seconds", "millis", "micros", "utc", "local", "unix", "iso", "of"}
_OF_OTHER_THINGS = {"birth", "born", "dob", "signup", "registered", "registration", "joined", "last", "first", "user"}
_OF_OTHER_THINGS |= {"start", "end", "expires", "expiry", "updated", "exported", "upload", "published", "install"}
_OF_OTHER_THINGS |= {"account", "customer", "item", "ad", "campaign", "prev", "previous", "since"}
_ROWS = 2000
_FEWEST_IN_ORDER = 20
_DAY = 86_400


def event_time(columns: Iterable[Column], cells: Mapping[str, pl.Series]) -> str | None:
    """A birth date is a time too, so it takes a telling name, rows in order, or a time of day in every row."""
    times = [column for column in columns if column.kind == "time" and not column.side and not column.dropped]
    instants = {column.name: _instants(column, cells[column.name]) for column in times}
    likeliest = (
        [name for name in instants if _names_an_event(name)]
        or [name for name in instants if _are_in_order(instants[name])]
        or [name for name in instants if _OF_OTHER_THINGS.isdisjoint(words_of(name)) and _are_moments(instants[name])]
    )
    return max(likeliest, key=lambda name: _fineness(instants[name]), default=None)


def with_clock(schema: Schema, cells: Mapping[str, pl.Series]) -> Schema:
    """Where the event's time is a date, and a column such as `time` has the time of day, the two make one time."""
    if schema.time is None or schema[schema.time].side or schema[schema.time].unit == STEPS:
        return schema
    date = schema[schema.time]
    clocks = [
        c for c in schema.columns if c.name in cells and not (c.side or c.dropped) and _is_a_clock(c, cells[c.name])
    ]
    if len(clocks) != 1 or date.name not in cells:
        return schema
    instants = _instants(date, cells[date.name])
    if not len(instants) or np.nansum(instants % _DAY):
        return schema
    note(f"{quoted(date.name)} and {quoted(clocks[0].name)} are read together as one time")
    changed = {
        date.name: replace(date, clock=clocks[0].name),
        clocks[0].name: replace(clocks[0], kind="category", dropped=f"part of {date.name}"),
    }
    return replace(schema, columns=tuple(changed.get(column.name, column) for column in schema.columns))


def _names_an_event(name: str) -> bool:
    joined = "".join(word for word in words_of(name) if word not in _UNITS).removesuffix("utc")
    return joined == "timeday" or any(joined.endswith(when) and joined.removesuffix(when) in _EVENTS for when in _WHEN)


def _is_a_clock(column: Column, cells: pl.Series) -> bool:
    if column.kind != "category" or not _names_an_event(column.name):
        return False
    with suppress(BadCell):
        texts = canonical_texts(plain_cells(cells.head(_ROWS))).drop_nulls()
        return len(texts) > 0 and all(map(TIME_OF_DAY.fullmatch, texts))
    return False


def _instants(column: Column, cells: pl.Series) -> Doubles:
    """Of the first rows. Empty if they cannot be read."""
    day_first = day_first_shown(written_cells(cells))
    with suppress(BadCell):
        return instants_of(plain_cells(cells.head(_ROWS)), column.unit, bool(day_first), "UTC", strict=True)
    return np.empty(0)


def _are_in_order(instants: Doubles) -> bool:
    """Oldest first, or newest first."""
    steps = np.diff(instants)
    return len(instants) >= _FEWEST_IN_ORDER and bool((steps >= 0).all() or (steps <= 0).all())


def _are_moments(instants: Doubles) -> bool:
    return len(instants) >= _FEWEST_IN_ORDER and len(np.unique(instants % _DAY)) > 2 and not np.isnan(instants).any()


def _fineness(instants: Doubles) -> tuple[float, int]:
    """Of a date and a timestamp, the second orders the rows better, unless it has gaps."""
    known = instants[~np.isnan(instants)]
    return round(len(known) / max(len(instants), 1), 1), len(np.unique(known))
