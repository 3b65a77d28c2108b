"""Where a table starts among the first rows of a file or a sheet, and what its columns are called."""

import re
from collections import Counter
from pathlib import Path

from adcast.core.errors import AdcastError, quoted
from adcast.data.readers.limits import check_width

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
    numbered = rows[index] == [str(place) for place in range(len(rows[index]))]  # as pandas names columns
    return index if numbered or any(map(_LETTER.search, rows[index])) else 0


def column_names(path: Path, header: list[str]) -> list[str]:
    check_width(path, len(header))
    names = [name or f"column {index + 1}" for index, name in enumerate(header)]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise AdcastError(f"{path} has two columns named {quoted(repeated[0])}; is its header row missing?")
    return names
