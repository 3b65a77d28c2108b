"""Cells that hold a fixed count of numbers, as embeddings do."""

import math
import re
from contextlib import suppress
from typing import Any

import numpy as np
import polars as pl

from adcast.core.arrays import Doubles
from adcast.core.errors import quoted_cell
from adcast.data.cells.numbers import MISSING_WORDS, number_of
from adcast.data.cells.per_cell import BadCell, each_cell
from adcast.data.cells.typed import plain_cells
from adcast.data.cells.values import is_list, plain_value, text_of

# What NumPy, PyTorch, Spark and databases write around the numbers.
_WRAPPING = r"np\.float\d+|array|tensor|DenseVector|dtype=[\w.]+|device='[\w:]+'|[\[\](){}'\"]"
_WRAPPERS = re.compile(_WRAPPING)
_ITEM = r"[^\s,;|]+"
_ITEMS = re.compile(_ITEM)
_DECIMAL_COMMAS = r"\s*-?\d+(?:,\d+)?(?:[eE][-+]?\d+)?(?:(?:\s*[;|]\s*|\s+)-?\d+(?:,\d+)?(?:[eE][-+]?\d+)?)+\s*"
_WITH_DECIMAL_COMMAS = re.compile(_DECIMAL_COMMAS)


def numbers_in(cell: Any) -> list[float]:
    """Of a list, an array or text. A missing cell has none."""
    if type(cell) is not str and is_list(cell):
        with suppress(TypeError, ValueError, OverflowError):
            numbers = np.asarray(cell, np.float64)
            if numbers.size == max(numbers.shape):  # a batch of one is a vector too
                return numbers.ravel().tolist()
        return [number_of(item) for item in cell]
    text = _WRAPPERS.sub(" ", cell if type(cell) is str else text_of(plain_value(cell)))
    if text.strip().lower() in MISSING_WORDS:
        return []
    items = _ITEMS.findall(text.replace(",", ".") if _WITH_DECIMAL_COMMAS.fullmatch(text) else text)
    try:
        return [math.nan if item.lower() in MISSING_WORDS else float(item) for item in items]
    except ValueError:
        if "..." in items:
            raise BadCell("its numbers were cut short with ... when it was written; save it as a list") from None
        raise BadCell(f"{quoted_cell(cell)} is not a list of numbers") from None


def vector_of(cell: Any, width: int) -> list[float]:
    """All NaN for a missing cell."""
    numbers = numbers_in(cell) or [math.nan] * width
    if len(numbers) != width:
        raise BadCell(f"it holds {len(numbers):,} numbers, and the column's other cells hold {width:,}")
    return numbers


def vectors_of(cells: pl.Series, width: int) -> Doubles:
    """(rows, width)"""
    if isinstance(cells.dtype, pl.BaseExtension):
        cells = plain_cells(cells)
    matrix = np.full((len(cells), width), np.nan)
    unread = cells.is_not_null().to_numpy(writable=True)
    if (lists := _quick_lists(cells)) is not None:
        fits = (lists.list.len() == width).fill_null(False).to_numpy(writable=True)
        items = lists.filter(fits).explode(empty_as_null=False).cast(pl.Float64, strict=False)
        matrix[fits] = items.to_numpy().reshape(-1, width)
        unread &= np.isnan(matrix).any(axis=1)
    if len(rows := np.flatnonzero(unread)):
        try:
            matrix[rows] = each_cell(cells.gather(rows).to_list(), lambda cell: vector_of(cell, width))
        except BadCell as error:
            error.index = int(rows[error.index])
            raise
    return matrix


def _quick_lists(cells: pl.Series) -> pl.Series | None:
    """The items of the cells that need no care."""
    if isinstance(cells.dtype, pl.List | pl.Array) and not cells.dtype.inner.is_nested():
        return cells.arr.to_list() if isinstance(cells.dtype, pl.Array) else cells
    if cells.dtype != pl.String:
        return None
    texts = cells.str.replace_all(_WRAPPING, " ")
    has_decimal_commas = texts.str.contains(f"^{_DECIMAL_COMMAS}$") & texts.str.contains(",", literal=True)
    return texts.set(has_decimal_commas.fill_null(False), None).str.extract_all(_ITEM)
