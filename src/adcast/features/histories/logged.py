"""Histories that are built from the log itself: what each user saw, and with which labels."""

from dataclasses import dataclass, field

import numpy as np

from adcast.core.arrays import Array
from adcast.core.compute import memory
from adcast.core.keys import MISSING
from adcast.core.ragged import Ragged
from adcast.core.rows import Layout, Rows, places
from adcast.core.saved import saved
from adcast.core.stream import Stream
from adcast.features.base import Added
from adcast.features.histories.given import Histories
from adcast.features.histories.past import Past, Timeline
from adcast.features.out_of_fold import Timing

_ROW_BYTES = 96  # a row's user, item and time, before they are sorted and after
_BLOCK_ROWS = 8192  # every row gets a copy of its history, so a whole chunk's would be large


@saved("logged_histories")
@dataclass
class LoggedHistories(Histories):
    """The features of `Histories`, on lists that it builds from the log and keeps for each user.

        history(row) = the user's last `length` items from before the row's time, and at least `delay` before it

    `lists` are columns too, in which a row may bring a history to use in place of the kept one.

    Shapes: as `Histories`, with a list of the items seen and one more for each yes-or-no label.
    Source: common practice.
    """

    user: str = ""
    timing: Timing = field(default_factory=lambda: Timing(""))
    labels: tuple[int, ...] = ()  # for each list after the first, the place of its label among all labels
    past: Past = field(default_factory=Past)

    @property
    def fold_bound(self) -> bool:
        return not self.timing.rolling

    def transform(self, rows: Rows) -> Added:
        return self._with_history(rows, self.past.lists_of(rows.key_column(self.user), len(self.lists)))

    def fit(self, rows: Stream[Rows]) -> Stream[Rows]:
        self.past = Past()
        return self.update(rows)

    def update(self, rows: Stream[Rows]) -> Stream[Rows]:
        timeline = self._timeline(rows)
        self.past = self.past.followed_by(timeline)

        def of_block(block: Rows) -> Added:
            times = block.number_column(self.timing.column)
            return self._with_history(block, timeline.seen_at(block.key_column(self.user), times, self.timing.delay))

        return self.extended_once(rows, of_block, _BLOCK_ROWS)

    def _with_history(self, rows: Rows, kept: Ragged) -> Added:
        columns = places(self.lists, rows.layout.lists)
        brings: Array = rows.lists.lengths.take(columns, axis=1).sum(axis=1) > 0
        if brings.any():
            own = rows.lists.select(columns)
            kept = Ragged.chain([kept, own]).pick(kept.grid() + own.grid().size * brings[:, None])
        return self.compared(rows, kept, places(self.lists, self.lists))

    def _timeline(self, rows: Stream[Rows]) -> Timeline:
        """Also learns the rows' items, each from its earliest row."""
        described, item, time = self.items.described_by, self.items.column, self.timing.column
        needed = Layout((self.user, item), (time,)) + described
        log = rows.map(lambda chunk: chunk.select(needed)).spool()
        memory.require(_ROW_BYTES * len(log), f"histories of {len(log):,} rows", "raise --memory, or leave out --user")
        users, items, times = log.key_column(self.user), log.key_column(item), log.number_column(time)
        if described.names:
            by_time = np.argsort(times, kind="stable")
            self.items = self.items.with_rows(log.take(by_time[np.unique(items[by_time], return_index=True)[1]]))
        usable = (users != MISSING) & (items != MISSING) & ~np.isnan(times)
        belongs = self._belongs(log)[usable]
        return Timeline.of(self.past, users[usable], items[usable], times[usable], belongs, self.length)

    def _belongs(self, log: Rows) -> Array:
        """(rows, lists)"""
        return np.column_stack([np.ones(len(log), bool), *(log.outcomes[:, place] > 0 for place in self.labels)])
