"""Histories that are built from the log itself: what each user saw, and with which labels."""

from dataclasses import dataclass, field, replace

import numpy as np

from adcast.core.arrays import Array
from adcast.core.compute import memory
from adcast.core.findings import note
from adcast.core.keys import MISSING
from adcast.core.ragged import Ragged
from adcast.core.rows import Rows, places
from adcast.core.saved import saved
from adcast.core.stream import Stream
from adcast.features.base import Added
from adcast.features.histories.given import Histories
from adcast.features.histories.past import Events, Past, Timeline
from adcast.features.out_of_fold import Timing

_ROW_BYTES = 48  # a row's part of the tables of users. The events themselves lie on disk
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
        self.items = self.items.with_rows(rows, self.timing.column)
        timeline = Timeline.of(self.past, self._events(rows), self.length)
        self.past = self.past.followed_by(timeline)
        own = replace(self, past=Past())  # light to send, and later updates leave it as it is

        def of_block(block: Rows) -> Added:
            times = block.number_column(own.timing.column)
            return own._with_history(block, timeline.seen_at(block.key_column(own.user), times, own.timing.delay))

        return own.extended_once(rows, of_block, _BLOCK_ROWS)

    def _with_history(self, rows: Rows, kept: Ragged) -> Added:
        own = rows.lists.select(places(self.lists, rows.layout.lists))
        if len(own.values):
            brings: Array = own.lengths.sum(axis=1) > 0
            kept = Ragged.chain([kept, own]).pick(kept.grid() + own.grid().size * brings[:, None])
        return self.compared(rows, kept, places(self.lists, self.lists))

    def _events(self, rows: Stream[Rows]) -> Events:
        """In a temporary file. If they are too many for one machine, those of a random share of the users."""
        user, item, time, labels = self.user, self.items.column, self.timing.column, self.labels
        share = memory.budget() / max(_ROW_BYTES * rows.count(), 1)
        if share < 1:
            note(f"to keep the memory budget, histories are built for a random {share:.1%} of the users")

        def of_chunk(chunk: Rows) -> Events:
            belongs = np.column_stack([np.ones(len(chunk), bool), *(chunk.outcomes[:, place] > 0 for place in labels)])
            each = Events(chunk.key_column(user), chunk.key_column(item), chunk.number_column(time), belongs)
            usable = (each.users != MISSING) & (each.items != MISSING) & ~np.isnan(each.times)
            return each.take(np.flatnonzero(usable & (each.users * 2.0**-64 <= share)))

        return rows.combined(lambda part: Stream(lambda: map(of_chunk, part)).spool(), _end_to_end)


def _end_to_end(parts: list[Events]) -> Events:
    return Stream(lambda: parts).spool()
