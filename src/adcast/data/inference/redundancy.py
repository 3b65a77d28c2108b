"""Columns that tell a model nothing new: constants, row ids, and those with a functional dependency on another."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np

from adcast.core.arrays import Array, Keys
from adcast.core.keys import MISSING
from adcast.core.rows import Rows
from adcast.core.schema import Column, Schema
from adcast.core.stream import Stream

_FEWEST_ROWS = 20  # below this, distinct values prove nothing
_SAMPLED_KEYS = 200_000
_FEWEST_PAIRS = 10
_MOST_EXCEPTIONS = 0.02  # against the share of all pairs of rows that differ


def pruned(schema: Schema, rows: Stream[Rows], count: int, declared: Collection[str]) -> Schema:
    """Without constants and row ids, as all the rows show them. A column whose type the user declared is kept."""
    first = next(filter(len, rows))
    judged = [
        column for column in schema.columns if not column.dropped and column.name not in (*declared, *schema.pasts)
    ]
    reasons = _without_variety(judged, first, rows)
    verdicts = {
        column.name: replace(column, dropped=reasons[column.name]) for column in judged if column.name in reasons
    }
    maybe_ids = [column for column in judged if column.kind in ("category", "both") and column.name not in reasons]
    for column in _without_repeats(maybe_ids, first, rows, count) if count >= _FEWEST_ROWS else ():
        is_amount = column.kind == "both" and not _counts_rows(first.number_column(column.name), count)
        verdicts[column.name] = replace(column, kind="number") if is_amount else replace(column, dropped="row id")
    return replace(schema, columns=tuple(verdicts.get(column.name, column) for column in schema.columns))


def _without_variety(columns: list[Column], first: Rows, rows: Stream[Rows]) -> dict[str, str]:
    """The names of the columns that are empty or constant, and which. One pass judges all."""
    layout = first.layout
    same_keys, same_numbers = np.ones(len(layout.categories), bool), np.ones(len(layout.numbers), bool)
    no_items = np.ones(len(layout.lists), bool)
    keys, numbers = first.keys[0], first.numbers[0]

    def alike(chunk: Rows) -> tuple[Array, Array, Any]:
        equal = (chunk.numbers == numbers) | (np.isnan(chunk.numbers) & np.isnan(numbers))
        return (chunk.keys == keys).all(axis=0), equal.all(axis=0), not layout.lists or ~chunk.lists.lengths.any(axis=0)

    for of_keys, of_numbers, of_lists in rows.results(alike):
        same_keys &= of_keys
        same_numbers &= of_numbers
        no_items &= of_lists
        if not (same_keys.any() or same_numbers.any() or no_items.any()):
            break
    # A column that is both a number and a category is judged by its keys, which come later.
    names = layout.numbers + layout.categories + layout.lists
    same = dict(zip(names, np.concatenate((same_numbers, same_keys, no_items)), strict=True))
    starts_empty = np.concatenate((np.isnan(first.numbers[0]), first.keys[0] == MISSING, no_items))
    empty = dict(zip(names, starts_empty, strict=True))
    return {column.name: "empty" if empty[column.name] else "constant" for column in columns if same[column.name]}


def _without_repeats(columns: list[Column], first: Rows, rows: Stream[Rows], count: int) -> list[Column]:
    """The columns in which nearly every row has a key of its own."""
    place = {name: index for index, name in enumerate(first.layout.categories)}
    suspects = [column for column in columns if not _repeats(first.keys[:, place[column.name]])]
    # Sampling by key keeps every repeat of the keys that it takes.
    ceiling = np.uint64(min(2**64 - 1, 2**64 * _SAMPLED_KEYS // count))

    def sampled(chunk: Rows) -> list[Array]:
        return [keys[keys <= ceiling] for keys in (chunk.keys[:, place[column.name]] for column in suspects)]

    by_column = zip(*rows.results(sampled), strict=True) if suspects else ()
    return [column for column, parts in zip(suspects, by_column, strict=True) if not _repeats(np.concatenate(parts))]


def _repeats(keys: Array) -> bool:
    return len(np.unique(keys)) < 0.999 * len(keys)


def _counts_rows(numbers: Array, count: int) -> bool:
    steps = np.diff(numbers)
    return bool((steps >= 0).all() or (steps <= 0).all() or np.nanmax(numbers) - np.nanmin(numbers) < 2 * count)


def decides(first: Keys, second: Keys) -> bool:
    """Whether rows that agree in the first column all but always agree in the second."""
    order = np.argsort(first, kind="stable")
    repeats = np.flatnonzero(first[order][1:] == first[order][:-1])
    if len(repeats) < _FEWEST_PAIRS:
        return False
    shares = np.unique(second, return_counts=True)[1] / len(second)
    differing = np.mean(second[order[repeats]] != second[order[repeats + 1]])
    return bool(differing <= _MOST_EXCEPTIONS * (1 - shares @ shares))
