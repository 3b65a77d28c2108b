"""Columns of categories to keys."""

import polars as pl
import polars_hash

from adcast.core.arrays import Keys
from adcast.core.keys import MAY_CHANGE, MISSING, canonical
from adcast.data.cells.leftovers import BadCell, mend

LARGEST_EXACT_FLOAT = 2**53


def canonical_texts(cells: pl.Series) -> pl.Series:
    """`canonical` of each cell, with null for a missing one."""
    if cells.dtype.is_nested():
        raise BadCell("it holds a list or a record where one value is expected")
    if cells.dtype.is_float():
        cells = cells.fill_nan(None)
        if ((cells == cells.floor()) & (cells.abs() < LARGEST_EXACT_FLOAT)).all():
            cells = cells.cast(pl.Int64)
    if cells.dtype.is_integer():
        return cells.cast(pl.String)
    if cells.dtype.is_temporal() or cells.dtype == pl.Binary:
        blank = pl.repeat(None, len(cells), dtype=pl.String, eager=True)
        return mend(blank, cells, cells.is_not_null(), lambda cell: canonical(cell) or None)
    texts = cells.cast(pl.String)
    return mend(texts, texts, texts.str.contains(MAY_CHANGE + "|^$"), lambda text: canonical(text) or None)


def keys_of(cells: pl.Series) -> Keys:
    hashed = polars_hash.col("text").nchash.xxh3_64().fill_null(MISSING)
    return canonical_texts(cells).to_frame("text").select(hashed).to_series().to_numpy(writable=True)
