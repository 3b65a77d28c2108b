"""Columns of categories to keys."""

import polars as pl
import polars_hash

from adcast.core.arrays import Keys
from adcast.core.keys import MAY_CHANGE, MISSING, canonical
from adcast.data.cells.per_cell import BadCell, each_cell, each_distinct, mend
from adcast.data.cells.values import NOT_ONE_VALUE, text_of

LARGEST_EXACT_FLOAT = 2**53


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
    return mend(texts, texts, texts.str.contains(MAY_CHANGE + "|^$"), lambda text: canonical(text) or None)


def keys_of(cells: pl.Series) -> Keys:
    return hashed(canonical_texts(cells))


def hashed(texts: pl.Series) -> Keys:
    """The key of each text, just as it is spelled."""
    keys = polars_hash.col("text").nchash.xxh3_64().fill_null(MISSING)
    return texts.to_frame("text").select(keys).to_series().to_numpy(writable=True)
