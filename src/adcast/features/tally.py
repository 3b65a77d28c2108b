"""What target encoding, count encoding and recency share: totals for each value of each group, in one table.

It is fitted from two summaries of the rows: a census, which finds the values that are frequent enough to keep, and a
ledger of their totals. `out_of_fold.py` decides which part of those a training row may see. Most totals are sums, so
those of further rows add to them, and rows can be taken out again.
"""

import copy
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import ClassVar, Self

import numpy as np

from adcast.core.arrays import Array, Doubles, Indices, Keys
from adcast.core.compute.disk import spilled
from adcast.core.compute.kernel import kernel
from adcast.core.compute.simd import prefetch
from adcast.core.errors import listing
from adcast.core.findings import note
from adcast.core.key_table import ABSENT, KeyTable, find_rows
from adcast.core.keys import composite
from adcast.core.rows import Layout, Rows
from adcast.core.saved import saved
from adcast.core.shared_columns import CACHED_ROWS, combine_once
from adcast.core.stream import Stream
from adcast.features.base import Added, Feature
from adcast.features.crosses import Grouped, GroupKeys
from adcast.features.derived import Derived, Group, Kind, name_of, names_of
from adcast.features.frequent_values import MOST_VALUES, FrequentValues, most_values
from adcast.features.out_of_fold import BLOCK_ROWS, Entered, Timing, Values, sums_of
from adcast.features.pending_values import Waiting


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
    min_counts: tuple[int, ...] = ()  # for each group, if `min_count` had to be raised for the table to fit

    def __post_init__(self) -> None:
        self.census: FrequentValues | None = None  # of the rows that it was just fitted on. It is not saved

    @abstractmethod
    def enter(self, rows: Stream[Rows], values: Values) -> Entered:
        """Add the rows to their values' totals, in one of the ways in `out_of_fold.py`."""

    @abstractmethod
    def finish(self, seen: Doubles, rows: Rows) -> Array:
        """(rows, groups, width) totals to (rows, kinds x groups) columns."""

    def finish_training(self, seen: Doubles, rows: Rows) -> Array:
        """As `finish`, from the totals of `entered_groups` that training rows may see."""
        return self.finish(seen, rows)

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
        return self.fit_beside(rows, ())

    def fit_beside(self, rows: Stream[Rows], fitted: Sequence[Feature]) -> Stream[Rows]:
        """A fold's values are among those of all rows, so one census serves counts and rates in every fold."""
        self.table, self.totals, self.min_counts = KeyTable(), np.zeros((1, self.width)), ()
        tallies = (step for step in fitted if isinstance(step, Tally) and self.fold_bound)
        alike = (step.census for step in tallies if (step.groups, step.min_count) == (self.groups, self.min_count))
        values = next(alike, None) or self._frequent_values(rows)
        fewest = self._fewest_rows(values)
        if fewest.max() > self.min_count:  # so that updates pool values as training did
            self.min_counts = tuple(fewest.tolist())
        self.census = values.reaching(fewest)
        return self._with_rows(rows, self.census)

    def update(self, rows: Stream[Rows]) -> Stream[Rows]:
        self.census = None
        return self._with_rows(rows, self._frequent_values(rows))

    def with_own_values(self, values: FrequentValues, rows: Stream[Rows]) -> FrequentValues:
        """With those of any further `entered_groups`."""
        return values

    def totals_so_far(self, keys: Keys) -> Doubles:
        if not self.table.size and not len(self.waiting.keys):
            return np.zeros((len(keys), self.width))  # which take no memory
        return self.totals[self.table.find(keys)] + self.waiting.totals_of(keys, self.width)

    def keep(self, keys: Keys, totals: Doubles, frequent: Array) -> None:
        """Store these values' new totals. Those that are not `frequent` wait for more rows."""
        kept = frequent | (self.table.find(keys) != ABSENT)
        table = self.table if self.table.size else KeyTable.of(keys[kept])  # of the right size at once
        places = table.add(keys[kept])
        stored = table.padded(self.totals, spare=1)
        stored[places] = totals[kept]
        self.table, self.totals = _spilled(table), spilled(stored)
        rare = ~kept & (totals[:, 0] > 0)
        self.waiting = self.waiting.followed_by([Waiting.of(keys[rare], totals[rare])], kept=self.table)

    @property
    def entered_groups(self) -> tuple[Group, ...]:
        """Those for which training rows are summed up."""
        return self.groups

    @property
    def read_columns(self) -> tuple[str, ...]:
        return self.columns

    def without_tables(self) -> Self:
        """A light copy, for functions that are sent to where the rows lie. Later updates leave it as it is."""
        return replace(self, table=KeyTable(), totals=np.zeros((1, self.width)), waiting=Waiting())

    @property
    def _reads(self) -> Layout:
        return Layout(self.read_columns, (self.timing.column,) if self.timing else ())

    def _only_read(self, rows: Stream[Rows]) -> Stream[Rows]:
        reads = self._reads
        return rows.map(lambda chunk: chunk.select(reads))

    def _frequent_values(self, rows: Stream[Rows]) -> FrequentValues:
        return FrequentValues.among(self._only_read(rows), GroupKeys(self.groups), most_values(self.width), self.table)

    def _fewest_rows(self, values: FrequentValues) -> Indices:
        """For each group, the rows that a value needs to be kept."""
        usual, most = np.array(self.min_counts or [self.min_count] * len(self.groups)), most_values(self.width)
        fewest = values.fewest_rows(usual, most)
        if raised := [name_of(group) for group, more in zip(self.groups, fewest > usual, strict=True) if more]:
            reason = "to bound the model's size" if most == MOST_VALUES else "to keep the memory budget"
            note(f"{reason}, counts and rates pool the rarest values of {listing(sorted(raised), 3)}")
        return fewest

    def _with_rows(self, rows: Stream[Rows], values: FrequentValues) -> Stream[Rows]:
        """Add the rows to the totals of these values, and return them with the columns that each may see."""
        ordinary, values = len(values), self.with_own_values(values, rows)
        find = partial(GroupKeys(self.entered_groups).find, _spilled(KeyTable.of(values.keys)))
        entered = self.enter(self._only_read(rows), Values(find, values.counts, self.totals_so_far(values.keys)))
        values = values.but(counts=entered.totals[:, 0].astype(np.int64))
        fewest = np.zeros(len(self.entered_groups), np.int64)
        fewest[: len(self.groups)] = self._fewest_rows(values.take(slice(ordinary)))
        self.keep(values.keys, entered.totals, values.counts >= fewest[values.groups])
        own, seen = self.without_tables(), entered.seen

        def of_block(block: Rows) -> Array:
            totals = seen(block)
            if fewest.max() > 1:
                _pool_rare(totals, fewest)
            return own.finish_training(totals, block).astype(np.float32, copy=False)

        def columns(chunk: Rows) -> Added:
            return Added(numbers=np.concatenate([*map(of_block, chunk.select(own._reads).chunks(BLOCK_ROWS))]))

        return rows.map(partial(own.deferred, transform=columns))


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
        find, ones = partial(GroupKeys(self.groups).find, self.table), np.ones(self.table.size, np.int64)
        totals, amounts_of = np.array(self.totals), self.without_tables().amounts_of
        values = Values(find, ones, totals[: self.table.size])
        totals[: self.table.size] -= sums_of(rows, values, lambda block: amounts_of(block)[:, None])
        return totals


def _spilled(table: KeyTable) -> KeyTable:
    return replace(table, slots=spilled(table.slots))


@kernel
def _pool_rare(seen: Doubles, fewest: Indices) -> None:
    """A value that has shown too few rows so far is unseen, as it would be for a new row."""
    for row in range(seen.shape[0]):
        for group in range(seen.shape[1]):
            is_known = seen[row, group, 0] >= fewest[group]
            for total in range(seen.shape[2]):
                seen[row, group, total] *= is_known


@kernel
def _totals_of(keys: Keys, members: Indices, salts: Keys, slots: Keys, totals: Doubles) -> Doubles:
    """(rows, groups, width)"""
    seen = np.empty((len(keys), len(members), totals.shape[1]))
    totals_at = np.int64(totals.ctypes.data)
    for first in range(0, len(keys), CACHED_ROWS):
        combined, starts, steps = combine_once(keys[first : first + CACHED_ROWS], members, salts)
        found = find_rows(slots, combined)
        for place in found:
            prefetch(totals_at + place * totals.strides[0])
        for group in range(len(members)):
            for part in range(totals.shape[1]):
                for row in range(min(CACHED_ROWS, len(keys) - first)):
                    place = found[np.uint64(starts[group] + row * steps[group])]
                    seen[np.uint64(first + row), group, part] = totals[place, part]
    return seen
