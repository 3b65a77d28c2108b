"""Dicts to Rows, with no data frame on the way."""

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from adcast.core.arrays import Keys
from adcast.core.errors import AdcastError, listing, quoted, suggestion
from adcast.core.keys import key_of, keys_of_values
from adcast.core.ragged import Ragged
from adcast.core.rows import Rows
from adcast.core.schema import Column, Schema, find_name
from adcast.data.cells.leftovers import BadCell
from adcast.data.cells.lists import SEPARATORS, items_of
from adcast.data.cells.numbers import number_of
from adcast.data.cells.times import instant_of

Record = Mapping[str, Any]
_NO_LISTS = Ragged.none(np.uint64)
_NESTED = frozenset({list, tuple, dict, set, np.ndarray})
_TYPED_NUMBERS = frozenset({float, int, type(None)})


class RecordParser:
    def __init__(self, schema: Schema) -> None:
        self.schema, self.layout = schema, schema.layout
        self.lists = [schema[name] for name in self.layout.lists]
        self.number_readers = [(name, self._number_reader(schema[name])) for name in self.layout.numbers]
        self.list_names = frozenset([*self.layout.lists, *(column.weights for column in self.lists if column.weights)])
        self.names = frozenset(self.layout.names) | self.list_names
        self.needed = [name for name in self.layout.names if not (schema[name].optional or schema[name].side)]

    def __call__(self, records: Sequence[Record]) -> Rows:
        if not all(record.keys() >= self.names for record in records):
            records = self._completed(records)
        try:
            if len(records) == 1:
                return self._one(records[0])
            rows = Rows.missing(self.layout, len(records))
            self._fill(rows, {name: [record[name] for record in records] for name in self.names})
        except BadCell:
            raise self._located(records) from None
        return rows

    def merged(self, context: Record, candidates: Sequence[Record]) -> Rows:
        """As for each candidate laid over the context. Columns that no candidate has are read once."""
        varying = set().union(*candidates)
        try:
            if all(name in self.names or not find_name(str(name), self.names) for name in (*varying, *context)):
                rows = self([{**dict.fromkeys(varying), **context, **candidates[0]}]).take(
                    np.zeros(len(candidates), int)
                )
                varying |= self.list_names if varying & self.list_names else set()
                shared = {name: context.get(name) for name in varying & self.names}
                self._fill(rows, {name: [row.get(name, value) for row in candidates] for name, value in shared.items()})
                return rows
        except BadCell:
            pass  # the plain way says where
        return self([{**context, **candidate} for candidate in candidates])

    def _one(self, record: Record) -> Rows:
        numbers = [read(record[name]) for name, read in self.number_readers]
        if math.inf in numbers or -math.inf in numbers:
            numbers = [math.nan if math.isinf(number) else number for number in numbers]
        keys = _keys([record[name] for name in self.layout.categories])
        return Rows(self.layout, keys[None], np.array([numbers]), self._lists([record]) if self.lists else _NO_LISTS)

    def _fill(self, rows: Rows, columns: dict[str, list[Any]]) -> None:
        for place, name in enumerate(self.layout.categories):
            if name in columns:
                rows.keys[:, place] = _keys(columns[name])
        for place, (name, read) in enumerate(self.number_readers):
            if name in columns:
                typed = self.schema[name].kind != "time" and _TYPED_NUMBERS.issuperset(map(type, columns[name]))
                try:
                    rows.numbers[:, place] = columns[name] if typed else list(map(read, columns[name]))
                except OverflowError:
                    rows.numbers[:, place] = list(map(read, columns[name]))
        rows.numbers[np.isinf(rows.numbers)] = np.nan
        if self.lists and self.list_names <= columns.keys():
            names = list(self.list_names)
            cells = zip(*(columns[name] for name in names), strict=True)
            rows.lists = self._lists([dict(zip(names, row, strict=True)) for row in cells])

    def _number_reader(self, column: Column) -> Callable[[Any], float]:
        conventions = self.schema.conventions
        if column.kind == "time":
            return lambda value: instant_of(value, column.unit, conventions.day_first, conventions.timezone)
        return functools.partial(number_of, decimal=",") if conventions.decimal == "," else number_of

    def _completed(self, records: Sequence[Record]) -> list[Record]:
        """Under the schema's own names. As in a file, some record must have each needed column."""
        present = tuple(dict.fromkeys(str(name) for record in records for name in record))
        spelled = _spellings(self.names, present)
        if absent := [name for name in self.needed if spelled[name] is None]:
            raise AdcastError(f"the rows have no column {listing(absent)}; {suggestion(absent[0], present)}")
        return [{name: record.get(spelling or name) for name, spelling in spelled.items()} for record in records]

    def _lists(self, records: Sequence[Record]) -> Ragged:
        cells = [_weighted_keys(record, column) for record in records for column in self.lists]
        return Ragged.of(
            np.array([key for cell in cells for key, _ in cell], np.uint64),
            np.array([weight for cell in cells for _, weight in cell], np.float32),
            np.array([len(cell) for cell in cells], np.int64).reshape(len(records), len(self.lists)),
        )

    def _located(self, records: Sequence[Record]) -> AdcastError:
        """Read again, slowly, to say where the bad cell is."""
        for row, record in enumerate(records, 1):
            try:
                for name in self.layout.categories:
                    if type(record[name]) in _NESTED:
                        raise BadCell("it holds a list or a record where one value is expected")
                for name, read in self.number_readers:
                    read(record[name])
                for name in self.layout.lists:
                    _weighted_keys(record, self.schema[name])
            except BadCell as error:
                return AdcastError(f"row {row}, column {quoted(name)}: {error}")
        raise AssertionError("no cell was bad on the second reading")


def _keys(cells: list[Any]) -> Keys:
    if not _NESTED.isdisjoint(map(type, cells)):
        raise BadCell("")
    return keys_of_values(cells)


@functools.lru_cache(maxsize=64)
def _spellings(names: frozenset[str], present: tuple[str, ...]) -> dict[str, str | None]:
    return {name: find_name(name, present) for name in names}


def _weighted_keys(record: Record, column: Column) -> list[tuple[int, float]]:
    items = items_of(record[column.name], column.separators)
    weights = [1.0] * len(items)
    if column.weights:
        weights = [number_of(weight) for weight in items_of(record[column.weights], SEPARATORS)]
        if len(weights) != len(items):
            raise BadCell(f"{len(weights)} weights for a list of {len(items)} values")
        if not all(abs(weight) <= np.finfo(np.float32).max for weight in weights):
            raise BadCell("a list's weight must be a finite number")
    return [(key, weight) for key, weight in zip(map(key_of, items), weights, strict=True) if key]
