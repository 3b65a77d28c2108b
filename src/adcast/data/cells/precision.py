"""Numbers at their column's precision, so that 0.99 is one number in a float32, a float64 and a text file."""

import math

import numba
import numpy as np

from adcast.core.arrays import Doubles, Indices
from adcast.core.compute.kernel import inlined, kernel

_LARGEST_SINGLE = float(np.finfo(np.float32).max)
_WHOLE_IN_A_SINGLE = 2.0**24
_HALF_DIGITS = 11  # binary
_LOWEST_HALF_EXPONENT = -13
_POWERS_OF_TEN = np.array([float(f"1e{power}") for power in range(60)])


@inlined
def _held(number: float, bits: int) -> float:
    """The nearest number that a float of this width holds."""
    if bits == 32:
        return np.float64(np.float32(number))
    step = math.ldexp(1.0, max(math.frexp(number)[1], _LOWEST_HALF_EXPONENT) - _HALF_DIGITS)
    return np.rint(number / step) * step


@numba.njit(fastmath=False)  # type: ignore[untyped-decorator]  # bins' edges need the same last bit on every processor
def _shortest(held: float, bits: int) -> float:
    """The decimal with the fewest digits that gives this float."""
    magnitude = math.floor(math.log10(abs(held)))
    for digits in range(6 if bits == 32 else 3, 10):
        places = digits - 1 - magnitude
        scale = _POWERS_OF_TEN[abs(places)]
        decimal = np.rint(held * scale) / scale if places >= 0 else np.rint(held / scale) * scale
        if _held(decimal, bits) == held:
            return decimal
    return held


@kernel
def settle(numbers: Doubles, bits: Indices) -> None:
    """Round (rows, columns) in place, each column to its bits. An infinity becomes missing."""
    for row in range(len(numbers)):
        for column in range(len(bits)):
            number = numbers[row, column]
            if math.isinf(number):
                numbers[row, column] = np.nan
            elif bits[column] < 64 and abs(number) <= _LARGEST_SINGLE:
                held = _held(number, bits[column])
                is_short = held == np.rint(held) and abs(held) <= _WHOLE_IN_A_SINGLE
                numbers[row, column] = held if is_short else _shortest(held, bits[column])
