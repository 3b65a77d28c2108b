"""Rows that people add to a table: units below its header, and totals at its foot."""

import math
import re

import numpy as np
import polars as pl

from adcast.core.arrays import Doubles
from adcast.core.errors import listing
from adcast.core.findings import warn
from adcast.data.cells.numbers import CURRENCY, decimal_shown, numbers_of
from adcast.data.cells.per_cell import BadCell
from adcast.data.chunk import TOTAL, Chunk
from adcast.data.readers.text import note_once

_UNIT = re.compile(rf"[(\[]?(?:in )?(?:{CURRENCY}|%|#|ms|s|sec|seconds|min|minutes|h|hours|days|years|px|count)[)\]]?")
_NO_UNIT = (None, "", "-", "--")
_ROWS_TO_JUDGE = 100
_TIMES_ANY_ROW = 100
_ROUNDING = 1e-3  # a total may be that of figures with more digits than are shown


def without_units(first: Chunk) -> Chunk:
    """Without the first row, if it has nothing but units such as `$`, each above numbers."""
    if len(first) < 2 or first.frame.width < 2:
        return first
    units = {name: cell for name, cell in first.frame.row(0, named=True).items() if cell not in _NO_UNIT}
    if not units or not all(_UNIT.fullmatch(str(cell).strip()) for cell in units.values()):
        return first
    if any(_numbers(first.frame[name].slice(1, _ROWS_TO_JUDGE)) is None for name in units):
        return first
    warn(f"{first.origin.name}: the first row, with {listing(units.values())}, is taken for units, and left out")
    return first.where(np.arange(len(first)) > 0)


def without_total(last: Chunk, is_whole: bool) -> Chunk:
    """Without the last row, if it is called a total and has the sum of some column. Total is also a brand."""
    if len(last) < 2:
        return last
    is_named = any(isinstance(cell, str) and re.match(TOTAL, cell) for cell in last.frame.row(-1))
    if not (is_named and any(_ends_with_its_sum(cells, is_whole) for cells in last.frame)):
        return last
    note_once(f"{last.origin.name}: the last row has totals, and is left out")
    return last.where(np.arange(len(last)) < len(last) - 1)


def _ends_with_its_sum(cells: pl.Series, is_whole: bool) -> bool:
    """The sum of a file of several chunks is not at hand, but is beyond that of its last chunk."""
    if (numbers := _numbers(cells)) is None:
        return False
    above = np.nan_to_num(numbers[:-1])
    if not is_whole:
        return bool(above.any() and numbers[-1] > max(above.sum(), _TIMES_ANY_ROW * above.max()))
    is_beyond_each = np.count_nonzero(above) > 1 and numbers[-1] > above.max()
    return bool(is_beyond_each) and math.isclose(numbers[-1], above.sum(), rel_tol=_ROUNDING)


def _numbers(cells: pl.Series) -> Doubles | None:
    """None unless it is a column of numbers."""
    try:
        numbers = numbers_of(cells, decimal_shown(cells) or ".")
    except BadCell:
        return None
    return None if np.isnan(numbers).all() else numbers
