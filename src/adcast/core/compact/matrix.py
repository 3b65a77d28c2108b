"""Dictionary encoding with bit packing: a matrix of keys or numbers in about a quarter of its bytes.

Logs repeat their values. So each block of rows keeps, for each column, its distinct values once, and for each cell
the number of its value, in as few bits as that takes. Arrow's dictionary arrays take whole bytes for a cell, and work
by columns where rows are wanted. `benchmarks/own_kernels.py` measures the two side by side.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from adcast.core.arrays import Array, Indices, Keys
from adcast.core.compute.addresses import read_32
from adcast.core.compute.disk import ArraySpool
from adcast.core.compute.kernel import inlined, kernel

# What a block records of each of its columns.
_FIRST_VALUE, _FIRST_WORD, _BITS = range(3)
_WORD_BITS = 32
_ROWS_AT_ONCE = 128
_MOST_BITS = 24  # a code is read with the one load of 32 bits that starts at its byte
_SPREAD = np.uint64(0x9E3779B97F4A7C15)  # floats differ mostly in their high bits, which a table's slots would miss


@dataclass(frozen=True)
class CodedBlock:
    rows: int
    values: Keys
    words: Array  # of codes, end to end
    columns: Indices  # (columns, 3)

    @classmethod
    def of(cls, matrix: Array) -> "CodedBlock":
        """From cells of eight bytes."""
        assert len(matrix) <= 1 << _MOST_BITS
        return cls(len(matrix), *_encode(np.ascontiguousarray(matrix).view(np.uint64)))


@dataclass(frozen=True)
class CodedMatrix:
    """Rows and columns are picked as NumPy picks them, but no cell is read until `decoded` is called."""

    dtype: Any
    values: Keys
    words: Array
    blocks: Indices  # (blocks, all columns, 3)
    first_rows: Indices  # of each block, and then the end of the last
    rows: range | Indices
    columns: Indices

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, rows: slice | Indices) -> "CodedMatrix":
        if isinstance(rows, slice):
            return replace(self, rows=self.rows[rows])
        # The numbers of all rows are too many to write out for a few of them.
        is_all = isinstance(self.rows, range) and self.rows == range(self.first_rows[-1])
        if is_all and rows.dtype != bool and rows.min(initial=0) >= 0 and rows.max(initial=0) < len(self):
            return replace(self, rows=rows.astype(np.int64))
        return replace(self, rows=self._row_numbers()[rows])

    def take(self, columns: Indices, axis: int) -> "CodedMatrix":
        assert axis == 1
        return replace(self, columns=self.columns[columns])

    def decoded(self) -> Array:
        cells = _decode(self.values, self.words, self.blocks, self.first_rows, self._row_numbers(), self.columns)
        return cells.view(self.dtype)

    def _row_numbers(self) -> Indices:
        rows = self.rows
        return np.arange(rows.start, rows.stop, rows.step) if isinstance(rows, range) else np.ascontiguousarray(rows)


class CodedSpool:
    """Joins blocks end to end, in temporary files."""

    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        self.values = ArraySpool(np.empty(0, np.uint64))
        self.words = ArraySpool(np.empty(0, np.uint32))
        self.blocks: list[Indices] = []
        self.first_rows = [0]

    def append(self, block: CodedBlock) -> None:
        self.blocks.append(block.columns + np.array([self.values.length, self.words.length, 0]))
        self.first_rows.append(self.first_rows[-1] + block.rows)
        self.values.append(block.values)
        self.words.append(block.words)

    def finish(self) -> CodedMatrix:
        blocks = np.array(self.blocks)
        rows, columns = range(self.first_rows[-1]), np.arange(blocks.shape[1])
        values, words = self.values.finish(), self.words.finish()
        return CodedMatrix(self.dtype, values, words, blocks, np.array(self.first_rows), rows, columns)


@inlined
def slots_for(rows: int) -> Array:
    """Room for `number_values` to work in."""
    size = 2
    while size < 2 * rows:
        size *= 2
    return np.empty(size, np.uint32)


@inlined
def number_values(cells: Keys, slots: Array, values: Keys, codes: Array) -> int:
    """Fill `values` with the distinct cells as they come, and `codes` with each cell's place there. Count them."""
    slots[:] = 0
    mask = np.uint64(len(slots) - 1)
    count = 0
    for row in range(len(cells)):
        cell = cells[row]
        slot = (cell ^ cell >> np.uint64(32)) * _SPREAD >> np.uint64(32) & mask
        while slots[slot] and values[slots[slot] - np.uint32(1)] != cell:
            slot = (slot + np.uint64(1)) & mask
        if not slots[slot]:
            values[count] = cell
            count += 1
            slots[slot] = count
        codes[row] = slots[slot] - np.uint32(1)
    return count


@kernel
def _encode(cells: Keys) -> tuple[Keys, Array, Indices]:
    rows, width = cells.shape
    values = np.empty(rows * width, np.uint64)
    words = np.empty((rows + 1) * width + 1, np.uint32)
    columns = np.zeros((width, 3), np.int64)
    slots, codes = slots_for(rows), np.empty(rows, np.uint32)
    value_count = word_count = 0
    for column in range(width):
        distinct = number_values(cells[:, column], slots, values[value_count:], codes)
        bits = 0
        while 1 << bits < distinct:
            bits += 1
        columns[column, _FIRST_VALUE] = value_count
        columns[column, _FIRST_WORD] = word_count
        columns[column, _BITS] = bits
        value_count += distinct
        word_count += _pack(codes, bits, words[word_count:])
    words[word_count] = 0  # so that the load of the last code stays within the words
    return values[:value_count], words[: word_count + 1], columns


@inlined
def _pack(codes: Array, bits: int, words: Array) -> int:
    """Write the codes end to end, and count the words that they take."""
    pending: Any = 0
    filled = count = 0
    for code in codes:
        pending |= np.int64(code) << filled
        filled += bits
        words[np.uint32(count)] = pending
        is_full = filled >= _WORD_BITS
        count += is_full
        pending >>= _WORD_BITS * is_full
        filled -= _WORD_BITS * is_full
    words[count] = pending
    return count + 1


@kernel
def _decode(values: Keys, words: Array, blocks: Indices, first_rows: Indices, rows: Indices, columns: Indices) -> Keys:
    """A few rows of one block at a time, and within those a column at a time, so that its values stay in the cache."""
    cells = np.empty((len(rows), len(columns)), np.uint64)
    start = 0
    while start < len(rows):
        block = np.searchsorted(first_rows, rows[start], side="right") - 1
        first, end = first_rows[block], first_rows[block + 1]
        stop = start + 1
        while stop < min(start + _ROWS_AT_ONCE, len(rows)) and first <= rows[stop] < end:
            stop += 1
        own_rows, own_cells = rows[start:stop], cells[start:stop]
        for number, column in enumerate(columns):
            first_value, bits = blocks[block, column, _FIRST_VALUE], blocks[block, column, _BITS]
            codes = np.int64(words.ctypes.data) + 4 * blocks[block, column, _FIRST_WORD]
            for place in range(len(own_rows)):
                first_bit = (own_rows[place] - first) * bits
                code = np.int64(read_32(codes + (first_bit >> 3))) >> (first_bit & 7) & (1 << bits) - 1
                own_cells[place, number] = values[np.uint64(first_value + code)]
        start = stop
    return cells
