"""A chunk of raw cells to Rows."""

from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

import numpy as np
import polars as pl

from adcast.core.arrays import Array, Doubles, Floats, Keys
from adcast.core.compute import threads
from adcast.core.errors import AdcastError, quoted, suggestion, warn
from adcast.core.keys import MISSING
from adcast.core.ragged import Ragged
from adcast.core.rows import Rows
from adcast.core.schema import Column, Conventions, Schema
from adcast.data.cells.categories import keys_of
from adcast.data.cells.labels import labels_of
from adcast.data.cells.leftovers import BadCell
from adcast.data.cells.lists import SEPARATORS, flat, lists_of
from adcast.data.cells.numbers import numbers_of
from adcast.data.cells.times import instants_of
from adcast.data.chunk import Chunk

T = TypeVar("T")


def parse_chunk(chunk: Chunk, schema: Schema, labelled: bool = False) -> Rows:
    return _Parser(chunk, schema).rows(labelled)


def key_columns(chunk: Chunk, names: tuple[str, ...]) -> Keys:
    for name in names:
        if chunk.find(name) is None:
            hint = suggestion(name, chunk.frame.columns)
            raise AdcastError(f"{chunk.origin.name} has no key column {quoted(name)}; {hint}")
    return parse_chunk(chunk, Schema((), join_keys=names)).keys


def number_column(chunk: Chunk, column: Column, conventions: Conventions) -> Doubles:
    return parse_chunk(chunk, Schema((replace(column, dropped=None),), conventions=conventions)).numbers[:, 0]


class _Parser:
    def __init__(self, chunk: Chunk, schema: Schema) -> None:
        self.chunk, self.schema = chunk, schema
        self.optional = {column.name for column in schema.columns if column.optional or column.side}

    def rows(self, labelled: bool) -> Rows:
        schema, layout = self.schema, self.schema.layout
        target = schema.target if labelled else None
        amounts = [name for name in layout.numbers if schema[name].kind != "time"]
        self.chunk.learn_decimals([*amounts, *filter(None, [schema.target.column, schema.weight])])
        keys = threads.each(lambda name: self.read(name, keys_of), layout.categories)
        lists = threads.each(self.list_column, layout.lists)
        rows = Rows(
            layout,
            self.matrix(keys, np.uint64),
            self.matrix(threads.each(self.number_column, layout.numbers), np.float64),
            Ragged.beside(lists) if lists else Ragged.none(np.uint64),
        )
        if target and target.click_keys:
            rows.label = np.zeros(len(rows), np.float32)
            rows.weight = self.weights(rows.label == 0)
        elif target:
            labels = self.read(target.column, lambda cells: labels_of(cells, target, self.decimal(target.column)))
            self.refuse(target.column, np.abs(labels) > np.finfo(np.float32).max, "the label is infinite")
            rows.label, rows.weight = labels.astype(np.float32), self.weights(~np.isnan(labels))
        return rows

    def read(self, name: str, parse: Callable[[pl.Series], T], optional: bool = False) -> T:
        cells = self.chunk.find(name)
        if cells is None:
            if not (optional or name in self.optional or self.chunk.origin.sparse):
                hint = suggestion(name, self.chunk.frame.columns)
                raise AdcastError(f"{self.chunk.origin.name} has no column {quoted(name)}; {hint}")
            cells = pl.repeat(None, len(self.chunk), dtype=pl.String, eager=True)
        try:
            return parse(cells)
        except BadCell as error:
            raise self.chunk.error(name, error.index, str(error)) from error

    def refuse(self, name: str, wrong: Array, problem: str) -> None:
        if wrong.any():
            raise self.chunk.error(name, int(wrong.argmax()), problem)

    def matrix(self, columns: list[Array], dtype: type) -> Array:
        return np.stack(columns, axis=1) if columns else np.empty((len(self.chunk), 0), dtype)

    def decimal(self, name: str) -> str | None:
        return self.chunk.decimal(name, self.schema.conventions)

    def amounts(self, name: str) -> Doubles:
        return self.read(name, lambda cells: numbers_of(cells, self.decimal(name)))

    def number_column(self, name: str) -> Doubles:
        column, conventions = self.schema[name], self.schema.conventions
        if column.kind == "time":
            day_first = self.chunk.day_first(name, conventions)
            return self.read(name, lambda cells: instants_of(cells, column.unit, day_first, conventions.timezone))
        numbers = self.amounts(name)
        if np.isinf(numbers).any():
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
        lists = self.read(name, lambda cells: lists_of(cells, column.separators))
        lengths = lists.list.len().to_numpy().astype(np.int64)
        keys = self.read(name, lambda _: keys_of(flat(lists)))
        weights = np.ones(len(keys), np.float32)
        if column.weights:
            weights = self.read(column.weights, lambda cells: _list_weights(cells, lengths), name in self.optional)
        ragged = Ragged.of(keys, weights, lengths[:, None])
        return ragged if keys.all() else ragged.keep(keys != MISSING)


def _list_weights(cells: pl.Series, lengths: Array) -> Floats:
    lists = lists_of(cells, SEPARATORS)
    if (unequal := lists.list.len().to_numpy() != lengths).any():
        row = int(unequal.argmax())
        raise BadCell(f"{len(lists[row])} weights for a list of {lengths[row]} values", row)
    try:
        weights = numbers_of(flat(lists))
        if (unusable := ~(np.abs(weights) <= np.finfo(np.float32).max)).any():
            raise BadCell("a list's weight must be a finite number", int(unusable.argmax()))
    except BadCell as error:
        error.index = int(np.searchsorted(np.cumsum(lengths), error.index, side="right"))
        raise
    return weights.astype(np.float32)
