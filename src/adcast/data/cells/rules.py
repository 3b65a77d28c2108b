"""The rules by which a column's cells are read, as the parsers of chunks and of dicts both take them.

A model holds keys and bin edges that these rules made. So to change a result here, keep the old rules in a subclass,
as `format_1` does, and have a migration hand that to the columns of earlier models.
"""

from collections.abc import Callable
from typing import Any

import polars as pl

from adcast.core.arrays import Doubles
from adcast.core.schema import Column, Conventions
from adcast.data.cells.lists import items_of, lists_of
from adcast.data.cells.numbers import number_of, number_or_nan
from adcast.data.cells.spelling import Spelling
from adcast.data.cells.times import instant_of, instants_of
from adcast.data.cells.typed import plain_cells


class CellRules:
    def plain(self, cells: pl.Series, separators: str | None) -> pl.Series:
        """The first step in reading a column of any kind."""
        return plain_cells(cells, separators)

    def spelling(self, column: Column, conventions: Conventions) -> Spelling:
        decimal = column.decimal or conventions.decimal or "."
        return Spelling(column.bits, column.kind in ("both", "number"), decimal, frozenset(column.placeholders))

    def number_reader(self, column: Column) -> Callable[[Any, str], float]:
        """It takes a value and the decimal mark."""
        return number_or_nan if column.has_words else number_of

    def instant(self, value: Any, unit: str | None, day_first: bool | None, zone: str) -> float:
        return instant_of(value, unit, day_first, zone, strict=True)

    def instants(self, cells: pl.Series, unit: str | None, day_first: bool | None, zone: str) -> Doubles:
        return instants_of(cells, unit, day_first, zone, strict=True)

    def items(self, value: Any, separators: str) -> list[Any]:
        return items_of(value, separators)

    def lists(self, cells: pl.Series, separators: str) -> pl.Series:
        return lists_of(cells, separators)


_RULES = CellRules()


def rules_of(column: Column) -> CellRules:
    return column.own_rules or _RULES


def spelling_of(column: Column, conventions: Conventions) -> Spelling:
    return rules_of(column).spelling(column, conventions)
