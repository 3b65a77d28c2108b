"""The features of histories that come as list columns."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Self

import numpy as np

from adcast.core.arrays import Doubles, Indices
from adcast.core.compute import threads
from adcast.core.ragged import Ragged
from adcast.core.rows import CHUNK_ROWS, Layout, Rows, places
from adcast.core.saved import saved
from adcast.core.stream import Stream
from adcast.data.join import SideTable
from adcast.features.base import Added, Feature
from adcast.features.derived import Derived, names_of
from adcast.features.histories import summaries
from adcast.features.histories.crowd import Crowd, crowd_columns
from adcast.features.histories.distinct import DistinctHistories
from adcast.features.histories.items import Items
from adcast.features.histories.matching import match_columns, matches


@saved("histories")
@dataclass
class Histories(Feature):
    """A user's behaviour sequence against the candidate: has the user met this item, or its like, and what came of it?

    The lists hold one kind of item, oldest first. The first has those that were seen, and each other one is an outcome,
    such as those that were clicked. For the candidate itself, and for each of its traits, such as its brand:

        matches  = the list's items that share it
        nearness = 1 / the place of the latest of them, from the list's end
        affinity = (matches with the outcome - matches seen x the outcome's share of the history) / (matches seen + 2)

    `summaries.py` adds figures of the whole history, and `crowd.py` those of everyone's. Planning finds the lists.

    Shapes: for L lists and T traits, the above are (rows, (1 + T) x (3 L - 1)) numbers.
    Source: common practice. It counts what `din` learns by attention.
    """

    lists: tuple[str, ...]
    items: Items
    length: int = 100  # only the latest items of each list are read
    table: str | None = None  # the side table with everyone's lists, if there is one
    crowd: Crowd | None = None
    gives_lists: bool = False  # also add the lists as they are read, for a network to attend over

    @cached_property
    def derived(self) -> tuple[Derived, ...]:
        return (*self._numbers, *self._lists)

    @cached_property
    def adds(self) -> Layout:
        return Layout(numbers=names_of(self._numbers), lists=names_of(self._lists))

    def narrowed(self, used: set[str]) -> Self:
        return replace(self, gives_lists=not used.isdisjoint(self.adds.lists))

    def with_tables(self, sides: Sequence[SideTable]) -> Self:
        items, crowd = self.items, self.crowd
        for side in sides:
            if items.is_described_in(side):
                items = items.with_table(side)
            if side.name == self.table and crowd is None:  # a newer table's tastes would lie along other axes
                crowd = Crowd.of(side.rows.lists.select(places(self.lists, side.rows.layout.lists)), self.length)
        return replace(self, items=items, crowd=crowd)

    def transform(self, rows: Rows) -> Added:
        return self.compared(rows, rows.lists, places(self.lists, rows.layout.lists))

    def update(self, rows: Stream[Rows]) -> Stream[Rows]:
        self.items = self.items.with_rows(rows)
        own = replace(self)  # later updates leave it as it is
        return own.extended_once(rows, own.transform)

    def compared(self, rows: Rows, lists: Ragged, columns: Indices) -> Added:
        """The columns of rows whose histories are in these columns of `lists`."""
        histories = DistinctHistories.among(lists, columns, self.length)
        found, candidates = self.items.find(histories.lists.values), rows.key_column(self.items.column)
        parts = [matches(histories, found, self.items, rows, candidates), summaries.shares(histories, self._usual)]
        if self.items.described_by.numbers:
            parts.append(summaries.amounts(histories, found, self.items, rows))
        if self.crowd:
            parts.append(self.crowd.columns(histories, candidates))
        own = histories.lists.take(histories.owners) if self.gives_lists else None
        return Added(numbers=np.concatenate(parts, axis=1), lists=own)

    def extended_once(
        self, rows: Stream[Rows], transform: Callable[[Rows], Added], block: int = CHUNK_ROWS
    ) -> Stream[Rows]:
        """Training passes over its rows many times, so on one machine their columns are kept on disk."""
        if rows.remote:
            return rows.map(partial(self.deferred, transform=transform))

        def columns_of(chunk: Rows) -> Rows:
            added, no_keys = transform(chunk), np.empty((len(chunk), 0), np.uint64)
            assert added.numbers is not None
            return Rows(self.adds, no_keys, added.numbers, added.lists or Ragged.none(np.uint64), index=chunk.index)

        blocks = (part for chunk in rows for part in chunk.chunks(block))
        kept = Stream(lambda: threads.ahead(columns_of, blocks)).spool()

        def looked_up(chunk: Rows) -> Added:
            own = kept.take(np.searchsorted(kept.index, chunk.index))
            return Added(numbers=own.numbers, lists=own.lists if self.gives_lists else None)

        return rows.map(partial(self.deferred, transform=looked_up))

    @cached_property
    def _numbers(self) -> tuple[Derived, ...]:
        of_crowd = crowd_columns(self.lists, self.items.column) if self.table else ()
        return (*match_columns(self.lists, self.items), *summaries.summary_columns(self.lists, self.items), *of_crowd)

    @cached_property
    def _lists(self) -> tuple[Derived, ...]:
        given = self.lists if self.gives_lists else ()
        return tuple(Derived(f"history({name})", "history", (name, self.items.column)) for name in given)

    @cached_property
    def _usual(self) -> Doubles:
        """Without a crowd there is none to go by that later rows would not change."""
        return self.crowd.usual if self.crowd else np.zeros(len(self.lists) - 1)
