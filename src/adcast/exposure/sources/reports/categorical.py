"""Columns of text as Polars categoricals. A report repeats few texts many times, so each is worked on once."""

from collections.abc import Callable

import numpy as np
import polars as pl

from adcast.core.arrays import Array, Indices
from adcast.core.compute.kernel import kernel
from adcast.exposure.sources.columns import as_texts

_NO_VALUE = ("-", "--", "\u2014")
_SAMPLED = 1000  # cells, which show whether a column may have one value throughout


def encoded(cells: pl.Series) -> pl.Series:
    """Each cell's canonical text. It is null where a platform writes dashes for no value."""
    texts = cells if cells.dtype == pl.String else as_texts(cells)
    if len(texts) > _SAMPLED and texts.head(_SAMPLED).n_unique() == 1 and texts.eq_missing(texts.head(1)).all():
        return encoded(texts.head(1)).new_from_index(0, len(texts))
    return rewritten(texts.cast(pl.Categorical).rechunk(), lambda own: as_texts(own).replace(_NO_VALUE, None))


def rewritten(cells: pl.Series, rewrite: Callable[[pl.Series], pl.Series]) -> pl.Series:
    """`rewrite` takes the distinct texts, and returns a text for each."""
    firsts = first_rows(cells)
    before = cells.gather(firsts).cast(pl.String)
    after = rewrite(before)
    if after.equals(before):
        return cells
    return after.cast(pl.Categorical).gather(places_among(cells, firsts)).alias(cells.name)


def containing(cells: pl.Series, pattern: str) -> pl.Series:
    """Whether each cell has a match of a regular expression. A null has none."""
    distinct = cells.gather(first_rows(cells)).drop_nulls()
    matching = distinct.filter(distinct.cast(pl.String).str.contains(pattern))
    if matching.is_empty():
        return pl.repeat(False, len(cells), eager=True)
    return cells.is_in(matching.implode()).fill_null(False)


def first_rows(cells: pl.Series) -> pl.Series:
    """The first row of each distinct value."""
    numbers = codes(cells)
    return pl.Series(_first_places(numbers, np.zeros(int(numbers.max(initial=0)) + 1, bool)))


@kernel
def _first_places(numbers: Indices, is_seen: Array) -> Indices:
    """A table of flags is several times as quick as the hashing of `arg_unique`."""
    places = np.empty(len(is_seen), np.int64)
    count = 0
    for place, number in enumerate(numbers):
        if not is_seen[number]:
            is_seen[number] = True
            places[count] = place
            count += 1
    return places[:count]


def places_among(cells: pl.Series, firsts: pl.Series) -> Indices:
    """For each cell, the place of its value among those of the rows `firsts`, which has one row for each value."""
    numbers = codes(cells)
    places = np.zeros(numbers.max(initial=0) + 1, np.uint32)
    places[numbers[firsts.to_numpy()]] = np.arange(len(firsts))
    return places.take(numbers)


def codes(cells: pl.Series) -> Indices:
    """A whole number for each cell, which is the same for the same text."""
    numbers = cells.to_physical()
    return ((numbers + 1).fill_null(0) if numbers.has_nulls() else numbers).to_numpy()
