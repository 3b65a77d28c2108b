"""Dictionary encoding of saved arrays whose values repeat, as those of a side table's columns do."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from adcast.core.arrays import Array
from adcast.core.saved import saved

# A smaller array is not worth it. A larger one would be slow to open, and servers' workers could not share it.
_SIZES_TO_CODE = range(10_000, 4_000_000)


@saved("coded_array")
@dataclass(frozen=True)
class CodedArray:
    distinct: Array
    codes: Array  # of the array's shape, in the narrowest type that holds them

    def unpacked(self) -> Array:
        return self.distinct[self.codes]


def coded_if_smaller(array: Array) -> Any:
    """What to save in the array's place. It opens as the same array, to the bit."""
    if array.size not in _SIZES_TO_CODE:
        return array
    distinct, codes = np.unique(array.view(f"u{array.itemsize}"), return_inverse=True)
    coded = CodedArray(distinct.view(array.dtype), codes.astype(np.min_scalar_type(len(distinct) - 1)))
    return coded if coded.distinct.nbytes + coded.codes.nbytes < array.nbytes else array
