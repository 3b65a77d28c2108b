"""Writing tables, chunk by chunk and atomically."""

import gzip
import json
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any, Literal

import polars as pl
import pyarrow as pa

from adcast.core.errors import AdcastError, quoted
from adcast.core.io.files import replacing
from adcast.core.keys import canonical
from adcast.data.formats import extension
from adcast.data.formula_injection import guarded
from adcast.data.readers.archives import CODECS, unpacked_name

_SEPARATORS = {".csv": ",", ".tsv": "\t"}


def check_table_name(path: Path) -> None:
    if extension(path) not in (*_SEPARATORS, ".jsonl", ".parquet"):
        raise AdcastError(f"cannot tell what to write to {path}: end its name with .csv, .tsv, .jsonl or .parquet")


def write_table(frames: Iterable[pl.DataFrame], path: Path) -> None:
    """The type and the compression follow the extension. There must be at least one frame."""
    check_table_name(path)
    with replacing(path) as draft, draft.open("wb") as raw, _packing(raw, path) as file:
        if extension(path) == ".parquet":
            _write_parquet(frames, file)
        else:
            for number, frame in enumerate(frames):
                file.write(_as_text(frame, extension(path), header=number == 0).encode())


@contextmanager
def _packing(raw: IO[bytes], path: Path) -> Iterator[Any]:
    """A stream that compresses as the path's name says. No time is recorded, so equal rows give equal bytes."""
    suffix = path.suffix.lower()
    if suffix == ".zip":
        member = zipfile.ZipInfo(unpacked_name(path))
        member.compress_type = zipfile.ZIP_DEFLATED
        with zipfile.ZipFile(raw, "w") as archive, archive.open(member, "w", force_zip64=True) as stream:
            yield stream
    elif suffix == ".gz":  # Arrow offers only the slowest level
        with gzip.GzipFile("", "wb", compresslevel=3, fileobj=raw, mtime=0) as stream:
            yield stream
    elif suffix in CODECS:
        with pa.CompressedOutputStream(raw, CODECS[suffix]) as stream:
            yield stream
    else:
        yield raw


def _write_parquet(frames: Iterable[pl.DataFrame], file: IO[bytes]) -> None:
    import pyarrow.parquet  # slow to import, and scoring a dict writes no file

    rest = iter(frames)
    first = next(rest)
    with pyarrow.parquet.ParquetWriter(file, first.to_arrow().schema) as writer:
        writer.write_table(first.to_arrow())
        for frame in rest:
            writer.write_table(
                pl.DataFrame([_as_type(frame[name], first[name].dtype) for name in first.columns]).to_arrow()
            )


def _as_type(cells: pl.Series, dtype: pl.DataType) -> pl.Series:
    """The cells in the type that the file already has, provided that no value changes."""
    if cells.dtype == dtype:
        return cells
    with suppress(pl.exceptions.PolarsError):
        cast = cells.cast(dtype)
        if dtype == pl.String or cast.cast(cells.dtype).equals(cells):
            return cast
    raise AdcastError(f"the kept column {quoted(cells.name)} changes its type between files; write CSV instead")


def _as_text(frame: pl.DataFrame, kind: str, header: bool) -> str:
    frame = pl.DataFrame([_writable(cells) for cells in frame])
    if kind == ".jsonl":
        return frame.write_ndjson()
    flat = pl.DataFrame([guarded(_joined(cells)) for cells in frame])
    flat.columns = guarded(pl.Series(frame.columns)).to_list()
    return flat.write_csv(separator=_SEPARATORS[kind], include_header=header, quote_style=_quoting(flat))


def _quoting(flat: pl.DataFrame) -> Literal["always", "necessary"]:
    """Every cell is quoted where a reader could otherwise lose a row or split it."""
    texts = [pl.Series(flat.columns), *(cells for cells in flat if cells.dtype == pl.String)]
    # With one column, a missing value would be a blank line, and a mark in the values would pass for the separator.
    risky = r"[\r\n,;|\t]" if flat.width == 1 else r"[\r\n]"
    blank_lines = flat.width == 1 and flat.to_series().has_nulls()
    return "always" if blank_lines or any(cells.str.contains(risky).any() for cells in texts) else "necessary"


def _writable(cells: pl.Series) -> pl.Series:
    """Types that Polars cannot write as text become their text."""
    if cells.dtype == pl.Binary:
        return pl.Series(cells.name, [canonical(cell) or None for cell in cells], pl.String)
    if cells.dtype == pl.Duration:
        return cells.dt.total_seconds(fractional=True)
    return cells


def _joined(cells: pl.Series) -> pl.Series:
    if isinstance(cells.dtype, pl.Struct):
        return cells.struct.json_encode()
    if not cells.dtype.is_nested():
        return cells
    try:
        lists = cells.cast(pl.List(pl.String))
    except pl.exceptions.PolarsError:
        raise AdcastError(f"column {quoted(cells.name)} is nested too deeply for CSV; write Parquet instead") from None
    # A list with a | inside a value is written as JSON, which is read back whole.
    has_mark = lists.list.eval(pl.element().str.contains("|", literal=True)).list.any().fill_null(False)
    places = has_mark.arg_true()
    texts = lists.list.join("|")
    if len(places):
        texts.scatter(places, [json.dumps(items, ensure_ascii=False) for items in lists[places].to_list()])
    return texts
