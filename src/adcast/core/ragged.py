"""Several columns of weighted lists, in three flat arrays."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from adcast.core.arrays import Array, Floats, Indices
from adcast.core.compute.kernel import inlined, kernel
from adcast.core.saved import saved


@saved("ragged")
@dataclass(slots=True)
class Ragged:
    """Cell (row, column) holds `values[offsets[c] : offsets[c + 1]]`, where c = row * width + column.

    Offsets start at zero and end at `len(values)`.
    """

    values: Array  # those of all cells, end to end
    weights: Floats  # one for each value
    offsets: Indices  # where each cell starts, and where the last ends
    width: int

    @classmethod
    def none(cls, dtype: Any) -> "Ragged":
        """No columns, for any number of rows."""
        return cls(np.empty(0, dtype), np.empty(0, np.float32), np.zeros(1, np.int64), 0)

    @classmethod
    def of(cls, values: Array, weights: Floats, lengths: Array) -> "Ragged":
        """From the (rows, width) lengths of the cells."""
        offsets = np.zeros(lengths.size + 1, np.int64)
        np.cumsum(lengths, out=offsets[1:])
        return cls(values, weights, offsets, lengths.shape[1])

    @classmethod
    def of_spans(cls, values: Array, starts: Indices, stops: Indices) -> "Ragged":
        """From (rows, width) spans of `values`, which may overlap. All weights are one."""
        return cls(*_spanned(values, starts.ravel(), stops.ravel()), starts.shape[1])

    @property
    def lengths(self) -> Indices:
        """(rows, width). Needs at least one column."""
        return (self.offsets[1:] - self.offsets[:-1]).reshape(-1, self.width)

    @property
    def cells(self) -> Indices:
        """The cell that each value lies in."""
        return np.repeat(np.arange(len(self.offsets) - 1), self.offsets[1:] - self.offsets[:-1])

    def pick(self, cells: Indices) -> "Ragged":
        """The lists at a (rows, width) grid of cell numbers. A negative number gives an empty list."""
        return Ragged(*_pick(self.values, self.weights, self.offsets, cells.ravel()), cells.shape[1])

    def take(self, rows: slice | Indices) -> "Ragged":
        """A run of rows, or rows by number."""
        if not self.width:
            return self
        if not isinstance(rows, slice):
            return self.pick(rows[:, None] * self.width + np.arange(self.width))
        start, stop, _ = rows.indices((len(self.offsets) - 1) // self.width)
        offsets = self.offsets[start * self.width : stop * self.width + 1]
        span = slice(offsets[0], offsets[-1])
        return Ragged(self.values[span], self.weights[span], offsets - offsets[0], self.width)

    def select(self, columns: Indices) -> "Ragged":
        if not len(columns):
            return Ragged.none(self.values.dtype)
        return self.pick(self.grid()[:, columns])

    def filled(self, columns: Indices, other: "Ragged", rows: Indices) -> "Ragged":
        """With the empty cells of these columns taken from `other`, whose row is given for each. -1 gives none."""
        sources = np.full(self.width, -1)
        sources[columns] = np.arange(other.width)
        own, stored = (self.values, self.weights, self.offsets), (other.values, other.weights, other.offsets)
        return Ragged(*_filled(*own, *stored, other.width, sources, rows), self.width)

    def keep(self, wanted: Array) -> "Ragged":
        """Without the values where `wanted` is false."""
        before = np.concatenate(([0], np.cumsum(wanted)))
        return Ragged(self.values[wanted], self.weights[wanted], before[self.offsets], self.width)

    def grid(self) -> Indices:
        return np.arange(len(self.offsets) - 1).reshape(-1, self.width)

    @staticmethod
    def chain(parts: Sequence["Ragged"]) -> "Ragged":
        """The cells of one part after those of another: more rows, if the parts have equal widths."""
        starts = np.cumsum([0] + [len(part.values) for part in parts])
        offsets = [part.offsets[:-1] + start for part, start in zip(parts, starts, strict=False)]
        return Ragged(
            np.concatenate([part.values for part in parts]),
            np.concatenate([part.weights for part in parts]),
            np.concatenate([*offsets, starts[-1:]]),
            parts[0].width,
        )

    @staticmethod
    def beside(parts: Sequence["Ragged"]) -> "Ragged":
        """The columns of all parts."""
        filled = [part for part in parts if part.width]
        if len(filled) <= 1:
            return (filled or parts)[0]
        left, right, *rest = filled
        joined = _beside(
            left.values, left.weights, left.offsets, left.width, right.values, right.weights, right.offsets, right.width
        )
        return Ragged.beside([Ragged(*joined, left.width + right.width), *rest])


@kernel
def _beside(
    values: Array,
    weights: Floats,
    offsets: Indices,
    width: int,
    other_values: Array,
    other_weights: Floats,
    other_offsets: Indices,
    other_width: int,
) -> tuple[Array, Floats, Indices]:
    size, rows = len(values) + len(other_values), (len(offsets) - 1) // width
    new_values, new_weights = np.empty(size, values.dtype), np.empty(size, np.float32)
    ends = np.zeros(rows * (width + other_width) + 1, np.int64)
    for row in range(rows):
        cell, own, other = row * (width + other_width), row * width, row * other_width
        for column in range(1, width + 1):
            ends[cell + column] = offsets[own + column] + other_offsets[other]
        middle = cell + width
        for column in range(1, other_width + 1):
            ends[middle + column] = offsets[own + width] + other_offsets[other + column]
        stop = ends[middle + other_width]
        _copy(values, weights, offsets[own], new_values, new_weights, ends[cell], ends[middle])
        _copy(other_values, other_weights, other_offsets[other], new_values, new_weights, ends[middle], stop)
    return new_values, new_weights, ends


@kernel
def _pick(values: Array, weights: Floats, offsets: Indices, cells: Indices) -> tuple[Array, Floats, Indices]:
    picked = np.zeros(len(cells) + 1, np.int64)
    for index, cell in enumerate(cells):
        picked[index + 1] = picked[index] + (offsets[cell + 1] - offsets[cell] if cell >= 0 else 0)
    new_values, new_weights = np.empty(picked[-1], values.dtype), np.empty(picked[-1], np.float32)
    for index, cell in enumerate(cells):
        _copy(values, weights, offsets[max(cell, 0)], new_values, new_weights, picked[index], picked[index + 1])
    return new_values, new_weights, picked


@kernel
def _spanned(values: Array, starts: Indices, stops: Indices) -> tuple[Array, Floats, Indices]:
    offsets = np.zeros(len(starts) + 1, np.int64)
    for cell in range(len(starts)):
        offsets[cell + 1] = offsets[cell] + stops[cell] - starts[cell]
    spanned = np.empty(offsets[-1], values.dtype)
    for cell in range(len(starts)):
        for step in range(np.uint64(stops[cell] - starts[cell])):
            spanned[np.uint64(offsets[cell]) + step] = values[np.uint64(starts[cell]) + step]
    return spanned, np.ones(len(spanned), np.float32), offsets


@kernel
def _filled(
    values: Array,
    weights: Floats,
    offsets: Indices,
    other_values: Array,
    other_weights: Floats,
    other_offsets: Indices,
    other_width: int,
    sources: Indices,
    rows: Indices,
) -> tuple[Array, Floats, Indices]:
    ends, taken = np.zeros_like(offsets), np.full(len(offsets) - 1, -1)
    for row in range(len(rows)):
        for column, source in enumerate(sources):
            cell = row * len(sources) + column
            length = offsets[cell + 1] - offsets[cell]
            if not length and source >= 0 and rows[row] >= 0:
                taken[cell] = rows[row] * other_width + source
                length = other_offsets[taken[cell] + 1] - other_offsets[taken[cell]]
            ends[cell + 1] = ends[cell] + length
    new_values, new_weights = np.empty(ends[-1], values.dtype), np.empty(ends[-1], np.float32)
    for cell, other in enumerate(taken):
        if other < 0:
            _copy(values, weights, offsets[cell], new_values, new_weights, ends[cell], ends[cell + 1])
        else:
            _copy(
                other_values, other_weights, other_offsets[other], new_values, new_weights, ends[cell], ends[cell + 1]
            )
    return new_values, new_weights, ends


@inlined
def _copy(
    values: Array, weights: Floats, first: int, to_values: Array, to_weights: Floats, start: int, stop: int
) -> None:
    for step in range(np.uint64(stop - start)):  # unsigned indices need no check for wrapping, so the loop vectorises
        to_values[np.uint64(start) + step] = values[np.uint64(first) + step]
        to_weights[np.uint64(start) + step] = weights[np.uint64(first) + step]
