"""How often each value occurs. Chunks are counted apart, perhaps on other machines, and merged."""

from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from adcast.core.arrays import Ids, Indices, Keys
from adcast.core.compact.matrix import number_values, slots_for
from adcast.core.compute import memory
from adcast.core.compute.kernel import kernel
from adcast.core.findings import note
from adcast.core.key_table import KeyTable
from adcast.core.keys import MISSING, mix

Counted = tuple[Keys, Ids, Indices]  # values, their fields and their counts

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


def merged(parts: Iterable[Counted], field_count: int) -> tuple[Counted, Indices]:
    """All counts, and each field's cells that were forgotten: past the budget, the rarest half of the values go."""
    census, forgotten = Census(), np.zeros(field_count, np.int64)
    most = int(_SHARE_OF_BUDGET * memory.budget() / _BYTES_PER_VALUE)
    for part in parts:
        if census.table.size > most:
            keys, fields, counts = census.counted()
            kept = counts > -np.partition(-counts, most // 2)[most // 2]
            forgotten += np.bincount(fields[~kept], counts[~kept], field_count).astype(np.int64)
            census = Census()
            census.add(keys[kept], fields[kept], counts[kept])
        census.add(*part)
    if forgotten.any():
        note(f"more than {most:,} distinct values: to keep the memory budget, the rarest were pooled as they came")
    return census.counted(), forgotten


def joined(results: list[tuple[Counted, Indices]]) -> tuple[Counted, Indices]:
    """One result of `merged`, from several."""
    counted, forgotten = merged((part for part, _ in results), len(results[0][1]))
    return counted, forgotten + sum(earlier for _, earlier in results)


@kernel
def counted_columns(keys: Keys, columns: Indices, salts: Keys) -> Counted:
    """Each of these columns is a field, with its own salt. One at a time, their tables stay in the cache."""
    rows = len(keys)
    salted = np.empty(rows * len(columns), np.uint64)
    fields = np.empty(len(salted), np.int32)
    counts = np.empty(len(salted), np.int64)
    slots, codes = slots_for(rows), np.empty(rows, np.uint32)
    start = 0
    for own, column in enumerate(columns):
        stop = start + number_values(keys[:, column], slots, salted[start:], codes)
        counts[start:stop] = 0
        for code in codes:
            counts[np.uint64(start + code)] += 1
        for place in range(start, stop):
            counts[place] *= salted[place] != MISSING
            salted[place] = mix(salts[own], salted[place])
            fields[place] = own
        start = stop
    return salted[:start].copy(), fields[:start].copy(), counts[:start].copy()


@kernel
def _tally(places: Indices, new_fields: Ids, new_counts: Indices, fields: Ids, counts: Indices) -> None:
    for cell, place in enumerate(places):
        fields[place] = new_fields[cell]
        counts[place] += new_counts[cell]
