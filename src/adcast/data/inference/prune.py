"""Columns that cannot help a model: constants and row ids. Judged on all rows, not on a sample."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from adcast.core.arrays import Array
from adcast.core.keys import MISSING
from adcast.core.rows import Rows
from adcast.core.schema import Column, Schema
from adcast.core.stream import Stream

_FEWEST_ROWS = 20  # below this, distinct values prove nothing
_SAMPLED_KEYS = 200_000


def pruned(schema: Schema, rows: Stream[Rows], count: int, declared: Collection[str]) -> Schema:
    """A column whose type the user declared is kept."""
    first = next(iter(rows))
    return replace(
        schema,
        columns=tuple(
            column if column.dropped or column.name in declared else _judged(column, first, rows, count)
            for column in schema.columns
        ),
    )


def _judged(column: Column, first: Rows, rows: Stream[Rows], count: int) -> Column:
    name = column.name
    if column.kind == "list":
        place = first.layout.lists.index(name)
        filled = any(chunk.lists.lengths[:, place].any() for chunk in rows)
        return column if filled else replace(column, dropped="empty")

    def values(chunk: Rows) -> Array:
        return chunk.key_column(name) if name in chunk.layout.categories else chunk.number_column(name)

    start = values(first)[:1]
    if all(np.array_equal(np.unique(values(chunk)), start, equal_nan=True) for chunk in rows):
        empty = np.isnan(start[0]) if start.dtype.kind == "f" else start[0] == MISSING
        return replace(column, dropped="empty" if empty else "constant")
    if column.kind not in ("category", "both") or count < _FEWEST_ROWS or _repeats(values(first)):
        return column
    # Sampling by key keeps every repeat of the keys that it takes.
    ceiling = np.uint64(min(2**64 - 1, 2**64 * _SAMPLED_KEYS // count))
    if _repeats(rows.column(lambda chunk: (keys := values(chunk))[keys <= ceiling])):
        return column
    if column.kind == "both" and not _counts_rows(first.number_column(name), count):
        return replace(column, kind="number")
    return replace(column, dropped="row id")


def _repeats(keys: Array) -> bool:
    return len(np.unique(keys)) < 0.999 * len(keys)


def _counts_rows(numbers: Array, count: int) -> bool:
    steps = np.diff(numbers)
    return bool((steps > 0).all() or (steps < 0).all() or np.nanmax(numbers) - np.nanmin(numbers) < 2 * count)
