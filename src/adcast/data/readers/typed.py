"""Parquet and JSON files."""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl
import pyarrow as pa

from adcast.core.errors import AdcastError, quoted_cell
from adcast.core.io.locations import copied, is_remote, opened
from adcast.core.rows import CHUNK_ROWS
from adcast.data.cells.sizes import MAX_ROW_BYTES, check_width, too_long
from adcast.data.chunk import Origin
from adcast.data.frames import series_of
from adcast.data.readers.archives import is_packed, unpacked
from adcast.data.readers.text import blocks, utf8_pieces

_SURVEY_BYTES = 1 << 17  # few enough to stop soon after the limit on columns: Polars takes keys times lines
_FRAME_BYTES = 1 << 22
_PARQUET_MARK = b"PAR1"
_WRAPPING_KEYS = ("data", "results", "rows", "list", "records", "elements")
_WRAPPER = re.compile(rb'"(?:%b)"\s*:\s*\[\s*\{' % "|".join(_WRAPPING_KEYS).encode())
_NOT_A_RECORD = re.compile(rb"\n[ \t]*[^{\s]")


def is_parquet(path: Path) -> bool:
    with unpacked(path) as file:
        start = file.read(len(_PARQUET_MARK) + 1)
    return start.startswith(_PARQUET_MARK) and start[-1:] < b" " and not start[-1:].isspace()  # not a column's name


def read_parquet(path: Path, origin: Origin, encoding: str | None) -> Iterator[pl.DataFrame]:
    import pyarrow.parquet  # slow to import, and scoring a dict needs no reader

    with ExitStack() as stack:
        stored = path
        if is_packed(path):  # Parquet is read from its end
            stored = stack.enter_context(copied(stack.enter_context(unpacked(path))))
        file = opened(stored) if is_remote(stored) else pa.OSFile(str(stored))
        parquet = pyarrow.parquet.ParquetFile(stack.enter_context(file))
        check_width(path, len(parquet.schema_arrow))
        yield _frame(parquet.schema_arrow.empty_table())
        yield from map(_frame, parquet.iter_batches(CHUNK_ROWS))


def _frame(rows: pa.Table | pa.RecordBatch) -> pl.DataFrame:
    return pl.DataFrame(list(map(series_of, rows.column_names, rows.columns)))


def read_json(path: Path, origin: Origin, encoding: str | None) -> Iterator[pl.DataFrame]:
    """An array of records, alone or in an object as APIs return it, or else a record on each line."""
    origin.omits_empty = True
    origin.numbers_as_text = True
    start = next(filter(None, map(bytes.lstrip, utf8_pieces(path, encoding))), b"")
    if not start:
        raise AdcastError(f"{path} is empty")
    array = _array_in(path, start, encoding)
    is_array = array is not None
    records: Callable[[], Iterator[bytes]]  # blocks of lines: once to find every key, and once for the values
    records = partial(_lines, path, encoding) if array is None else partial(iter, _array_as_lines(path, array))
    try:
        schema = _schema(path, records())
    except pl.exceptions.ComputeError:
        if is_array:
            raise
        records = partial(_rewritten_lines, path, encoding)
        schema = _schema(path, records())
    yield pl.DataFrame(schema=schema)
    for lines in _slices(records(), _FRAME_BYTES):
        yield pl.read_ndjson(lines, schema=schema)


def _schema(path: Path, records: Iterator[bytes]) -> dict[str, pl.DataType]:
    """Every key in these blocks of lines. Values are read as text, so a long id survives a neighbour such as 576.0."""
    found: dict[str, pl.DataType] = {}
    for lines in _slices(records, _SURVEY_BYTES):
        keys = pl.scan_ndjson(lines, infer_schema_length=None).collect_schema()
        if changed := {name: dtype for name, dtype in keys.items() if found.get(name) != dtype}:
            check_width(path, len(found.keys() | changed.keys()))
            known = pl.DataFrame(schema={name: found[name] for name in changed if name in found})
            found |= pl.concat([known, pl.DataFrame(schema=changed)], how="diagonal_relaxed").schema
    return {name: _as_text(dtype) for name, dtype in found.items()}


def _slices(texts: Iterator[bytes], size: int) -> Iterator[bytes]:
    """Runs of whole lines of about this size, but for those that are blank."""
    for text in texts:
        start = 0
        while start < len(text):
            end = text.find(b"\n", start + size) + 1 or len(text)
            if not (lines := text[start:end]).isspace():
                yield lines
            start = end


def _lines(path: Path, encoding: str | None) -> Iterator[bytes]:
    for line, block in blocks(path, encoding):
        if other := _NOT_A_RECORD.search(b"\n" + block):
            number = line + block.count(b"\n", 0, other.start())
            text = block[other.start() :].splitlines()[0].decode()
            raise AdcastError(
                f"{path}, line {number}: {quoted_cell(text)} is not a record; "
                "JSON has to be an array of records, or have one on each line"
            )
        yield block


def _rewritten_lines(path: Path, encoding: str | None) -> Iterator[bytes]:
    """Through Python's parser, which is slower, but takes the NaN that Python writes and can name a bad line."""
    for first, block in blocks(path, encoding):
        lines = enumerate(block.splitlines(), first)
        yield b"\n".join(_dumped(_loaded(path, number, line)) for number, line in lines if line.strip())


def _loaded(path: Path, line: int, text: bytes) -> Any:
    try:
        return json.loads(text, parse_constant=lambda _: None)
    except json.JSONDecodeError as error:
        raise AdcastError(f"{path}, line {line + error.lineno - 1}: this is not valid JSON: {error.msg}") from None
    except ValueError:
        raise AdcastError(f"{path} has a number with too many digits") from None


def _dumped(record: Any) -> bytes:
    return json.dumps(record, ensure_ascii=False, separators=(",", ":")).encode()


def _array_in(path: Path, start: bytes, encoding: str | None) -> list[Any] | None:
    """The records of a file that is one JSON value. `start` is its first piece of text."""
    if start.startswith(b"["):
        return _loaded(path, 1, b"".join(utf8_pieces(path, encoding)))
    first_line, _, rest = start.partition(b"\n")
    if (first_line.rstrip().endswith(b"}") and rest.strip()) or not _WRAPPER.search(start):
        return None
    try:
        found = json.loads(b"".join(utf8_pieces(path, encoding)), parse_constant=lambda _: None)
    except ValueError:
        return None  # reading it by lines will name the fault
    while isinstance(found, dict):
        found = next((found[key] for key in _WRAPPING_KEYS if key in found), None)
    return found if isinstance(found, list) and found and isinstance(found[0], dict) else None


def _array_as_lines(path: Path, records: list[Any]) -> list[bytes]:
    lines = list(map(_dumped, records))
    for number, line in enumerate(lines, 1):
        if not line.startswith(b"{"):
            raise AdcastError(f"{path}, row {number}: {quoted_cell(line.decode())} is not a record with named values")
        if len(line) > MAX_ROW_BYTES:
            raise too_long(path, f"row {number}")
    check_width(path, len(set().union(*records)))
    return [b"\n".join(lines[start : start + CHUNK_ROWS]) for start in range(0, len(lines), CHUNK_ROWS)]


def _as_text(dtype: pl.DataType) -> pl.DataType:
    if isinstance(dtype, pl.List) and not dtype.inner.is_nested():
        return pl.List(pl.String)
    return dtype if dtype.is_nested() else pl.String()
