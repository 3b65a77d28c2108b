"""From the keys of categories and lists to ids."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TypeVar

import numpy as np

from adcast.core.arrays import Array, Ids, Indices, Keys
from adcast.core.compact.rows import coded_cells
from adcast.core.compute.kernel import kernel
from adcast.core.findings import note
from adcast.core.key_table import KeyTable, find_rows
from adcast.core.keys import MISSING, mix, salts_for
from adcast.core.ragged import Ragged
from adcast.core.rows import Layout, Rows, for_latest_layout, places
from adcast.core.saved import saved
from adcast.core.shared_columns import CACHED_ROWS, combine_once
from adcast.core.stream import Stream
from adcast.features.pending_values import Waiting
from adcast.features.views.census import Census, Counted, Summary, census_of, most_counted

R = TypeVar("R")


@saved("vocabulary")
@dataclass
class Vocabulary:
    """Field f's missing slot is id 2f, and its rare and unseen values share id 2f + 1.

    Known values follow, most frequent first. With `hash_bits` every value is known.
    """

    categories: tuple[str, ...]
    lists: tuple[str, ...]
    table: KeyTable
    fields: Ids  # of each known value
    rare_counts: Indices  # for each field, the training cells that fell in its unseen slot
    hash_bits: int | None = None
    waiting: Waiting = field(default_factory=Waiting)
    histories: dict[str, str] = field(default_factory=dict)  # lists that share the ids of a category

    @classmethod
    def fit(
        cls,
        rows: Stream[Rows],
        categories: tuple[str, ...],
        lists: tuple[str, ...],
        min_count: int,
        max_ids: int,
        hash_bits: int | None = None,
        histories: dict[str, str] | None = None,
    ) -> "Vocabulary":
        rare_counts = np.zeros(len(categories + lists), np.int64)
        self = cls(
            categories, lists, KeyTable(), np.zeros(0, np.int32), rare_counts, hash_bits, histories=histories or {}
        )

        def with_frequent_values(census: Summary) -> "Vocabulary":
            (keys, fields, counts), forgotten = census
            counts[self._admit(keys, fields, counts, min_count, max_ids)] = 0
            self.rare_counts = forgotten + np.bincount(fields, counts, len(forgotten)).astype(np.int64)
            return self

        return self._census(rows, with_frequent_values)

    def learn(self, rows: Stream[Rows], min_count: int, max_ids: int) -> Ids:
        """Add the new values that updates have now shown often enough, as far as there is room. Return their fields."""
        (keys, fields, new_counts), _ = self._census(rows, lambda census: census)
        counts = new_counts + self.waiting.totals_of(keys, 1)[:, 0]
        counts[self.table.find(keys) >= 0] = 0
        rare = (counts > 0) & (counts < min_count)
        admitted = self._admit(keys, fields, counts, min_count, max_ids)
        self.waiting = self.waiting.followed_by([Waiting.of(keys[rare], counts[rare, None])], kept=self.table)
        return fields[admitted]

    def _census(self, rows: Stream[Rows], finish: Callable[[Summary], R]) -> R:
        most = most_counted()
        if self.hash_bits or not self.reserved:
            return finish((Census().counted(), np.zeros_like(self.rare_counts)))

        def noted(census: Summary) -> R:
            if census[1].any():
                note(f"to keep the memory budget, the rarest of over {most:,} values were pooled as they came")
            return finish(census)

        counter = replace(self, table=KeyTable(), fields=self.fields[:0], waiting=Waiting())  # light to send
        return census_of(rows, counter._counted, len(self.rare_counts), most, noted)

    def _admit(self, keys: Keys, fields: Ids, counts: Array, min_count: int, max_ids: int) -> Indices:
        """Give ids to the frequent ones among these new values, and return their places among them."""
        frequent = np.flatnonzero(counts >= min_count)
        kept = frequent[np.argsort(-counts[frequent], kind="stable")][: max_ids - self.table.size]
        self.table.add(keys[kept])
        self.fields = np.concatenate((self.fields, fields[kept]))
        return kept

    @cached_property
    def reserved(self) -> int:
        return 2 * (len(self.categories) + len(self.lists))

    @property
    def size(self) -> int:
        return self.reserved + (1 << self.hash_bits if self.hash_bits else self.table.size)

    def category_ids(self, rows: Rows, first: int = 0) -> Ids:
        """(rows, categories), with ids numbered from `first`."""
        columns = self._category_places(rows.layout)
        return _category_ids(
            rows.keys, columns, self._salts, self.table.slots, self.hash_bits or 0, self.reserved, first
        )

    @for_latest_layout
    def _category_places(self, layout: Layout) -> Indices:
        """(categories, 1), as `combine` takes them."""
        return places(self.categories, layout.categories).reshape(-1, 1)

    def list_ids(self, rows: Rows) -> Ragged:
        """An empty list stays empty."""
        lists = self._lists(rows)
        known = self.table.slots, self.hash_bits or 0, self.reserved
        ids = _list_ids(lists.values, lists.offsets, self._salts, len(self.categories), *known)
        return Ragged(ids, lists.weights, lists.offsets, lists.width)

    def unseen(self, rows: Rows) -> dict[str, int]:
        """For each field, the rows with a value in its unseen slot."""
        counts = (self.category_ids(rows) == 2 * np.arange(len(self.categories)) + 1).sum(axis=0).tolist()
        if self.lists:
            lists = self.list_ids(rows)
            counts += (lists.keep(lists.values < self.reserved).lengths > 0).sum(axis=0).tolist()
        return dict(zip(self.categories + self.lists, counts, strict=True))

    @cached_property
    def _salts(self) -> Keys:
        return salts_for([*self.categories, *(self.histories.get(name, name) for name in self.lists)])

    def _lists(self, rows: Rows) -> Ragged:
        whole = self.lists == rows.layout.lists
        return rows.lists if whole else rows.lists.select(places(self.lists, rows.layout.lists))

    def _counted(self, rows: Rows) -> Counted:
        """Missing cells are not counted."""
        rows = rows.select(Layout(self.categories, lists=self.lists))
        keys, fields, counts = coded_cells(rows, "keys").counted()
        counted = _salted(keys, fields, self._salts), fields, counts * (keys != MISSING)
        if not self.lists:
            return counted
        lists = self._lists(rows)
        census = Census()
        census.add(*counted)
        census.count(lists.values, *_salt_lists(lists.values, lists.offsets, self._salts, len(self.categories)))
        return census.counted()


@kernel
def _found(salted: Keys, slots: Keys, hash_bits: int) -> Indices:
    """Each value's place among the known ones, or ABSENT."""
    if hash_bits:
        return (salted >> np.uint64(64 - hash_bits)).view(np.int64)
    return find_rows(slots, salted)


@kernel
def _category_ids(
    keys: Keys, columns: Indices, salts: Keys, slots: Keys, hash_bits: int, reserved: int, first: int
) -> Ids:
    ids = np.empty((len(keys), len(columns)), np.int32)
    for start in range(0, len(keys), CACHED_ROWS):
        some = keys[start : start + CACHED_ROWS]
        salted, starts, steps = combine_once(some, columns, salts)
        found = _found(salted, slots, hash_bits)
        for own in range(len(columns)):
            column = np.uint64(columns[own, 0])
            for row in range(len(some)):
                place = found[np.uint64(starts[own] + row * steps[own])]
                known = 2 * own + 1 if place < 0 else reserved + place
                ids[np.uint64(start + row), own] = first + (2 * own if some[row, column] == MISSING else known)
    return ids


@kernel
def _list_ids(
    keys: Keys, offsets: Indices, salts: Keys, first_field: int, slots: Keys, hash_bits: int, reserved: int
) -> Ids:
    salted, ids = _salt_lists(keys, offsets, salts, first_field)
    for index, place in enumerate(_found(salted, slots, hash_bits)):
        ids[index] = 2 * ids[index] + 1 if place < 0 else reserved + place
    return ids


@kernel
def _salted(keys: Keys, fields: Ids, salts: Keys) -> Keys:
    salted = np.empty_like(keys)
    for place, key in enumerate(keys):
        salted[place] = mix(salts[fields[place]], key)
    return salted


@kernel
def _salt_lists(keys: Keys, offsets: Indices, salts: Keys, first_field: int) -> tuple[Keys, Ids]:
    salted, fields = np.empty_like(keys), np.empty(len(keys), np.int32)
    for cell in range(len(offsets) - 1):
        own = first_field + cell % (len(salts) - first_field)
        for place in range(offsets[cell], offsets[cell + 1]):
            salted[place], fields[place] = mix(salts[own], keys[place]), own
    return salted, fields
