"""The fast path: kernels that read plainly written cells where they lie, and mark the others as unread.

A cell that they read gets exactly what `Spelling.key` or `number_of` would give it. Each has a form for one text at an
address, which other kernels can call, and a form for a column.
"""

import string
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
import polars as pl

from adcast.core.arrays import Array, Doubles, Indices, Keys
from adcast.core.compute.addresses import read_8, read_32
from adcast.core.compute.kernel import exact_kernel, inlined, kernel
from adcast.core.key_table import holds
from adcast.core.keys import MISSING
from adcast.core.xxh3 import LONGEST, xxh3

UNREAD_KEY = 1  # a text that really has this key just gets it the slow way
UNREAD_NUMBER = -np.inf

# In Arrow's format, a string view is a length, and then the text itself if it is short, or else where it lies.
_VIEW_BYTES, _LONGEST_IN_A_VIEW = 16, 12
Views = tuple[int, int, int]  # the address of the views, that of the bits that mark nulls or zero, and the first row
UUID_DIGITS, _LONGEST_UUID = 32, 38  # with its hyphens and braces
MOST_WHOLE_DIGITS = 7  # of a fraction. With more, it is an id such as 1234567890.1698765432
_EXACT_DIGITS = 15  # a float holds any whole number of so many, so one division rounds a decimal correctly
_POWERS_OF_TEN = np.array([float(10**power) for power in range(_EXACT_DIGITS + 1)])
_SPACE, _MINUS, _POINT, _COMMA, _COLON, _ZERO, _E, _CAPITAL_E = b" -.,:0eE"
_TRUE, _FALS = (int.from_bytes(word, "little") for word in (b"true", b"fals"))
_TO_LOWER = 0x20202020

# The kinds of character, as bits.
_DIGIT, _LOWER_HEX, _UPPER_HEX, _LETTER, _SIGN, _BRACKET, _MARK, _OTHER = (1 << bit for bit in range(8))
_PUNCTUATION = _SIGN | _BRACKET | _MARK


def _kinds_by_byte() -> Array:
    kinds = np.full(256, _OTHER, np.int16)
    for characters, kind in (
        (string.punctuation + " ", _MARK),
        (string.ascii_letters + "_", _LETTER),
        (string.digits, _DIGIT),
        ("abcdef", _LOWER_HEX),
        ("ABCDEF", _UPPER_HEX),
        ("+-", _SIGN),
        ("([", _BRACKET),
    ):
        kinds[list(characters.encode())] = kind
    return kinds


_KINDS = _kinds_by_byte()


def quick_keys(texts: pl.Series, numeric: bool) -> Keys:
    """The key of each text that is its own spelling, and UNREAD_KEY for the others."""
    return _over_views(_keys_of_views, texts, numeric)


def own_spellings(texts: pl.Series, numeric: bool) -> Array:
    """Whether each text is surely its own spelling."""
    return _over_views(_own_spellings_of_views, texts, numeric)


def quick_hashes(texts: pl.Series) -> Keys:
    """The key of each text just as it is, and UNREAD_KEY for the long ones."""
    return _over_views(_hashes_of_views, texts)


def quick_numbers(texts: pl.Series, has_points: bool) -> Doubles:
    """Each whole number, or plain decimal if points are decimal marks, and UNREAD_NUMBER for other texts."""
    return _over_views(_numbers_of_views, texts, has_points)


def _over_views(read: Callable[..., Array], texts: pl.Series, *choices: bool) -> Array:
    array = texts.to_arrow(compat_level=pl.CompatLevel.newest())
    assert str(array.type) == "string_view"
    validity, views, *stores = array.buffers()
    addresses = np.array([store.address for store in stores], np.int64)
    where = views.address, validity.address if array.null_count else 0, array.offset
    return read(where, addresses, len(array), *choices)


@kernel
def _keys_of_views(views: Views, stores: Indices, count: int, numeric: bool) -> Keys:
    keys = np.empty(count, np.uint64)
    for row in range(count):
        start, length = _viewed(views, row, stores)
        keys[row] = quick_key(start, length, numeric)
    return keys


@kernel
def _own_spellings_of_views(views: Views, stores: Indices, count: int, numeric: bool) -> Array:
    found = np.empty(count, np.bool_)
    for row in range(count):
        start, length = _viewed(views, row, stores)
        found[row] = length > 0 and _is_own_spelling(start, length, numeric)
    return found


@kernel
def _hashes_of_views(views: Views, stores: Indices, count: int) -> Keys:
    keys = np.full(count, MISSING, np.uint64)
    for row in range(count):
        start, length = _viewed(views, row, stores)
        if length:
            keys[row] = xxh3(start, length) if length <= LONGEST else np.uint64(UNREAD_KEY)
    return keys


@kernel
def blank_placeholders(keys: Keys, placeholders: Keys) -> None:
    """Make them MISSING, in place. `placeholders` are the slots of a KeyTable."""
    for row, key in enumerate(keys):
        if holds(placeholders, key):
            keys[row] = MISSING


@exact_kernel
def _numbers_of_views(views: Views, stores: Indices, count: int, has_points: bool) -> Doubles:
    numbers = np.empty(count)
    for row in range(count):
        start, length = _viewed(views, row, stores)
        numbers[row] = quick_number(start, length, has_points)
    return numbers


@numba.njit(fastmath=False)  # type: ignore[untyped-decorator]  # the division must round as a float's own reading does
def quick_number(start: int, length: int, has_points: bool) -> float:
    """As `quick_numbers`, for the text at an address."""
    digits, decimals, is_plain = _digits(start, length)
    if not is_plain or (decimals and not has_points):
        return UNREAD_NUMBER if length else np.nan
    number = digits / _POWERS_OF_TEN[decimals] if decimals else float(digits)
    return -number if read_8(start) == _MINUS else number


@inlined
def _viewed(views: Views, row: int, stores: Indices) -> tuple[Any, Any]:
    """The address and the length of a row's text. A null has none, since its view may point anywhere."""
    first_view, validity, offset = views
    place = offset + row
    view = first_view + _VIEW_BYTES * place
    is_null = validity != 0 and not np.int64(read_8(validity + (place >> 3))) >> (place & 7) & 1
    length = 0 if is_null else np.int64(read_32(view))
    if length <= _LONGEST_IN_A_VIEW:
        return view + 4, length
    return stores[read_32(view + 8)] + np.int64(read_32(view + 12)), length


@inlined
def _digits(start: int, length: int) -> tuple[int, int, bool]:
    """For a text such as -12.50: its digits as one number, how many follow the point, and whether it has that form."""
    first = start + (length > 0 and read_8(start) == _MINUS)
    last = start + length - 1
    if not 0 <= last - first < _EXACT_DIGITS:
        return 0, 0, False
    digits: Any = 0
    decimals = 0
    for address in range(first, last + 1):
        byte = np.int64(read_8(address))
        if _ZERO <= byte < _ZERO + 10:
            digits = 10 * digits + byte - _ZERO
        elif byte == _POINT and not decimals and first < address < last:
            decimals = last - address
        else:
            return 0, 0, False
    return digits, decimals, True


@inlined
def quick_key(start: int, length: int, numeric: bool) -> np.uint64:
    """As `quick_keys`, for the text at an address."""
    if not length:
        return np.uint64(MISSING)
    if length > LONGEST or not _is_own_spelling(start, length, numeric):
        return np.uint64(UNREAD_KEY)
    return xxh3(start, length)


@inlined
def _is_own_spelling(start: int, length: int, numeric: bool) -> bool:
    kinds = 0
    for address in range(start, start + length):
        kinds |= _KINDS[read_8(address)]
    return _is_whole_number(start, length, kinds) if numeric else _is_plain_text(start, length, kinds)


@inlined
def _is_whole_number(start: int, length: int, kinds: int) -> bool:
    if kinds != _DIGIT | _SIGN:
        return kinds == _DIGIT
    return _digits(start, length)[2] and read_8(start + 1) != _ZERO


@inlined
def _is_plain_text(start: int, length: int, kinds: int) -> bool:
    """False for any text that may be a truth, a UUID, an interval, a decimal or a time, or may have a space to trim."""
    if kinds & _OTHER:
        return False
    if length == 4 or length == 5:
        lowered = np.int64(read_32(start)) | _TO_LOWER
        if lowered == (_TRUE if length == 4 else _FALS):
            return False
    if UUID_DIGITS <= length <= _LONGEST_UUID and not kinds & _LETTER and kinds & (_UPPER_HEX | _PUNCTUATION):
        return False
    if not kinds & _PUNCTUATION:
        return True
    if read_8(start) == _SPACE or read_8(start + length - 1) == _SPACE or _KINDS[read_8(start)] == _BRACKET:
        return False
    return not _may_be_decimal_or_time(start + (read_8(start) == _MINUS), start + length)


@numba.njit  # type: ignore[untyped-decorator]  # not inlined, since few texts get this far
def _may_be_decimal_or_time(start: int, end: int) -> bool:
    """Judged by what follows its first digits. IP addresses and other ids with marks in them are neither."""
    mark = _end_of_digits(start, end)
    if mark in (start, end):
        return False
    byte, digits = np.int64(read_8(mark)), mark - start
    if byte in (_POINT, _COMMA):
        after = _end_of_digits(mark + 1, end)
        if after == end:
            return digits <= MOST_WHOLE_DIGITS or read_8(end - 1) == _ZERO
        byte = np.int64(read_8(after))
    elif byte == _COLON:  # 09:00:00.500
        return end - start > 8 and read_8(start + 8) == _POINT
    elif byte == _MINUS:  # 2026-01-01T05:30
        return end - start > 13 and read_8(start + 13) == _COLON
    return digits == 1 and byte in (_E, _CAPITAL_E)


@inlined
def _end_of_digits(start: int, end: int) -> int:
    while start < end and _KINDS[read_8(start)] == _DIGIT:
        start += 1
    return start
