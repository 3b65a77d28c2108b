"""CSV and TSV files, with every cell as text."""

import csv
import io
import itertools
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import polars as pl
import pyarrow as pa
import pyarrow.csv

from adcast.core.errors import AdcastError, quoted
from adcast.core.io.locations import is_remote
from adcast.core.rows import CHUNK_ROWS
from adcast.data.chunk import Origin

_BLOCK_BYTES = 8 << 20  # also the limit on a row
_HEAD_BYTES = 1 << 20
_HEAD_ROWS = 200


def open_bytes(path: Path) -> pa.NativeFile:
    return pa.input_stream(
        path.open("rb") if is_remote(path) else path, compression="gzip" if path.suffix.lower() == ".gz" else None
    )


def head_lines(path: Path) -> list[str]:
    with io.TextIOWrapper(open_bytes(path), encoding="utf-8-sig", newline="") as file:
        return list(itertools.islice(iter(lambda: file.readline(_HEAD_BYTES), ""), _HEAD_ROWS))


def read_lines(path: Path) -> Iterator[tuple[int, pl.Series]]:
    """Chunks of lines, each with the number of its first."""
    with io.TextIOWrapper(open_bytes(path), encoding="utf-8-sig") as file:
        for start in itertools.count(1, CHUNK_ROWS):
            if not (lines := list(itertools.islice(file, CHUNK_ROWS))):
                return
            if max(map(len, lines)) > _BLOCK_BYTES:
                raise _too_long(path)
            yield start, pl.Series("line", lines, pl.String)


def read_delimited(path: Path, origin: Origin) -> Iterator[pl.DataFrame]:
    lines = head_lines(path)
    if not "".join(lines).strip():
        raise AdcastError(f"{path} is empty")
    origin.separator = _sniff_separator(lines)
    names, skipped = _find_header(lines, origin.separator)
    if repeated := [name for name, count in Counter(names).items() if count > 1 and name]:
        raise AdcastError(f"{path} has two columns named {quoted(repeated[0])}; is its header row missing?")
    unique_names = [name or f"column {index + 1}" for index, name in enumerate(names)]
    yield from read_rows(path, origin.separator, unique_names, skipped)


def read_rows(path: Path, separator: str, names: list[str], skipped: int) -> Iterator[pl.DataFrame]:
    misfits = []

    def on_misfit(row: pyarrow.csv.InvalidRow) -> str:
        if not row.text.replace(separator, "").strip():
            return "skip"
        misfits.append(row)
        return "error"

    try:
        yield pl.DataFrame(schema=dict.fromkeys(names, pl.String))
        for batch in pyarrow.csv.open_csv(
            open_bytes(path),
            pyarrow.csv.ReadOptions(column_names=names, skip_rows=skipped, block_size=_BLOCK_BYTES, use_threads=False),
            pyarrow.csv.ParseOptions(delimiter=separator, newlines_in_values=True, invalid_row_handler=on_misfit),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()), null_values=[""], strings_can_be_null=True
            ),
        ):
            yield pl.DataFrame(batch)
    except pa.ArrowInvalid as error:
        if misfits:
            row = misfits[0]
            raise AdcastError(
                f"{path}, line {row.number}: {row.actual_columns} cells where there should be "
                f"{row.expected_columns}: {quoted(row.text)}"
            ) from None
        if "straddl" in str(error):
            raise _too_long(path) from None
        if not str(error).startswith(("Empty CSV file", "Could not skip initial")):  # a header and no rows
            raise


def _too_long(path: Path) -> AdcastError:
    return AdcastError(f"{path} passes the limit on a row, {_BLOCK_BYTES >> 20} MB; is a quote left open?")


def _sniff_separator(lines: list[str]) -> str:
    import duckdb

    filled = list(filter(str.strip, lines))
    table = list(itertools.dropwhile(lambda line: not set(line) & set(",;\t"), filled))
    if len(table) > 1 and all(set(line) & set(",;\t") for line in table):
        lines = table  # a bare title above it would pass for a table of one column
    query = "SELECT Delimiter FROM sniff_csv(?, ignore_errors = true, strict_mode = false)"
    try:
        with duckdb.connect() as connection, tempfile.TemporaryDirectory() as folder:
            (head := Path(folder, "head")).write_bytes("".join(lines).encode())
            return str(connection.execute(query, [str(head)]).fetchall()[0][0])
    except duckdb.Error as error:
        raise csv.Error(error) from error


def _find_header(lines: list[str], separator: str) -> tuple[list[str], int]:
    """The names, and the lines up to and including them. Titles are narrower or emptier than the table."""
    csv.field_size_limit(max(csv.field_size_limit(), _BLOCK_BYTES))
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    rows = [([cell.strip() for cell in row], reader.line_num) for row in reader if "".join(row).strip()]
    if not rows:
        return [], len(lines)
    widths = Counter(len(cells) for cells, _ in reversed(rows))
    width = widths.most_common(1)[0][0]
    used = sum(any(column) for column in zip(*(cells for cells, _ in rows if len(cells) == width), strict=True))

    def could_be_header(cells: list[str]) -> bool:
        named = sum(map(bool, cells))
        # A saved index has no name, so the first cell may be empty.
        return named >= used - (not cells[0]) or (named > 2 and named > 0.75 * used)

    return next((row for row in rows if could_be_header(row[0]) and row[0][0].lower() != "sep="), rows[0])
