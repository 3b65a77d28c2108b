"""The first row that shows each key, as a summary of rows that merges. Distinct counts and histories build on it."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from adcast.core.arrays import Array, Doubles, Indices, Keys
from adcast.core.compute import threads
from adcast.core.key_table import ABSENT, KeyTable
from adcast.core.rows import Block, Rows
from adcast.core.stream import Stream


@dataclass(slots=True)
class FirstRows(Block):
    """Each key once. The first row is the earliest, and of equally early ones that with the lowest index."""

    keys: Keys
    times: Doubles
    index: Indices
    lowest: Indices  # of the `units` of all rows with the key
    highest: Indices
    share: float = 1.0  # of the range of keys: those beyond it were left out, which leaves a random sample
    table: KeyTable | None = None  # of the keys, once the summary is complete

    def __len__(self) -> int:
        return len(self.keys)

    @classmethod
    def among(
        cls, rows: Stream[Rows], keys_of: Callable[[Rows], Keys], time: str | None, most: int, share: float = 1.0
    ) -> "FirstRows":
        """The share is halved until at most `most` keys are left."""

        def of_chunk(chunk: Rows) -> FirstRows:
            times = chunk.number_column(time) if time else np.zeros(len(chunk))
            return _reduced([cls(keys_of(chunk), times, chunk.index, chunk.units, chunk.units, share)], most)

        merged = partial(_merged, most=most)
        return rows.combined(lambda part: merged(threads.ahead(of_chunk, part)), merged)

    def where(self, wanted: Array) -> "FirstRows":
        """Ready for keys to be looked up."""
        return replace(self.take(np.flatnonzero(wanted)), table=KeyTable.of(self.keys[wanted]))

    def are_first(self, keys: Keys, rows: Rows) -> Array:
        """Whether each row is the first to show its key."""
        known, places = self._find(keys)
        known[known] = self.index[places] == rows.index[known]
        return known

    def are_of_one_row(self, keys: Keys) -> Array:
        """Whether only one row, with its copies, shows each key."""
        known, places = self._find(keys)
        known[known] = self.lowest[places] == self.highest[places]
        return known

    def _find(self, keys: Keys) -> tuple[Array, Indices]:
        """Which keys it has, and their places."""
        assert self.table
        found = self.table.find(keys)
        return found != ABSENT, found[found != ABSENT]


def _merged(parts: Iterable[FirstRows], most: int) -> FirstRows:
    """Parts wait until they are as many as what has been merged, so that no key is sorted more than a few times."""
    waiting: list[FirstRows] = []
    for part in parts:
        waiting.append(part)
        if sum(map(len, waiting[1:])) >= len(waiting[0]):
            waiting = [_reduced(waiting, most)]
    return _reduced(waiting, most)


def _reduced(parts: list[FirstRows], most: int) -> FirstRows:
    each = FirstRows.chain(parts)
    each = each.take(np.lexsort((each.index, each.times, each.keys)))
    starts = np.flatnonzero(np.append(True, each.keys[1:] != each.keys[:-1])[: len(each)])
    lowest, highest = np.minimum.reduceat(each.lowest, starts), np.maximum.reduceat(each.highest, starts)
    firsts = replace(each.take(starts), lowest=lowest, highest=highest)
    places, share = (firsts.keys >> np.uint64(11)) * 2.0**-53, min(part.share for part in parts)
    while np.searchsorted(places, share) > most:
        share /= 2
    return replace(firsts.take(slice(np.searchsorted(places, share))), share=share)
