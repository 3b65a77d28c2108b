"""Dictionary encoding with bit packing: a matrix of keys or numbers in about a quarter of its bytes.

Logs repeat their values. So each block of rows keeps, for each column, its distinct values once, and for each cell
the number of its value, in as few bits as that takes. Arrow's dictionary arrays take whole bytes for a cell, and work
by columns where rows are wanted. `benchmarks/own_kernels.py` measures the two side by side.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from adcast.core.arrays import Array, Ids, Indices, Keys
from adcast.core.compute.addresses import read_32
from adcast.core.compute.disk import ArraySpool
from adcast.core.compute.kernel import inlined, kernel

# What a block records of each of its columns.
_FIRST_VALUE, _FIRST_WORD, _BITS = range(3)
_WORD_BITS = 32
_ROWS_AT_ONCE = 128
_TILE = 64
_MOST_BITS = 24  # a code is read with the one load of 32 bits that starts at its byte
_SPREAD = np.uint64(0x9E3779B97F4A7C15)  # floats differ mostly in their high bits, which a table's slots would miss


class CodedColumn(NamedTuple):
    values: Keys
    words: Array  # of codes, end to end
    bits: int  # of each code

    @classmethod
    def of(cls, cells: Array) -> "CodedColumn":
        """From cells of eight bytes."""
        assert len(cells) <= 1 << _MOST_BITS
        return cls(*_encode(np.require(cells, requirements=("C", "W")).view(np.uint64)))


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

    @classmethod
    def of(cls, matrix: Array) -> "CodedMatrix":
        """One block, in memory."""
        by_column = transposed(matrix)
        return cls.beside([CodedColumn.of(cells) for cells in by_column], len(matrix), matrix.dtype)

    @classmethod
    def beside(cls, columns: Sequence[CodedColumn], rows: int, dtype: Any) -> "CodedMatrix":
        values = np.concatenate([np.empty(0, np.uint64), *(column.values for column in columns)])
        words = np.concatenate([np.empty(0, np.uint32), *(column.words for column in columns)])
        sizes = np.array([(len(column.values), len(column.words)) for column in columns], np.int64).reshape(-1, 2)
        block = np.column_stack((sizes.cumsum(axis=0) - sizes, np.array([column.bits for column in columns], np.int64)))
        return cls(dtype, values, words, block[None], np.array([0, rows]), range(rows), np.arange(len(columns)))

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.rows), len(self.columns)

    def as_one_block(self) -> "CodedMatrix":
        """Holding no cells but the picked ones."""
        is_whole = len(self.blocks) == 1 and self._has_all_rows
        is_whole = is_whole and np.array_equal(self.columns, np.arange(self.blocks.shape[1]))
        return self if is_whole else CodedMatrix.of(self.decoded())

    def __getitem__(self, rows: slice | Indices) -> "CodedMatrix":
        if isinstance(rows, slice):
            return replace(self, rows=self.rows[rows])
        # The numbers of all rows are too many to write out for a few of them.
        if self._has_all_rows and rows.dtype != bool and 0 <= rows.min(initial=0) <= rows.max(initial=0) < len(self):
            return replace(self, rows=rows.astype(np.int64))
        return replace(self, rows=self._row_numbers()[rows])

    def take(self, columns: Indices, axis: int) -> "CodedMatrix":
        assert axis == 1
        return replace(self, columns=self.columns[columns])

    def decoded(self) -> Array:
        cells = _decode(self.values, self.words, self.blocks, self.first_rows, self._row_numbers(), self.columns)
        return cells.view(self.dtype)

    def counted(self) -> tuple[Keys, Ids, Indices]:
        """Values, their columns' places, and how often they occur. A value comes once for each block that has it."""
        return _count(self.values, self.words, self.blocks, self.first_rows, self._row_numbers(), self.columns)

    @property
    def _has_all_rows(self) -> bool:
        return isinstance(self.rows, range) and self.rows == range(self.first_rows[-1])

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

    def append(self, matrix: CodedMatrix) -> None:
        block = matrix.as_one_block()
        self.blocks.append(block.blocks[0] + np.array([self.values.length, self.words.length, 0]))
        self.first_rows.append(self.first_rows[-1] + len(block))
        self.values.append(block.values)
        self.words.append(block.words)

    def finish(self) -> CodedMatrix:
        blocks = np.array(self.blocks)
        rows, columns = range(self.first_rows[-1]), np.arange(blocks.shape[1])
        values, words = self.values.finish(), self.words.finish()
        return CodedMatrix(self.dtype, values, words, blocks, np.array(self.first_rows), rows, columns)


def transposed(matrix: Array) -> Array:
    """Of cells of eight bytes. Several times as quick as NumPy's own copy."""
    return _transposed(np.require(matrix, requirements=("C", "W")).view(np.uint64)).view(matrix.dtype)


@kernel
def _transposed(cells: Keys) -> Keys:
    """In tiles, so that both matrices stay in the cache."""
    turned = np.empty((cells.shape[1], cells.shape[0]), np.uint64)
    for top in range(0, cells.shape[0], _TILE):
        for left in range(0, cells.shape[1], _TILE):
            for column in range(left, min(left + _TILE, cells.shape[1])):
                for row in range(top, min(top + _TILE, cells.shape[0])):
                    turned[np.uint64(column), np.uint64(row)] = cells[np.uint64(row), np.uint64(column)]
    return turned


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
def _encode(cells: Keys) -> tuple[Keys, Array, int]:
    values, codes = np.empty(len(cells), np.uint64), np.empty(len(cells), np.uint32)
    distinct = number_values(cells, slots_for(len(cells)), values, codes)
    bits = 0
    while 1 << bits < distinct:
        bits += 1
    # With a word to spare, so that the load of the last code stays within the words.
    words = np.zeros((len(cells) * bits + _WORD_BITS - 1) // _WORD_BITS + 1, np.uint32)
    _pack(codes, bits, words)
    return values[:distinct].copy(), words, bits


@inlined
def _pack(codes: Array, bits: int, words: Array) -> None:
    """Write the codes end to end."""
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


@inlined
def _run_in_a_block(first_rows: Indices, rows: Indices, start: int, longest: int) -> tuple[int, int]:
    """The block of the row at `start`, and where the rows that follow it in that block end."""
    block = np.searchsorted(first_rows, rows[start], side="right") - 1
    stop = start + 1
    while stop < min(start + longest, len(rows)) and first_rows[block] <= rows[stop] < first_rows[block + 1]:
        stop += 1
    return block, stop


@inlined
def _code(codes: int, bits: int, row: int) -> np.uint64:
    """From the address of a column's codes, and a row's place in its block."""
    first_bit = row * bits
    return np.uint64(np.int64(read_32(codes + (first_bit >> 3))) >> (first_bit & 7) & (1 << bits) - 1)


@kernel
def _decode(values: Keys, words: Array, blocks: Indices, first_rows: Indices, rows: Indices, columns: Indices) -> Keys:
    """A few rows of one block at a time, and within those a column at a time, so that its values stay in the cache."""
    cells = np.empty((len(rows), len(columns)), np.uint64)
    start = 0
    while start < len(rows):
        block, stop = _run_in_a_block(first_rows, rows, start, _ROWS_AT_ONCE)
        own_rows, own_cells, first = rows[start:stop], cells[start:stop], first_rows[block]
        for number, column in enumerate(columns):
            first_value, bits = np.uint64(blocks[block, column, _FIRST_VALUE]), blocks[block, column, _BITS]
            codes = np.int64(words.ctypes.data) + 4 * blocks[block, column, _FIRST_WORD]
            for place in range(len(own_rows)):
                own_cells[place, number] = values[first_value + _code(codes, bits, own_rows[place] - first)]
        start = stop
    return cells


@kernel
def _count(
    values: Keys, words: Array, blocks: Indices, first_rows: Indices, rows: Indices, columns: Indices
) -> tuple[Keys, Ids, Indices]:
    """Codes are counted, so no cell is hashed again. Each column's values come in the order in which they occur."""
    room = len(rows) * len(columns) + 1
    found, owners, counts = np.empty(room, np.uint64), np.empty(room, np.int32), np.empty(room, np.int64)
    tallies = np.zeros(np.diff(first_rows).max() + 1, np.int32)
    size = 0
    for number, column in enumerate(columns):
        start = 0
        while start < len(rows):
            block, stop = _run_in_a_block(first_rows, rows, start, len(rows))
            first_value, bits = np.uint64(blocks[block, column, _FIRST_VALUE]), blocks[block, column, _BITS]
            codes = np.int64(words.ctypes.data) + 4 * blocks[block, column, _FIRST_WORD]
            first, earlier = first_rows[block], size
            for row in rows[start:stop]:
                code = _code(codes, bits, row - first)
                found[np.uint64(size)] = code
                size += tallies[code] == 0
                tallies[code] += 1
            for place in range(earlier, size):
                code = found[place]
                found[place], owners[place], counts[place] = values[first_value + code], number, tallies[code]
                tallies[code] = 0
            start = stop
    return found[:size].copy(), owners[:size].copy(), counts[:size].copy()
