"""Parquet and JSON Lines files."""

from collections.abc import Iterator
from pathlib import Path

import polars as pl

from adcast.core.rows import CHUNK_ROWS
from adcast.data.chunk import Origin


def read_parquet(path: Path, origin: Origin) -> Iterator[pl.DataFrame]:
    yield from _batches(pl.scan_parquet(path, glob=False, hive_partitioning=False))


def read_json_lines(path: Path, origin: Origin) -> Iterator[pl.DataFrame]:
    origin.omits_empty = True
    with path.open("rb") as file:
        found = pl.scan_ndjson(file, infer_schema_length=None).collect_schema()
        file.seek(0)
        # As text, a long id survives a neighbour such as 576.0.
        schema = {name: _as_text(dtype) for name, dtype in found.items()}
        yield from _batches(pl.scan_ndjson(file, schema=schema))


def _as_text(dtype: pl.DataType) -> pl.DataType:
    if isinstance(dtype, pl.List) and not dtype.inner.is_nested():
        return pl.List(pl.String)
    return dtype if dtype.is_nested() else pl.String()


def _batches(scan: pl.LazyFrame) -> Iterator[pl.DataFrame]:
    yield scan.clear().collect()
    yield from scan.collect_batches(chunk_size=CHUNK_ROWS)
