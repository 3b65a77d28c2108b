"""A ledger: each value's totals by fold or by period of time. It is a summary of rows, and two of them merge.

From it, any training row can be given the totals of the other folds, or of earlier rows, wherever that row lies and in
whatever order rows come. A value has an entry for each stage (a fold or a period), or one for each of its rows if that
is fewer. So its size is bounded by its values, and a rare value keeps the exact times of its rows.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from adcast.core.arrays import Array, Doubles, Indices
from adcast.core.compute.disk import scratch, spans, spilled
from adcast.core.compute.kernel import exact_kernel, inlined
from adcast.core.compute.simd import prefetch

_EMPTY = -np.inf  # the mark of an entry that holds no row
_SHARE_IN_MEMORY = 1 / 3  # of the budget, while rows are entered. Writing to a file at random is much slower
_LOOKAHEAD = 24  # cells, for an entry to arrive from memory while those between are worked on


@dataclass(frozen=True)
class Ledger:
    """`ids` are (rows, groups) places of values, or ABSENT."""

    stages: int
    starts: Indices  # of each value's entries, and then the end of the last
    filled: Indices  # for a value that has an entry for each row: how many of them are in use
    entries: Doubles  # (entries, totals + 1). The last column is the mark: the fold, or the time of the latest row

    @classmethod
    def empty(cls, counts: Indices, stages: int, width: int) -> "Ledger":
        """With room for values that have at most so many rows."""
        starts = np.concatenate(([0], np.cumsum(np.clip(counts, 1, stages))))
        entries = scratch((starts[-1], width + 1), share=_SHARE_IN_MEMORY)
        entries[:] = [0.0] * width + [_EMPTY]
        return cls(stages, starts, np.zeros(len(counts), np.int64), entries)

    @staticmethod
    def bytes_for(counts: Indices, stages: int, width: int) -> int:
        return int(np.minimum(counts, stages).sum()) * 8 * (width + 1)

    @classmethod
    def merged(cls, parts: Sequence["Ledger"]) -> "Ledger":
        """Of ledgers that were made for the same counts."""
        first = parts[0]
        whole = cls.empty(np.diff(first.starts), first.stages, first.entries.shape[1] - 1)
        for part in parts:
            for span in spans(len(part.entries)):
                used = span.start + np.flatnonzero(part.entries[span, -1] > _EMPTY)
                ids, entries = np.searchsorted(part.starts, used, side="right") - 1, part.entries[used]
                whole.enter(ids[:, None], used - part.starts[ids], entries[:, -1], entries[:, None, :-1])
        return whole

    def enter(self, ids: Indices, stages: Indices, marks: Doubles, amounts: Doubles) -> None:
        """Add rows. `amounts` are (rows, groups, totals), or (rows, 1, totals) if all groups get the same."""
        rows: list[Array] = [np.ascontiguousarray(part) for part in (ids, stages, marks, amounts)]
        _enter(self.starts, self.filled, self.entries, self.stages, *rows)

    def set_aside(self) -> "Ledger":
        """Once all rows are in. A large one moves to a temporary file, since models need the memory next."""
        return Ledger(self.stages, spilled(self.starts), self.filled[:0].copy(), spilled(self.entries))

    def sums(self) -> Doubles:
        """(values, totals)"""
        return np.add.reduceat(self.entries, self.starts[:-1])[:, :-1]

    def without_fold(self, ids: Indices, folds: Indices, totals: Doubles) -> Doubles:
        """(rows, groups, totals): each value's `totals`, less those of the row's fold."""
        return _without_fold(self.starts, self.entries, self.stages, ids, folds, totals)

    def accumulated(self) -> "Ledger":
        """In place, once all rows are in: each value's entries are put in order of time, and hold running totals."""
        _accumulate(self.starts, self.entries)
        return self

    def until(self, ids: Indices, limits: Doubles, before: Doubles) -> Doubles:
        """(rows, groups, totals), once accumulated: `before`, plus the entries whose rows are all within the limit.

        If `before` has one more column, that is the time of the latest row. A limit of NaN gets zeros.
        """
        return _until(self.starts, self.entries, ids, limits, before)


@inlined
def _fetch(table: Doubles | Indices, row: int) -> None:
    prefetch(table.ctypes.data + np.uint64(table.strides[0] * row))


@exact_kernel
def _enter(
    starts: Indices,
    filled: Indices,
    entries: Doubles,
    stage_count: int,
    ids: Indices,
    stages: Indices,
    marks: Doubles,
    amounts: Doubles,
) -> None:
    rows, groups = ids.shape
    cells, width = ids.ravel(), amounts.shape[2]
    places = np.empty(len(cells), np.int64)
    for row in range(rows):
        for cell in range(row * groups, (row + 1) * groups):
            _fetch(starts, cells[min(cell + _LOOKAHEAD, len(cells) - 1)])
            value = cells[cell]
            if value < 0:
                places[cell] = -1
            elif starts[value + 1] - starts[value] == stage_count:
                places[cell] = starts[value] + stages[row]
            else:
                places[cell] = starts[value] + filled[value]
                filled[value] += 1
                assert places[cell] < starts[value + 1], "a value has more rows than were counted"
    for row in range(rows):
        for group in range(groups):
            _fetch(entries, places[min(row * groups + group + _LOOKAHEAD, len(cells) - 1)])
            place = places[row * groups + group]
            if place >= 0:
                for total in range(width):
                    entries[place, total] += amounts[row, min(group, amounts.shape[1] - 1), total]
                entries[place, width] = max(entries[place, width], marks[row])


@inlined
def _fetch_ahead(starts: Indices, entries: Doubles, totals: Doubles, cells: Indices, cell: int) -> None:
    """A value's entries are found through its start, so that is fetched twice as early."""
    if cell + 2 * _LOOKAHEAD < len(cells):
        _fetch(starts, cells[cell + 2 * _LOOKAHEAD])
        _fetch(totals, cells[cell + _LOOKAHEAD])
        _fetch(entries, starts[cells[cell + _LOOKAHEAD]])


@exact_kernel
def _without_fold(
    starts: Indices, entries: Doubles, fold_count: int, ids: Indices, folds: Indices, totals: Doubles
) -> Doubles:
    rows, groups = ids.shape
    cells, width = ids.ravel(), totals.shape[1]
    seen = np.zeros((rows, groups, width))
    for row in range(rows):
        for group in range(groups):
            _fetch_ahead(starts, entries, totals, cells, row * groups + group)
            value = ids[row, group]
            if value < 0:
                continue
            start, stop = starts[value], starts[value + 1]
            if stop - start == fold_count:
                start, stop = start + folds[row], start + folds[row] + 1
            for total in range(width):
                own = 0.0
                for place in range(start, stop):
                    own += entries[place, total] * (entries[place, width] == folds[row])
                seen[row, group, total] = totals[value, total] - own
    return seen


@exact_kernel
def _accumulate(starts: Indices, entries: Doubles) -> None:
    width = entries.shape[1] - 1
    for value in range(len(starts) - 1):
        own = entries[starts[value] : starts[value + 1]]
        for place in range(1, len(own)):
            if own[place, width] < own[place - 1, width]:
                _sort(own)
                break
        for place in range(1, len(own)):
            for total in range(width):
                own[place, total] += own[place - 1, total]


@inlined
def _sort(entries: Doubles) -> None:
    """By mark. Shell's sort needs no room, and is quick on the few entries that most values have."""
    gap = len(entries)
    while gap > 1:
        gap = gap // 3 + 1 if gap > 3 else 1
        for last in range(gap, len(entries)):
            place = last
            while place >= gap and entries[place - gap, -1] > entries[place, -1]:
                for column in range(entries.shape[1]):
                    later = entries[place - gap, column]
                    entries[place - gap, column], entries[place, column] = entries[place, column], later
                place -= gap


@exact_kernel
def _until(starts: Indices, entries: Doubles, ids: Indices, limits: Doubles, before: Doubles) -> Doubles:
    rows, groups = ids.shape
    cells, width = ids.ravel(), entries.shape[1] - 1
    seen = np.zeros((rows, groups, before.shape[1]))
    for row in range(rows):
        for group in range(0 if np.isnan(limits[row]) else groups):
            _fetch_ahead(starts, entries, before, cells, row * groups + group)
            value = ids[row, group]
            if value < 0:
                continue
            for total in range(before.shape[1]):
                seen[row, group, total] = before[value, total]
            place, left = starts[value], starts[value + 1] - starts[value]
            while left > 1:  # a binary search with no branch to mispredict
                half = left // 2
                place += half * (entries[place + half, width] <= limits[row])
                left -= half
            mark = entries[place, width]
            if _EMPTY < mark <= limits[row]:
                for total in range(width):
                    seen[row, group, total] += entries[place, total]
                if before.shape[1] > width:
                    seen[row, group, width] = max(before[value, width], mark) if before[value, 0] else mark
    return seen
