"""Users together with their events, read as one table with a row for each user."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import polars as pl

from adcast.core.arrays import Array, Doubles, Indices
from adcast.core.compute import memory, threads
from adcast.core.rows import CHUNK_ROWS
from adcast.data.chunk import Chunk
from adcast.data.events.log import EventLog
from adcast.data.events.summary import summarise
from adcast.data.source import Source

_MOST_CELLS_AT_ONCE = 2_000_000
_CELL_BYTES = 100  # from gathering an event's cell to parsing the list that it joins
_SHARE_OF_BUDGET = 0.25


@dataclass(frozen=True)
class UserEvents:
    logs: list[EventLog]
    users: int

    @cached_property
    def _cells_before(self) -> Indices:
        """For each user, and then for the end."""
        cells = np.zeros(self.users, np.int64)
        for log in self.logs:
            cells += log.cells_of_an_event * log.counts(self.users)
        return np.append(0, np.cumsum(cells))

    def blocks(self, start: int, stop: int) -> Iterator[slice]:
        """At least one run of these users, each with few enough events to summarise at once."""
        blocks_in_memory = threads.count() + 2
        most = min(_MOST_CELLS_AT_ONCE, int(_SHARE_OF_BUDGET * memory.budget() / blocks_in_memory / _CELL_BYTES))
        before = self._cells_before
        while True:
            end = min(max(int(before.searchsorted(before[start] + most, "right")) - 1, start + 1), stop)
            needed = int(before[end] - before[start]) * _CELL_BYTES
            memory.require(needed, "summarising the busiest user", "leave out robots' events, or raise --memory")
            yield slice(start, end)
            start = end
            if start >= stop:
                return

    def summary(self, block: slice, wanted: Array, cutoffs: Doubles | None) -> pl.DataFrame:
        """Of the block's users who are `wanted`: as they are at the end, or at their `cutoffs` if sooner."""
        places = np.cumsum(wanted) - 1
        columns: list[pl.Series] = []
        for log in self.logs:
            moments = np.full(wanted.sum(), np.inf if log.table.end is None else log.table.end)
            cut = cutoffs is not None and log.table.has_dates
            if cutoffs is not None and cut:
                moments = np.minimum(moments, cutoffs[block][wanted])
            events = log.of_users(block.start, block.stop, wanted)
            columns += summarise(log.table, events, places[events.index - block.start], moments, cut).get_columns()
        return pl.DataFrame(columns)


class SummarisedChunk(Chunk):
    """Its summaries were made here, so they are whole, and their mixes list keys in place of names."""


@dataclass
class Summarised(Source):
    """The rows of `users`, each with its summaries. They are worked out anew on each pass."""

    users: Source = field(kw_only=True)
    histories: UserEvents = field(kw_only=True)
    cutoffs: Doubles | None = field(default=None, kw_only=True)  # for each user, the moment from which nothing counts
    wanted: Array | None = field(default=None, kw_only=True)  # by default, every user

    @classmethod
    def over(cls, users: Source, histories: UserEvents, cutoffs: Doubles | None = None) -> "Summarised":
        return cls(users.name, [], users=users, histories=histories, cutoffs=cutoffs)

    def __iter__(self) -> Iterator[Chunk]:
        yield from threads.ahead(self._with_summary, self._blocks())
        self.empty_rows_skipped = self.users.empty_rows_skipped

    def sample(self, rows: int = CHUNK_ROWS) -> list[Chunk]:
        return [next(iter(self))]

    def _blocks(self) -> Iterator[tuple[slice, Chunk]]:
        start = 0
        for chunk in self.users:
            for block in self.histories.blocks(start, start + len(chunk)):
                own = slice(block.start - start, block.stop - start)
                yield block, Chunk(chunk.frame[own], chunk.origin, chunk.row_numbers[own])
            start += len(chunk)

    def _with_summary(self, part: tuple[slice, Chunk]) -> Chunk:
        block, chunk = part
        wanted = np.ones(len(chunk), bool) if self.wanted is None else self.wanted[block]
        summary = self.histories.summary(block, wanted, self.cutoffs)
        chunk = chunk.where(wanted)
        return SummarisedChunk(chunk.frame.with_columns(summary.get_columns()), chunk.origin, chunk.row_numbers)
