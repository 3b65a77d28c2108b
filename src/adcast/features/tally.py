"""What target encoding, count encoding and recency share: totals for each value of each group, in one table.

The table is a summary of rows by key. Most totals are sums, so those of further rows add to them, and rows can be taken
out again. `out_of_fold.py` decides which part of the totals a training row may see.
"""

import copy
from abc import abstractmethod
from dataclasses import dataclass, field, replace
from typing import ClassVar, Self

import numpy as np

from adcast.core.arrays import Array, Doubles, Indices, Keys
from adcast.core.compute import memory, threads
from adcast.core.compute.disk import computed, scratch, spans
from adcast.core.compute.kernel import kernel
from adcast.core.findings import note
from adcast.core.key_table import ABSENT, KeyTable, find_rows
from adcast.core.keys import combine, composite
from adcast.core.rows import Layout, Rows
from adcast.core.saved import saved
from adcast.core.stream import Stream
from adcast.features.base import Added
from adcast.features.crosses import Grouped
from adcast.features.derived import Derived, Kind, names_of
from adcast.features.out_of_fold import Ledger, Timing
from adcast.features.pending_values import Waiting

_KEY_BYTES = 48  # a key's slot in a table that has just doubled
_SHARE_OF_BUDGET = 1 / 4  # weights may take half, and rows the rest


@saved("repeats")
@dataclass(frozen=True)
class Repeats:
    """A matrix whose rows repeat, as it is saved."""

    distinct: Doubles
    places: Array  # of each row among those, in the narrowest type that holds them

    @classmethod
    def of(cls, matrix: Doubles) -> "Repeats":
        table = KeyTable()
        places = table.add(composite(np.ascontiguousarray(matrix).view(np.uint64)))
        distinct = np.empty((table.size, matrix.shape[1]))
        distinct[places] = matrix
        return cls(distinct, places.astype(np.min_scalar_type(table.size)))

    def unpacked(self) -> Doubles:
        return self.distinct.take(self.places, axis=0)


@dataclass
class Tally(Grouped):
    """A value's first total is its number of rows."""

    width: ClassVar[int]  # totals for each value

    timing: Timing | None = None
    min_count: int = 1  # rarer values count as unseen, in training too, and take no room
    table: KeyTable = field(default_factory=KeyTable)
    totals: Doubles = field(default_factory=lambda: np.empty((0, 0)))  # ends in a row of zeros, where ABSENT points
    waiting: Waiting = field(default_factory=Waiting)

    @abstractmethod
    def seen(self, ledger: Ledger, group: int, ids: Indices, totals: Doubles) -> Doubles:
        """Enter the rows in `totals`, and return the (rows, width) totals that each may see."""

    @abstractmethod
    def finish(self, seen: Doubles, rows: Rows) -> Array:
        """(rows, groups, width) totals to (rows, kinds x groups) columns."""

    def finish_training(self, seen: Doubles, ledger: Ledger, span: slice) -> Array:
        return self.finish(seen, ledger.rows.take(span))

    def columns_of(self, kind: Kind) -> tuple[Derived, ...]:
        """One for each group."""
        return tuple(Derived.of(kind, *group) for group in self.groups)

    def packed(self) -> Self:
        """Most values are rare, and so have the same few totals."""
        if not self.table.is_small or not self.table.size:
            return self
        return replace(self, totals=Repeats.of(self.totals[: self.table.size + 1]))  # type: ignore[arg-type]

    @property
    def adds(self) -> Layout:
        return Layout(numbers=names_of(self.derived))

    @property
    def fold_bound(self) -> bool:
        return self.timing is not None and not self.timing.rolling

    def transform(self, rows: Rows) -> Added:
        seen = _totals_of(rows.keys, self._members(rows.layout), self._salts, self.table.slots, self.totals)
        return Added(numbers=self.finish(seen, rows).astype(np.float32, copy=False))

    def fit(self, rows: Stream[Rows]) -> Stream[Rows]:
        self.table, self.totals = KeyTable(), np.zeros((1, self.width))
        return self._entered(rows, keeps_waiting=False)

    def update(self, rows: Stream[Rows]) -> Stream[Rows]:
        return self._entered(rows, keeps_waiting=self.min_count > 1)

    def _entered(self, rows: Stream[Rows], keeps_waiting: bool) -> Stream[Rows]:
        """Add the rows to the totals, and return them with the columns that each may see."""
        needed = Layout(self.read_columns, (self.timing.column,) if self.timing else ())
        ledger = self.open(Ledger(rows.map(lambda chunk: chunk.select(needed)).spool(), self.timing))
        columns = scratch((len(self.adds.numbers), len(ledger.rows)), np.float32)

        def tally(group: int) -> tuple[Keys, Doubles, Waiting]:
            values, own = KeyTable(), slice(group, group + 1)
            ids = computed(len(ledger.rows), lambda span: values.add(self.keys(ledger.rows.take(span), own)[:, 0]))
            keys = values.keys()
            totals = self.totals[self.table.find(keys)]
            if keeps_waiting:
                totals += self.waiting.totals_of(keys, self.width)
            seen = self.seen(ledger, group, ids, totals)
            fewest = self._fewest_kept(totals[:, 0], group)
            for span in spans(len(ids)):
                part = seen[span] * (seen[span, :1] >= fewest) if fewest > 1 else seen[span]
                columns[group :: len(self.groups), span] = self.finish_training(
                    part.reshape(-1, 1, self.width), ledger, span
                ).T
            kept = totals[:, 0] >= fewest
            return keys[kept], totals[kept], Waiting.of(keys[~kept], totals[~kept]) if keeps_waiting else Waiting()

        tallied = threads.each(tally, range(len(self.groups)))
        for keys, totals, _ in tallied:
            places = self.table.add(keys)
            self.totals = self.table.padded(self.totals, spare=1)
            self.totals[places] = totals
        self.waiting = self.waiting.followed_by([rare for _, _, rare in tallied], kept=self.table)
        index = ledger.rows.index
        return rows.map(lambda chunk: self.extend(chunk, Added(numbers=_span(columns, index, chunk))))

    def _fewest_kept(self, counts: Doubles, group: int) -> int:
        most = int(_SHARE_OF_BUDGET * memory.budget() / len(self.groups) / (_KEY_BYTES + 8 * self.width))
        if np.count_nonzero(counts >= self.min_count) <= most:
            return self.min_count
        fewest = int(-np.partition(-counts, most)[most]) + 1
        note(f"to keep the memory budget, {self.adds.numbers[group]} pools values with fewer than {fewest} rows")
        return fewest

    @property
    def read_columns(self) -> tuple[str, ...]:
        return self.columns

    def open(self, ledger: Ledger) -> Ledger:
        """Called once for each set of rows, before any group is entered."""
        return ledger


@dataclass
class Sums(Tally):
    """A tally whose totals are sums over rows, so that rows can be taken out again."""

    @abstractmethod
    def amounts_of(self, rows: Rows) -> Doubles:
        """(rows, width)"""

    def without(self, rows: Stream[Rows]) -> Self:
        """A copy that has forgotten these rows, which it must have learned."""
        totals = self._totals_without(rows)
        totals[totals[:, 0] <= 0] = 0  # rounding leaves a trace
        return replace(self, table=copy.deepcopy(self.table), totals=totals, waiting=Waiting())

    def _totals_without(self, rows: Stream[Rows]) -> Doubles:
        totals = np.array(self.totals)
        for chunk in rows:
            amounts = self.amounts_of(chunk)
            for keys in self.keys(chunk).T:
                found = self.table.find(np.ascontiguousarray(keys))
                np.subtract.at(totals, found[found != ABSENT], amounts[found != ABSENT])
        return totals


def _span(columns: Array, index: Indices, chunk: Rows) -> Array:
    start = int(np.searchsorted(index, chunk.index[0])) if len(chunk) else 0
    return columns[:, start : start + len(chunk)].T


@kernel
def _totals_of(keys: Keys, members: Indices, salts: Keys, slots: Keys, totals: Doubles) -> Doubles:
    """(rows, groups, width)"""
    found = find_rows(slots, combine(keys, members, salts).ravel())
    seen = np.empty((len(found), totals.shape[1]))
    for cell, place in enumerate(found):
        for part in range(totals.shape[1]):
            seen[cell, part] = totals[place, part]
    return seen.reshape(len(keys), len(members), totals.shape[1])
