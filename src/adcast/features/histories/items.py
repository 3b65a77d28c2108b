"""What is known of each item that a history may hold: traits to match, such as its author, and amounts."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from adcast.core.arrays import Doubles, Indices, Keys
from adcast.core.compute import memory
from adcast.core.compute.kernel import kernel
from adcast.core.findings import note
from adcast.core.key_table import ABSENT, KeyTable
from adcast.core.keys import MISSING, combine, mix
from adcast.core.ragged import Ragged
from adcast.core.rows import Layout, Rows, for_latest_layout, places
from adcast.core.saved import saved
from adcast.core.stream import Stream
from adcast.data.join import SideTable
from adcast.features.first_rows import FirstRows

_SHARE_OF_BUDGET = 1 / 4
_ITEM_BYTES = 160  # as items are sorted and merged, and then with a few traits
_ONE_COLUMN, _NO_SALT = np.zeros((1, 1), np.int64), np.zeros(1, np.uint64)


@saved("history.items")
@dataclass(frozen=True)
class Items:
    column: str
    described_by: Layout = field(default_factory=Layout)  # categories and lists are traits, and numbers are amounts
    table: KeyTable = field(default_factory=KeyTable)  # keyed as a side table is
    traits: Keys = field(default_factory=lambda: np.empty(0, np.uint64))  # the values of all of an item's traits
    starts: Indices = field(default_factory=lambda: np.zeros(1, np.int64))  # of each item among those
    amounts: Doubles = field(default_factory=lambda: np.empty((0, 0)))  # (items, amounts)

    @cached_property
    def trait_names(self) -> tuple[str, ...]:
        return self.described_by.categories + self.described_by.lists

    def find(self, items: Keys) -> Indices:
        return self.table.find(_as_side_keys(items))

    def traits_of(self, rows: Rows) -> tuple[Keys, Indices]:
        """Values, and the offsets of (rows, traits) cells. Values of different traits never coincide."""
        lists = rows.lists
        return _traits(rows.keys, lists.values, lists.offsets, lists.width, *self._places(rows.layout))

    def with_rows(self, rows: Stream[Rows], time: str | None = None) -> "Items":
        """With the items that are new to it, each as the first of its rows describes it."""
        if not self.described_by.names:
            return self
        column, described = self.column, Layout((self.column,)) + self.described_by

        def keys_of(chunk: Rows) -> Keys:
            return _as_side_keys(chunk.key_column(column))

        firsts = FirstRows.among(rows, keys_of, time, most=int(_SHARE_OF_BUDGET * memory.budget() / _ITEM_BYTES))
        if firsts.share < 1:
            note(f"to keep the memory budget, histories know the traits of only {firsts.share:.1%} of the items")
        new = firsts.where(self.table.find(firsts.keys) == ABSENT)

        def of_new_items(chunk: Rows) -> Rows:
            wanted = new.are_first(keys_of(chunk), chunk) & (chunk.key_column(column) != MISSING)
            return chunk.take(np.flatnonzero(wanted)).select(described)

        examples: Rows = rows.map(of_new_items).combined(lambda part: Rows.chain(list(part)), Rows.chain)
        examples = examples.take(np.argsort(keys_of(examples)))
        return self._followed_by(self._of(keys_of(examples), examples)) if len(examples) else self

    def with_table(self, side: SideTable) -> "Items":
        """With the table's items, in place of what it knew of them."""
        return self._of(side.table.keys(), side.rows.take(slice(side.table.size)))._followed_by(self)

    def is_described_in(self, side: SideTable) -> bool:
        has_all = self.described_by & side.rows.layout == self.described_by
        return side.keys == (self.column,) and not side.snapshots and has_all and bool(self.described_by.names)

    def _of(self, keys: Keys, rows: Rows) -> "Items":
        traits, offsets = self.traits_of(rows)
        starts = offsets[np.arange(len(rows) + 1) * len(self.trait_names)]
        amounts = rows.numbers.take(places(self.described_by.numbers, rows.layout.numbers), axis=1)
        return replace(self, table=KeyTable.of(keys), traits=traits, starts=starts, amounts=amounts)

    def _followed_by(self, other: "Items") -> "Items":
        """With those of the other's items that it lacks."""
        keys = other.table.keys()
        new = np.flatnonzero(self.table.find(keys) == ABSENT)
        if not (len(new) and self.table.size):
            return self if self.table.size else other
        added = Ragged.of_spans(other.traits, other.starts[new, None], other.starts[new + 1, None])
        return replace(
            self,
            table=KeyTable.of(np.concatenate((self.table.keys(), keys[new]))),
            traits=np.concatenate((self.traits, added.values)),
            starts=np.concatenate((self.starts, self.starts[-1] + added.offsets[1:])),
            amounts=np.concatenate((self.amounts, other.amounts[new])),
        )

    @for_latest_layout
    def _places(self, layout: Layout) -> tuple[Indices, Indices]:
        return places(self.described_by.categories, layout.categories), places(self.described_by.lists, layout.lists)


def _as_side_keys(items: Keys) -> Keys:
    return combine(items.reshape(-1, 1), _ONE_COLUMN, _NO_SALT).ravel()


@kernel
def _traits(
    keys: Keys, values: Keys, offsets: Indices, width: int, categories: Indices, lists: Indices
) -> tuple[Keys, Indices]:
    count = len(categories) + len(lists)
    room = len(keys) * len(categories)
    for row in range(len(keys)):
        for column in lists:
            room += offsets[row * width + column + 1] - offsets[row * width + column]
    salted, ends = np.empty(room, np.uint64), np.zeros(len(keys) * count + 1, np.int64)
    size = 0
    for row in range(len(keys)):
        for trait in range(count):
            if trait < len(categories):
                own = keys[row, categories[trait] : categories[trait] + 1]
            else:
                cell = row * width + lists[trait - len(categories)]
                own = values[offsets[cell] : offsets[cell + 1]]
            for value in own:
                if value != MISSING:
                    salted[size] = mix(np.uint64(trait), value)
                    size += 1
            ends[row * count + trait + 1] = size
    return salted[:size].copy(), ends
