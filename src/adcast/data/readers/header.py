"""Where a table starts among the first rows of a file or a sheet, and what its columns are called."""

import re
from collections import Counter
from pathlib import Path

from adcast.core.errors import AdcastError, quoted
from adcast.data.cells.numbers import MISSING_WORDS
from adcast.data.cells.sizes import check_width

_MAY_REPEAT = re.compile(r"(?i)[a-z _-]*(?:mail|phone)[a-z0-9 _-]*")  # as in the lists that ad platforms take
_LETTER = re.compile(r"[^\W\d_]")


def header_index(rows: list[list[str]]) -> int:
    """The place of the names among rows that are not empty. Titles are narrower or emptier than the table."""
    width = Counter(map(len, reversed(rows))).most_common(1)[0][0]
    used = sum(any(column) for column in zip(*(cells for cells in rows if len(cells) == width), strict=True))

    def could_be_header(cells: list[str]) -> bool:
        named = sum(map(bool, cells))
        # A saved index has no name, so the first cell may be empty.
        wide_enough = named >= used - (not cells[0]) or (named > 2 and named > 0.75 * used)
        return wide_enough and cells[0].lower() != "sep="

    index = next((index for index, cells in enumerate(rows) if could_be_header(cells)), 0)
    # Bare numbers below a narrower line are rows that do not fit their header, not a header below a title.
    return index if are_places(rows[index]) or any(map(_LETTER.search, rows[index])) else 0


def are_places(row: list[str]) -> bool:
    """Whether the cells count from zero, as pandas names columns."""
    return row == [str(place) for place in range(len(row))]


def is_unlike_values(row: list[str], below: list[list[str]]) -> bool:
    """Whether some cell is a word, in a column whose other cells never have its form, as `price` is above numbers."""
    return any(
        _is_word(cell) and _form(cell) not in {_form(value) for value in values if _is_filled(value)}
        for cell, values in _columns(row, below)
        if any(map(_is_filled, values))
    )


def is_new_to_its_columns(row: list[str], below: list[list[str]]) -> bool:
    """Whether no cell comes again below, though the values of some column mostly do."""
    columns = _columns(row, below)
    some_repeat = any(2 * len(set(values)) <= len(values) for _, values in columns)
    return some_repeat and not any(cell in values for cell, values in columns)


def are_names(row: list[str], below: list[list[str]]) -> bool:
    """Whether the row is plainly a header: distinct words that stand out from what is below them."""
    are_words = len(set(row)) == len(row) and all(map(_is_word, row))
    recurs = any(cell in values for cell, values in _columns(row, below))
    return are_words and not recurs and is_unlike_values(row, below)


def _columns(row: list[str], below: list[list[str]]) -> list[tuple[str, tuple[str, ...]]]:
    """Each cell, beside those under it in the rows that are as wide."""
    return list(zip(row, zip(*(cells for cells in below if len(cells) == len(row)), strict=True), strict=False))


def _is_filled(cell: str) -> bool:
    return cell.lower() not in MISSING_WORDS


def _is_word(cell: str) -> bool:
    return _is_filled(cell) and bool(_LETTER.search(cell))


def _form(cell: str) -> tuple[bool, bool, bool]:
    return bool(_LETTER.search(cell)), any(map(str.isdigit, cell)), "@" in cell


def column_names(path: Path, header: list[str]) -> list[str]:
    check_width(path, len(header))
    names = [name or f"column {index + 1}" for index, name in enumerate(header)]
    seen: Counter[str] = Counter()
    for index, name in enumerate(names):
        seen[name] += 1
        if seen[name] > 1 and _MAY_REPEAT.fullmatch(name):
            names[index] = f"{name} ({seen[name]})"
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise AdcastError(f"{path} has two columns named {quoted(repeated[0])}; is its header row missing?")
    return names
