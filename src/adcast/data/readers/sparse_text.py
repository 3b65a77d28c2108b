"""libffm (`label field:id:value ...`) and libsvm (`label id:value ...`) files.

Each field becomes a list of ids, `field_3`, and a list of their values, `field_3_weights`.
libsvm has the one field `field_0`.
"""

from collections.abc import Iterator
from pathlib import Path

import polars as pl

from adcast.core.errors import AdcastError, quoted_cell
from adcast.data.chunk import Origin
from adcast.data.readers.text import read_lines

MAX_FIELDS = 2000
_NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"


def read_libffm(path: Path, origin: Origin, encoding: str | None) -> Iterator[pl.DataFrame]:
    return _read(path, origin, encoding, "field:id:value")


def read_libsvm(path: Path, origin: Origin, encoding: str | None) -> Iterator[pl.DataFrame]:
    return _read(path, origin, encoding, "id:value")


def _read(path: Path, origin: Origin, encoding: str | None, shape: str) -> Iterator[pl.DataFrame]:
    origin.sparse = True
    term = r"\d{1,9}:" * (shape.count(":") - 1) + rf"[^\s:]+:{_NUMBER}"
    well_formed = rf"^(?:(?:{_NUMBER}|{term})(?:\s+{term})*)?$"
    seen: set[int] = set()
    for start, lines in read_lines(path, encoding):
        lines = lines.str.replace("#.*", "").str.strip_chars()
        if shape == "id:value":
            lines = lines.str.replace(r"\sqid:\S+", "")
        if len(malformed := (~lines.str.contains(well_formed)).arg_true()):
            line = lines[malformed[0]]
            raise AdcastError(f"{path}, line {start + malformed[0]}: {quoted_cell(line)} is not `label {shape} ...`")
        lines = lines.filter(lines != "")
        terms = _terms(lines)
        seen.update(terms["field"].unique())
        if len(seen) > MAX_FIELDS:
            raise AdcastError(f"{path} has more than {MAX_FIELDS:,} fields, which is the limit")
        yield _fields(lines, terms)


def _terms(lines: pl.Series) -> pl.DataFrame:
    parts = pl.col("term").str.split(":")
    return (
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


def _fields(lines: pl.Series, terms: pl.DataFrame) -> pl.DataFrame:
    columns = [lines.str.extract(r"^([^\s:]+)(?:\s|$)").alias("label")]
    rows = lines.to_frame().with_row_index("row").select("row")
    lists = terms.group_by("field", "row", maintain_order=True).agg("id", "value")
    for (field,), part in sorted(lists.partition_by("field", as_dict=True).items()):
        if len(part) < len(rows):
            part = rows.join(part, on="row", how="left", maintain_order="left")
        columns += [part["id"].alias(f"field_{field}"), part["value"].alias(f"field_{field}_weights")]
    return pl.DataFrame(columns)
