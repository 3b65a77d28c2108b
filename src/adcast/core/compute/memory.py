"""The memory budget, and refusing what cannot fit before it is allocated."""

import functools
import math
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import numpy as np

from adcast.core.arrays import Floats
from adcast.core.compute import container
from adcast.core.errors import AdcastError

_CACHE_LINE, _CAPACITY = 64, 1.25
_DEFAULT_SHARE = 0.75

_budget: ContextVar[int | None] = ContextVar("memory", default=None)


class Claim:
    """The bytes of a temporary file in a folder that is itself in memory. They count for as long as this lives."""

    def __init__(self) -> None:
        self.size = 0
        _claims[id(self)] = self

    def add(self, size: int, what: str, remedy: str) -> None:
        _require_within(_whole_budget(), _claimed() + size, what, remedy)
        self.size += size


_claims: weakref.WeakValueDictionary[int, Claim] = weakref.WeakValueDictionary()


def budget() -> int:
    """In bytes. Mapped files on a disk do not count, since the system takes their pages back when it needs them."""
    return max(_whole_budget() - _claimed(), 1)


def _whole_budget() -> int:
    return _budget.get() or int(_DEFAULT_SHARE * allowed())


def _claimed() -> int:
    return sum(claim.size for reference in _claims.valuerefs() if (claim := reference()))


@contextmanager
def limit(size: int | None) -> Iterator[None]:
    token = _budget.set(size or _budget.get())
    try:
        yield
    finally:
        _budget.reset(token)


def require(needed: int, what: str, remedy: str) -> None:
    if _claimed():
        remedy += ", or point TMPDIR at a disk, since temporary files take memory where they are"
    _require_within(budget(), needed, what, remedy)


def _require_within(room: int, needed: int, what: str, remedy: str) -> None:
    if needed > (most := min(room, allowed())):
        raise AdcastError(
            f"{what} needs {needed:,} bytes ({needed / 1e9:.2f} GB), and the memory budget is {most / 1e9:.2f} GB; "
            f"{remedy}"
        )


@functools.cache
def allowed() -> int:
    """What the machine or the container has, for private memory and for the pages of mapped files."""
    import psutil  # slow to import, and scoring has no budget

    return int(min(psutil.virtual_memory().total, container.memory()))


def aligned_zeros(*shape: int) -> Floats:
    """Zeros that start on a cache line, with room to be `lengthened`. The room takes no memory until it is written."""
    size = math.prod(shape)
    buffer = np.zeros(int(size * _CAPACITY) + _CACHE_LINE // 4, np.float32)
    start = -buffer.ctypes.data % _CACHE_LINE // 4
    return buffer[start : start + size].reshape(shape)


def lengthened(table: Floats, rows: int) -> Floats:
    """`table` with at least that many rows, of which the new ones hold anything. With room, it is not copied."""
    if len(table) >= rows:
        return table
    shape, buffer = (rows, *table.shape[1:]), table.base
    if isinstance(buffer, np.ndarray) and buffer.flags.owndata:
        rest = buffer.reshape(-1)[(table.ctypes.data - buffer.ctypes.data) // 4 :]
        if len(rest) >= math.prod(shape):
            return rest[: math.prod(shape)].reshape(shape)
    longer = aligned_zeros(*shape)
    longer[: len(table)] = table
    return longer
