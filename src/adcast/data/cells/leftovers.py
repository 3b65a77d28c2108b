"""The slow path of a column: cells that the shortcut could not read."""

from collections.abc import Callable
from typing import Any

import polars as pl


class BadCell(ValueError):
    """Says what is wrong with a value. The parser adds the file, row and column."""

    def __init__(self, message: str, index: int = 0) -> None:
        super().__init__(message)
        self.index = index


def mend(read: pl.Series, cells: pl.Series, unread: pl.Series, parse: Callable[[Any], Any]) -> pl.Series:
    """`read`, with `parse(cell)` wherever `unread` is true. Each distinct cell is parsed once."""
    if not unread.any():
        return read
    places = unread.arg_true()
    leftovers = cells.gather(places)
    distinct, parsed = leftovers.unique(maintain_order=True), []
    for cell in distinct.to_list():
        try:
            parsed.append(parse(cell))
        except BadCell as error:
            error.index = int(places[int((leftovers == cell).arg_true()[0])])
            raise
    return read.clone().scatter(places, leftovers.replace_strict(distinct, pl.Series(parsed, dtype=read.dtype)))
