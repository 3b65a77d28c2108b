"""The rules by which a model of format 1 read its cells. Only `core.migrations.columns` hands them to a column."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from adcast.core.arrays import Doubles
from adcast.core.saved import saved
from adcast.core.schema import Column, Conventions
from adcast.data.cells.lists import items_of, lists_of
from adcast.data.cells.numbers import number_of
from adcast.data.cells.per_cell import BadCell
from adcast.data.cells.rules import CellRules
from adcast.data.cells.spelling import Spelling
from adcast.data.cells.texts import canonical_texts
from adcast.data.cells.times import instant_of, instants_of
from adcast.data.cells.values import NOT_ONE_VALUE, is_nested, text_of


class Format1Spelling(Spelling):
    """A value is its canonical text: True is not 1, 0.50 is not 0.5, and a UUID keeps its case."""

    def text(self, value: Any) -> str:
        if type(value) is not str and is_nested(value):
            raise BadCell(NOT_ONE_VALUE)
        return text_of(value)

    def texts(self, cells: pl.Series) -> pl.Series:
        return canonical_texts(cells)


@saved("cell_rules.format_1")
@dataclass(frozen=True)
class Format1Rules(CellRules):
    """Narrow floats keep all their digits, no number is refused as a time, and quotes do not shield a list's commas."""

    def plain(self, cells: pl.Series, separators: str | None) -> pl.Series:
        return canonical_texts(cells) if cells.dtype == pl.Object else cells

    def spelling(self, column: Column, conventions: Conventions) -> Spelling:
        return Format1Spelling(placeholders=frozenset(column.placeholders))

    def number_reader(self, column: Column) -> Callable[[Any, str], float]:
        if column.kind != "number":
            return number_of
        return lambda value, decimal: number_of(float(value) if type(value) is np.float16 else value, decimal)

    def instant(self, value: Any, unit: str | None, day_first: bool | None, zone: str) -> float:
        return instant_of(value, unit, day_first, zone, strict=False)

    def instants(self, cells: pl.Series, unit: str | None, day_first: bool | None, zone: str) -> Doubles:
        return instants_of(cells, unit, day_first, zone, strict=False)

    def items(self, value: Any, separators: str) -> list[Any]:
        return items_of(value, separators, quotes=False)

    def lists(self, cells: pl.Series, separators: str) -> pl.Series:
        return lists_of(cells, separators, quotes=False)
