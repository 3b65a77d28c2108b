"""Dicts to Rows, with no data frame on the way."""

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from adcast.core.errors import AdcastError, quoted, suggestion
from adcast.core.keys import key_of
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


class RecordParser:
    def __init__(self, schema: Schema) -> None:
        self.schema, self.layout = schema, schema.layout
        self.lists = [schema[name] for name in self.layout.lists]
        self.number_readers = [(name, self._number_reader(schema[name])) for name in self.layout.numbers]
        self.names = frozenset(self.layout.names + [column.weights for column in self.lists if column.weights])
        self.needed = [name for name in self.layout.names if not (schema[name].optional or schema[name].side)]

    def __call__(self, records: Sequence[Record]) -> Rows:
        if not all(record.keys() >= self.names for record in records):
            records = self._completed(records)
        categories, readers = self.layout.categories, self.number_readers
        try:
            cells = [record[name] for record in records for name in categories]
            if not _NESTED.isdisjoint(map(type, cells)):
                raise BadCell("")
            numbers = [read(record[name]) for record in records for name, read in readers]
            lists = self._lists(records) if self.lists else _NO_LISTS
        except BadCell:
            raise self._located(records) from None
        if math.inf in numbers or -math.inf in numbers:
            numbers = [math.nan if math.isinf(number) else number for number in numbers]
        return Rows(
            self.layout,
            np.fromiter(map(key_of, cells), np.uint64, len(cells)).reshape(len(records), len(categories)),
            np.array(numbers, np.float64).reshape(len(records), len(readers)),
            lists,
        )

    def _number_reader(self, column: Column) -> Callable[[Any], float]:
        conventions = self.schema.conventions
        if column.kind == "time":
            return lambda value: instant_of(value, column.unit, conventions.day_first, conventions.timezone)
        return functools.partial(number_of, decimal=",") if conventions.decimal == "," else number_of

    def _completed(self, records: Sequence[Record]) -> list[Record]:
        """Under the schema's own names. As in a file, some record must have each needed column."""
        present = tuple(dict.fromkeys(str(name) for record in records for name in record))
        spelled = _spellings(self.names, present)
        for name in self.needed:
            if spelled[name] is None:
                raise AdcastError(f"the rows have no column {quoted(name)}; {suggestion(name, present)}")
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
