"""The rows of CSV and TSV files, once their separator and their columns are known."""

import codecs
import csv
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.csv

from adcast.core.arrays import Array, Indices
from adcast.core.compute import threads
from adcast.core.compute.kernel import kernel
from adcast.core.errors import AdcastError, quoted_cell
from adcast.core.findings import warn
from adcast.data.cells.sizes import MAX_ROW_BYTES
from adcast.data.formula_injection import unguarded
from adcast.data.readers.quotes import refuse_stray_quotes, whole_rows, without_spaces_before_quotes
from adcast.data.readers.text import blocks, count_lines

_MOST_FOOTER_LINES = 6
_MOST_LINES_OF_SETTINGS, _FEWEST_COLUMNS_ABOVE_SETTINGS = 60, 4
_MAY_BE_GUARDED = re.compile(rb"'[^0-9A-Za-z]")


def allow_long_cells() -> None:
    csv.field_size_limit(max(csv.field_size_limit(), 2 * MAX_ROW_BYTES))


def read_rows(
    path: Path, separator: str, names: list[str], encoding: str | None, header: bytes = b""
) -> Iterator[pl.DataFrame]:
    """The rows that follow `header`, which is the text that the file starts with."""
    yield pl.DataFrame(schema=dict.fromkeys(names, pl.String))
    table = _Table(path, separator, names)
    found = blocks(path, encoding, lambda text: whole_rows(text, separator), header)
    if len(names) == 1:
        yield from table.single_column(found)
    else:
        yield from threads.ahead(lambda numbered: table.frame(*numbered), found)


@dataclass(frozen=True)
class _Table:
    path: Path
    separator: str
    names: list[str]

    def frame(self, line: int, block: bytes) -> pl.DataFrame:
        """The rows of a block that starts at this line."""
        frame = self._split(block) if self._is_bare(block) else self._checked(line, block)
        if b"'" in block and _MAY_BE_GUARDED.search(block):
            return pl.DataFrame([unguarded(cells) for cells in frame])
        return frame

    def _is_bare(self, block: bytes) -> bool:
        """Whether each line is a row and each separator divides two cells, so that there is nothing to get wrong."""
        if len(self.names) == 1 or b'"' in block or block.startswith(codecs.BOM_UTF8) or not block.endswith(b"\n"):
            return False
        if b"\r" in block and block.count(b"\r") != block.count(b"\r\n"):
            return False
        text = np.frombuffer(block, np.uint8)
        return _each_line_has(text, np.flatnonzero(text == ord("\n")), ord(self.separator), len(self.names) - 1)

    def _split(self, block: bytes) -> pl.DataFrame:
        """Polars is twice as quick as Arrow, but it pads a short row in silence, so it gets only bare blocks."""
        schema = dict.fromkeys(self.names, pl.String)
        return pl.read_csv(block, has_header=False, separator=self.separator, quote_char=None, schema=schema)

    def _checked(self, line: int, block: bytes) -> pl.DataFrame:
        if b'"' in block:
            block = without_spaces_before_quotes(block, self.separator)
        try:
            frame = self._parsed(block)
        except pa.ArrowInvalid:
            refuse_stray_quotes(self.path, line, block, self.separator, len(self.names))
            return self._parsed(self._without_empty_misfits(line, block))
        if b'"' in block and len(frame) < count_lines(block) + (not block.endswith((b"\n", b"\r"))):
            refuse_stray_quotes(self.path, line, block, self.separator, len(self.names))
        return frame

    def single_column(self, found: Iterator[tuple[int, bytes]]) -> Iterator[pl.DataFrame]:
        """Here a blank line is how most programs write a missing value, so it is a row, unless it ends the file."""
        held = b""
        blanks = 0
        for line, block in found:
            filled = block.rstrip(b"\r\n")
            if not filled:
                held = b"\n" * (len(held) + count_lines(block))
                continue
            frame = self.frame(line - len(held), held + filled)
            if frame.to_series().has_nulls():
                blanks += (held + filled).splitlines().count(b"")
            held = b"\n" * (count_lines(block[len(filled) :]) - 1)
            yield frame
        if blanks:
            warn(f"{self.path} has one column, so its {blanks:,} blank lines are rows with no value")
        if held:
            warn(f"{self.path} has one column, and the {len(held):,} blank lines at its end are not taken for rows")

    def _parsed(self, block: bytes) -> pl.DataFrame:
        # Arrow gets no Python object, not even bytes. Its threads may release one while Python exits, which aborts.
        own = pa.BufferOutputStream()
        own.write(block or b"\n")
        table = pyarrow.csv.read_csv(
            pa.BufferReader(own.getvalue()),
            pyarrow.csv.ReadOptions(column_names=self.names, block_size=len(block) + 2, use_threads=False),
            pyarrow.csv.ParseOptions(
                delimiter=self.separator, newlines_in_values=True, ignore_empty_lines=len(self.names) > 1
            ),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(self.names, pa.string()),
                null_values=[""],
                strings_can_be_null=True,
                check_utf8=False,  # blocks are valid already
            ),
        )
        return pl.DataFrame(table)

    def _without_empty_misfits(self, line: int, block: bytes) -> bytes:
        """A row of the wrong width is an error, unless it is a footer or has only separators and spaces."""
        allow_long_cells()
        lines = io.StringIO(block.decode(), newline="").readlines()
        reader = csv.reader(lines, delimiter=self.separator)
        kept = []
        start, footer = 0, self._footer(lines)
        is_told = False
        for cells in reader:
            text = "".join(lines[start : reader.line_num])
            if not cells or len(cells) == len(self.names):
                kept.append(text)
            elif start >= footer:
                if not is_told and text.replace(self.separator, "").strip():
                    is_told, shown = True, quoted_cell(text.strip())
                    warn(f"{self.path}, line {line + start}: {shown} is taken for a footer, not a row")
            elif text.replace(self.separator, "").strip():
                hint = "; is a quote left open?" if reader.line_num > start + 1 else ""
                raise AdcastError(
                    f"{self.path}, line {line + start}: {len(cells)} cells where there should be "
                    f"{len(self.names)}: {quoted_cell(text.rstrip())}{hint}"
                )
            start = reader.line_num
        return "".join(kept).encode()

    def _footer(self, lines: list[str]) -> int:
        """Where the lines begin that end the table below a blank one: a few of text, or a report's settings."""
        for blank in range(max(len(lines) - _MOST_LINES_OF_SETTINGS, 0), len(lines)):
            if lines[blank].strip():
                continue
            rows = list(csv.reader(lines[blank:], delimiter=self.separator))
            widest = max(map(len, rows))
            has_settings = any(cells and cells[0].rstrip().endswith(":") for cells in rows)  # as in `Group By:,Date`
            if widest <= 1 and len(lines) - blank <= _MOST_FOOTER_LINES:
                return blank
            if widest == 2 and has_settings and len(self.names) >= _FEWEST_COLUMNS_ABOVE_SETTINGS:
                return blank
        return len(lines)


@kernel
def _each_line_has(text: Array, ends: Indices, byte: int, times: int) -> bool:
    start = 0
    for end in ends:
        line = text[start:end]
        found = np.int32(0)
        for place in range(len(line)):
            found = np.int32(found + (line[place] == np.uint8(byte)))
        if found != times:
            return False
        start = end
    return True
