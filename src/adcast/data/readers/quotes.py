"""Where the rows of CSV text end, and quotes that swallow rows.

A quote opens a cell only at the cell's start. So `"big tv` and a later `tv 55"` make one valid cell of all the rows
between them, and only the shape of its lines tells it from a text of several lines.
"""

import re
from pathlib import Path

import polars as pl

from adcast.core.errors import AdcastError, quoted_cell
from adcast.data.readers.text import count_lines, whole_lines

_QUOTED = r'"(?:[^"]|"")*"'
_LINE_END = r"(?:\r\n?|\n)"
_NEAR_BYTES = 1 << 12
_MOST_LINES_ALONE = 10  # of a cell in a file of one column, where every line has the shape of a row


def whole_rows(text: bytes, separator: str) -> int:
    """The length of the rows that end within the text."""
    length = whole_lines(text)
    if b'"' not in text:
        return length
    # A lone quote after a letter ends a quoted cell or is plain text. Either way none is open, so the scan can
    # start at the last of these.
    lone = re.compile(rb'(?<=[^"\r\n%b])"[^"]' % re.escape(separator.encode()))
    starts = [found.start() + 1 for found in lone.finditer(text, max(length - _NEAR_BYTES, 0), length)]
    if starts and (rest := _unfinished(text[starts[-1] : length], separator)) < length - starts[-1]:
        return length - rest
    return length - _unfinished(text[:length], separator)


def _unfinished(text: bytes, separator: str) -> int:
    """The length of what follows the last whole row."""
    return _series(text).str.replace(f"^(?:{_row(separator)})*", "").str.len_bytes().item()


def without_spaces_before_quotes(block: bytes, separator: str) -> bytes:
    """So that the quotes of `"a", "b"` open a cell, as they do in a header. Arrow would keep them as text."""
    if f'{separator} "'.encode() not in block:
        return block
    mark = re.escape(separator.encode())
    quoted_cell = rb'(?<![^%b\r\n]) *+("[^"]*+(?:""[^"]*+)*+")(?= *+(?:[%b\r\n]|\Z))' % (mark, mark)
    return re.sub(quoted_cell, rb"\1", block)


def refuse_stray_quotes(path: Path, line: int, block: bytes, separator: str, width: int) -> None:
    """Raise for the first cell of several lines that are really rows. `line` is the number of the block's first."""
    rows = _series(block + b"\n").str.extract_all(f"{_row(separator)}|(?s:.+)").explode(empty_as_null=False)
    suspects = rows.str.contains(r"[\r\n][^\r\n]") & (
        (rows.str.count_matches(separator, literal=True) >= 2 * (width - 1))
        | ~rows.str.contains(f"^{_row(separator)}$")
    )
    all_quoted = width == 1 and bool(rows.str.contains(r'^("|\s*$)').all())
    for index in suspects.arg_true():
        if _holds_rows(rows[index], separator, width, all_quoted):
            first = line + count_lines(rows.head(index).str.join().item().encode())
            lines = rows[index].rstrip("\r\n").encode()
            raise AdcastError(
                f"{path}, line {first}: a quote in {quoted_cell(lines.splitlines()[0].decode())} joins the lines up to "
                f"{first + count_lines(lines)} into one row; remove the quote, or put every cell in quotes"
            )


def _holds_rows(row: str, separator: str, width: int, all_quoted: bool) -> bool:
    mark = re.escape(separator)
    if not re.fullmatch(f"{_row(separator)}", row):
        return True  # the quote is never closed
    lines = [line for line in re.split(_LINE_END, row) if line.strip()]
    if width == 1:
        return len(lines) > _MOST_LINES_ALONE or not all_quoted
    counts = [line.count(separator) for line in lines]
    wide_enough = sum(count >= width - 1 for count in counts)
    if wide_enough < 0.9 * len(lines) or counts.count(width - 1) < len(lines) / 2:
        return False
    tidy_cell = rf'(?:{_QUOTED}|[^"{mark}\r\n]*)'
    if not re.fullmatch(f"{tidy_cell}(?:{mark}{tidy_cell})*{_LINE_END}", row):
        return True
    # A writer that quotes every cell or doubles its quotes leaves none astray, and prose has a space after a comma.
    only_quoted = re.fullmatch(f"{_QUOTED}(?:{mark}{_QUOTED})*{_LINE_END}", row)
    doubled = re.search(r'\w""|""\w', row)
    prose = separator != "\t" and len(re.findall(f"{mark}(?! )", row)) == width - 1
    return not (only_quoted or doubled or prose)


def _row(separator: str) -> str:
    """A pattern for one row, as Arrow and Python's csv module read it."""
    mark = rf"\x{ord(separator):02x}"
    bare = rf'(?:[^"{mark}\r\n][^{mark}\r\n]*)?'
    cell = f"(?:{_QUOTED})?{bare}"
    return f"{cell}(?:{mark}{cell})*{_LINE_END}"


def _series(text: bytes) -> pl.Series:
    return pl.Series([text]).cast(pl.String)
