"""Reading a list of people: a table, a file with no header, or the ids themselves."""

import os
from pathlib import Path

import polars as pl

from adcast.data.frames import series_of
from adcast.data.source import Data, Source

_LONGEST_PATH = 250  # an id is cut to this before it is tried as a file's name, which systems limit to 255


def read_list(data: Data, id_name: str, encoding: str | None) -> tuple[str, pl.DataFrame]:
    """Its name and its rows. Bare ids make a column named `id_name`."""
    if is_bare(data):
        data = series_of(id_name, list(data)).to_frame()
    source = Source.of(data, encoding=encoding)
    return source.name, pl.concat([chunk.frame for chunk in source], how="diagonal_relaxed")


def is_bare(data: object) -> bool:
    """Whether `data` holds the ids themselves, and is neither a table nor a list of files."""
    if isinstance(data, list | tuple | set):
        first = next(iter(data), None)
        names_a_file = isinstance(first, str) and Path(first[:_LONGEST_PATH]).is_file()
        return not (names_a_file or isinstance(first, dict | os.PathLike))
    return getattr(data, "ndim", 0) == 1 or isinstance(data, pl.Series)
