"""A chunk of raw cells, and what is known of the file that it came from."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property

import polars as pl

from adcast.core.arrays import Array, Indices
from adcast.core.errors import AdcastError, quoted
from adcast.core.schema import Column, Conventions, DecimalMark, NameIndex
from adcast.data.cells.numbers import decimal_shown
from adcast.data.cells.per_cell import BadCell
from adcast.data.cells.sizes import TOO_LARGE, largest_if_oversized
from adcast.data.cells.texts import canonical_texts
from adcast.data.cells.times import day_first_shown
from adcast.data.cells.typed import written_cells

TOTAL = r"(?i)^\s*(grand )?(total|summe|gesamt)s?\s*(:.*|-.*)?$"  # how reports label their sums


@dataclass
class Origin:
    """One file or frame. What its first rows show of its spelling holds for the rest."""

    name: str
    separator: str | None = None
    limits_rows: bool = False  # its reader refuses a line that is too long, as those of delimited and sparse text do
    sparse: bool = False  # a column that it lacks is empty, not an error
    omits_empty: bool = False  # a column with no values may be absent, as in JSON
    decimals: dict[str, DecimalMark | None] = field(default_factory=dict)
    day_first: dict[str, bool | None] = field(default_factory=dict)
    marks: set[DecimalMark] = field(default_factory=set)  # all that its columns show
    numbers_as_text: bool = False  # its reader turns typed numbers to text, in which a point is a decimal mark
    rounded: set[str] = field(default_factory=set)  # columns of numbers with more digits than a spreadsheet keeps


@dataclass
class Chunk:
    frame: pl.DataFrame
    origin: Origin
    row_numbers: Indices  # from 1, counting data rows

    def __len__(self) -> int:
        return len(self.row_numbers)

    def raw(self, name: str) -> pl.Series | None:
        """A column as it came, which may hold Python objects."""
        spelled = self._names.find(name)
        return None if spelled is None else self.frame[spelled]

    def find(self, name: str) -> pl.Series | None:
        """A column, with any Python objects as text."""
        cells = self.raw(name)
        if cells is None or cells.dtype != pl.Object:
            return cells
        with self.reading(name):
            return canonical_texts(cells)

    def where(self, wanted: Array) -> "Chunk":
        return Chunk(self.frame.filter(wanted), self.origin, self.row_numbers[wanted])

    def error(self, column: str, index: int, problem: str) -> AdcastError:
        row = f", row {self.row_numbers[index]}" if len(self) else ""
        return AdcastError(f"{self.origin.name}{row}, column {quoted(column)}: {problem}")

    @contextmanager
    def reading(self, column: str) -> Iterator[None]:
        """Give the error of a bad cell its file, row and column."""
        try:
            yield
        except BadCell as error:
            raise self.error(column, error.index, str(error)) from error
        except pl.exceptions.PolarsError as error:
            problem = str(error).strip().splitlines()[0]
            raise AdcastError(f"{self.origin.name}: cannot read column {quoted(column)}: {problem}") from error

    def check_row_sizes(self) -> None:
        if self._oversized_cell:
            raise self.error(*self._oversized_cell, TOO_LARGE)

    def learn_decimals(self, number_columns: Iterable[str]) -> None:
        for name in number_columns:
            if name not in self.origin.decimals and (cells := self.raw(name)) is not None:
                mark = self.origin.decimals[name] = decimal_shown(written_cells(cells))
                if mark:
                    self.origin.marks.add(mark)

    def decimal(self, column: Column, conventions: Conventions) -> DecimalMark | None:
        """What the column shows, or showed in training; then its neighbours, the conventions, and the separator."""
        name, trained = column.name, column.decimal
        origin, shown = self.origin, self.origin.decimals.get(name)
        if not origin.separator and (saved := trained or conventions.decimal):
            # Only a text file spells all its columns in one way, and typed numbers show nothing about text.
            return saved if origin.numbers_as_text else shown or saved
        neighbours = next(iter(origin.marks)) if len(origin.marks) == 1 else None
        mark = shown or trained or neighbours or conventions.decimal
        if mark or origin.separator in (None, ","):
            return mark or "."
        cells = self.find(name)
        has_commas = cells is not None and cells.str.contains(",", literal=True).any()
        return None if has_commas or origin.separator == ";" else "."

    def day_first(self, name: str, otherwise: bool | None = None) -> bool | None:
        """The order of day and month that the column shows, if it does."""
        if self.origin.day_first.get(name) is None and (cells := self.raw(name)) is not None:
            self.origin.day_first[name] = day_first_shown(written_cells(cells))
        shown = self.origin.day_first.get(name)
        return otherwise if shown is None else shown

    @cached_property
    def _names(self) -> NameIndex:
        return NameIndex(self.frame.columns)

    @cached_property
    def _oversized_cell(self) -> tuple[str, int] | None:
        return None if self.origin.limits_rows or self.origin.sparse else largest_if_oversized(self.frame)
