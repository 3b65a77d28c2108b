"""Criteo's layout: tabs, no header, a label (absent from test files), 13 counts and 26 categories."""

from collections.abc import Iterator
from pathlib import Path

import polars as pl

from adcast.core.errors import AdcastError
from adcast.data.chunk import Origin
from adcast.data.readers.delimited import read_delimited
from adcast.data.readers.delimited_rows import read_rows
from adcast.data.readers.text import head_lines

TYPES = {f"I{index}": "number" for index in range(1, 14)} | {f"C{index}": "category" for index in range(1, 27)}


def read_criteo(path: Path, origin: Origin, encoding: str | None) -> Iterator[pl.DataFrame]:
    first = next((line for line in head_lines(path, encoding) if line.strip()), "")
    if not first or "I13" in first.upper():
        return read_delimited(path, origin, encoding)
    width = first.count("\t") + 1
    if width not in (39, 40):
        raise AdcastError(f"{path} is not in Criteo's layout: its first row has {width} tab-separated cells, not 40")
    origin.limits_rows = True
    return read_rows(path, "\t", ["label", *TYPES][-width:], encoding)
