"""A table's events, parsed once into temporary files, from which any run of users can be read."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from adcast.core.arrays import Array, Doubles, Indices
from adcast.core.errors import quoted
from adcast.core.findings import note, warn
from adcast.core.io.progress import progress
from adcast.core.key_table import ABSENT
from adcast.core.ragged import Ragged
from adcast.core.rows import Layout, Rows
from adcast.core.stream import Stream
from adcast.data.chunk import Chunk
from adcast.data.chunk_parser import parse_chunk
from adcast.data.dataset import report_matches
from adcast.data.events.days import day_of, latest_plausible, latest_possible, midnight_after
from adcast.data.events.table import EventTable
from adcast.data.join import joined
from adcast.data.source import Source

Numbering = Callable[[Chunk, str], Indices]  # from a chunk and its column of ids to each row's user, or ABSENT


@dataclass(frozen=True)
class EventLog:
    table: EventTable
    name: str  # of the source
    rows: Rows  # in runs that are each sorted by `index`, which is the user; before joins
    starts: Indices  # of the runs, and then the end of the last

    def __len__(self) -> int:
        return len(self.rows)

    @classmethod
    def read(cls, table: EventTable, source: Source, users_of: Numbering) -> "EventLog":
        layout = table.schema.layout
        stored = layout.without([name for name in layout.names if table.schema[name].side])
        lengths = [0]
        counts = []
        matched = np.zeros(len(table.sides), np.int64)

        def runs() -> Iterator[Rows]:
            for chunk in source:
                users = users_of(chunk, table.user)
                rows = replace(parse_chunk(chunk, table.schema), index=users)
                relayed = joined(rows, table.sides[:-1])  # a side table may hold the key of a later one
                matched[:] += np.array([side.matched(relayed) for side in table.sides], np.int64)
                known = np.flatnonzero(users != ABSENT)
                counts.append(len(chunk))
                lengths.append(len(known))
                advance(len(chunk))
                yield rows.select(stored).take(known[np.argsort(users[known], kind="stable")])

        with progress(f"reading {source.name}") as advance:
            log = cls(table, source.name, Stream(runs).spool(), np.cumsum(lengths))
        if count := sum(counts):
            for side, hits in zip(table.sides, matched.tolist(), strict=True):
                report_matches(side, hits, count)
            _tell_of_strays(source.name, table.user, count - len(log), count)
        return log

    @property
    def cells_of_an_event(self) -> int:
        """Once it is joined: its user, its columns, and a typical number of values in its lists."""
        parts = [self.rows, *(side.rows for side in self.table.sides)]
        return 1 + len(self.table.schema.layout.names) + sum(len(p.lists.values) // max(len(p), 1) for p in parts)

    def counts(self, users: int) -> Indices:
        """Of each user's events."""
        counts = np.zeros(users, np.int64)
        for rows in self.rows.chunks():
            np.add.at(counts, rows.index, 1)
        return counts

    def end(self, users: int) -> float | None:
        """The midnight after the last event, or the step after it. None if no event has a time."""
        firsts, lasts = np.full(users, np.inf), np.full(users, -np.inf)
        for users_of_events, times in self.times():
            np.minimum.at(firsts, users_of_events, times)
            np.maximum.at(lasts, users_of_events, times)
        if not (active := np.isfinite(lasts)).any():
            return None
        if not self.table.has_dates:
            return float(lasts.max()) + 1
        zone, last = self.table.zone, lasts.max()
        horizon = latest_plausible(firsts[active], lasts[active])
        if self.table.end is not None:
            horizon = min(horizon, latest_possible(self.table.end))
        if last > horizon:
            strays = sum(int((times > horizon).sum()) for _, times in self.times())
            warn(f"{self.name}: left out {strays:,} events dated long after the rest, up to {day_of(last, zone)}")
            last = max(times[times <= horizon].max(initial=-np.inf) for _, times in self.times())
        return float(midnight_after(np.array([last]), zone)[0]) if np.isfinite(last) else None

    def shared_with(self, rows: Indices, firsts: Indices) -> "EventLog":
        """With the events of the users at `firsts` given to these `rows` too, which repeat their ids."""
        lengths = [0]

        def runs() -> Iterator[Rows]:
            for start, users in zip(self.starts, self._users_of_runs, strict=False):
                spans = users.searchsorted(firsts)[:, None], users.searchsorted(firsts, "right")[:, None]
                copies = Ragged.of_spans(np.arange(len(users)), *spans)
                places, owners = np.append(np.arange(len(users)), copies.values), np.append(users, rows[copies.cells])
                order = np.argsort(owners, kind="stable")
                lengths.append(len(order))
                yield replace(self.rows.take(start + places[order]), index=owners[order])

        return replace(self, rows=Stream(runs).spool(), starts=np.cumsum(lengths)) if len(rows) else self

    def times(self) -> Iterator[tuple[Indices, Doubles]]:
        """The users and the times of the events that have one."""
        for rows in self.rows.chunks() if self.table.time else ():
            times = rows.number_column(str(self.table.time))
            known = ~np.isnan(times)
            yield rows.index[known], times[known]

    def of_users(self, start: int, stop: int, wanted: Array) -> Rows:
        """The events of those among them who are `wanted`, joined to the side tables."""
        ends = np.array([run.searchsorted((start, stop)) for run in self._users_of_runs]) + self.starts[:-1, None]
        places = np.concatenate([np.arange(first, last) for first, last in ends])
        own = self.rows.take(places[wanted[self.rows.index[places] - start]])
        return joined(_widened(own, self.table.schema.layout), self.table.sides)

    @cached_property
    def _users_of_runs(self) -> list[Array]:
        return np.split(self.rows.index, self.starts[1:-1])


def _widened(rows: Rows, layout: Layout) -> Rows:
    """With empty cells for the columns that they lack, which side tables then fill."""
    if rows.layout == layout:
        return rows
    empty = Rows.missing(layout.without(rows.layout.names), len(rows))
    lists = Ragged.beside([rows.lists, empty.lists])
    keys, numbers = np.hstack((rows.keys, empty.keys)), np.hstack((rows.numbers, empty.numbers))
    return replace(rows, layout=rows.layout + empty.layout, keys=keys, numbers=numbers, lists=lists).select(layout)


def _tell_of_strays(name: str, column: str, strays: int, count: int) -> None:
    message = f"{name}: left out {strays:,} of {count:,} events, whose {quoted(column)} is empty or is no user's"
    if strays > count / 2:
        warn(f"{message}; are the ids spelled alike? Letter case and leading zeros count")
    elif strays:
        note(message)
