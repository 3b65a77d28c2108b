"""libffm (`label field:id:value ...`) and libsvm (`label id:value ...`) files.

Each field becomes a list of ids, `field_3`, and a list of their values, `field_3_weights`.
libsvm has the one field `field_0`.
"""

from collections.abc import Iterator
from pathlib import Path

import polars as pl

from adcast.core.errors import AdcastError, quoted
from adcast.data.chunk import Origin
from adcast.data.readers.delimited import read_lines

MAX_FIELDS = 2000
_NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"


def read_libffm(path: Path, origin: Origin) -> Iterator[pl.DataFrame]:
    return _read(path, origin, "field:id:value")


def read_libsvm(path: Path, origin: Origin) -> Iterator[pl.DataFrame]:
    return _read(path, origin, "id:value")


def _read(path: Path, origin: Origin, shape: str) -> Iterator[pl.DataFrame]:
    origin.sparse = True
    term = r"\d{1,9}:" * (shape.count(":") - 1) + rf"[^\s:]+:{_NUMBER}"
    well_formed = rf"^(?:(?:{_NUMBER}|{term})(?:\s+{term})*)?$"
    for start, lines in read_lines(path):
        lines = lines.str.replace("#.*", "").str.strip_chars()
        if shape == "id:value":
            lines = lines.str.replace(r"\sqid:\S+", "")
        if len(malformed := (~lines.str.contains(well_formed)).arg_true()):
            line = lines[malformed[0]]
            raise AdcastError(f"{path}, line {start + malformed[0]}: {quoted(line)} is not `label {shape} ...`")
        yield _fields(lines.filter(lines != ""), path)


def _fields(lines: pl.Series, path: Path) -> pl.DataFrame:
    parts = pl.col("term").str.split(":")
    terms = (
        lines.str.extract_all(r"\S+:\S+")
        .to_frame("term")
        .with_row_index("row")
        .explode("term", empty_as_null=False)
        .select("row", parts=parts)
        .select(
            "row",
            field=pl.col("parts").list.get(-3, null_on_oob=True).cast(pl.Int64).fill_null(0),
            id=pl.col("parts").list.get(-2),
            value=pl.col("parts").list.get(-1).cast(pl.Float64),
        )
    )
    if terms["field"].n_unique() > MAX_FIELDS:
        raise AdcastError(f"{path} has more than {MAX_FIELDS:,} fields, which is the limit")
    frame = lines.str.extract(r"^([^\s:]+)(?:\s|$)").to_frame("label").with_row_index("row")
    for (field,), part in sorted(terms.partition_by("field", as_dict=True).items()):
        lists = part.group_by("row", maintain_order=True).agg(
            pl.col("id").alias(f"field_{field}"), pl.col("value").alias(f"field_{field}_weights")
        )
        frame = frame.join(lists, on="row", how="left", maintain_order="left")
    return frame.drop("row")
