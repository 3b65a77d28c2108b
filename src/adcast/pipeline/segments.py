"""Metrics within each value of a column."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from adcast.core.arrays import Indices
from adcast.data.cells.categories import canonical_texts

MOST_SEGMENTS = 50


def segments(cells: pl.Series) -> Iterator[tuple[str, Indices]]:
    """The most frequent values with their rows, and then the rest together."""
    texts = canonical_texts(cells.cast(pl.List(pl.String)).list.join("|") if cells.dtype.is_nested() else cells)
    frame = texts.fill_null("(missing)").to_frame("value").with_row_index("row")
    groups = frame.group_by("value").agg("row").sort(-pl.col("row").list.len().cast(pl.Int64), "value")
    for value, rows in zip(groups["value"].head(MOST_SEGMENTS), groups["row"], strict=False):
        yield value, rows.to_numpy().astype(np.int64)
    if len(groups) > MOST_SEGMENTS:
        rest = groups["row"].slice(MOST_SEGMENTS).explode(empty_as_null=False)
        yield f"({len(groups) - MOST_SEGMENTS:,} other values)", rest.to_numpy().astype(np.int64)
