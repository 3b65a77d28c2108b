"""Arrays in temporary files, which vanish with them even on a kill."""

import math
import mmap
import tempfile
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from adcast.core.arrays import Array
from adcast.core.compute import memory
from adcast.core.io.scratch import is_in_memory, temporary_disk, temporary_disk_error

_SHARE_IN_MEMORY = 1 / 64  # of the budget, for one array
_TOO_SMALL_FOR_A_FILE = 1 << 18  # bytes
_SPAN = 1 << 18


class _Mapped(mmap.mmap):
    claim: memory.Claim | None  # it lasts as long as the file does


class ArraySpool:
    """Joins arrays end to end. One array alone stays in memory, and so do a few small ones."""

    def __init__(self, first: Array) -> None:
        self.first, self.length = first, len(first)
        self.file: Any = None
        self.claim: memory.Claim | None = None  # if the file takes memory after all

    def append(self, array: Array) -> None:
        self.length += len(array)
        if self.file is None and self.first.nbytes + array.nbytes <= _TOO_SMALL_FOR_A_FILE:
            self.first = np.concatenate((self.first, array.astype(self.first.dtype, copy=False)))
            return
        try:
            if self.file is None:
                self.file = tempfile.TemporaryFile(dir=temporary_disk())  # noqa: SIM115
                self.claim = memory.Claim() if is_in_memory(temporary_disk()) else None
                self._write(self.first)
            self._write(array)
            self.file.flush()
        except OSError as error:
            raise temporary_disk_error("cache rows", error) from error

    def _write(self, array: Array) -> None:
        array = np.ascontiguousarray(array, self.first.dtype)
        if self.claim:
            what = f"keeping rows in {temporary_disk()}, which is in memory,"
            self.claim.add(array.nbytes, what, "point TMPDIR at a disk, or raise --memory")
        self.file.write(array)

    def finish(self) -> Array:
        if self.file is None:
            return self.first
        with self.file:
            shape = (self.length, *self.first.shape[1:])
            if not self.file.tell():
                return np.empty(shape, self.first.dtype)
            mapped = _Mapped(self.file.fileno(), 0)
            mapped.claim = self.claim
            return np.frombuffer(mapped, self.first.dtype).reshape(shape)


def scratch(shape: tuple[int, ...], dtype: Any = np.float64, share: float = _SHARE_IN_MEMORY) -> Array:
    """An array to fill, which lies on disk if it would take more than this share of the budget."""
    size = math.prod(shape)
    if size * np.dtype(dtype).itemsize <= share * memory.budget():
        return np.empty(shape, dtype)
    spool = ArraySpool(np.empty(0, dtype))
    for span in spans(size):  # written out, since a full disk under a memory map kills the process
        spool.append(np.zeros(span.stop - span.start, dtype))
    return spool.finish().reshape(shape)


def spilled(array: Array) -> Array:
    """Moved to a temporary file if it is large, for an array that is kept while other work needs the memory."""
    if array.nbytes <= _SHARE_IN_MEMORY * memory.budget() or _is_mapped(array) or is_in_memory(temporary_disk()):
        return array
    spool = ArraySpool(array[:0])
    spool.append(array)
    return spool.finish()


def _is_mapped(array: Any) -> bool:
    return _is_mapped(array.base) if isinstance(array, np.ndarray) else isinstance(array, memoryview | mmap.mmap)


def computed(length: int, part: Callable[[slice], Array]) -> Array:
    """A scratch array, filled a span of rows at a time."""
    whole: Any = None
    for span in spans(length):
        values = part(span)
        whole = scratch((length, *values.shape[1:]), values.dtype) if whole is None else whole
        whole[span] = values
    return whole


def spans(length: int) -> Iterator[slice]:
    """At least one."""
    return (slice(start, min(start + _SPAN, length)) for start in range(0, max(length, 1), _SPAN))
