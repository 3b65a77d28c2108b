"""Training the slots for missing and unseen values, in data that has none.

A few training cells are emptied, or given a key that no value has. A model then meets a new ad with
what it learned from rows where it could not tell the ad, rather than with untrained weights.
"""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from adcast.core.arrays import Array, Doubles
from adcast.core.keys import MISSING, draws
from adcast.core.ragged import Ragged
from adcast.core.rows import Layout, Rows, places
from adcast.features.clock import lacks_values
from adcast.features.derived import Derived
from adcast.features.views.vocabulary import Vocabulary

NO_VALUE = np.uint64(1)  # a key that no value has, so it falls in the slot for unseen ones
_MOST_CELLS = 100  # enough to train one slot
_LARGEST_SHARE = 0.02  # small data cannot spare that many
_SHARE_FOR_NEW_HOURS = 0.15  # after a short log, all rows have a new hour or weekday, so its slot must be exact


@dataclass
class Blanking:
    columns: Layout
    missing: dict[str, float]  # the share of each column's cells to empty
    unseen: dict[str, float]

    @classmethod
    def fit(
        cls, sample: Rows, count: int, columns: Layout, derived: Sequence[Derived], vocabulary: Vocabulary
    ) -> "Blanking":
        """For these columns, and for hours and weekdays of which the rows do not show all."""
        read = (column for column in derived if column.name in vocabulary.categories)
        cycles = tuple(column.name for column in read if lacks_values(column, sample))
        wanted = min(_MOST_CELLS / count, _LARGEST_SHARE)
        columns = columns.without(cycles) + Layout(cycles)
        part = sample.select(columns)
        empty = [*(part.keys == MISSING).T, *np.isnan(part.numbers).T]
        empty += list((part.lists.lengths == 0).T) if columns.lists else []
        names = columns.categories + columns.numbers + columns.lists
        rare = dict(zip(vocabulary.categories + vocabulary.lists, vocabulary.rare_counts / count, strict=True))
        missing = {name: max(wanted - cells.mean(), 0) for name, cells in zip(names, empty, strict=True)}
        unseen = {name: max(wanted - rare.get(name, wanted), 0) for name in names}
        unseen |= dict.fromkeys(cycles, _SHARE_FOR_NEW_HOURS)
        return cls(columns, missing, dict.fromkeys(names, 0.0) if vocabulary.hash_bits else unseen)

    def __call__(self, rows: Rows) -> Rows:
        keys, numbers = rows.keys.copy(), rows.numbers.copy()
        lists, layout = rows.lists, rows.layout
        emptied_lists, hidden_lists = np.zeros((2, len(rows), lists.width), bool)
        for salt, name in enumerate(self.columns.names):
            if not (self.missing[name] or self.unseen[name]):
                continue
            drawn: Doubles = draws(rows.index, salt)
            emptied, hidden = np.flatnonzero(drawn < self.missing[name]), np.flatnonzero(drawn > 1 - self.unseen[name])
            if name in self.columns.categories:
                column = keys[:, layout.categories.index(name)]
                column[emptied], column[hidden] = MISSING, NO_VALUE
            if name in self.columns.numbers:
                numbers[emptied, layout.numbers.index(name)] = np.nan
            if name in self.columns.lists:
                place = places((name,), layout.lists)[0]
                emptied_lists[emptied, place], hidden_lists[hidden, place] = True, True
        if emptied_lists.any() or hidden_lists.any():
            lists = _blanked(lists, emptied_lists.ravel(), hidden_lists.ravel())
        return rows.but(keys=keys, numbers=numbers, lists=lists)


def _blanked(lists: Ragged, emptied: Array, hidden: Array) -> Ragged:
    cells = lists.cells
    return dataclasses.replace(lists, values=np.where(hidden[cells], NO_VALUE, lists.values)).keep(~emptied[cells])
