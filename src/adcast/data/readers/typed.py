"""Parquet and JSON Lines files."""

from collections.abc import Iterator
from pathlib import Path

import polars as pl
import pyarrow.parquet

from adcast.core.io.locations import local_copy
from adcast.core.rows import CHUNK_ROWS
from adcast.data.chunk import Origin


def read_parquet(path: Path, origin: Origin) -> Iterator[pl.DataFrame]:
    with path.open("rb") as file, pyarrow.parquet.ParquetFile(file) as parquet:
        yield pl.DataFrame(parquet.schema_arrow.empty_table())
        yield from map(pl.DataFrame, parquet.iter_batches(CHUNK_ROWS))


def read_json_lines(path: Path, origin: Origin) -> Iterator[pl.DataFrame]:
    origin.omits_empty = True
    with local_copy(path) as local, local.open("rb") as file:
        found = pl.scan_ndjson(file, infer_schema_length=None).collect_schema()
        file.seek(0)
        # As text, a long id survives a neighbour such as 576.0.
        schema = {name: _as_text(dtype) for name, dtype in found.items()}
        yield pl.DataFrame(schema=schema)
        yield from pl.scan_ndjson(file, schema=schema).collect_batches(chunk_size=CHUNK_ROWS)


def _as_text(dtype: pl.DataType) -> pl.DataType:
    if isinstance(dtype, pl.List) and not dtype.inner.is_nested():
        return pl.List(pl.String)
    return dtype if dtype.is_nested() else pl.String()
