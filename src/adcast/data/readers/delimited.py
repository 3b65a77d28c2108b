"""CSV and TSV files, with every cell as text."""

import csv
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from adcast.core.errors import AdcastError
from adcast.data.cells.sizes import MAX_ROW_BYTES, too_long
from adcast.data.chunk import Origin
from adcast.data.formula_injection import unguarded
from adcast.data.readers.archives import content_name
from adcast.data.readers.delimited_rows import allow_long_cells, read_rows
from adcast.data.readers.header import (
    are_names,
    are_places,
    column_names,
    header_index,
    is_new_to_its_columns,
    is_unlike_values,
)
from adcast.data.readers.quotes import refuse_stray_quotes
from adcast.data.readers.text import head_lines

_SEPARATORS = "\t;,|"  # in the order that wins a tie: the later ones are commoner inside values
_FITS_FOR_A_MISFIT = 4  # below a title; room for a footer or a bad line
_MOST_TITLES = 5  # that have as many cells as the table
_HINT = re.compile(r"(?i)\"?sep=")  # as Excel writes it


@dataclass(frozen=True)
class _Head:
    """The first lines of a file, as one separator divides them."""

    separator: str
    names: list[str]
    lines: int  # up to and including the names
    fitting: int  # rows below the names that have as many cells
    misfits: int
    names_recur: bool = False  # as values, so they are no names
    set_apart: bool = False  # by a blank line below them, as a title is

    @property
    def is_table(self) -> bool:
        """Whether the separator divides columns, rather than the values of one column."""
        if len(self.names) < 2 or self.lines == 1:
            return len(self.names) > 1
        like_lists = self.separator == "|" and self.lines == 2
        return self.fitting >= _FITS_FOR_A_MISFIT * self.misfits and not (like_lists or self.names_recur)

    @property
    def merit(self) -> tuple[bool, bool, int]:
        """The wrong separator leaves the right one inside the names, or takes a title for them, or fits fewer rows."""
        others = re.escape(_SEPARATORS.replace(self.separator, ""))
        clean = not re.search(f"[{others}](?! )", "\n".join(self.names))
        return not self.set_apart, clean, self.fitting - self.misfits


def read_delimited(path: Path, origin: Origin, encoding: str | None) -> Iterator[pl.DataFrame]:
    lines = head_lines(path, encoding)
    if not "".join(lines).strip():
        raise AdcastError(f"{path} is empty")
    if len(lines[0].rstrip("\r\n").encode()) > MAX_ROW_BYTES:
        raise too_long(path, "line 1")
    head = _best_head(lines, usual="\t" if content_name(path).lower().endswith((".tsv", ".tab")) else ",")
    if not head.names:
        raise AdcastError(f"{path} is empty")
    origin.separator = head.separator
    origin.limits_rows = True
    names = column_names(path, unguarded(pl.Series(head.names)).to_list())
    header = "".join(lines[: head.lines]).encode()
    if head.lines > 1 and b'"' in header:
        refuse_stray_quotes(path, 1, header, head.separator, len(names))
    yield from read_rows(path, head.separator, names, encoding, header)


def _best_head(lines: list[str], usual: str) -> _Head:
    text = "".join(lines)
    heads = [_head(lines, separator) for separator in _SEPARATORS if separator in text]
    tables = [head for head in heads if head.is_table]
    return max(tables, key=lambda head: head.merit) if tables else _head(lines, usual)


def _head(lines: list[str], separator: str) -> _Head:
    allow_long_cells()
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    found = [([cell.strip() for cell in row], reader.line_num) for row in reader if "".join(row).strip()]
    if not found:
        return _Head(separator, [], len(lines), 0, 0)
    rows = [cells for cells, _ in found]
    numbered = [(len(cells), cells[0]) for cells in rows[1:3]] == [(len(rows[0]) + 1, number) for number in "12"]
    if numbered and lines[0].startswith('"'):
        rows[0].insert(0, "")  # R's write.table numbers the rows, and leaves that column out of the header
    index = header_index(rows)
    if index == 1 and _is_one_column(lines, found, separator):
        index = 0
    else:
        index += _titles_as_wide(lines, found[index:], separator)
    names, last_line = found[index]
    below = rows[index + 1 :]
    fitting = sum(len(cells) == len(names) for cells in below)
    return _Head(
        separator,
        names,
        last_line,
        fitting,
        misfits=len(below) - fitting,
        names_recur=2 * below.count(names) > fitting,
        set_apart=_is_set_apart(lines, last_line),
    )


def _is_one_column(lines: list[str], found: list[tuple[list[str], int]], separator: str) -> bool:
    """Whether the first row is one name, and no title, since the row right below it is like those that follow."""
    (first, first_line), (second, second_line) = found[:2]
    below = [cells for cells, _ in found[2:]]
    if len(first) > 1 or _is_set_apart(lines, first_line) or _HINT.match(lines[0]) or not below:
        return False
    could_be_names = is_new_to_its_columns(second, below) and not _is_prose(lines[second_line - 1], separator)
    return not (could_be_names or are_places(second) or is_unlike_values(second, below))


def _titles_as_wide(lines: list[str], found: list[tuple[list[str], int]], separator: str) -> int:
    """How many of these rows are titles such as `Report, March`, which the separator cuts into enough cells.

    Each is written as prose or has a blank line below it, and a plain header follows them.
    """
    rows = [cells for cells, _ in found]
    for count, (_, line) in enumerate(found[:-1][:_MOST_TITLES], 1):
        if not (_is_prose(lines[line - 1], separator) or _is_set_apart(lines, line)):
            break
        names, below = rows[count], rows[count + 1 :]
        is_written_apart = _is_set_apart(lines, line) or not _is_prose(lines[found[count][1] - 1], separator)
        if is_written_apart and below and len(names) == len(below[0]) > 1 and are_names(names, below):
            return count
    return 0


def _is_prose(line: str, separator: str) -> bool:
    return separator in line and line.count(separator) == line.count(f"{separator} ")


def _is_set_apart(lines: list[str], last_line: int) -> bool:
    return last_line < len(lines) and not lines[last_line].strip()
