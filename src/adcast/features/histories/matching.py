"""How often and how recently a history holds the candidate, and items that share a trait with it.

Each history is tallied once, in a small table by value. A row then costs one lookup for each of its own values.
"""

import numpy as np

from adcast.core.arrays import Array, Floats, Indices, Keys
from adcast.core.compute.kernel import exact_kernel, inlined
from adcast.core.keys import MISSING
from adcast.core.rows import Rows
from adcast.features.derived import Derived
from adcast.features.histories.distinct import DistinctHistories
from adcast.features.histories.items import Items

_AFFINITY_SMOOTHING = 2.0  # in items


def match_columns(lists: tuple[str, ...], items: Items) -> list[Derived]:
    columns = []
    for trait in (items.column, *items.trait_names):
        for what, names in (("matches", lists), ("nearness", lists), ("affinity", lists[1:])):
            columns += [Derived(f"{what}({trait} in {name})", "match", (name, trait)) for name in names]
    return columns


def matches(histories: DistinctHistories, found: Indices, items: Items, rows: Rows, candidates: Keys) -> Floats:
    """`found` has the place among the items of each value of the histories."""
    lists = histories.lists
    own = lists.values, lists.offsets, lists.width, histories.marks, histories.owners
    return _matches(*own, found, items.traits, items.starts, candidates, *items.traits_of(rows), len(items.trait_names))


@exact_kernel
def _matches(
    values: Keys,
    offsets: Indices,
    width: int,
    marks: Array,
    owners: Indices,
    found: Indices,
    traits: Keys,
    starts: Indices,
    candidates: Keys,
    own_traits: Keys,
    own_offsets: Indices,
    trait_count: int,
) -> Floats:
    outcomes = width - 1
    columns = np.zeros((len(owners), 1 + trait_count, 2 * width + outcomes), np.float32)
    order = np.argsort(owners, kind="mergesort")
    slots, totals = np.empty(0, np.uint64), np.empty((0, 2 * width + outcomes), np.float32)
    shares, mask, tallied = np.zeros(outcomes), 0, -1
    for row in order:
        if owners[row] != tallied:
            tallied = owners[row]
            cells = offsets[tallied * width : (tallied + 1) * width + 1]
            mask = _slots_for(found[cells[0] : cells[-1]], starts) - 1
            if mask >= len(slots):
                slots, totals = np.empty(mask + 1, np.uint64), np.empty((mask + 1, totals.shape[1]), np.float32)
            slots[: mask + 1] = MISSING
            shares[:] = 0
            for which in range(width):
                for place in range(cells[which], cells[which + 1]):
                    nearness = 1 / (cells[which + 1] - place)
                    _enter(slots, mask, totals, values[place], which, nearness, marks, place)
                    if found[place] >= 0:
                        for at in range(starts[found[place]], starts[found[place] + 1]):
                            _enter(slots, mask, totals, traits[at], which, nearness, marks, place)
                    for outcome in range(outcomes):
                        shares[outcome] += marks[place, outcome]
            shares /= max(cells[1] - cells[0], 1)

        _look_up(slots, mask, totals, candidates[row], columns, row, 0, width)
        for trait in range(trait_count):
            for at in range(own_offsets[row * trait_count + trait], own_offsets[row * trait_count + trait + 1]):
                _look_up(slots, mask, totals, own_traits[at], columns, row, 1 + trait, width)
        for trait in range(1 + trait_count):
            seen = columns[row, trait, 0]
            for outcome in range(outcomes):
                surplus = columns[row, trait, 2 * width + outcome] - seen * shares[outcome]
                columns[row, trait, 2 * width + outcome] = surplus / (seen + _AFFINITY_SMOOTHING)
    return columns.reshape(len(owners), columns.shape[1] * columns.shape[2])


@inlined
def _slots_for(found: Indices, starts: Indices) -> int:
    """A power of two, of which a history's values fill half at most."""
    count = len(found)
    for item in found:
        if item >= 0:
            count += starts[item + 1] - starts[item]
    size = 2
    while size < 2 * count:
        size *= 2
    return size


@inlined
def _slot_of(slots: Keys, mask: int, value: np.uint64) -> int:
    slot = np.int64(value >> np.uint64(1)) & mask
    while slots[slot] != MISSING and slots[slot] != value:
        slot = (slot + 1) & mask
    return slot  # type: ignore[return-value]


@inlined
def _enter(
    slots: Keys, mask: int, totals: Floats, value: np.uint64, which: int, nearness: float, marks: Array, place: int
) -> None:
    """A value's totals are its count in each list, its nearness to each list's end, and its marks."""
    width = marks.shape[1] + 1
    slot = _slot_of(slots, mask, value)
    if slots[slot] == MISSING:
        slots[slot] = value
        for column in range(totals.shape[1]):
            totals[slot, column] = 0
    totals[slot, which] += 1
    totals[slot, width + which] = nearness
    for outcome in range(width - 1):
        totals[slot, 2 * width + outcome] += marks[place, outcome]


@inlined
def _look_up(
    slots: Keys, mask: int, totals: Floats, value: np.uint64, columns: Floats, row: int, trait: int, width: int
) -> None:
    slot = _slot_of(slots, mask, value)
    if slots[slot] != MISSING:
        for column in range(totals.shape[1]):
            if width <= column < 2 * width:
                columns[row, trait, column] = max(columns[row, trait, column], totals[slot, column])
            else:
                columns[row, trait, column] += totals[slot, column]
