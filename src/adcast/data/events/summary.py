"""From some users' events to a row for each user."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl
import pyarrow as pa

from adcast.core.arrays import Array, Doubles, Indices, Keys
from adcast.core.key_table import KeyTable
from adcast.core.keys import MISSING
from adcast.core.rows import Rows
from adcast.data.cells.spelling import Spelling
from adcast.data.events.days import DAY
from adcast.data.events.table import RECENT_DAYS, EventTable

MOST_IN_A_MIX = 5000  # of one user's values, the commonest. Only a robot has more
_HALF = 32  # a user and a value's number share a 64-bit word, so that one quick sort groups them


def summarise(table: EventTable, events: Rows, users: Indices, moments: Doubles, cut: bool) -> pl.DataFrame:
    """`users` has each event's place in `moments`, which are those at which users are described.

    Only what happened before then counts. An event with no time does too, unless histories are `cut` short.
    """
    wanted = np.ones(len(events), bool)
    if table.time:
        times = events.number_column(table.time)
        wanted = times < moments[users] if cut else ~(times >= moments[users])
    for name, keys in table.left_out.items():
        holders, held = values_of(events, name)
        wanted[holders[np.isin(mix_keys(held), keys)]] = False
    if not wanted.all():
        events, users = events.take(np.flatnonzero(wanted)), users[wanted]
    grouped = _Grouped(table, events, users, len(moments))
    columns: dict[str, Array | pl.Series] = {table.named("count"): grouped.sums(users)}
    if table.time:
        columns |= {table.named(measure): values for measure, values in grouped.timing(moments)}
    for name in table.amounts:
        columns |= {table.named(measure, name): values for measure, values in grouped.amounts(name)}
    for name in table.counted:
        columns |= {table.named(measure, name): values for measure, values in grouped.variety(name)}
    return pl.DataFrame(columns, nan_to_null=True)


def values_of(rows: Rows, name: str) -> tuple[Indices, Keys]:
    """The filled values of a column of categories or of lists: the row of each, and its key."""
    if name in rows.layout.lists:
        lists = rows.list_column(name)
        return lists.cells, lists.values
    keys = rows.key_column(name)
    filled = np.flatnonzero(keys != MISSING)
    return filled, keys[filled]


def mix_keys(keys: Keys) -> Keys:
    """The keys that these values have once a mix has been parsed."""
    return Spelling().keys(pl.Series(listed_as(keys)))


def listed_as(keys: Keys) -> Array:
    """How a mix lists the values with these keys: as whole numbers that are short, and so quick to read."""
    return (keys >> np.uint64(16)).astype(np.int64)


@dataclass(frozen=True)
class _Grouped:
    table: EventTable
    events: Rows
    users: Indices
    count: int

    def sums(self, users: Indices, values: Array | None = None) -> Array:
        return np.bincount(users, values, self.count).astype(np.float64)

    def largest(self, users: Indices, values: Doubles) -> Doubles:
        largest = np.full(self.count, -np.inf)
        np.maximum.at(largest, users, values)
        return np.where(np.isinf(largest), np.nan, largest)

    def known(self, name: str) -> tuple[Indices, Doubles]:
        """A column's numbers that are not missing, after their users."""
        values = self.events.number_column(name)
        is_known = ~np.isnan(values)
        return self.users[is_known], values[is_known]

    def timing(self, moments: Doubles) -> Iterator[tuple[str, Doubles]]:
        users, times = self.known(str(self.table.time))
        ages = moments[users] - times
        oldest, newest = self.largest(users, ages), -self.largest(users, -ages)
        if not self.table.has_dates:
            yield "steps since first", oldest
            yield "steps since last", newest
            return
        # Days are counted back from the moment, which as a rule is a midnight. The day that it ends is day 1.
        days = np.ceil(ages / DAY).astype(np.int64)
        active = self.sums(np.unique(users << _HALF | days, return_counts=True)[0] >> _HALF)
        yield "days active", active
        yield "days since first", oldest / DAY
        yield "days since last", newest / DAY
        days_known = np.ceil(oldest / DAY)
        yield "share of days active", active / days_known
        yield "count a day", self.sums(users) / days_known
        for span in RECENT_DAYS:
            yield f"count in {span} days", self.sums(users[days <= span])

    def amounts(self, name: str) -> Iterator[tuple[str, Doubles]]:
        users, values = self.known(name)
        sums, counts = self.sums(users, values), self.sums(users)
        yield "sum", sums
        yield "mean", sums / np.where(counts > 0, counts, np.nan)
        yield "max", self.largest(users, values)

    def variety(self, name: str) -> Iterator[tuple[str, Array | pl.Series]]:
        holders, keys = values_of(self.events, name)
        numbered = KeyTable()
        numbers = numbered.add(keys)
        # Values go in the order of their keys, so that a user's list does not depend on other users' events.
        distinct_keys, ranks = np.unique(numbered.keys(), return_inverse=True)
        pairs, counts = np.unique(self.users[holders] << _HALF | ranks[numbers], return_counts=True)
        users = pairs >> _HALF
        lengths = np.bincount(users, minlength=self.count)
        yield "distinct", lengths.astype(np.float64)
        if name not in self.table.mixed:
            return
        values, shares = listed_as(distinct_keys)[pairs & (1 << _HALF) - 1], counts / self.sums(users, counts)[users]
        if lengths.max(initial=0) > MOST_IN_A_MIX:
            order = np.lexsort((-counts, users))
            kept = np.sort(order[np.arange(len(order)) - users.searchsorted(users) < MOST_IN_A_MIX])
            values, shares, lengths = values[kept], shares[kept], lengths.clip(max=MOST_IN_A_MIX)
        yield "mix", as_lists(values, lengths)
        yield "shares", as_lists(shares, lengths)


def as_lists(values: Array, lengths: Indices) -> pl.Series:
    return pl.Series(pa.LargeListArray.from_arrays(np.append(0, np.cumsum(lengths)), values))
