"""Refusing what cannot fit, before it is allocated."""

import math
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil

from adcast.core.arrays import Floats
from adcast.core.errors import AdcastError

_CACHE_LINE = 64


def available_bytes() -> int:
    available: int = psutil.virtual_memory().available
    with suppress(OSError, ValueError):  # outside a container there is no file, or it says "max"
        return min(available, int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return available


def require(needed: int, what: str, remedy: str) -> None:
    if needed > (available := available_bytes()):
        raise AdcastError(
            f"{what} needs {needed:,} bytes ({needed / 1e9:.1f} GB), and {available / 1e9:.1f} GB are free; {remedy}"
        )


def aligned_zeros(*shape: int) -> Floats:
    """Zeros that start on a cache line. NumPy asks for huge pages for large arrays by itself."""
    size = math.prod(shape)
    buffer = np.zeros(size + _CACHE_LINE // 4, np.float32)
    start = -buffer.ctypes.data % _CACHE_LINE // 4
    return buffer[start : start + size].reshape(shape)
