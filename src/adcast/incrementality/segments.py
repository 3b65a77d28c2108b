"""Each trait as a few groups of users, for checking the arms and for telling who responds."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl

from adcast.core.arrays import Array, Doubles, Keys
from adcast.core.io.text import moment
from adcast.core.keys import MISSING
from adcast.core.personal import are_identifiers, rounded
from adcast.data.cells.rules import spelling_of
from adcast.data.dataset import Dataset

_BANDS = 4  # of a number with many values
_MOST_PLAIN_NUMBERS = 6
_ITEMS = 5  # of a list: its commonest
_MOST_USERS = 100_000  # from which the bands' edges and the commonest items are found
_MISSING = "(missing)"


@dataclass(frozen=True)
class Segments:
    column: str
    codes: Array  # each user's place among the names
    names: list[str | None]  # None for a value that may not be shown
    is_ordered: bool = False  # as the bands of a number are


def segments_of(users: Dataset, earlier: dict[str, Doubles]) -> Iterator[Segments]:
    """One at a time, since each has a place for every user."""
    inputs = users.schema.inputs
    for name in inputs.numbers:
        values = users.rows.column(lambda rows: rows.number_column(name))  # noqa: B023  # called at once
        yield bands(name, values, is_time=users.schema[name].kind == "time")
    for name in inputs.without(inputs.numbers).categories:
        keys, codes = np.unique(users.keys(name), return_inverse=True)
        yield Segments(name, codes, _named(users, name, keys))
    for name in inputs.lists:
        yield from _by_item(users, name)
    for name, values in earlier.items():
        yield bands(name, values)


def bands(name: str, values: Doubles, is_time: bool = False) -> Segments:
    known = values[~np.isnan(values)]
    known = known[:: len(known) // _MOST_USERS + 1]
    edges = np.unique(known)
    is_banded = len(edges) > _MOST_PLAIN_NUMBERS
    if is_banded and len(edges := _quantiles(known)) == 1:
        # Where most have one value, as with spend, the others are still worth telling apart.
        edges = np.union1d(edges, _quantiles(known[known != edges[0]]))
    is_whole = not (is_time or (known % 1).any())

    def written(edge: float) -> str:
        return moment(edge)[:10] if is_time else f"{rounded(edge):,.12g}"

    words = list(map(written, edges))
    if is_banded:  # each band holds its upper edge
        lows = [written(edge + is_whole) for edge in edges]
        between = (high if low == high else f"{low} to {high}" for low, high in zip(lows, words[1:], strict=False))
        words = [f"up to {words[0]}", *between, f"over {words[-1]}"]
    codes = np.where(np.isnan(values), len(words), np.searchsorted(edges, values).clip(max=max(len(words) - 1, 0)))
    is_private = are_identifiers(name, known)
    return Segments(name, codes, [*(None if is_private else text for text in words), _MISSING], is_ordered=True)


def _quantiles(values: Doubles) -> Doubles:
    return np.unique(np.quantile(values, np.arange(1, _BANDS) / _BANDS, method="lower"))


def _named(users: Dataset, column: str, keys: Keys) -> list[str | None]:
    """Only values that many people share are kept as text."""
    texts = users.common_values.get(column, [])
    spelling = spelling_of(users.schema[column], users.schema.conventions)
    names = dict(zip(spelling.keys(pl.Series(texts, dtype=pl.String)).tolist(), texts, strict=True))
    return list(map((names | {int(MISSING): _MISSING}).get, keys.tolist()))


def _by_item(users: Dataset, column: str) -> Iterator[Segments]:
    keys, counts = np.unique(next(iter(users.rows)).list_column(column).values, return_counts=True)
    commonest = keys[np.argsort(-counts, kind="stable")[:_ITEMS]]
    has = np.zeros((len(commonest), len(users)), bool)
    for rows in users.rows:
        items = rows.list_column(column)
        for holders, key in zip(has, commonest, strict=True):
            holders[rows.index[items.cells[items.values == key]]] = True
    for holders, text in zip(has, _named(users, column, commonest), strict=True):
        yield Segments(column, holders.astype(np.int64), [text and f"without {text}", text and f"with {text}"])
