"""A history as a whole: its lengths, how often each outcome came, and the amounts of its items."""

import numpy as np

from adcast.core.arrays import Array, Doubles, Floats, Indices
from adcast.core.compute.kernel import exact_kernel
from adcast.core.rows import Rows, places
from adcast.features.derived import Derived
from adcast.features.histories.distinct import DistinctHistories
from adcast.features.histories.items import Items

_SMOOTHING = 2.0  # the weight of the usual share, in items
_FADING = 0.85  # an item's weight in a recent share, against that of the next


def summary_columns(lists: tuple[str, ...], items: Items) -> list[Derived]:
    seen, *outcomes = lists
    columns = [Derived.of("length", name) for name in lists]
    for name in outcomes:
        columns += [
            Derived(f"share({name} of {seen})", "tendency", (name, seen)),
            Derived(f"recent share({name} of {seen})", "tendency", (name, seen)),
            Derived(f"length({name} per {seen})", "summary", (name, seen)),
        ]
    for amount in items.described_by.numbers:
        for name in lists:
            columns += [
                Derived(f"{what}({amount} in {name})", "summary", (name, amount)) for what in ("median", "rank")
            ]
    return columns


def shares(histories: DistinctHistories, usual: Doubles) -> Floats:
    """For each row. `usual` has each outcome's share among all users."""
    lists = histories.lists
    return _shares(lists.offsets, lists.width, histories.marks, usual)[histories.owners]


def amounts(histories: DistinctHistories, found: Indices, items: Items, rows: Rows) -> Floats:
    """`found` has the place among the items of each value of the histories."""
    lists, columns = histories.lists, places(items.described_by.numbers, rows.layout.numbers)
    return _amounts(lists.offsets, lists.width, histories.owners, found, items.amounts, rows.numbers, columns)


@exact_kernel
def _shares(offsets: Indices, width: int, marks: Array, usual: Doubles) -> Floats:
    columns = np.empty(((len(offsets) - 1) // width, width + 3 * (width - 1)), np.float32)
    for history in range(len(columns)):
        cells = offsets[history * width : (history + 1) * width + 1]
        for which in range(width):
            columns[history, which] = cells[which + 1] - cells[which]
        for outcome in range(width - 1):
            marked, recently_marked, recently_seen = 0.0, 0.0, 0.0
            for place in range(cells[0], cells[1]):
                marked += marks[place, outcome]
                recently_marked = _FADING * recently_marked + marks[place, outcome]
                recently_seen = _FADING * recently_seen + 1
            first, prior, seen = width + 3 * outcome, _SMOOTHING * usual[outcome], columns[history, 0] + _SMOOTHING
            columns[history, first] = (marked + prior) / seen
            columns[history, first + 1] = (recently_marked + usual[outcome]) / (recently_seen + 1)
            columns[history, first + 2] = (columns[history, 1 + outcome] + prior) / seen
    return columns


@exact_kernel
def _amounts(
    offsets: Indices, width: int, owners: Indices, found: Indices, known: Doubles, numbers: Doubles, columns: Indices
) -> Floats:
    """For each amount and list: the median, and the share of the items that have less than the candidate."""
    result = np.full((len(owners), len(columns), width, 2), np.nan, np.float32)
    rising, counts = np.empty(len(found)), np.zeros(len(offsets) - 1, np.int64)
    for amount, column in enumerate(columns):
        for cell in range(len(counts)):
            end = offsets[cell]
            for item in found[offsets[cell] : offsets[cell + 1]]:
                if item >= 0 and not np.isnan(known[item, amount]):
                    _insert(rising, offsets[cell], end, known[item, amount])
                    end += 1
            counts[cell] = end - offsets[cell]
        for row, owner in enumerate(owners):
            for which in range(width):
                start, count = offsets[owner * width + which], counts[owner * width + which]
                if count:
                    result[row, amount, which, 0] = (
                        rising[start + (count - 1) // 2] / 2 + rising[start + count // 2] / 2
                    )
                    if not np.isnan(numbers[row, column]):
                        smaller = np.searchsorted(rising[start : start + count], numbers[row, column])
                        result[row, amount, which, 1] = smaller / count
    return result.reshape(len(owners), len(columns) * width * 2)


@exact_kernel
def _insert(rising: Doubles, start: int, end: int, value: float) -> None:
    """On lists as short as histories, this is quicker than a call to sort."""
    while end > start and rising[end - 1] > value:
        rising[end] = rising[end - 1]
        end -= 1
    rising[end] = value
