"""How often each value occurs. Chunks are counted apart, perhaps on other machines, and merged."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import partial
from typing import TypeVar

import numpy as np

from adcast.core.arrays import Array, Ids, Indices, Keys
from adcast.core.compute import memory, threads
from adcast.core.compute.kernel import kernel
from adcast.core.key_table import KeyTable
from adcast.core.keys import MISSING
from adcast.core.rows import Rows
from adcast.core.stream import Stream

Counted = tuple[Keys, Ids, Indices]  # values, their fields and their counts
Summary = tuple[Counted, Indices]  # and for each field, the cells of values that were forgotten
R = TypeVar("R")

_BYTES_PER_VALUE = 64  # its slot, field and count, with room to grow
_SHARE_OF_BUDGET = 1 / 12  # small, since counting makes copies and runs beside other work


@dataclass
class Census:
    table: KeyTable = field(default_factory=KeyTable)
    fields: Ids = field(default_factory=lambda: np.zeros(0, np.int32))
    counts: Indices = field(default_factory=lambda: np.zeros(0, np.int64))

    def count(self, raw: Keys, salted: Keys, fields: Ids) -> None:
        """Count each cell that is not missing."""
        self.add(salted, fields, (raw != MISSING).astype(np.int64))

    def add(self, keys: Keys, fields: Ids, counts: Indices) -> None:
        places = self._places(keys)
        _tally(places, fields, counts, self.fields, self.counts)

    def counted(self) -> Counted:
        """In order of arrival."""
        return self.table.keys(), self.fields[: self.table.size], self.counts[: self.table.size]

    def _places(self, keys: Keys) -> Indices:
        places = self.table.add(keys)
        self.fields, self.counts = self.table.padded(self.fields), self.table.padded(self.counts)
        return places


def most_counted() -> int:
    """How many values a census may hold while models are in memory too."""
    return int(_SHARE_OF_BUDGET * memory.budget() / _BYTES_PER_VALUE)


def census_of(
    rows: Stream[Rows], count: Callable[[Rows], Counted], field_count: int, most: int, finish: Callable[[Summary], R]
) -> R:
    """Merge each chunk's `count`. Whenever there are more than `most` values, the rarer half are forgotten."""
    merged = partial(_merged, field_count=field_count, most=most)

    def joined(summaries: list[Summary]) -> Summary:
        counted, forgotten = merged(part for part, _ in summaries)
        return counted, forgotten + sum(earlier for _, earlier in summaries)

    return rows.combined(lambda part: merged(threads.ahead(count, part)), joined, finish)


def _merged(parts: Iterable[Counted], field_count: int, most: int) -> Summary:
    census, forgotten = Census(), np.zeros(field_count, np.int64)
    for part in parts:
        if census.table.size > most:
            keys, fields, counts = census.counted()
            kept = counts >= fewest_to_keep(counts, most // 2)
            forgotten += np.bincount(fields[~kept], counts[~kept], field_count).astype(np.int64)
            census = Census()
            census.add(keys[kept], fields[kept], counts[kept])
        census.add(*part)
    return census.counted(), forgotten


def fewest_to_keep(counts: Array, most: int) -> int:
    """The lowest count that no more than `most` values reach."""
    return int(-np.partition(-counts, most)[most]) + 1 if len(counts) > most else 1


@kernel
def _tally(places: Indices, new_fields: Ids, new_counts: Indices, fields: Ids, counts: Indices) -> None:
    for cell, place in enumerate(places):
        fields[place] = new_fields[cell]
        counts[place] += new_counts[cell]
