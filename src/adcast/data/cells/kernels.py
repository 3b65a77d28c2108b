"""Kernels that read the usual cells, whose text needs no mending, and mark the others for the general readers.

They only save time: a cell that they read gets exactly what `Spelling.key` or `number_of` would give it.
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
from adcast.core.keys import MISSING
from adcast.core.xxh3 import LONGEST, xxh3

UNREAD_KEY = 1  # a text that really has this key just gets it the slow way
UNREAD_NUMBER = -np.inf

# Polars keeps a text as a view: its length, and then the text itself if it is short, or else where it lies.
_VIEW_BYTES, _LONGEST_IN_A_VIEW = 16, 12
_UUID_DIGITS = 32
_EXACT_DIGITS = 15  # a float holds any whole number of so many, so one division rounds a decimal correctly
_POWERS_OF_TEN = np.array([float(10**power) for power in range(_EXACT_DIGITS + 1)])
_SPACE, _MINUS, _POINT, _ZERO = b" -.0"
_TRUE, _FALS = (int.from_bytes(word, "little") for word in (b"true", b"fals"))
_TO_LOWER = 0x20202020

# The kinds of character, as bits.
_DIGIT, _LOWER_HEX, _UPPER_HEX, _LETTER, _SIGN, _DIVIDER, _BRACKET, _MARK, _OTHER = (1 << bit for bit in range(9))
_PUNCTUATION = _SIGN | _DIVIDER | _BRACKET | _MARK


def _kinds_by_byte() -> Array:
    kinds = np.full(256, _OTHER, np.int16)
    for characters, kind in (
        (string.punctuation + " ", _MARK),
        (string.ascii_letters + "_", _LETTER),
        (string.digits, _DIGIT),
        ("abcdef", _LOWER_HEX),
        ("ABCDEF", _UPPER_HEX),
        ("+-", _SIGN),
        (".,:", _DIVIDER),
        ("([", _BRACKET),
    ):
        kinds[list(characters.encode())] = kind
    return kinds


_KINDS = _kinds_by_byte()


def quick_keys(texts: pl.Series, numeric: bool) -> Keys:
    """The key of each text that is its own spelling, and UNREAD_KEY for the others."""
    return _over_views(_keys_of_views, texts, numeric)


def quick_numbers(texts: pl.Series, has_points: bool) -> Doubles:
    """Each whole number, or plain decimal if points are decimal marks, and UNREAD_NUMBER for other texts."""
    return _over_views(_numbers_of_views, texts, has_points)


def _over_views(read: Callable[..., Array], texts: pl.Series, choice: bool) -> Array:
    filled = texts.fill_null("") if texts.has_nulls() else texts  # the view of a null may point anywhere
    array = filled.to_arrow(compat_level=pl.CompatLevel.newest())
    assert str(array.type) == "string_view"
    _, views, *stores = array.buffers()
    addresses = np.array([store.address for store in stores], np.int64)
    return read(views.address + _VIEW_BYTES * array.offset, addresses, len(array), choice)


@kernel
def _keys_of_views(views: int, stores: Indices, count: int, numeric: bool) -> Keys:
    keys = np.empty(count, np.uint64)
    for row in range(count):
        start, length = _viewed(views + _VIEW_BYTES * row, stores)
        keys[row] = quick_key(start, length, numeric)
    return keys


@exact_kernel
def _numbers_of_views(views: int, stores: Indices, count: int, has_points: bool) -> Doubles:
    numbers = np.empty(count)
    for row in range(count):
        start, length = _viewed(views + _VIEW_BYTES * row, stores)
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
def _viewed(view: int, stores: Indices) -> tuple[Any, Any]:
    """The address and the length of a view's text."""
    length = np.int64(read_32(view))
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
    if length > LONGEST:
        return np.uint64(UNREAD_KEY)
    kinds = 0
    for address in range(start, start + length):
        kinds |= _KINDS[read_8(address)]
    is_spelled = _is_whole_number(start, length, kinds) if numeric else _is_plain_text(start, length, kinds)
    return xxh3(start, length) if is_spelled else np.uint64(UNREAD_KEY)


@inlined
def _is_whole_number(start: int, length: int, kinds: int) -> bool:
    if kinds != _DIGIT | _SIGN:
        return kinds == _DIGIT
    return _digits(start, length)[2] and read_8(start + 1) != _ZERO


@inlined
def _is_plain_text(start: int, length: int, kinds: int) -> bool:
    """False for any text that may be a truth, a UUID, a decimal, a time or an interval, or may have a space to trim."""
    if kinds & _OTHER:
        return False
    if length == 4 or length == 5:
        lowered = np.int64(read_32(start)) | _TO_LOWER
        if lowered == (_TRUE if length == 4 else _FALS):
            return False
    if length >= _UUID_DIGITS and not kinds & _LETTER and kinds & (_UPPER_HEX | _PUNCTUATION):
        return False
    if not kinds & _PUNCTUATION:
        return True
    if read_8(start) == _SPACE or read_8(start + length - 1) == _SPACE:
        return False
    starts_as_a_number = _KINDS[read_8(start)] & (_DIGIT | _SIGN | _BRACKET)
    may_have_an_exponent = kinds & (_LOWER_HEX | _UPPER_HEX) and not kinds & _LETTER
    return not (starts_as_a_number and (kinds & _DIVIDER or may_have_an_exponent))
