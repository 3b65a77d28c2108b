"""The parser of files and frames: a chunk of raw cells to Rows."""

import functools
from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
import polars as pl

from adcast.core.arrays import Array, Doubles, Floats, Keys
from adcast.core.compact.matrix import CodedColumn, CodedMatrix, transposed
from adcast.core.compact.rows import CodedRows
from adcast.core.compute import threads
from adcast.core.errors import AdcastError, quoted, suggestion
from adcast.core.findings import warn
from adcast.core.ragged import Ragged
from adcast.core.rows import Rows
from adcast.core.schema import Column, Conventions, Kind, Schema, Target
from adcast.data.binding import Binder
from adcast.data.cells.labels import labels_of
from adcast.data.cells.lists import SEPARATORS, flat, lists_of, without_padding
from adcast.data.cells.numbers import number_or_nan, numbers_of, unambiguous
from adcast.data.cells.per_cell import BadCell, each_distinct
from adcast.data.cells.precision import settle
from adcast.data.cells.rules import rules_of, spelling_of
from adcast.data.cells.times import at_times_of_day, is_never, times_of_day
from adcast.data.cells.typed import plain_cells
from adcast.data.cells.vectors import vectors_of
from adcast.data.chunk import Chunk

T = TypeVar("T")


def parse_chunk(chunk: Chunk, schema: Schema, labelled: bool = False, coded: bool = False) -> Rows:
    """`coded` is for rows that will be kept: each column is coded as it is read, while it is in the cache."""
    if schema.pasts or any(column.side for column in schema.columns):
        Binder(schema).warn_of_misspellings(chunk.frame.columns)
    # A schema in which such a column has no side is that of its table.
    renamed = {
        c.component.vector if c.component else c.name: c.name_in_table
        for c in schema.columns
        if c.name_in_table and not c.side
    }
    if copies := [cells.alias(name) for name, own in renamed.items() if (cells := chunk.raw(own)) is not None]:
        chunk = replace(chunk, frame=chunk.frame.with_columns(copies))
    return _Parser(chunk, schema).rows(labelled, coded)


def key_columns(chunk: Chunk, names: tuple[str, ...]) -> Keys:
    """For keys that are matched at once, and never saved."""
    return keys_like(chunk, [Column(name, "category") for name in names], Conventions())


def keys_like(chunk: Chunk, columns: list[Column], conventions: Conventions) -> Keys:
    """The keys of the columns with these names, each spelled as its `Column` says."""
    for column in columns:
        if chunk.raw(column.name) is None:
            hint = suggestion(column.name, chunk.frame.columns)
            raise AdcastError(f"{chunk.origin.name} has no key column {quoted(column.name)}; {hint}")
    only_keys = tuple(replace(column, dropped="key", side=None) for column in columns)
    names = tuple(column.name for column in columns)
    return parse_chunk(chunk, Schema(only_keys, join_keys=names, conventions=conventions)).keys


def number_column(chunk: Chunk, column: Column, conventions: Conventions) -> Doubles:
    """With every digit, since these numbers are counted or shown, and are no model's input."""
    kind: Kind = "time" if column.kind == "time" else "number"
    exact = replace(column, kind=kind, dropped=None, bits=64)
    return _Parser(chunk, Schema((exact,), conventions=conventions)).rows(labelled=False).numbers[:, 0]


class _Parser:
    def __init__(self, chunk: Chunk, schema: Schema) -> None:
        self.chunk = chunk
        self.schema = schema
        self.optional = {column.name for column in schema.columns if column.optional or column.side}
        self.vectors: dict[str, Doubles] = {}

    def rows(self, labelled: bool, coded: bool = False) -> Rows:
        schema, layout = self.schema, self.schema.layout
        self.chunk.check_row_sizes()
        amounts = [name for name in layout.numbers if schema[name].kind != "time" and not schema[name].component]
        roles = *(target.column for target in schema.targets), schema.weight
        self.chunk.learn_decimals([*amounts, *filter(None, roles)])
        for parts in schema.vectors.values():
            self.read_vector(parts[0])
        lists = threads.each(self.list_column, layout.lists)
        rows = (CodedRows if coded else Rows)(
            layout,
            self.matrix(self.key_column, layout.categories, np.uint64, coded),
            self.matrix(self.settled_column, layout.numbers, np.float64, coded),
            Ragged.beside(lists) if lists else Ragged.none(np.uint64),
        )
        if labelled:
            labels = np.column_stack([self.labels(target) for target in schema.targets])
            return rows.labelled(labels, self.weights(np.asarray(np.isfinite(labels).any(axis=1))))
        return rows

    def column(self, name: str) -> Column:
        """Labels and weights have no column in the schema."""
        return self.schema[name] if name in self.schema else Column(name, "number")

    def read(
        self, name: str, parse: Callable[[pl.Series], T], optional: bool = False, separators: str | None = None
    ) -> T:
        """`parse` of a column's plain cells. Its errors gain the file, row and column."""
        cells = self.chunk.raw(name)
        if cells is None:
            if not (optional or name in self.optional or self.chunk.origin.sparse):
                hint = suggestion(name, self.chunk.frame.columns)
                raise AdcastError(f"{self.chunk.origin.name} has no column {quoted(name)}; {hint}")
            cells = pl.repeat(None, len(self.chunk), dtype=pl.String, eager=True)
        with self.chunk.reading(name):
            return parse(rules_of(self.column(name)).plain(cells, separators))

    def refuse(self, name: str, wrong: Array, problem: str) -> None:
        if wrong.any():
            raise self.chunk.error(name, int(wrong.argmax()), problem)

    def matrix(self, read: Callable[[str], Array], names: tuple[str, ...], dtype: type, coded: bool) -> Any:
        if coded:
            columns = threads.each(lambda name: CodedColumn.of(np.asarray(read(name), dtype)), names)
            return CodedMatrix.beside(columns, len(self.chunk), dtype)
        return transposed(np.array(threads.each(read, names), dtype).reshape(len(names), len(self.chunk)))

    def decimal(self, name: str) -> str | None:
        return self.chunk.decimal(self.column(name), self.schema.conventions)

    def written_numbers(self, name: str, cells: pl.Series) -> pl.Series:
        """The cells, such that a typed number which the reader made text is not taken to have a thousands mark."""
        if not self.chunk.origin.numbers_as_text:
            return cells
        return unambiguous(cells) if cells.dtype == pl.String and self.decimal(name) == "," else cells

    def amounts(self, name: str) -> Doubles:
        return self.read(name, lambda cells: numbers_of(self.written_numbers(name, cells), self.decimal(name)))

    def labels(self, target: Target) -> Floats:
        """Zeros for one that a log of clicks has yet to mark."""
        if target.click_keys:
            return np.zeros(len(self.chunk), np.float32)
        name = target.column
        labels = self.read(name, lambda cells: labels_of(self.written_numbers(name, cells), target, self.decimal(name)))
        self.refuse(name, np.abs(labels) > np.finfo(np.float32).max, "the label is infinite")
        return labels.astype(np.float32)

    def key_column(self, name: str) -> Keys:
        spelling = spelling_of(self.schema[name], self.schema.conventions)
        if not spelling.numeric:
            return self.read(name, spelling.keys)
        return self.read(
            name, lambda cells: replace(spelling, decimal=self.decimal(name)).keys(self.written_numbers(name, cells))
        )

    def times(self, column: Column) -> Doubles:
        conventions = self.schema.conventions
        trained = conventions.day_first if column.day_first is None else column.day_first
        day_first, zone = self.chunk.day_first(column.name, trained), conventions.timezone
        instants = self.read(column.name, lambda cells: rules_of(column).instants(cells, column.unit, day_first, zone))
        if column.has_nevers:
            instants = np.where(is_never(instants), np.nan, instants)
        if column.clock:
            return at_times_of_day(instants, self.read(column.clock, times_of_day, column.name in self.optional), zone)
        return instants

    def read_vector(self, part: Column) -> None:
        """The data may instead have a column for each component, under the schema's names."""
        assert part.component
        name = part.component.vector
        if (cells := self.chunk.raw(name)) is not None:
            with self.chunk.reading(name):
                self.vectors[name] = vectors_of(cells, part.component.width)
        elif part.name not in self.optional and self.chunk.raw(part.name) is None:
            hint = suggestion(name, self.chunk.frame.columns)
            raise AdcastError(f"{self.chunk.origin.name} has no column {quoted(name)}; {hint}")

    def settled_column(self, name: str) -> Doubles:
        numbers = self.number_column(name)
        if (bits := self.schema[name].bits) < 64:
            numbers = np.array(numbers, np.float64)
            settle(numbers.reshape(-1, 1), np.array([bits]))
        return numbers

    def number_column(self, name: str) -> Doubles:
        column = self.schema[name]
        if column.kind == "time":
            return self.times(column)
        if column.component and column.component.vector in self.vectors:
            name = column.component.vector
            numbers = self.vectors[name][:, column.component.place]
        elif column.has_words:
            read = functools.partial(number_or_nan, decimal=self.decimal(name))
            numbers = self.read(name, lambda cells: each_distinct(cells, read, pl.Float64).to_numpy())
        else:
            numbers = self.amounts(name)
        if not np.isinf(numbers).any():
            return numbers
        warn(f"{self.chunk.origin.name}: column {quoted(name)} has infinite values, which count as missing")
        return np.where(np.isinf(numbers), np.nan, numbers)

    def weights(self, needed: Array) -> Floats:
        if not self.schema.weight:
            return np.ones(len(self.chunk), np.float32)
        weights = self.amounts(self.schema.weight)
        usable = (weights >= 0) & (weights <= np.finfo(np.float32).max)
        self.refuse(self.schema.weight, needed & ~usable, "a weight must be a number, zero or more")
        return weights.astype(np.float32)

    def list_column(self, name: str) -> Ragged:
        column = self.schema[name]
        split = functools.partial(rules_of(column).lists, separators=column.separators)
        lists = self.read(name, split, separators=column.separators)
        lengths = lists.list.len().to_numpy().astype(np.int64)
        with self.chunk.reading(name):
            keys = spelling_of(column, self.schema.conventions).keys(flat(lists))
        weights = np.ones(len(keys), np.float32)
        if column.weights:
            weigh = functools.partial(_list_weights, lengths=lengths)
            weights = self.read(column.weights, weigh, name in self.optional, SEPARATORS)
        return without_padding(Ragged.of(keys, weights, lengths[:, None]), column.padding)


def _list_weights(cells: pl.Series, lengths: Array) -> Floats:
    lists = lists_of(cells, SEPARATORS)
    if (unequal := lists.list.len().to_numpy() != lengths).any():
        row = int(unequal.argmax())
        raise BadCell(f"{len(lists[row])} weights for a list of {lengths[row]} values", row)
    try:
        weights = numbers_of(plain_cells(flat(lists)))
        if (unusable := ~(np.abs(weights) <= np.finfo(np.float32).max)).any():
            raise BadCell("a list's weight must be a finite number", int(unusable.argmax()))
    except BadCell as error:
        error.index = int(np.searchsorted(np.cumsum(lengths), error.index, side="right"))
        raise
    return weights.astype(np.float32)
