"""Names for the array types in use, and the layout that kernels take."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Keys = NDArray[np.uint64]
Ids = NDArray[np.int32]
Indices = NDArray[np.int64]
Floats = NDArray[np.float32]
Doubles = NDArray[np.float64]


def contiguous(array: Array, dtype: Any = None) -> Array:
    """As `np.ascontiguousarray`, in the form that `core/replay/` can trace."""
    return np.ascontiguousarray(array, dtype, like=array)
