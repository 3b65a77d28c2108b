"""Each user's latest items, as a model keeps them, and the part of them that each new row may see."""

from dataclasses import dataclass, field

import numpy as np

from adcast.core.arrays import Array, Doubles, Indices, Keys
from adcast.core.compute.kernel import kernel
from adcast.core.findings import note
from adcast.core.key_table import KeyTable
from adcast.core.ragged import Ragged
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

    @classmethod
    def of(cls, users: Keys, latest: Doubles, lists: Ragged) -> "Past":
        items = KeyTable()
        codes = items.add(lists.values).astype(np.min_scalar_type(items.size))
        return cls(KeyTable.of(users), latest, items.keys(), codes, lists.offsets)

    def lists_of(self, users: Keys, width: int) -> Ragged:
        """A user that it does not know has empty lists."""
        return Ragged(*_decoded(self.users.find(users), self.items, self.codes, self.offsets, width), width)

    def followed_by(self, timeline: "Timeline") -> "Past":
        known = self.users.keys()
        away = np.flatnonzero(timeline.users.find(known) < 0)
        users = np.concatenate((known[away], timeline.users.keys()))
        latest = np.concatenate((self.latest[away], timeline.latest))
        lists = Ragged.chain([self.lists_of(known[away], timeline.width), timeline.at_the_end()])
        if len(lists.values) <= MOST_ITEMS:
            return Past.of(users, latest, lists)
        newest_first = np.argsort(-latest, kind="stable")
        kept = newest_first[np.cumsum(lists.lengths.sum(axis=1)[newest_first]) <= MOST_ITEMS]
        note(f"to bound the model's size, it keeps the histories of the latest {len(kept):,} of {len(users):,} users")
        return Past.of(users[kept], latest[kept], lists.take(kept))


@dataclass(frozen=True)
class Timeline:
    """For the users of some new rows: each list of their past, followed by the items of those rows."""

    users: KeyTable
    latest: Doubles
    width: int
    length: int
    items: Keys  # by list, then by user, and then by time
    times: Doubles  # minus infinity for the past
    starts: Indices  # (lists, users + 1)

    @classmethod
    def of(cls, past: Past, users: Keys, items: Keys, times: Doubles, belongs: Array, length: int) -> "Timeline":
        """`belongs` is (rows, lists). Rows of one time keep their order."""
        table, width = KeyTable(), belongs.shape[1]
        numbers = table.add(users)
        before = past.lists_of(table.keys(), width)
        latest = np.append(past.latest, -np.inf)[past.users.find(table.keys())]
        np.maximum.at(latest, numbers, times)
        by_time = np.argsort(times, kind="stable")
        events = _by_user(before.values, before.offsets, table.size, numbers, items, times, belongs, by_time)
        return cls(table, latest, width, length, *events)

    def seen_at(self, users: Keys, times: Doubles, delay: float) -> Ragged:
        """The items that are strictly earlier than each time, and at least `delay` so. With no time, none."""
        spans = _spans(self.times, self.starts, self.users.find(users), times, delay, self.length)
        return Ragged.of_spans(self.items, *spans)

    def at_the_end(self) -> Ragged:
        return self.seen_at(self.users.keys(), np.full(self.users.size, np.inf), 0.0)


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
    offsets: Indices,
    count: int,
    users: Indices,
    items: Keys,
    times: Doubles,
    belongs: Array,
    order: Indices,
) -> tuple[Keys, Doubles, Indices]:
    """A counting sort, which keeps the order of the rows within each user."""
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
    sorted_items, sorted_times = np.empty(size, np.uint64), np.full(size, -np.inf)
    ends = starts.copy()
    for which in range(width):
        for user in range(count):
            for item in past[offsets[user * width + which] : offsets[user * width + which + 1]]:
                sorted_items[ends[which, user]] = item
                ends[which, user] += 1
        for row in order:
            if belongs[row, which]:
                sorted_items[ends[which, users[row]]] = items[row]
                sorted_times[ends[which, users[row]]] = times[row]
                ends[which, users[row]] += 1
    return sorted_items, sorted_times, starts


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
