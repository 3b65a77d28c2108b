"""Columns of text as Polars categoricals. A report repeats few texts many times, so each is worked on once."""

from collections.abc import Callable

import numpy as np
import polars as pl

from adcast.core.arrays import Indices
from adcast.exposure.sources.columns import as_texts

_NO_VALUE = ("-", "--", "\u2014")


def encoded(cells: pl.Series) -> pl.Series:
    """Each cell's canonical text. It is null where a platform writes dashes for no value."""
    texts = (cells if cells.dtype == pl.String else as_texts(cells)).cast(pl.Categorical).rechunk()
    return rewritten(texts, lambda distinct: as_texts(distinct).replace(_NO_VALUE, None))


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
    return cells.to_physical().arg_unique()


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
