"""The users that a model was made from, so that it can score one by id. It holds the ids' hashes, and no text."""

from dataclasses import dataclass

import numpy as np

from adcast.core.arrays import Array, Indices, Keys
from adcast.core.key_table import ABSENT, KeyTable
from adcast.core.rows import Rows
from adcast.core.saved import saved
from adcast.core.stream import Stream
from adcast.data.dataset import Dataset


@saved("known_users")
@dataclass(frozen=True)
class KnownUsers:
    table: KeyTable
    rows: Rows  # their own columns and their summaries, without what side tables add; and then an empty row

    @classmethod
    def of(cls, ids: Keys, users: Dataset, distinct: Array) -> "KnownUsers":
        """`ids` and `distinct` have a place for each of the dataset's rows."""
        schema = users.schema
        layout = schema.layout.without([column.name for column in schema.columns if column.side])

        def without_labels(rows: Rows) -> Rows:
            rows = rows.select(layout)
            return Rows(layout, rows.keys, rows.numbers, rows.lists)

        kept = Stream(users.cache.chunks).where(lambda rows: distinct[rows.index]).map(without_labels)
        return cls(KeyTable.of(ids[distinct]), (kept + Stream(lambda: [Rows.missing(layout, 1)])).spool())

    def rows_of(self, users: Indices) -> Rows:
        """By their places in `table`. ABSENT gives an empty row."""
        return self.rows.take(np.where(users == ABSENT, self.table.size, users))
