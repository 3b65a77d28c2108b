"""Dicts to Rows, with no data frame on the way."""

import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np
import polars as pl

from adcast.core.arrays import Doubles
from adcast.core.errors import AdcastError, listing, quoted, suggestion, warn
from adcast.core.ragged import Ragged
from adcast.core.rows import Rows
from adcast.core.schema import Column, Schema
from adcast.data.binding import Binder, Tell
from adcast.data.cells.leftovers import BadCell
from adcast.data.cells.lists import SEPARATORS, items_of
from adcast.data.cells.numbers import number_of
from adcast.data.cells.precision import settle
from adcast.data.cells.sizes import MAX_COLUMNS, MAX_ROW_BYTES, TOO_LARGE, cell_bytes
from adcast.data.cells.spelling import Spelling, keys_of_cells
from adcast.data.cells.times import instant_of
from adcast.data.chunk import Chunk, Origin
from adcast.data.frames import frame_of, is_frame, series_of
from adcast.data.parse_chunk import parse_chunk

Record = Mapping[str, Any]
_NO_LISTS = Ragged.none(np.uint64)
_NO_CONTEXT: Record = {}
_TYPED_NUMBERS = frozenset({float, int, type(None)})
_LARGEST_WEIGHT = float(np.finfo(np.float32).max)
_SURELY_SMALL = MAX_ROW_BYTES // 4  # characters, of which none takes more bytes


class RecordParser:
    def __init__(self, schema: Schema) -> None:
        self.schema = schema
        self.layout = layout = schema.layout
        self.binder = Binder(schema)
        self.names = self.binder.names
        self.blank = dict.fromkeys(self.names)
        self.needed = [name for name in layout.names if not (schema[name].optional or schema[name].side)]
        self.spellings = [Spelling.of(schema[name], schema.conventions) for name in layout.categories]
        self.numeric = np.array([spelling.numeric for spelling in self.spellings], bool)
        self.has_times = any(schema[name].kind == "time" for name in layout.numbers)
        self.number_readers = [(name, self._number_reader(schema[name])) for name in layout.numbers]
        self.bits = np.array([schema[name].bits for name in layout.numbers], np.int64)
        self.lists = [(schema[name], Spelling.of(schema[name], schema.conventions)) for name in layout.lists]
        self.list_names = frozenset([*layout.lists, *(column.weights for column, _ in self.lists if column.weights)])

    def __call__(self, records: Any, tell: Tell = warn) -> Rows:
        """From a sequence of mappings, or from a frame."""
        if not isinstance(records, (list, tuple)) and is_frame(records):
            return self._merged_frame({}, frame_of(records), tell)
        records = _mappings(records, "row")
        self._check_sizes(records)
        for record in records:
            if not record.keys() >= self.names:
                bound = list(map(self.binder.bound, records))
                self._check_names(chain(*records), set().union(*bound), tell)
                return self._parsed([{**self.blank, **record} for record in bound])
        return self._parsed(records)

    def merged(self, context: Record, candidates: Any, tell: Tell = warn) -> Rows:
        """As for each candidate laid over the context. Columns that no candidate has are read once."""
        if not isinstance(context, dict | Mapping):
            raise AdcastError(f"the context must be a dict of values by column name, not {type(context).__name__}")
        if not isinstance(candidates, list) and is_frame(candidates):
            return self._merged_frame(context, frame_of(candidates), tell)
        candidates = _mappings(candidates, "candidate")
        if not candidates:
            return Rows.missing(self.layout, 0)
        self._check_sizes(candidates, context)
        given = set().union(*candidates)
        own = candidates if given <= self.names else list(map(self.binder.bound, candidates))
        varying = given if own is candidates else set().union(*own)
        shared = self.binder.bound(context)
        self._check_names([*context, *given], varying.union(shared), tell)
        shared = {**self.blank, **shared}
        if varying & self.list_names:
            varying |= self.list_names
        try:
            rows = self._one({**shared, **own[0]}).take(np.zeros(len(own), int))
            defaults = {name: shared[name] for name in varying}
            self._fill(rows, {name: [record.get(name, cell) for record in own] for name, cell in defaults.items()})
        except BadCell:
            raise self._located({**shared, **record} for record in own) from None
        return rows

    def _merged_frame(self, context: Record, frame: pl.DataFrame, tell: Tell) -> Rows:
        """The frame's columns are read as any frame's are, and the context fills the others."""
        if not len(frame):
            return Rows.missing(self.layout, 0)
        header = dict.fromkeys(frame.columns)
        given = self.binder.bound(header)
        shared = {name: cell for name, cell in self.binder.bound(context).items() if name not in given}
        self._check_sizes([context])
        self._check_names([*context, *header], {*shared, *given}, tell)
        # A list and its weights are read together, and may come one from each side.
        repeated = [series_of(name, [shared.pop(name)] * len(frame)) for name in self.list_names & shared.keys()]
        chunk = Chunk(frame.with_columns(repeated), Origin("the candidates"), np.arange(len(frame)) + 1)
        rows = parse_chunk(chunk, self._all_optional)
        fixed = self._parsed([{**self.blank, **shared}])
        rows.keys = np.where([name in shared for name in self.layout.categories], fixed.keys, rows.keys)
        rows.numbers = np.where([name in shared for name in self.layout.numbers], fixed.numbers, rows.numbers)
        return rows

    @functools.cached_property
    def _all_optional(self) -> Schema:
        columns = tuple(replace(column, optional=True, side=None) for column in self.schema.columns)
        return replace(self.schema, columns=columns)

    def _check_sizes(self, records: Sequence[Record], context: Record = _NO_CONTEXT) -> None:
        # Every request pays for this, so rows are measured one by one only if together they are large.
        size = 0
        for record in (context, *records):
            if len(record) > MAX_COLUMNS:
                raise AdcastError(f"a row has {len(record):,} columns, and the limit is {MAX_COLUMNS:,}")
            for cell in record.values():
                if type(cell) is str:
                    size += len(cell)
                elif type(cell) not in _TYPED_NUMBERS:
                    size += cell_bytes(cell)
        if size <= _SURELY_SMALL:
            return
        shared = {name: cell_bytes(cell) for name, cell in context.items()}
        for row, record in enumerate(records, 1):
            sizes = shared | {name: cell_bytes(cell) for name, cell in record.items()}
            if sum(sizes.values()) > MAX_ROW_BYTES:
                raise AdcastError(f"row {row}, column {quoted(max(sizes, key=sizes.__getitem__))}: {TOO_LARGE}")

    def _check_names(self, keys: Iterable[Any], present: set[str], tell: Tell) -> None:
        """As in a file, some record must have each needed column. `present` names those that `keys` give."""
        if not present.issuperset(self.needed):
            absent = [name for name in self.needed if name not in present]
            hint = suggestion(absent[0], dict.fromkeys(map(str, keys)))
            raise AdcastError(f"the rows have no column {listing(absent)}; {hint}")
        self.binder.warn_of_misspellings(keys, tell)

    def _parsed(self, records: Sequence[Record]) -> Rows:
        try:
            if len(records) == 1:
                return self._one(records[0])
            rows = Rows.missing(self.layout, len(records))
            self._fill(rows, {name: [record[name] for record in records] for name in self.names})
        except BadCell:
            raise self._located(records) from None
        return rows

    def _one(self, record: Record) -> Rows:
        cells = [record[name] for name in self.layout.numbers]
        numbers = None if self.has_times else _typed_numbers(cells)
        if numbers is None:
            numbers = np.array([read(record[name]) for name, read in self.number_readers], np.float64)
        numbers = numbers[None]
        settle(numbers, self.bits)
        keys = keys_of_cells([record[name] for name in self.layout.categories], self.spellings, self.numeric)
        return Rows(self.layout, keys[None], numbers, self._lists([record]) if self.lists else _NO_LISTS)

    def _fill(self, rows: Rows, columns: dict[str, list[Any]]) -> None:
        for place, name in enumerate(self.layout.categories):
            if name in columns:
                rows.keys[:, place] = self.spellings[place].keys_of_values(columns[name])
        for place, (name, read) in enumerate(self.number_readers):
            if name in columns:
                typed = None if self.schema[name].kind == "time" else _typed_numbers(columns[name])
                rows.numbers[:, place] = list(map(read, columns[name])) if typed is None else typed
        settle(rows.numbers, self.bits)
        if self.lists and self.list_names <= columns.keys():
            names = list(self.list_names)
            cells = zip(*(columns[name] for name in names), strict=True)
            rows.lists = self._lists([dict(zip(names, row, strict=True)) for row in cells])

    def _number_reader(self, column: Column) -> Callable[[Any], float]:
        conventions = self.schema.conventions
        if column.kind == "time":
            day_first = conventions.day_first if column.day_first is None else column.day_first
            strict = not column.has_first_reading
            return lambda value: instant_of(value, column.unit, day_first, conventions.timezone, strict)
        decimal = column.decimal or conventions.decimal
        read = functools.partial(number_of, decimal=",") if decimal == "," else number_of
        if column.has_first_reading and column.kind == "number":  # which took a float16 with all its digits
            return lambda value: read(float(value) if type(value) is np.float16 else value)
        return read

    def _lists(self, records: Sequence[Record]) -> Ragged:
        cells = [self._weighted_keys(record, *reading) for record in records for reading in self.lists]
        return Ragged.of(
            np.array([key for cell in cells for key, _ in cell], np.uint64),
            np.array([weight for cell in cells for _, weight in cell], np.float32),
            np.array([len(cell) for cell in cells], np.int64).reshape(len(records), len(self.lists)),
        )

    def _weighted_keys(self, record: Record, column: Column, spelling: Spelling) -> list[tuple[int, float]]:
        items = items_of(record[column.name], column.separators, quotes=not column.has_first_reading)
        weights = [1.0] * len(items)
        if column.weights:
            weights = [number_of(weight) for weight in items_of(record[column.weights], SEPARATORS)]
            if len(weights) != len(items):
                raise BadCell(f"{len(weights)} weights for a list of {len(items)} values")
            if not all(abs(weight) <= _LARGEST_WEIGHT for weight in weights):
                raise BadCell("a list's weight must be a finite number")
        return [(key, weight) for key, weight in zip(map(spelling.key, items), weights, strict=True) if key]

    def _located(self, records: Iterable[Record]) -> AdcastError:
        """Read again, slowly, to say where the bad cell is."""
        for row, record in enumerate(records, 1):
            try:
                for name, spelling in zip(self.layout.categories, self.spellings, strict=True):
                    spelling.text(record[name])
                for name, read in self.number_readers:
                    read(record[name])
                for column, spelling in self.lists:
                    name = column.name
                    self._weighted_keys(record, column, spelling)
            except BadCell as error:
                return AdcastError(f"row {row}, column {quoted(name)}: {error}")
        raise AssertionError("no cell was bad on the second reading")


def _typed_numbers(cells: list[Any]) -> Doubles | None:
    """The cells, if all are Python's own numbers or None."""
    try:
        return np.array(cells, np.float64) if _TYPED_NUMBERS.issuperset(map(type, cells)) else None
    except OverflowError:
        return None


def _mappings(given: Any, noun: str) -> Sequence[Record]:
    if not isinstance(given, (list, tuple)):
        if isinstance(given, str | bytes | Mapping) or not isinstance(given, Iterable):
            raise AdcastError(f"{noun}s must be a list of dicts or a frame, not {type(given).__name__}")
        given = list(given)
    for row, record in enumerate(given, 1):
        if type(record) is not dict and not isinstance(record, Mapping):
            raise AdcastError(f"{noun} {row} must be a dict of values by column name, not {quoted(record)}")
    return given
