"""The slow path: reading a column one cell at a time, with an error that says which cell was bad."""

from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import polars as pl

from adcast.core.arrays import Indices

T = TypeVar("T")


class BadCell(ValueError):
    """Says what is wrong with a value. The parser adds the file, row and column."""

    def __init__(self, message: str, index: int = 0) -> None:
        super().__init__(message)
        self.index = index


def each_cell(cells: Iterable[Any], parse: Callable[[Any], Any]) -> list[Any]:
    """`parse(cell)` for each. A bad cell's error says which it is."""
    parsed = []
    try:
        for cell in cells:
            parsed.append(parse(cell))
    except BadCell as error:
        error.index = len(parsed)
        raise
    return parsed


def mend(read: pl.Series, cells: pl.Series, unread: pl.Series, parse: Callable[[Any], Any]) -> pl.Series:
    """`read`, with `parse(cell)` wherever `unread` is true. Each distinct cell is parsed once."""
    if not unread.any():
        return read
    places = unread.arg_true()
    parsed = at_places(cells, places.to_numpy(), lambda leftovers: each_distinct(leftovers, parse, read.dtype))
    return read.clone().scatter(places, parsed)


def each_distinct(cells: pl.Series, parse: Callable[[Any], Any], dtype: pl.DataType | type[pl.DataType]) -> pl.Series:
    """`parse(cell)` for each cell that is not null."""
    distinct = cells.unique(maintain_order=True).drop_nulls()
    try:
        parsed = each_cell(distinct.to_list(), parse)
    except BadCell as error:
        error.index = int((cells.is_first_distinct() & cells.is_not_null()).arg_true()[error.index])
        raise
    if not parsed:
        return pl.repeat(None, len(cells), dtype=dtype, eager=True).alias(cells.name)
    return cells.replace_strict(distinct, pl.Series(parsed, dtype=dtype), default=None)


def at_places(cells: pl.Series, places: Indices, read: Callable[[pl.Series], T]) -> T:
    """`read` of just these cells. A bad cell's error says which of all it is."""
    try:
        return read(cells.gather(places))
    except BadCell as error:
        error.index = int(places[error.index])
        raise
