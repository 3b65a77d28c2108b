"""Each user's latest items, as a model keeps them, and the part of them that each new row may see."""

from dataclasses import dataclass, field, replace

import numpy as np

from adcast.core.arrays import Array, Doubles, Floats, Indices, Keys
from adcast.core.compute.disk import computed, scratch
from adcast.core.compute.kernel import inlined, kernel
from adcast.core.findings import note
from adcast.core.key_table import KeyTable
from adcast.core.ragged import Ragged
from adcast.core.rows import Block
from adcast.core.saved import saved

MOST_ITEMS = 10_000_000  # of all users together. Past this, the users who have been away longest are forgotten


@saved("history.past")
@dataclass(frozen=True)
class Past:
    users: KeyTable = field(default_factory=KeyTable)
    latest: Doubles = field(default_factory=lambda: np.empty(0))  # the time of each one's last row
    items: Keys = field(default_factory=lambda: np.empty(0, np.uint64))  # each once
    codes: Array = field(default_factory=lambda: np.empty(0, np.uint8))  # places among those, in the narrowest type
    offsets: Indices = field(default_factory=lambda: np.zeros(1, np.int64))  # of (users, lists) cells of the codes
    ages: Floats = field(default_factory=lambda: np.empty(0, np.float32))  # of each code, at its user's latest row

    @classmethod
    def of(cls, users: Keys, latest: Doubles, lists: Ragged) -> "Past":
        """The weights of `lists` are the items' ages."""
        items = KeyTable()
        codes = items.add(lists.values).astype(np.min_scalar_type(items.size))
        return cls(KeyTable.of(users), latest, items.keys(), codes, lists.offsets, lists.weights)

    def lists_of(self, users: Keys, width: int) -> Ragged:
        """A user that it does not know has empty lists."""
        return Ragged(*_decoded(self.users.find(users), self.items, self.codes, self.offsets, width), width)

    def with_ages(self, users: Keys, width: int) -> Ragged:
        """As `lists_of`, with each item's age as its weight."""
        lists = self.lists_of(users, width)
        cells = np.maximum(self.users.find(users), 0)[:, None] * width + np.arange(width)
        starts = self.offsets.take(cells, mode="clip")
        return replace(lists, weights=Ragged.of_spans(self.ages, starts, starts + lists.lengths).values)

    def followed_by(self, timeline: "Timeline") -> "Past":
        known = self.users.keys()
        away = np.flatnonzero(timeline.users.find(known) < 0)
        users = np.concatenate((known[away], timeline.users.keys()))
        latest = np.concatenate((self.latest[away], timeline.latest))
        lists = Ragged.chain([self.with_ages(known[away], timeline.width), timeline.at_the_end()])
        if len(lists.values) <= MOST_ITEMS:
            return Past.of(users, latest, lists)
        newest_first = np.argsort(-latest, kind="stable")
        kept = newest_first[np.cumsum(lists.lengths.sum(axis=1)[newest_first]) <= MOST_ITEMS]
        note(f"to bound the model's size, it keeps the histories of the latest {len(kept):,} of {len(users):,} users")
        return Past.of(users[kept], latest[kept], lists.take(kept))


@dataclass(slots=True)
class Events(Block):
    """What histories need of rows. Those of several blocks merge by being put end to end."""

    users: Keys
    items: Keys
    times: Doubles
    belongs: Array  # (rows, lists)

    def __len__(self) -> int:
        return len(self.users)


@dataclass(frozen=True)
class Timeline:
    """For the users of some new rows: each list of their past, merged by time with the items of those rows."""

    users: KeyTable
    latest: Doubles
    width: int
    length: int
    items: Keys  # by list, then by user, and then by time
    times: Doubles
    starts: Indices  # (lists, users + 1)

    @classmethod
    def of(cls, past: Past, events: Events, length: int) -> "Timeline":
        """Rows of one time keep their order."""
        table, width = KeyTable(), events.belongs.shape[1]
        numbers = computed(len(events), lambda span: table.add(events.users[span]))
        before = past.with_ages(table.keys(), width)
        latest = np.append(past.latest, -np.inf)[past.users.find(table.keys())]
        earlier = latest.repeat(before.lengths.sum(axis=1)) - before.weights
        np.maximum.at(latest, numbers, events.times)
        size = len(earlier) + int(np.count_nonzero(events.belongs))
        items, times = scratch((size,), np.uint64), scratch((size,))
        new = numbers, events.items, events.times, events.belongs
        starts = _by_user(before.values, earlier, before.offsets, table.size, *new, items, times)
        return cls(table, latest, width, length, items, times, starts)

    def seen_at(self, users: Keys, times: Doubles, delay: float) -> Ragged:
        """The items that are strictly earlier than each time, and at least `delay` so. With no time, none."""
        spans = _spans(self.times, self.starts, self.users.find(users), times, delay, self.length)
        return Ragged.of_spans(self.items, *spans)

    def at_the_end(self) -> Ragged:
        """Each user's latest items, with their ages as weights."""
        count = self.users.size
        spans = _spans(self.times, self.starts, np.arange(count), np.full(count, np.inf), 0.0, self.length)
        lists, times = Ragged.of_spans(self.items, *spans), Ragged.of_spans(self.times, *spans).values
        return replace(lists, weights=(self.latest.repeat(lists.lengths.sum(axis=1)) - times).astype(np.float32))


@kernel
def _decoded(users: Indices, items: Keys, codes: Array, offsets: Indices, width: int) -> tuple[Keys, Array, Indices]:
    ends = np.zeros(len(users) * width + 1, np.int64)
    for row, user in enumerate(users):
        for which in range(width):
            length = offsets[user * width + which + 1] - offsets[user * width + which] if user >= 0 else 0
            ends[row * width + which + 1] = ends[row * width + which] + length
    values = np.empty(ends[-1], np.uint64)
    for row, user in enumerate(users):
        for step in range(ends[(row + 1) * width] - ends[row * width]):
            values[ends[row * width] + step] = items[codes[offsets[user * width] + step]]
    return values, np.ones(len(values), np.float32), ends


@kernel
def _by_user(
    past: Keys,
    past_times: Doubles,
    offsets: Indices,
    count: int,
    users: Indices,
    items: Keys,
    times: Doubles,
    belongs: Array,
    sorted_items: Keys,
    sorted_times: Doubles,
) -> Indices:
    """Fill the last two by a counting sort, and then put each user's in order of time. Return their starts."""
    width = belongs.shape[1]
    starts = np.zeros((width, count + 1), np.int64)
    for row, user in enumerate(users):
        for which in range(width):
            starts[which, user + 1] += belongs[row, which]
    size = 0
    for which in range(width):
        starts[which, 0] = size
        for user in range(count):
            size += starts[which, user + 1] + offsets[user * width + which + 1] - offsets[user * width + which]
            starts[which, user + 1] = size
    ends = starts.copy()
    for which in range(width):
        for user in range(count):
            for place in range(offsets[user * width + which], offsets[user * width + which + 1]):
                sorted_items[ends[which, user]], sorted_times[ends[which, user]] = past[place], past_times[place]
                ends[which, user] += 1
        for row, user in enumerate(users):
            if belongs[row, which]:
                sorted_items[ends[which, user]], sorted_times[ends[which, user]] = items[row], times[row]
                ends[which, user] += 1
        for user in range(count):
            start, stop = starts[which, user], starts[which, user + 1]
            _in_time_order(sorted_items[start:stop], sorted_times[start:stop])
    return starts


@inlined
def _in_time_order(items: Keys, times: Doubles) -> None:
    for place in range(1, len(times)):
        if times[place] < times[place - 1]:
            given_items, given_times = items.copy(), times.copy()
            for new, old in enumerate(np.argsort(given_times, kind="mergesort")):
                items[new], times[new] = given_items[old], given_times[old]
            return


@kernel
def _spans(
    taken: Doubles, firsts: Indices, users: Indices, times: Doubles, delay: float, length: int
) -> tuple[Indices, Indices]:
    starts, stops = np.zeros((len(users), len(firsts)), np.int64), np.zeros((len(users), len(firsts)), np.int64)
    for row, user in enumerate(users):
        if user < 0 or np.isnan(times[row]):
            continue
        for which in range(len(firsts)):
            own = taken[firsts[which, user] : firsts[which, user + 1]]
            visible = min(np.searchsorted(own, times[row]), np.searchsorted(own, times[row] - delay, side="right"))
            stops[row, which] = firsts[which, user] + visible
            starts[row, which] = stops[row, which] - min(visible, length)
    return starts, stops
