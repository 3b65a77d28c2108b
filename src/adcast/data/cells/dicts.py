"""The usual cells of dicts, read in compiled code: plain text, whole numbers, floats and None."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from adcast.core.arrays import Doubles, Indices, Keys
from adcast.core.compute.addresses import write_8
from adcast.core.compute.cpython import (
    FLOAT,
    NONE,
    OTHER,
    TEXT,
    WHOLE,
    dict_value,
    float_of,
    int_of,
    kind_of,
    list_item,
    next_entry,
    utf8_of,
)
from adcast.core.compute.kernel import inlined, kernel_with_gil
from adcast.core.compute.simd import keep_alive
from adcast.core.key_table import KeyTable, holds
from adcast.core.keys import MISSING
from adcast.core.rows import Layout, Rows
from adcast.data.cells.kernels import UNREAD_KEY, UNREAD_NUMBER, quick_key, quick_number
from adcast.data.cells.precision import settle
from adcast.data.cells.sizes import MAX_COLUMNS, MAX_ROW_BYTES
from adcast.data.cells.spelling import Spelling
from adcast.data.cells.texts import LARGEST_EXACT_FLOAT
from adcast.data.cells.times import PLAUSIBLE_SECONDS

# How a column of numbers is read.
AS_NUMBER, WITH_DECIMAL_COMMA, AS_UNIX_SECONDS, AS_OTHER_TIME = range(4)

# What the scan knows of each name.
_KEY_PLACE, _IS_NUMERIC, _NUMBER_PLACE, _NUMBER_READING = range(4)
_LONGEST_WHOLE = 20  # characters of a number of 64 bits, with its sign
_REMEMBERED_NAMES = 64
_MINUS, _ZERO = b"-0"
_UNMEASURED = MAX_ROW_BYTES + 1


class Scan(NamedTuple):
    keys: Keys
    numbers: Doubles
    unread: list[list[int]]  # the row of each cell that was left, and its place among the keys and then the numbers
    most_bytes: int  # of a row; past the limit on a row if one is too wide, or has cells that were not measured
    has_all_names: bool  # every record has a cell for each category and number
    are_alike: bool  # if so, all records have the first one's keys


class DictScanner:
    def __init__(self, layout: Layout, spellings: Sequence[Spelling], number_readings: Sequence[int], bits: Indices):
        self._places = {name: place for place, name in enumerate(layout.names)}
        self._columns = np.full((len(self._places), 4), -1)
        for place, name in enumerate(layout.categories):
            self._columns[self._places[name], [_KEY_PLACE, _IS_NUMERIC]] = place, spellings[place].numeric
        for place, name in enumerate(layout.numbers):
            self._columns[self._places[name], [_NUMBER_PLACE, _NUMBER_READING]] = place, number_readings[place]
        self._bits = bits
        # One table serves all columns: each adds its place to its keys.
        placeholders = [(key + place) % 2**64 for place, one in enumerate(spellings) for key in one.placeholders]
        self._placeholders = KeyTable.sparse(np.array(placeholders, np.uint64)).slots

    def __call__(self, records: list[dict[str, Any]], base: Rows) -> Scan:
        """A cell that a record lacks is as in the one row of `base`. They must be dicts themselves, in a list."""
        # Numba takes arrays in more quickly than it hands them out.
        keys, numbers = base.keys.copy(), base.numbers.copy()
        if len(records) != 1:
            keys, numbers = keys.repeat(len(records), axis=0), numbers.repeat(len(records), axis=0)
        unread = np.empty((keys.size + numbers.size, 2), np.int64)
        unread_count, most_bytes, has_all_names, are_alike = _scan(
            id(records), id(self._places), self._columns, self._bits, self._placeholders, keys, numbers, unread
        )
        left = unread[:unread_count].tolist() if unread_count else []
        return Scan(keys, numbers, left, most_bytes, has_all_names, are_alike)


@kernel_with_gil
def _scan(
    records: int,
    places: int,
    columns: Indices,
    bits: Indices,
    placeholders: Keys,
    keys: Keys,
    numbers: Doubles,
    unread: Indices,
) -> tuple[int, int, bool, bool]:
    """Fill the last three arrays. Return the count of unread cells, and the last three fields of a Scan."""
    count, key_count = keys.shape
    digits = np.empty(_LONGEST_WHOLE, np.uint8)
    digits_end = np.int64(digits.ctypes.data) + _LONGEST_WHOLE  # an array would be counted up and down for each cell
    # Records mostly have the same names in the same order, so each one's column is remembered by its position.
    latest = np.zeros((_REMEMBERED_NAMES, 2), np.int64)
    unread_count = most_bytes = cells_read = first_width = 0
    are_alike = True
    for row in range(count):
        record = list_item(records, row)
        width = size = 0
        position, name, cell = next_entry(record, 0)
        while name:
            width += 1
            kind = kind_of(cell)
            start, length = utf8_of(cell) if kind == TEXT else (0, 0)
            size += _UNMEASURED if kind == OTHER or (kind == TEXT and not start) else length
            slot = width % _REMEMBERED_NAMES
            if latest[slot, 0] != name:
                are_alike &= row == 0
                known = dict_value(places, name)
                latest[slot, 0], latest[slot, 1] = name, int_of(known)[0] if known else -1
            column = latest[slot, 1]
            if column >= 0:
                cells_read += 1
                place = columns[column, _KEY_PLACE]
                if place >= 0:
                    key = _key(cell, kind, start, length, columns[column, _IS_NUMERIC] == 1, digits_end)
                    keys[row, place] = np.uint64(MISSING) if holds(placeholders, key + np.uint64(place)) else key
                    if key == UNREAD_KEY:
                        unread[unread_count, 0], unread[unread_count, 1] = row, place
                        unread_count += 1
                place = columns[column, _NUMBER_PLACE]
                if place >= 0:
                    numbers[row, place] = _number(cell, kind, start, length, columns[column, _NUMBER_READING])
                    if numbers[row, place] == UNREAD_NUMBER:
                        unread[unread_count, 0], unread[unread_count, 1] = row, key_count + place
                        unread_count += 1
            position, name, cell = next_entry(record, position)
        first_width = first_width if row else width
        are_alike &= width == first_width
        most_bytes = max(most_bytes, size if width <= MAX_COLUMNS else _UNMEASURED)
    keep_alive(digits)
    settle(numbers, bits)
    return unread_count, most_bytes, cells_read == count * len(columns), are_alike


@inlined
def _key(cell: int, kind: int, start: int, length: int, numeric: bool, digits_end: Any) -> np.uint64:
    """`start` and `length` are those of the cell's text, if it has one."""
    if kind == WHOLE:
        whole, fits = int_of(cell)
        if fits:
            start, length = _written(whole, digits_end)
    elif kind == NONE:
        return np.uint64(MISSING)
    elif kind == FLOAT:
        number = float_of(cell)
        if np.isnan(number):
            return np.uint64(MISSING)
        if abs(number) < LARGEST_EXACT_FLOAT and number == np.floor(number):
            start, length = _written(np.int64(number), digits_end)
    return quick_key(start, length, numeric) if start else np.uint64(UNREAD_KEY)


@inlined
def _written(whole: Any, end: int) -> tuple[int, int]:
    """Write a number so that it ends at this address. Return the address and the length of its text."""
    left, first = np.uint64(abs(whole)), end
    while left or first == end:
        first -= 1
        write_8(first, np.uint64(_ZERO) + left % np.uint64(10))
        left //= np.uint64(10)
    if whole < 0:
        first -= 1
        write_8(first, np.uint64(_MINUS))
    return first, end - first


@inlined
def _number(cell: int, kind: int, start: int, length: int, reading: int) -> float:
    if kind == NONE:
        return np.nan
    if reading == AS_OTHER_TIME:
        return UNREAD_NUMBER
    number = _plain_number(cell, kind, start, length, reading == AS_NUMBER)
    if reading == AS_UNIX_SECONDS:
        is_a_time = PLAUSIBLE_SECONDS[0] < number < PLAUSIBLE_SECONDS[1] and number == np.floor(number)
        return number if is_a_time else UNREAD_NUMBER
    return number


@inlined
def _plain_number(cell: int, kind: int, start: int, length: int, has_points: bool) -> float:
    if kind == FLOAT:
        return float_of(cell)
    if kind == WHOLE:
        whole, fits = int_of(cell)
        return float(whole) if fits else UNREAD_NUMBER
    return quick_number(start, length, has_points) if start else UNREAD_NUMBER
