"""Side tables: parsed once, saved with the model, and joined to each row by key, or by key as of a time."""

import dataclasses
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from adcast.core.arrays import Doubles, Indices, Keys
from adcast.core.compute.kernel import kernel
from adcast.core.errors import AdcastError, listing, quoted
from adcast.core.key_table import ABSENT, KeyTable
from adcast.core.keys import MISSING, composite
from adcast.core.personal import shown
from adcast.core.rows import Layout, Rows, for_latest_layout, places
from adcast.core.saved import saved
from adcast.core.schema import Column, Schema, find_name
from adcast.core.stream import Stream
from adcast.data.chunk import Chunk
from adcast.data.chunk_parser import keys_like, number_column, parse_chunk
from adcast.data.source import Source


@saved("snapshots")
@dataclass(frozen=True)
class Snapshots:
    column: Column  # of the table's times
    log_time: str
    starts: Indices  # where each key's snapshots begin below, and where the last key's end
    times: Doubles  # rising within each key
    rows: Indices  # of the table

    @classmethod
    def of(cls, column: Column, log_time: str, owners: Indices, times: Doubles) -> "Snapshots":
        """`owners` has the number of each row's key."""
        rows = np.lexsort((times, owners))
        starts = np.concatenate(([0], np.cumsum(np.bincount(owners))))
        return cls(column, log_time, starts, times[rows], rows)

    def latest(self, owners: Indices, times: Doubles) -> Indices:
        """For each key's number, its last row that is no later than the time. ABSENT if none is, or with no time."""
        return _latest(self.starts, self.times, self.rows, owners, times)


@kernel
def _latest(starts: Indices, taken: Doubles, rows: Indices, owners: Indices, times: Doubles) -> Indices:
    found = np.full(len(owners), ABSENT, np.int64)
    for row, owner in enumerate(owners):
        if owner != ABSENT and not np.isnan(times[row]):
            known = np.searchsorted(taken[starts[owner] : starts[owner + 1]], times[row], side="right")
            if known:
                found[row] = rows[starts[owner] + known - 1]
    return found


@dataclass
class Join:
    """A side table as the user names it."""

    name: str
    source: Source
    keys: tuple[str, ...]  # in the log
    side_keys: tuple[str, ...]
    as_of: Column | None = None  # of the times from which its rows hold, if a key has several


def joins_of(given: Any, encoding: str | None = None) -> list[Join]:
    """From "FILE:KEY", (data, "KEY"), a list of these, or {"KEY": data}.

    KEY is `a`, `a,b` or `log=side`, and may end in ` as of TIME`.
    """
    if isinstance(given, Mapping):
        given = [(data, key) for key, data in given.items()]
    elif isinstance(given, str) or (isinstance(given, tuple) and len(given) == 2 and ":" not in str(given[1])):
        given = [given]
    joins: list[Join] = []
    for item in given or ():
        data, key = item.rpartition(":")[::2] if isinstance(item, str) else item
        if not key or (isinstance(data, str) and not data):
            raise AdcastError(f"a join is written FILE:KEY, not {quoted(item)}")
        as_of = None
        if isinstance(key, str) and (parts := re.fullmatch(r"(.+)\s+as of\s+(.+)", key)):
            key, as_of = parts[1], Column(parts[2].strip(), "time")
        pairs = [part.split("=") for part in (re.split("[,+]", key) if isinstance(key, str) else key)]
        keys, side_keys = (tuple(pair[end].strip() for pair in pairs) for end in (0, -1))
        name = Path(data).name.split(".")[0] if isinstance(data, str | os.PathLike) else "+".join(keys)
        while not name or any(name == join.name for join in joins):
            name += "+"
        joins.append(Join(name, Source.of(data, encoding=encoding), keys, side_keys, as_of))
    return joins


@saved("side_table")
@dataclass
class SideTable:
    name: str
    keys: tuple[str, ...]
    table: KeyTable
    rows: Rows  # with a row of missing values at the end, where ABSENT points
    snapshots: Snapshots | None = None  # without them, a key's number is that of its row

    @classmethod
    def read(cls, join: Join, name: str, keys: tuple[str, ...], schema: Schema) -> "SideTable":
        own = tuple(dataclasses.replace(column, side=None) for column in schema.columns if column.side == name)
        names = {column.name for column in own}
        relayed = tuple(
            key
            for key in (*schema.join_keys, schema.group, schema.user, schema.item, schema.calibrate_by)
            if key in names
        )
        time = schema.time if schema.time in names else None
        wanted = Schema(own, time=time, join_keys=relayed, conventions=schema.conventions)
        pairs = zip(keys, join.side_keys, strict=True)
        key_columns = [dataclasses.replace(schema[key], name=side_key) for key, side_key in pairs]
        table, versions = KeyTable(), KeyTable()
        owners: list[Indices] = []
        times: list[Doubles] = []

        def parse(chunk: Chunk) -> Rows:
            own_keys = keys_like(chunk, key_columns, schema.conventions)
            usable = np.flatnonzero((own_keys != MISSING).all(axis=1))
            found = composite(own_keys[usable])
            if join.as_of:
                owners.append(table.add(found))
                times.append(_snapshot_times(chunk, join.as_of, schema, usable))
                found = composite(np.column_stack((found, times[-1].view(np.uint64))))
            distinct = versions if join.as_of else table
            known, added = distinct.size, distinct.add(found)
            if distinct.size - known < len(usable):
                raise _repeat_error(chunk, join, int(usable[(added != known + np.arange(len(added))).argmax()]))
            return parse_chunk(chunk, wanted).take(usable)

        def chunks() -> Any:
            yield from map(parse, join.source)
            yield Rows.missing(wanted.layout, 1)

        rows = Stream(chunks).spool()
        if not join.as_of:
            return cls(name, keys, table, rows)
        snapshots = Snapshots.of(join.as_of, str(schema.time), np.concatenate(owners), np.concatenate(times))
        return cls(name, keys, table, rows, snapshots)

    def find(self, rows: Rows) -> Indices:
        """The table's row for each of these, or ABSENT."""
        found = self.table.find(composite(rows.keys, places(self.keys, rows.layout.categories)))
        return self.snapshots.latest(found, rows.number_column(self.snapshots.log_time)) if self.snapshots else found

    @for_latest_layout
    def places_in(self, layout: Layout) -> tuple[Indices, Indices, Indices]:
        """Of its categories, its numbers and its lists."""
        own = self.rows.layout
        return (
            places(own.categories, layout.categories),
            places(own.numbers, layout.numbers),
            places(own.lists, layout.lists),
        )

    def narrowed(self, schema: Schema) -> "SideTable":
        """Without the columns that the schema no longer parses."""
        return dataclasses.replace(self, rows=self.rows.select(self.rows.layout & schema.layout))

    def matched(self, rows: Rows) -> int:
        return int((self.find(rows) != ABSENT).sum())


def joined(rows: Rows, tables: list[SideTable]) -> Rows:
    """Give empty cells their stored values. A cell that the row itself fills is kept."""
    if not tables:
        return rows
    keys, numbers = rows.keys.copy(), rows.numbers.copy()
    filled = Rows(
        rows.layout, keys, numbers, rows.lists, rows.label, rows.weight, rows.index, rows.origin, rows.outcomes
    )
    with_lists = []
    for table in tables:  # in turn, since one may supply the key of the next
        found, (of_keys, of_numbers, of_lists) = table.find(filled), table.places_in(rows.layout)
        _fill(keys, table.rows.keys, of_keys, numbers, table.rows.numbers, of_numbers, found)
        if len(of_lists):
            with_lists.append((of_lists, table.rows.lists, found))
    # Each filling copies the lists that are there already, so the largest comes last.
    for columns, lists, found in sorted(with_lists, key=lambda part: len(part[1].values)):
        filled.lists = filled.lists.filled(columns, lists, found)
    return filled


def refreshed(tables: list[SideTable], joins: list[Join], schema: Schema) -> list[SideTable]:
    """`tables`, with those that `joins` name read anew."""
    tables = list(tables)
    for join in joins:
        keys = tuple(find_name(key, schema.join_keys) for key in join.keys)
        alike = [place for place, table in enumerate(tables) if table.keys == keys]
        chosen = alike if len(alike) == 1 else [place for place in alike if tables[place].name == join.name]
        if not chosen:
            known = listing(f"{table.name}:{','.join(table.keys)}" for table in tables) or "none"
            raise AdcastError(f"the model has no side table like {join.name}:{','.join(join.keys)}; it has {known}")
        old = tables[chosen[0]]
        tables[chosen[0]] = SideTable.read(_timed_like(old, join), old.name, old.keys, schema)
    return tables


def _timed_like(old: SideTable, join: Join) -> Join:
    """A newer copy is joined as the old one was, though its column of times may have another name."""
    if old.snapshots:
        column = old.snapshots.column
        return dataclasses.replace(join, as_of=dataclasses.replace(column, name=(join.as_of or column).name))
    if join.as_of:
        raise AdcastError(f"the model was not trained with {old.name} as of a time; give one row for each key")
    return join


def _snapshot_times(chunk: Chunk, column: Column, schema: Schema, usable: Indices) -> Doubles:
    times = number_column(chunk, column, schema.conventions)[usable]
    if (unknown := np.isnan(times)).any():
        raise chunk.error(column.name, int(usable[unknown.argmax()]), "a snapshot needs a time")
    return times


@kernel
def _fill(
    keys: Keys,
    stored_keys: Keys,
    of_keys: Indices,
    numbers: Doubles,
    stored: Doubles,
    of_numbers: Indices,
    found: Indices,
) -> None:
    for row, place in enumerate(found):
        for source, column in enumerate(of_keys):
            if keys[row, column] == MISSING:
                keys[row, column] = stored_keys[place, source]
        for source, column in enumerate(of_numbers):
            if np.isnan(numbers[row, column]):
                numbers[row, column] = stored[place, source]


def _repeat_error(chunk: Chunk, join: Join, row: int) -> AdcastError:
    key = ", ".join(f"{name} = {quoted(shown(name, chunk.find(name)[row]))}" for name in join.side_keys)  # type: ignore[index]
    place = f"{chunk.origin.name}, row {chunk.row_numbers[row]}"
    if join.as_of:
        return AdcastError(f"{place}: the key {key} is repeated with the same {join.as_of.name}")
    return AdcastError(
        f"{place}: the key {key} is repeated; a side table needs one row for each key, "
        "unless it is joined as 'FILE:KEY as of TIME'"
    )
