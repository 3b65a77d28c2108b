"""The values of a mix in the events' own words. A mix holds only their keys."""

from collections.abc import Collection

import numpy as np
import polars as pl

from adcast.core.schema import Schema
from adcast.data.cells.lists import flat, lists_of
from adcast.data.cells.rules import spelling_of
from adcast.data.cells.spelling import as_first_written
from adcast.data.cells.typed import plain_cells
from adcast.data.chunk import Chunk
from adcast.data.events.summary import mix_keys
from adcast.data.source import Source


def names_of(keys: Collection[int], column: str, schema: Schema, sources: list[Source]) -> dict[int, str]:
    """For these keys of a column's mix. `sources` are the events and their side tables, read as far as is needed."""
    names: dict[int, str] = {}
    for source in sources:
        for chunk in source:
            if len(names) == len(keys) or chunk.raw(column) is None:
                break
            values = _values(chunk, column, schema)
            own_keys = mix_keys(spelling_of(schema[column], schema.conventions).keys(values))
            wanted = np.flatnonzero(np.isin(own_keys, np.array(list(keys), np.uint64)))
            names = dict(zip(own_keys[wanted].tolist(), as_first_written(values.gather(wanted)), strict=True)) | names
    return names


def _values(chunk: Chunk, column: str, schema: Schema) -> pl.Series:
    cells = chunk.raw(column)
    assert cells is not None
    if schema[column].kind != "list":
        return plain_cells(cells).unique(maintain_order=True)
    separators = schema[column].separators
    return flat(lists_of(plain_cells(cells, separators), separators, quotes=True)).unique(maintain_order=True)
