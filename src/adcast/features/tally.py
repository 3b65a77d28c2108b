"""What counts, rates and recency share: totals for each value of each group, in one table."""

from abc import abstractmethod
from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np

from adcast.core import threads
from adcast.core.arrays import Array, Doubles, Indices, Keys
from adcast.core.key_table import KeyTable
from adcast.core.rows import Layout, Rows
from adcast.core.stream import Stream, scratch
from adcast.features.base import Added
from adcast.features.crosses import Grouped
from adcast.features.ledger import Ledger, Timing


@dataclass
class Tally(Grouped):
    """A value's first total is its number of rows."""

    width: ClassVar[int]  # totals for each value

    timing: Timing | None = None
    min_count: int = 1  # rarer values count as unseen, in training too, and take no room
    table: KeyTable = field(default_factory=KeyTable)
    totals: Doubles = field(default_factory=lambda: np.empty((0, 0)))  # ends in a row of zeros, where ABSENT points

    @abstractmethod
    def seen(self, ledger: Ledger, group: int, ids: Indices, totals: Doubles) -> Doubles:
        """Enter the rows in `totals`, and return the (rows, width) totals that each may see."""

    @abstractmethod
    def finish(self, seen: Doubles, rows: Rows) -> Array:
        """(rows, groups, width) totals to (rows, kinds x groups) columns."""

    def finish_training(self, seen: Doubles, ledger: Ledger) -> Array:
        return self.finish(seen, ledger.rows)

    @property
    def fold_bound(self) -> bool:
        return self.timing is not None and not self.timing.rolling

    def transform(self, rows: Rows) -> Added:
        return Added(numbers=self.finish(self.totals[self.table.find(self.keys(rows))], rows).astype(np.float32))

    def fit(self, rows: Stream[Rows]) -> Stream[Rows]:
        self.table, self.totals = KeyTable(), np.zeros((1, self.width))
        return self.update(rows)

    def update(self, rows: Stream[Rows]) -> Stream[Rows]:
        needed = Layout(self.read_columns, (self.timing.column,) if self.timing else ())
        ledger = self.open(Ledger(rows.map(lambda chunk: chunk.select(needed)).spool(), self.timing))
        columns = scratch((len(self.adds.numbers), len(ledger.rows)), np.float32)

        def tally(group: int) -> tuple[Keys, Doubles]:
            values = KeyTable()
            ids = values.add(self.keys(ledger.rows, slice(group, group + 1))[:, 0])
            totals = self.totals[self.table.find(values.keys())]
            seen = self.seen(ledger, group, ids, totals)
            if self.min_count > 1:
                seen *= seen[:, :1] >= self.min_count
            columns[group :: len(self.groups)] = self.finish_training(seen[:, None], ledger).T
            kept = totals[:, 0] >= self.min_count
            return values.keys()[kept], totals[kept]

        for keys, totals in threads.each(tally, range(len(self.groups))):
            places = self.table.add(keys)
            self.totals = self.table.padded(self.totals, spare=1)
            self.totals[places] = totals
        index = np.array(ledger.rows.index)
        return rows.map(lambda chunk: self.extend(chunk, Added(numbers=_span(columns, index, chunk))))

    @property
    def read_columns(self) -> tuple[str, ...]:
        return self.columns

    def open(self, ledger: Ledger) -> Ledger:
        """Called once for each set of rows, before any group is entered."""
        return ledger


def _span(columns: Array, index: Indices, chunk: Rows) -> Array:
    start = int(np.searchsorted(index, chunk.index[0])) if len(chunk) else 0
    return columns[:, start : start + len(chunk)].T
