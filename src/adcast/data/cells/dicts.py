"""The usual cells of dicts, read in compiled code: plain text, whole numbers, floats and None."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from adcast.core.arrays import Array, Doubles, Indices, Keys
from adcast.core.compute.cpython import (
    dict_value,
    float_of,
    int_of,
    is_float,
    is_int,
    is_none,
    is_str,
    list_item,
    next_entry,
    utf8_of,
)
from adcast.core.compute.kernel import inlined, kernel_with_gil
from adcast.core.compute.simd import keep_alive
from adcast.core.keys import MISSING
from adcast.core.rows import Layout, Rows
from adcast.data.cells.kernels import UNREAD_KEY, UNREAD_NUMBER, quick_key, quick_number
from adcast.data.cells.precision import settle
from adcast.data.cells.sizes import MAX_COLUMNS, MAX_ROW_BYTES
from adcast.data.cells.texts import LARGEST_EXACT_FLOAT

# How a column is read.
AS_TEXT, AS_NUMBER, WITH_DECIMAL_COMMA, AS_TIME = range(4)

_KEY_PLACE, _KEY_READING, _NUMBER_PLACE, _NUMBER_READING = range(4)
_LONGEST_WHOLE = 20  # characters of a number of 64 bits, with its sign
_MINUS, _ZERO = b"-0"
_UNMEASURED = MAX_ROW_BYTES + 1


class Scan(NamedTuple):
    keys: Keys
    numbers: Doubles
    unread: Indices  # (cells, 2): the row of each, and its place among the keys and then the numbers
    most_bytes: int  # of a row; past the limit on a row if one is too wide, or has cells that were not measured
    has_all_names: bool  # every record has a cell for each category and number


class DictScanner:
    def __init__(self, layout: Layout, key_readings: Sequence[int], number_readings: Sequence[int], bits: Indices):
        self._places = {name: place for place, name in enumerate(layout.names)}
        self._columns = np.full((len(self._places), 4), -1)
        for place, name in enumerate(layout.categories):
            self._columns[self._places[name], [_KEY_PLACE, _KEY_READING]] = place, key_readings[place]
        for place, name in enumerate(layout.numbers):
            self._columns[self._places[name], [_NUMBER_PLACE, _NUMBER_READING]] = place, number_readings[place]
        self._bits = bits

    def __call__(self, records: list[dict[str, Any]], base: Rows) -> Scan:
        """A cell that a record lacks is as in the one row of `base`. They must be dicts themselves, in a list."""
        return Scan(
            *_scan(id(records), len(records), id(self._places), self._columns, self._bits, base.keys, base.numbers)
        )


@kernel_with_gil
def _scan(
    records: int, count: int, places: int, columns: Indices, bits: Indices, base_keys: Keys, base_numbers: Doubles
) -> tuple[Keys, Doubles, Indices, int, bool]:
    key_count, number_count = base_keys.shape[1], base_numbers.shape[1]
    keys, numbers = np.empty((count, key_count), np.uint64), np.empty((count, number_count))
    unread, unread_count = np.empty((count * (key_count + number_count), 2), np.int64), 0
    digits = np.empty(_LONGEST_WHOLE, np.uint8)
    most_bytes = cells_read = 0
    for row in range(count):
        for place in range(key_count):
            keys[row, place] = base_keys[0, place]
        for place in range(number_count):
            numbers[row, place] = base_numbers[0, place]
        record = list_item(records, row)
        width = size = 0
        position, name, cell = next_entry(record, 0)
        while name:
            width += 1
            size += _most_bytes(cell)
            known = dict_value(places, name)
            if known:
                cells_read += 1
                column = int_of(known)[0]
                place = columns[column, _KEY_PLACE]
                if place >= 0:
                    keys[row, place] = _key(cell, columns[column, _KEY_READING] == AS_NUMBER, digits)
                    if keys[row, place] == UNREAD_KEY:
                        unread[unread_count, 0], unread[unread_count, 1] = row, place
                        unread_count += 1
                place = columns[column, _NUMBER_PLACE]
                if place >= 0:
                    numbers[row, place] = _number(cell, columns[column, _NUMBER_READING])
                    if numbers[row, place] == UNREAD_NUMBER:
                        unread[unread_count, 0], unread[unread_count, 1] = row, key_count + place
                        unread_count += 1
            position, name, cell = next_entry(record, position)
        most_bytes = max(most_bytes, size if width <= MAX_COLUMNS else _UNMEASURED)
    keep_alive(digits)
    settle(numbers, bits)
    return keys, numbers, unread[:unread_count], most_bytes, cells_read == count * len(columns)


@inlined
def _most_bytes(cell: int) -> int:
    if is_str(cell):
        start, length = utf8_of(cell)
        if start:
            return length
    return 0 if is_int(cell) or is_float(cell) or is_none(cell) else _UNMEASURED


@inlined
def _key(cell: int, numeric: bool, digits: Array) -> np.uint64:
    start = length = 0
    if is_str(cell):
        start, length = utf8_of(cell)
    elif is_int(cell):
        whole, fits = int_of(cell)
        if fits:
            start, length = _written(whole, digits)
    elif is_none(cell):
        return np.uint64(MISSING)
    elif is_float(cell):
        number = float_of(cell)
        if np.isnan(number):
            return np.uint64(MISSING)
        if abs(number) < LARGEST_EXACT_FLOAT and number == np.floor(number):
            start, length = _written(np.int64(number), digits)
    return quick_key(start, length, numeric) if start else np.uint64(UNREAD_KEY)


@inlined
def _written(whole: Any, digits: Array) -> tuple[Any, int]:
    """Write a number at the end of `digits`. Return the address and the length of its text."""
    left, first = np.uint64(abs(whole)), len(digits)
    while left or first == len(digits):
        first -= 1
        digits[first] = np.uint64(_ZERO) + left % np.uint64(10)
        left //= np.uint64(10)
    if whole < 0:
        first -= 1
        digits[first] = _MINUS
    return np.int64(digits.ctypes.data) + first, len(digits) - first


@inlined
def _number(cell: int, reading: int) -> float:
    if is_none(cell):
        return np.nan
    if reading == AS_TIME:
        return UNREAD_NUMBER
    if is_float(cell):
        return float_of(cell)
    if is_int(cell):
        whole, fits = int_of(cell)
        return float(whole) if fits else UNREAD_NUMBER
    if is_str(cell):
        start, length = utf8_of(cell)
        if start:
            return quick_number(start, length, reading == AS_NUMBER)
    return UNREAD_NUMBER
