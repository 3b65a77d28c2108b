"""Finding the column that plays each role, and reading its cells."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from adcast.core.arrays import Doubles
from adcast.core.errors import AdcastError, listing, quoted, suggestion
from adcast.core.schema import Column, Conventions, find_name
from adcast.data.cells.numbers import EITHER_WAY, numbers_of
from adcast.data.cells.per_cell import BadCell
from adcast.data.cells.texts import canonical_texts
from adcast.data.cells.times import STEPS, unit_of
from adcast.data.cells.typed import written_cells
from adcast.data.chunk import Chunk
from adcast.data.chunk_parser import number_column
from adcast.exposure.sources.names import UNITS, unit_in, usual_for

_COUNTS = ("impressions", "clicks", "requests")
_NUMBERS = (
    *_COUNTS,
    "bid",
    "budget",
    "campaign_budget",
    "lifetime_budget",
    "spend",
    "conversions",
    "results",
    "revenue",
    "price",
    "pctr",
    "quality",
)
_TIMES_TO_JUDGE = 2000  # the first cells, from which a column's unit of time is told


@dataclass
class RoleColumns:
    """The column that plays each role."""

    names: dict[str, str]
    conventions: Conventions

    @classmethod
    def find(
        cls,
        chunk: Chunk,
        needed: Sequence[str],
        optional: Sequence[str],
        given: Mapping[str, str | None],
        conventions: Conventions,
        how: str,
    ) -> "RoleColumns":
        """Take the columns that are `given`, and the rest by their usual names. `how` says how a user names one."""
        present = chunk.frame.columns
        roles = [*needed, *optional]
        names = {}
        for role in roles:
            if (name := given.get(role)) is not None:
                if (found := find_name(name, present)) is None:
                    raise AdcastError(f"{chunk.origin.name} has no column {quoted(name)}; {suggestion(name, present)}")
                names[role] = found
        for role in (role for role in roles if role not in names):
            alike = usual_for(role, [name for name in present if name not in names.values()])
            naming = how.format(role=role, flag=role.replace("_", "-"))
            if len(alike) == 1:
                names[role] = alike[0]
            elif alike:
                raise AdcastError(
                    f"{chunk.origin.name}: the {role} could be any of {listing(alike)}; choose with {naming}"
                )
            elif role in needed:
                raise AdcastError(
                    f"{chunk.origin.name} has no {role} column among {listing(present)}; name it with {naming}"
                )
        return cls(names, conventions)

    def __contains__(self, role: str) -> bool:
        return role in self.names

    def cells(self, chunk: Chunk, role: str) -> pl.Series:
        if (cells := chunk.find(self.names[role])) is None:
            raise AdcastError(f"{chunk.origin.name} has no column {quoted(self.names[role])}")
        return cells.alias(role)

    def texts(self, chunk: Chunk, role: str) -> pl.Series:
        return as_texts(self.cells(chunk, role))

    def numbers(self, chunk: Chunk, role: str, signed: bool = False) -> Doubles:
        """In whole units, if the column's name says that it is in others."""
        self.learn_decimals(chunk)
        return self.written(chunk, role, signed) / UNITS[unit_in(self.names[role]) or "whole"]

    def written(self, chunk: Chunk, role: str, signed: bool = False) -> Doubles:
        """In the column's own unit. The file's decimal mark must have been learned."""
        name = self.names[role]
        numbers = self._plain_numbers(chunk, role)
        if numbers is None:
            if role in _COUNTS:
                self.learn_decimals(chunk)
            numbers = number_column(chunk, Column(name, "number"), self.conventions)
        if not signed and (numbers < 0).any():
            raise chunk.error(name, int((numbers < 0).argmax()), "it cannot be below zero")
        return numbers

    def _plain_numbers(self, chunk: Chunk, role: str) -> Doubles | None:
        """A shortcut for texts that need no convention, or that have shown decimal points. None for any others."""
        name = self.names[role]
        if (cells := chunk.raw(name)) is None or cells.dtype != pl.String:
            return None
        has_points = role not in _COUNTS and chunk.origin.decimals.get(name) == "."
        try:
            numbers = numbers_of(cells, "." if has_points else None)
        except BadCell:
            return None
        return None if np.isinf(numbers).any() else numbers

    def learn_decimals(self, chunk: Chunk) -> None:
        """Let each column of numbers show the file's decimal mark. In a count, 1.234 shows that it is the comma."""
        origin = chunk.origin
        chunk.learn_decimals(name for role, name in self.names.items() if role in _NUMBERS)
        for name in (name for role, name in self.names.items() if role in _COUNTS):
            if origin.decimals.get(name) or origin.numbers_as_text or (cells := chunk.raw(name)) is None:
                continue
            if (mark := _thousands_mark(written_cells(cells))) is not None:
                decimal = origin.decimals[name] = "." if mark == "," else ","
                origin.marks.add(decimal)

    def times(self, chunk: Chunk, role: str) -> Doubles:
        cells = self.cells(chunk, role)
        unit = None if cells.dtype.is_temporal() else unit_of(cells.head(_TIMES_TO_JUDGE))
        if unit == STEPS:
            raise chunk.error(self.names[role], 0, f"{quoted(cells[0])} is not a date or a time")
        column = Column(self.names[role], "time", unit=unit)
        return number_column(chunk, column, self.conventions)

    def others(self, chunk: Chunk) -> list[str]:
        """The columns that play no role."""
        return [name for name in chunk.frame.columns if name not in self.names.values()]


def as_texts(cells: pl.Series) -> pl.Series:
    if cells.dtype.is_nested() and getattr(cells.dtype, "inner", cells.dtype).is_nested():
        raise AdcastError(f"column {quoted(cells.name)} holds records where values are expected")
    return canonical_texts(cells.cast(pl.List(pl.String)).list.join(",") if cells.dtype.is_nested() else cells)


def _thousands_mark(counts: pl.Series) -> str | None:
    """That of cells such as 1,234, unless every count is written with three zeros for decimals."""
    if counts.dtype != pl.String or counts.str.contains(r"[.,]000\s*$").all():
        return None
    return next(iter(counts.filter(counts.str.contains(rf"^\s*{EITHER_WAY.pattern}\s*$")).str.extract("([.,])")), None)
