"""The parser of requests: dicts to Rows, with no data frame on the way."""

import functools
import math
from collections.abc import Callable, Iterable, Mapping, Set
from dataclasses import replace
from operator import countOf
from typing import Any

import numpy as np
import polars as pl

from adcast.core.errors import AdcastError, listing, quoted, quoted_cell, suggestion
from adcast.core.findings import warn
from adcast.core.keys import MISSING
from adcast.core.ragged import Ragged
from adcast.core.rows import Rows
from adcast.core.schema import Column, Schema, find_name
from adcast.data.binding import Binder, Tell
from adcast.data.cells.dicts import AS_NUMBER, AS_OTHER_TIME, AS_UNIX_SECONDS, WITH_DECIMAL_COMMA, DictScanner, Scan
from adcast.data.cells.lists import SEPARATORS, items_of, unpadded
from adcast.data.cells.numbers import number_of
from adcast.data.cells.per_cell import BadCell
from adcast.data.cells.precision import settle
from adcast.data.cells.rules import rules_of, spelling_of
from adcast.data.cells.sizes import MAX_ROW_BYTES, check_record_sizes, check_record_widths
from adcast.data.cells.spelling import Spelling
from adcast.data.cells.times import at_times_of_day, is_never, time_of_day
from adcast.data.cells.vectors import vector_of
from adcast.data.chunk import Chunk, Origin
from adcast.data.chunk_parser import parse_chunk
from adcast.data.frames import frame_of, is_frame, series_of

Record = Mapping[str, Any]
Dicts = list[dict[str, Any]]
_NO_LISTS = Ragged.none(np.uint64)
_NO_CONTEXT: Record = {}
_LARGEST_WEIGHT = float(np.finfo(np.float32).max)
_LONGEST_TIME = 40  # characters, of those that are remembered


class RecordParser:
    def __init__(self, schema: Schema) -> None:
        self.schema = schema
        self.layout = layout = schema.layout
        self.binder = Binder(schema)
        self.names = self.binder.names
        self.blank = dict.fromkeys(self.names)
        self.needed = [name for name in layout.names if not (schema[name].optional or schema[name].side)]
        self.needed_names = frozenset(self.needed)
        self.spellings = [spelling_of(schema[name], schema.conventions) for name in layout.categories]
        self.number_readers = [self._number_reader(schema[name]) for name in layout.numbers]
        self.bits = np.array([schema[name].bits for name in layout.numbers], np.int64)
        self.lists = [(schema[name], spelling_of(schema[name], schema.conventions)) for name in layout.lists]
        self.list_names = frozenset([*layout.lists, *(column.weights for column, _ in self.lists if column.weights)])
        self.missing = Rows.missing(layout, 1)
        number_readings = [self._number_reading(schema[name]) for name in layout.numbers]
        self.scan = DictScanner(layout, self.spellings, number_readings, self.bits)
        self._are_in_order = functools.lru_cache(maxsize=256)(self._need_no_binding)  # requests repeat their keys
        self.with_clocks = [
            (place, schema[name].clock) for place, name in enumerate(layout.numbers) if schema[name].clock
        ]

    def __call__(self, records: Any, tell: Tell = warn) -> Rows:
        """From a sequence of mappings, or from a frame."""
        if not isinstance(records, (list, tuple)) and is_frame(records):
            return self._merged_frame({}, frame_of(records), tell)
        records = _dicts(records, "row")
        if self.schema.vectors:
            records = self._with_components(records)
        scan = self.scan(records, self.missing)
        if scan.most_bytes > MAX_ROW_BYTES:
            check_record_sizes(records, _NO_CONTEXT)
        if not scan.has_all_names or self.lists:
            bound = self._bound(records, scan, _NO_CONTEXT, tell)
            if bound is not records:
                records, scan = bound, self.scan(bound, self.missing)
        return self._finished(scan, records)

    def merged(self, context: Record, candidates: Any, tell: Tell = warn) -> Rows:
        """As for each candidate laid over the context, which is read once."""
        if not isinstance(context, (dict, Mapping)):
            raise AdcastError(f"the context must be a dict of values by column name, not {type(context).__name__}")
        if self.schema.vectors:
            context = self._with_components([dict(context)])[0]
        if not isinstance(candidates, list) and is_frame(candidates):
            return self._merged_frame(context, frame_of(candidates), tell)
        candidates = self._with_components(_dicts(candidates, "candidate"))
        if not candidates:
            return Rows.missing(self.layout, 0)
        check_record_widths([context])
        context = dict(context)
        whole = self.scan([context], self.missing)
        respelled = self.binder.has_respellings(frozenset(context))
        shared = dict(self.binder.bound(context)) if respelled else context
        try:
            base = self._mended(self.scan([shared], self.missing) if respelled else whole, [shared])
        except BadCell:  # which is no fault if every candidate has its own
            base = self.missing
        scan = self.scan(candidates, base)
        if scan.most_bytes + whole.most_bytes > MAX_ROW_BYTES:
            check_record_sizes(candidates, context)
        own = self._bound(candidates, scan, context, tell)
        if base is self.missing:
            own = [shared | record for record in own]
        return self._finished(scan if own is candidates else self.scan(own, base), own, shared)

    def cells_read(self, record: Record) -> Record:
        """The values that are read from a dict, under the schema's own names."""
        return self.binder.bound(self._with_components([dict(record)])[0] if self.schema.vectors else record)

    def _with_components(self, records: Dicts) -> Dicts:
        """With a cell for each component in place of a vector. The records are not changed."""
        for vector, parts in self.schema.vectors.items():
            places = {part.name: part.component.place for part in parts if part.component}
            width = next(part.component.width for part in parts if part.component)
            spread = []
            for row, record in enumerate(records, 1):
                key = vector if vector in record else find_name(vector, [key for key in record if type(key) is str])
                if key is not None:
                    record = dict(record)
                    try:
                        numbers = vector_of(record.pop(key), width)
                    except BadCell as error:
                        raise AdcastError(f"row {row}, column {quoted(vector)}: {error}") from None
                    record.update((name, numbers[place]) for name, place in places.items())
                spread.append(record)
            records = spread
        return records

    def _bound(self, records: Dicts, scan: Scan, context: Record, tell: Tell) -> Dicts:
        """The records, under the schema's own names. Between them and the context, they must have all needed ones."""
        given = frozenset().union(*(records[:1] if scan.are_alike else records))
        return records if self._are_in_order(given, tuple(context)) else self._rebound(records, given, context, tell)

    def _need_no_binding(self, given: frozenset[Any], of_context: tuple[Any, ...]) -> bool:
        """Whether these keys can be read as they are, with nothing to tell."""
        if self.binder.has_respellings(given - self.names):
            return False
        told: list[str] = []
        self._rebound([], given, dict.fromkeys(of_context), told.append)
        return not told

    def _rebound(self, records: Dicts, given: frozenset[Any], context: Record, tell: Tell) -> Dicts:
        present, bound = given, records
        if self.binder.has_respellings(given - self.names):
            bound = [dict(self.binder.bound(record)) for record in records]
            present = frozenset().union(*bound)
        if context:
            present = present.union(self.binder.bound(context))
        if not present >= self.names:
            self._check_names([*context, *given], present, tell)
        if context:
            self.binder.warn_of_misspelt_overrides(given, tell)
        return bound

    def _merged_frame(self, context: Record, frame: pl.DataFrame, tell: Tell) -> Rows:
        """The frame's columns are read as any frame's are, and the context fills the others."""
        if not len(frame):
            return Rows.missing(self.layout, 0)
        header = dict.fromkeys(frame.columns)
        given = self.binder.bound(self._with_components([header])[0])
        shared = {name: cell for name, cell in self.binder.bound(context).items() if name not in given}
        check_record_sizes([context], _NO_CONTEXT)
        self._check_names([*context, *header], {*shared, *given}, tell)
        if context:
            self.binder.warn_of_misspelt_overrides(header.keys(), tell)
        # A list and its weights are read together, as are a date and its time of day, and may come one from each side.
        paired = self.list_names.union(*((self.layout.numbers[place], str(clock)) for place, clock in self.with_clocks))
        repeated = [series_of(name, [shared.pop(name)] * len(frame)) for name in paired & shared.keys()]
        chunk = Chunk(frame.with_columns(repeated), Origin("the candidates"), np.arange(len(frame)) + 1)
        rows = parse_chunk(chunk, self._all_optional)
        fixed = self._finished(self.scan([shared], self.missing), [shared])
        rows.keys = np.where([name in shared for name in self.layout.categories], fixed.keys, rows.keys)
        rows.numbers = np.where([name in shared for name in self.layout.numbers], fixed.numbers, rows.numbers)
        return rows

    @functools.cached_property
    def _all_optional(self) -> Schema:
        columns = tuple(replace(column, optional=True, side=None) for column in self.schema.columns)
        return replace(self.schema, columns=columns)

    def _check_names(self, keys: Iterable[Any], present: Set[Any], tell: Tell) -> None:
        """As in a file, some record must have each needed column. `present` names those that `keys` give."""
        if not present >= self.needed_names:
            lacking = (self.schema[name] for name in self.needed if name not in present)
            absent = list(dict.fromkeys(c.component.vector if c.component else c.name for c in lacking))
            hint = suggestion(absent[0], dict.fromkeys(map(str, keys)))
            raise AdcastError(f"the rows have no column {listing(absent)}; {hint}")
        self.binder.warn_of_misspellings(keys, tell)

    def _finished(self, scan: Scan, records: Dicts, context: Record = _NO_CONTEXT) -> Rows:
        try:
            rows = self._mended(scan, records)
            if self.lists:
                rows.lists = self._lists(records, context)
            for place, clock in self.with_clocks:
                clocks = np.array([time_of_day(one.get(str(clock), context.get(str(clock)))) for one in records])
                rows.numbers[:, place] = at_times_of_day(
                    rows.numbers[:, place], clocks, self.schema.conventions.timezone
                )
        except BadCell:
            raise self._located({**self.blank, **context, **record} for record in records) from None
        return rows

    def _mended(self, scan: Scan, records: Dicts) -> Rows:
        """With the cells that the scan left unread, but without lists."""
        keys, numbers, layout = scan.keys, scan.numbers, self.layout
        if scan.unread:
            for row, place in scan.unread:
                if place < len(layout.categories):
                    keys[row, place] = self.spellings[place].key(records[row][layout.categories[place]])
                else:
                    place -= len(layout.categories)
                    numbers[row, place] = self.number_readers[place](records[row][layout.numbers[place]])
            settle(numbers, self.bits)
        return Rows(layout, keys, numbers, _NO_LISTS)

    def _number_reading(self, column: Column) -> int:
        if column.kind == "time":
            return AS_UNIX_SECONDS if column.unit == "seconds" else AS_OTHER_TIME
        return WITH_DECIMAL_COMMA if (column.decimal or self.schema.conventions.decimal) == "," else AS_NUMBER

    def _number_reader(self, column: Column) -> Callable[[Any], float]:
        conventions, rules = self.schema.conventions, rules_of(column)
        if column.kind != "time":
            read, decimal = rules.number_reader(column), column.decimal or conventions.decimal or "."
            return lambda value: read(value, decimal)
        day_first = conventions.day_first if column.day_first is None else column.day_first

        def instant(value: Any) -> float:
            seconds = rules.instant(value, column.unit, day_first, conventions.timezone)
            return math.nan if column.has_nevers and is_never(seconds) else seconds

        return _remembering(instant)

    def _lists(self, records: Dicts, context: Record) -> Ragged:
        """Each of the context's lists is read once."""
        if all(map(self.list_names.isdisjoint, (context, *records))):  # the model holds them all, as a rule
            none = self.missing.lists
            return Ragged(none.values, none.weights, np.zeros(len(records) * none.width + 1, np.int64), none.width)
        cells: list[list[tuple[int, float]]] = []
        places = np.empty((len(records), len(self.lists)), np.int64)  # of each record's lists among those cells
        for number, (column, spelling) in enumerate(self.lists):
            shared = {name: context.get(name) for name in (column.name, column.weights) if name}
            if any(name in record for name in shared for record in records):
                places[:, number] = np.arange(len(cells), len(cells) + len(records))
                cells += [self._weighted_keys(shared | record, column, spelling) for record in records]
            else:
                places[:, number] = len(cells)
                cells.append(self._weighted_keys(shared, column, spelling))
        return _ragged(cells).pick(places)

    def _weighted_keys(self, record: Record, column: Column, spelling: Spelling) -> list[tuple[int, float]]:
        items = rules_of(column).items(record[column.name], column.separators)
        weights = [1.0] * len(items)
        if column.weights:
            weights = [number_of(weight) for weight in items_of(record[column.weights], SEPARATORS)]
            if len(weights) != len(items):
                raise BadCell(f"{len(weights)} weights for a list of {len(items)} values")
            if not all(abs(weight) <= _LARGEST_WEIGHT for weight in weights):
                raise BadCell("a list's weight must be a finite number")
        kept = [(key, weight) for key, weight in zip(map(spelling.key, items), weights, strict=True) if key != MISSING]
        return kept[unpadded([key for key, _ in kept], column.padding)] if column.padding else kept

    def _located(self, records: Iterable[Record]) -> AdcastError:
        """Read again, slowly, to say where the bad cell is."""
        for row, record in enumerate(records, 1):
            try:
                for name, spelling in zip(self.layout.categories, self.spellings, strict=True):
                    spelling.text(record[name])
                for name, read in zip(self.layout.numbers, self.number_readers, strict=True):
                    read(record[name])
                for name in (str(clock) for _, clock in self.with_clocks):
                    time_of_day(record[name])
                for column, spelling in self.lists:
                    name = column.name
                    self._weighted_keys(record, column, spelling)
            except BadCell as error:
                return AdcastError(f"row {row}, column {quoted(name)}: {error}")
        raise AssertionError("no cell was bad on the second reading")


def _remembering(read: Callable[[Any], float]) -> Callable[[Any], float]:
    """Times are slow to read, and requests that come together have the same few."""
    remembered = functools.lru_cache(maxsize=1024)(read)
    return lambda cell: remembered(cell) if type(cell) is str and len(cell) <= _LONGEST_TIME else read(cell)


def _ragged(cells: list[list[tuple[int, float]]]) -> Ragged:
    """One column of lists, from each one's keys and weights."""
    return Ragged.of(
        np.array([key for cell in cells for key, _ in cell], np.uint64),
        np.array([weight for cell in cells for _, weight in cell], np.float32),
        np.array([len(cell) for cell in cells], np.int64).reshape(-1, 1),
    )


def _dicts(given: Any, noun: str) -> Dicts:
    if not isinstance(given, (list, tuple)) and (
        isinstance(given, str | bytes | Mapping) or not isinstance(given, Iterable)
    ):
        raise AdcastError(f"{noun}s must be a list of dicts or a frame, not {type(given).__name__}")
    records = list(given)
    if countOf(map(type, records), dict) == len(records):
        return records
    for row, record in enumerate(records):
        if type(record) is not dict:
            if not isinstance(record, Mapping):
                raise AdcastError(
                    f"{noun} {row + 1} must be a dict of values by column name, not {quoted_cell(record)}"
                )
            records[row] = dict(record)
    return records
