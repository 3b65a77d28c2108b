"""The values that many rows share, as text. They are all that a model keeps of its categories besides hashes."""

from collections import Counter
from collections.abc import Sequence

import polars as pl

from adcast.core.schema import Column, Schema
from adcast.data.cells.lists import flat, lists_of
from adcast.data.cells.spelling import as_first_written
from adcast.data.cells.typed import plain_cells
from adcast.data.chunk import Chunk

_ROWS = 4000
_MOST_COLUMNS = 200
_MOST_VALUES = 50
_MOST_ITEMS = 10  # that are looked at in each list
_LONGEST = 100  # characters
# A value that names one person is hardly ever this common.
_FEWEST_ROWS, _LEAST_SHARE = 10, 0.005


def common_values(sample: Sequence[Chunk], schema: Schema) -> dict[str, list[str]]:
    """For each category or list, the commonest first. For each time, one as it was written."""
    chunk = sample[0]
    chunk = Chunk(chunk.frame.gather_every(-(-len(chunk) // _ROWS)), chunk.origin, chunk.row_numbers)
    fewest = max(_FEWEST_ROWS, _LEAST_SHARE * len(chunk.frame))
    found = {}
    for column in (schema[name] for name in schema.layout.names[:_MOST_COLUMNS]):
        if column.kind != "number" and column.name != schema.user and (cells := chunk.raw(column.name)) is not None:
            texts = as_first_written(_values(cells, column)).drop_nulls().to_list()
            common = [text for text, count in Counter(texts).most_common(_MOST_VALUES) if count >= fewest]
            short = [text for text in common if len(text) <= _LONGEST]
            found[column.name] = texts[-1:] if column.kind == "time" else short
    return found


def _values(cells: pl.Series, column: Column) -> pl.Series:
    if column.kind != "list":
        return plain_cells(cells)
    lists = lists_of(plain_cells(cells, column.separators), column.separators, quotes=True)
    return flat(lists.list.head(_MOST_ITEMS).list.unique(maintain_order=True))
