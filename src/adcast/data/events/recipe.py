"""How a model makes its rows from events, to score new ones as it learned, and the users that it knows by id."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from adcast.core.arrays import Array, Indices, Keys
from adcast.core.errors import AdcastError, listing, quoted
from adcast.core.findings import note, warn
from adcast.core.key_table import ABSENT, KeyTable
from adcast.core.keys import MISSING
from adcast.core.rows import Rows
from adcast.core.saved import saved
from adcast.core.schema import find_name
from adcast.core.stream import Stream
from adcast.data.dataset import Dataset
from adcast.data.events.days import day_of
from adcast.data.events.log import EventLog
from adcast.data.events.roll import OpenRoll, Roll, user_keys
from adcast.data.events.table import EventTable
from adcast.data.events.user_events import Summarised, UserEvents
from adcast.data.join import Join, refreshed
from adcast.data.source import Source

_FILE_AND_COLUMN = re.compile(r"(.{2,}):([^:/\\]+)")


@saved("known_users")
@dataclass(frozen=True)
class KnownUsers:
    table: KeyTable
    rows: Rows  # their own columns and their summaries, without what side tables add; and then an empty row

    @classmethod
    def of(cls, ids: Keys, users: Dataset, distinct: Array) -> "KnownUsers":
        """`ids` and `distinct` have a place for each of the dataset's rows."""
        schema = users.schema
        layout = schema.layout.without([column.name for column in schema.columns if column.side])

        def without_labels(rows: Rows) -> Rows:
            rows = rows.select(layout)
            return Rows(layout, rows.keys, rows.numbers, rows.lists)

        kept = Stream(users.cache.chunks).where(lambda rows: distinct[rows.index]).map(without_labels)
        return cls(KeyTable.of(ids[distinct]), (kept + Stream(lambda: [Rows.missing(layout, 1)])).spool())

    def rows_of(self, users: Indices) -> Rows:
        """By their places in `table`. ABSENT gives an empty row."""
        return self.rows.take(np.where(users == ABSENT, self.table.size, users))


@dataclass(frozen=True)
class EventFile:
    """A table of events as the user names it."""

    name: str
    source: Source
    user: str | None = None  # its column of user ids, if that has another name


def event_files(given: Any, encoding: str | None = None) -> list[EventFile]:
    """From "FILE", "FILE:COL", a frame, (data, "COL"), or a list of these."""
    several = isinstance(given, list) and not (given and isinstance(given[0], dict))
    files = []
    for data in () if given is None else given if several else [given]:
        user = None
        if isinstance(data, tuple) and len(data) == 2:
            data, user = data
        elif isinstance(data, str) and (parts := _FILE_AND_COLUMN.fullmatch(data)) and not Path(data).exists():
            data, user = parts.groups()
        files.append(EventFile(name_of(data), Source.of(data, encoding=encoding), user))
    return files


def name_of(data: Any) -> str:
    """What a table's summaries are named after: its file."""
    stem = Path(data).name.split(".")[0] if isinstance(data, str | os.PathLike) else ""
    return re.sub(r"[*?].*", "", stem).strip("-_ ") or "events"


@saved("event_recipe")
@dataclass(frozen=True)
class EventRecipe:
    user: str  # the column of ids in the main table
    tables: list[EventTable]
    main_is_events: bool  # if so it is the first of `tables`, and if not it has a row for each user
    known: KnownUsers | None = None

    def source(self, main: Source, files: list[EventFile], keep: Sequence[str] = ()) -> Source:
        """A row for each user, for `users_in`. From a main table of events, each gets the first value of `keep`."""
        first, names = self.tables[0], main.sample(1)[0].frame.columns
        is_events = self.main_is_events and (not first.inputs or any(find_name(name, names) for name in first.inputs))
        if not (files or is_events):
            if self.known and isinstance(main.parts[0], Path):
                note(f"{main.name}: with no --events, users are scored on the events that the model was made from")
            return main
        pairs = _paired(self.tables[is_events:], files)
        logs: list[EventLog] = []
        if is_events:
            first_log, cells = read_with_users(first, main, tuple(dict.fromkeys((self.user, *keep))))
            main, logs = replace(Source.of(cells), name=main.name), [first_log]
        ids = np.concatenate([user_keys(chunk, self.user) for chunk in main])
        if pairs and (nameless := int((ids == MISSING).sum())):
            warn(f"{main.name}: {nameless:,} rows have no {quoted(self.user)}, so no event is theirs")
        roll = Roll.of(ids)
        repeats = np.flatnonzero(~roll.is_first & (ids != MISSING))
        logs += [EventLog.read(table, source, roll.users_of) for table, source in pairs]
        logs = [ended(log, len(ids)).shared_with(repeats, roll.rows_of(ids[repeats])) for log in logs]
        return Summarised.over(main, UserEvents(logs, len(ids)))

    def kept(self, names: Sequence[str]) -> Sequence[str]:
        """Scores cannot be lined up with a table of events, so they always come with their ids."""
        return [self.user, *names] if self.main_is_events and not find_name(self.user, names) else names

    def with_tables(self, joins: list[Join]) -> tuple["EventRecipe", list[Join]]:
        """With newer copies of its events' side tables; and the joins that are for none of those."""
        tables, rest = self.tables, []
        for join in joins:
            has_it = [all(find_name(key, table.schema.join_keys) for key in join.keys) for table in tables]
            tables = [
                replace(table, sides=refreshed(table.sides, [join], table.schema)) if has else table
                for table, has in zip(tables, has_it, strict=True)
            ]
            rest += [] if any(has_it) else [join]
        return replace(self, tables=tables), rest


def _paired(tables: list[EventTable], files: list[EventFile]) -> list[tuple[EventTable, Source]]:
    """By name if the files are named as in training, and otherwise in order."""
    names = [table.name for table in tables]
    if len(files) != len(names):
        wanted = f"needs --events for {listing(names)}" if names else "takes no --events beside its main table"
        raise AdcastError(f"this model {wanted}; {len(files)} given")
    if sorted(file.name for file in files) == sorted(names):
        files = sorted(files, key=lambda file: names.index(file.name))
    return [
        (replace(table, user=file.user or table.user), file.source) for table, file in zip(tables, files, strict=True)
    ]


def read_with_users(table: EventTable, source: Source, carried: tuple[str, ...]) -> tuple[EventLog, pl.DataFrame]:
    """The events, and a row for each user whom they name, with the `carried` columns."""
    roll = OpenRoll(carried)
    log = EventLog.read(table, source, roll.users_of)
    return log, roll.frame()


def ended(log: EventLog, users: int) -> EventLog:
    """With the moment at which its users are described, and a note of what is made.

    That is never before the end of training's events, so that a few users score as they would among all.
    """
    table = log.table
    end = max((end for end in (table.end, log.end(users)) if end is not None), default=None)
    when = f" up to {day_of(end - 1, table.zone)}" if end and table.has_dates else ""
    note(f"{log.name}: {len(log):,} events{when}, summarised for each user: {table.in_words}")
    return replace(log, table=replace(table, end=end))
