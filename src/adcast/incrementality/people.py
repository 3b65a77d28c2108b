"""Who the rows of a table are: the columns of their ids and contacts, which are kept as they were written."""

import re
from dataclasses import dataclass

import numpy as np
import polars as pl

from adcast.audience.joined_cells import with_joined_cells
from adcast.audience.tables import InputTable, contacts_among
from adcast.core.errors import AdcastError, quoted, suggestion
from adcast.core.names import words_of
from adcast.core.schema import find_name
from adcast.data.dataset import Dataset

_NUMBERED = "(id|key|number|no)"
_OF_A_USER = (  # the likeliest first: users of one household or account may well be in different arms
    re.compile(f"(user|customer){_NUMBERED}?|uid"),
    re.compile(f"(cust|client|member|visitor|subscriber|person|contact|buyer|shopper){_NUMBERED}"),
    re.compile(f"(household|account){_NUMBERED}"),
)
_MOST_VALUES_OF_A_FLAG = 3


def column_of_users(sample: pl.DataFrame) -> str | None:
    """One that is named like `user_id`, and is no flag such as `customer` with yes and no."""
    named = (cells for pattern in _OF_A_USER for cells in sample if pattern.fullmatch("".join(words_of(cells.name))))
    few = min(_MOST_VALUES_OF_A_FLAG, len(sample) // 2)
    return next((cells.name for cells in named if cells.dtype == pl.Object or cells.n_unique() > few), None)


@dataclass(frozen=True)
class Roster:
    table: InputTable
    id: str | None
    keep: tuple[str, ...]

    @classmethod
    def of(cls, table: InputTable, id: str | None, keep: tuple[str, ...]) -> "Roster":
        """Without an `id`: a column named like one, or else a column of e-mail addresses."""
        columns = list(table.kinds)
        for name in filter(None, (id, *keep)):
            if not (find_name(name, columns) if name == id else table.has(name)):
                raise AdcastError(f"{table.source.name} has no column {quoted(name)}; {suggestion(name, columns)}")
        if id is None:
            addresses = (name for name, kind in table.kinds.items() if kind == "email")
            named = column_of_users(table.source.sample()[0].frame)
            id = named or find_name("id", columns) or next(addresses, None)
        return cls(table, id and find_name(id, columns), keep)

    @property
    def private(self) -> list[str]:
        """The columns that tell who someone is, and so are no traits."""
        return [*filter(None, [self.id]), *self.table.columns_of("email", "phone", "device", "hash")]

    @property
    def carried(self) -> tuple[str, ...]:
        """The table's own columns that `cells` needs. The id comes first."""
        kinds = self.table.kinds
        kept = [name for name in self.keep if find_name(name, kinds)]
        return tuple(
            dict.fromkeys(filter(None, [self.id, *kept, *contacts_among(kinds), *self.table.beside_contacts(kinds)]))
        )

    def cells(self, rows: Dataset) -> pl.DataFrame:
        """For rows with `carried` as their extras: the id or else the `row`, contacts and kept columns."""
        cells = rows.extras
        if self.id is None:
            numbers = pl.Series("row" if "row" not in cells else "row number", np.arange(1, len(rows) + 1))
            cells = pl.DataFrame([numbers, *cells.get_columns()])
        return with_joined_cells(cells, self.table, rows, self.keep)
