"""Which columns hold a vector in each cell, such as an embedding. Each component becomes a column of numbers."""

from collections import Counter
from dataclasses import replace

import numpy as np
import polars as pl

from adcast.core.arrays import Doubles
from adcast.core.errors import AdcastError, quoted
from adcast.core.names import words_of
from adcast.core.schema import Column, Component
from adcast.data.cells.per_cell import BadCell
from adcast.data.cells.sizes import check_width
from adcast.data.cells.typed import plain_cells
from adcast.data.cells.vectors import numbers_in

VECTOR = "vector"  # the kind by which a user declares one

_VECTOR_WORDS = {"emb", "embed", "embedding", "embeddings", "vec", "vector", "vectors", "latent", "onehot", "multihot"}
_PROBES = 200
_MOSTLY = 0.9  # parsing will name a row that is not like the rest
_SMALL = 128  # quantised components lie within this of zero


def components(column: Column, cells: pl.Series, is_declared: bool) -> list[Column]:
    """A column for each component, or none if the cells are no vectors."""
    filled = cells.drop_nulls()
    if isinstance(cells.dtype, pl.BaseExtension):
        filled = plain_cells(filled)
    if not is_declared and column.kind != "list" and not any(len(_numbers(cell) or ()) > 1 for cell in filled.head(5)):
        return []
    probes = [_numbers(cell) for cell in filled.gather_every(len(filled) // _PROBES + 1).to_list()]
    probes = [numbers for numbers in probes if numbers != []]
    widths = Counter(len(numbers) for numbers in probes if numbers)
    if not widths:
        if is_declared:
            raise AdcastError(f"column {quoted(column.name)} cannot be a vector, since it holds no lists of numbers")
        return []
    width, count = widths.most_common(1)[0]
    matrix = np.array([numbers for numbers in probes if numbers and len(numbers) == width])
    if not (is_declared or (width > 1 and count >= _MOSTLY * len(probes) and _are_amounts(column.name, matrix))):
        return []
    check_width(f"the vector {quoted(column.name)}", width)
    like = replace(column, kind="number", dropped=None, separators="", bits=32)
    return [
        replace(like, name=f"{column.name}[{place}]", component=Component(column.name, place, width))
        for place in range(width)
    ]


def _numbers(cell: object) -> list[float] | None:
    if isinstance(cell, str) and cell[:1] + cell[-1:] in ("(]", "[)"):  # an interval
        return None
    try:
        return numbers_in(cell)
    except BadCell:
        return None


def _are_amounts(name: str, matrix: Doubles) -> bool:
    """Whole numbers are ids, as in a padded history, unless they are all 0 or 1, small and signed, or named so."""
    values = matrix[np.isfinite(matrix)]
    if not len(values):
        return False
    if (values % 1).any() or _VECTOR_WORDS.intersection(words_of(name)):
        return True
    is_signed = len(np.unique(values[values < 0])) > 2 and np.abs(values).max() <= _SMALL
    return bool(is_signed or (matrix.shape[1] > 2 and np.isin(values, (0, 1)).all()))
