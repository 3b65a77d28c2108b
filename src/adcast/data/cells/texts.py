"""Columns of any type as canonical text, and texts as keys."""

import numpy as np
import polars as pl
from xxhash import xxh3_64_intdigest

from adcast.core.arrays import Keys
from adcast.core.keys import canonical
from adcast.data.cells.kernels import UNREAD_KEY, quick_hashes
from adcast.data.cells.per_cell import BadCell, each_cell, each_distinct, mend
from adcast.data.cells.values import NOT_ONE_VALUE, text_of

LARGEST_EXACT_FLOAT = 2**53

# All text that `canonical` would change matches this, so a column skips the call for the rest.
_MAY_CHANGE = (
    r"[^ -~]|^ | $|^-?[0-9]+(\.0+|,0|(\.[0-9]+)?[eE][-+][0-9]+)$|^(True|TRUE|False|FALSE)$"
    r"|^[0-9-]{10}(T| 00:00:00$)|^$"
)


def canonical_texts(cells: pl.Series) -> pl.Series:
    """`canonical` of each cell, with null for a missing one."""
    if cells.dtype.is_nested():
        raise BadCell(NOT_ONE_VALUE, cells.is_not_null().arg_max() or 0)
    if cells.dtype == pl.Object:
        return pl.Series(cells.name, each_cell(cells, lambda cell: text_of(cell) or None), pl.String)
    if cells.dtype.is_float():
        cells = cells.fill_nan(None)
        if ((cells == cells.floor()) & (cells.abs() < LARGEST_EXACT_FLOAT)).all():
            cells = cells.cast(pl.Int64)
    if cells.dtype.is_integer():
        return cells.cast(pl.String)
    if cells.dtype.is_temporal() or cells.dtype == pl.Binary:
        return each_distinct(cells, lambda cell: canonical(cell) or None, pl.String)
    texts = cells.cast(pl.String)
    return mend(texts, texts, texts.str.contains(_MAY_CHANGE), lambda text: canonical(text) or None)


def keys_of(cells: pl.Series) -> Keys:
    """For ids that are also kept and shown as their canonical text. A model's categories go through `Spelling`."""
    return hashed(canonical_texts(cells))


def hashed(texts: pl.Series) -> Keys:
    """`key_of_text` of each."""
    keys = quick_hashes(texts)
    if len(long := np.flatnonzero(keys == UNREAD_KEY)):
        keys[long] = np.fromiter(map(xxh3_64_intdigest, texts.gather(long).cast(pl.Binary).to_list()), np.uint64)
    return keys
