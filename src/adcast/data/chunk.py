"""A chunk of raw cells, and what is known of the file that it came from."""

from collections.abc import Iterable
from dataclasses import dataclass, field

import polars as pl

from adcast.core.arrays import Array, Indices
from adcast.core.errors import AdcastError, quoted
from adcast.core.schema import Conventions, find_name
from adcast.data.cells.numbers import decimal_shown
from adcast.data.cells.times import day_first_shown

TOTAL = r"(?i)^\s*(grand )?(total|summe|gesamt)s?\s*(:.*|-.*)?$"  # how reports label their sums


@dataclass
class Origin:
    """One file or frame. What its first rows show of its spelling holds for the rest."""

    name: str
    separator: str | None = None
    sparse: bool = False  # a column that it lacks is empty, not an error
    omits_empty: bool = False  # a column with no values may be absent, as in JSON
    decimals: dict[str, str | None] = field(default_factory=dict)
    day_first: dict[str, bool | None] = field(default_factory=dict)


@dataclass
class Chunk:
    frame: pl.DataFrame
    origin: Origin
    row_numbers: Indices  # from 1, counting data rows

    def __len__(self) -> int:
        return len(self.row_numbers)

    def find(self, name: str) -> pl.Series | None:
        spelled = find_name(name, self.frame.columns)
        return None if spelled is None else self.frame[spelled]

    def where(self, wanted: Array) -> "Chunk":
        return Chunk(self.frame.filter(wanted), self.origin, self.row_numbers[wanted])

    def error(self, column: str, index: int, problem: str) -> AdcastError:
        return AdcastError(f"{self.origin.name}, row {self.row_numbers[index]}, column {quoted(column)}: {problem}")

    def learn_decimals(self, number_columns: Iterable[str]) -> None:
        for name in number_columns:
            if name not in self.origin.decimals and (cells := self.find(name)) is not None:
                self.origin.decimals[name] = decimal_shown(cells)

    def decimal(self, name: str, conventions: Conventions) -> str | None:
        """The column's own evidence, then its neighbours', then the setting, then the separator's custom."""
        shown = {mark for mark in self.origin.decimals.values() if mark}
        mark = self.origin.decimals.get(name) or (shown.pop() if len(shown) == 1 else conventions.decimal)
        if mark or self.origin.separator in (None, ","):
            return mark or "."
        cells = self.find(name)
        has_commas = cells is not None and cells.str.contains(",", literal=True).any()
        return None if has_commas or self.origin.separator == ";" else "."

    def day_first(self, name: str, conventions: Conventions) -> bool | None:
        if self.origin.day_first.get(name) is None and (cells := self.find(name)) is not None:
            self.origin.day_first[name] = day_first_shown(cells)
        shown = self.origin.day_first.get(name)
        return conventions.day_first if shown is None else shown
