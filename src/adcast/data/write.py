"""Writing tables, chunk by chunk and atomically."""

import gzip
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import IO, Any

import polars as pl
import pyarrow.parquet

from adcast.core.errors import AdcastError
from adcast.core.io.files import replacing
from adcast.data.formats import extension

_SEPARATORS = {".csv": ",", ".tsv": "\t"}
# What a spreadsheet would run. Negative numbers and ids such as -aB3 are left as they are.
_FORMULA = r"^(\s*(?:=|[-+@].*[-+*/^&(|!]))"
_EXPONENT = r"^[-+][0-9.]+[eE][-+][0-9]+$"


def check_table_name(path: Path) -> None:
    if extension(path) not in (*_SEPARATORS, ".jsonl", ".parquet"):
        raise AdcastError(f"cannot tell what to write to {path}: end its name with .csv, .tsv, .jsonl or .parquet")


def write_table(frames: Iterable[pl.DataFrame], path: Path) -> None:
    """The type follows the extension. There must be at least one frame."""
    check_table_name(path)
    with replacing(path) as draft, ExitStack() as stack:
        file: Any = stack.enter_context(draft.open("wb"))
        if path.suffix.lower() == ".gz":
            file = stack.enter_context(gzip.GzipFile("", "wb", compresslevel=3, fileobj=file, mtime=0))
        if extension(path) == ".parquet":
            _write_parquet(frames, file)
        else:
            for number, frame in enumerate(frames):
                file.write(_as_text(frame, extension(path), header=number == 0).encode())


def _write_parquet(frames: Iterable[pl.DataFrame], file: IO[bytes]) -> None:
    rest = iter(frames)
    first = next(rest)
    with pyarrow.parquet.ParquetWriter(file, first.to_arrow().schema) as writer:
        writer.write_table(first.to_arrow())
        for frame in rest:
            try:
                writer.write_table(frame.cast(first.schema).to_arrow())
            except pl.exceptions.PolarsError:
                raise AdcastError("a kept column changes its type between files; write CSV instead") from None


def _as_text(frame: pl.DataFrame, kind: str, header: bool) -> str:
    if kind == ".jsonl":
        return frame.write_ndjson()
    flat = pl.DataFrame([_inert(_joined(cells)) for cells in frame])
    names = _inert(pl.Series(frame.columns)).to_list()
    return flat.rename(dict(zip(frame.columns, names, strict=True))).write_csv(
        separator=_SEPARATORS[kind], include_header=header
    )


def _joined(cells: pl.Series) -> pl.Series:
    if isinstance(cells.dtype, pl.Struct):
        return cells.struct.json_encode()
    return cells.cast(pl.List(pl.String)).list.join("|") if cells.dtype.is_nested() else cells


def _inert(cells: pl.Series) -> pl.Series:
    if cells.dtype not in (pl.String, pl.Categorical, pl.Enum):
        return cells
    texts = cells.cast(pl.String)
    return texts.zip_with(texts.str.contains(_EXPONENT), texts.str.replace(_FORMULA, "'$1"))
