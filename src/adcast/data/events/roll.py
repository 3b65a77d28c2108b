"""Whose event each is: users are numbered by a table of them, or else as their events first come."""

from dataclasses import dataclass, field

import numpy as np
import polars as pl

from adcast.core.arrays import Array, Indices, Keys
from adcast.core.compute import memory
from adcast.core.key_table import ABSENT, KeyTable
from adcast.core.keys import MISSING
from adcast.data.cells.spelling import Spelling
from adcast.data.cells.typed import plain_cells
from adcast.data.chunk import Chunk
from adcast.data.labels.labelling import kept_column

_HAS_NO_CASE = r"@|^\s*[0-9a-fA-F]{64}\s*$"  # an e-mail address or a digest
_USER_BYTES = 200  # an id, its slot in the table, and the user's count, times and fold


def id_keys(ids: pl.Series) -> Keys:
    """E-mail addresses and digests are one id in any letter case."""
    ids = plain_cells(ids)
    if ids.dtype == pl.String and (has_no_case := ids.str.contains(_HAS_NO_CASE).fill_null(False)).any():
        ids = ids.str.to_lowercase().zip_with(has_no_case, ids)
    return Spelling().keys(ids)


def user_keys(chunk: Chunk, column: str) -> Keys:
    ids = kept_column(chunk, column)
    with chunk.reading(column):
        return id_keys(ids)


@dataclass(frozen=True)
class Roll:
    """The rows of a table of users."""

    table: KeyTable
    rows: Indices  # for each key, the first row that has it; and then ABSENT
    is_first: Array  # for each row, whether it has an id that no earlier row has

    @classmethod
    def of(cls, keys: Keys) -> "Roll":
        filled = np.flatnonzero(keys != MISSING)
        table = KeyTable()
        rows = filled[np.unique(table.add(keys[filled]), return_index=True)[1]]
        is_first = np.zeros(len(keys), bool)
        is_first[rows] = True
        return cls(table, np.append(rows, ABSENT), is_first)

    def rows_of(self, keys: Keys) -> Indices:
        return self.rows[self.table.find(keys)]

    def users_of(self, chunk: Chunk, column: str) -> Indices:
        return self.rows_of(user_keys(chunk, column))


@dataclass
class OpenRoll:
    """It takes in each new user, with the first value that their events have in each of the `carried` columns."""

    carried: tuple[str, ...]  # the id comes first
    table: KeyTable = field(default_factory=KeyTable)
    _found: dict[str, list[pl.DataFrame]] = field(default_factory=dict)
    _has_value: dict[str, Array] = field(default_factory=dict)

    def users_of(self, chunk: Chunk, column: str) -> Indices:
        keys = user_keys(chunk, column)
        rows = np.flatnonzero(keys != MISSING)
        users = np.full(len(keys), ABSENT)
        users[rows] = self.table.add(keys[rows])
        memory.require(self.table.size * _USER_BYTES, f"listing {self.table.size:,} users or more", "raise --memory")
        for name in self.carried:
            self._carry(kept_column(chunk, name), rows, users)
        return users

    def frame(self) -> pl.DataFrame:
        """A row for each user."""
        users = pl.DataFrame({"user": np.arange(self.table.size)})
        found = {name: pl.concat(parts, how="vertical_relaxed") for name, parts in self._found.items()}
        return pl.DataFrame(
            {n: users.join(own, "user", "left", maintain_order="left")["value"] for n, own in found.items()}
        )

    def _carry(self, cells: pl.Series, rows: Indices, users: Indices) -> None:
        has_value = self.table.padded(self._has_value.get(cells.name, np.zeros(0, bool)))
        wanted = rows[cells.is_not_null().to_numpy()[rows] & ~has_value[users[rows]]]
        new_users, firsts = np.unique(users[wanted], return_index=True)
        has_value[new_users] = True
        self._has_value[cells.name] = has_value
        # Gathered text would keep all the chunk's bytes alive, and a pass through Arrow copies just these.
        values = pl.Series(cells.gather(wanted[firsts]).to_arrow())
        self._found.setdefault(cells.name, []).append(pl.DataFrame({"user": new_users, "value": values}))
