"""The one way to declare compiled code."""

import functools
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import xxhash

from adcast.core.compute.kernel_cache import keep_on_disk

F = TypeVar("F", bound=Callable[..., Any])

# Sums may be reordered and fused, but NaN and infinity keep their meaning.
_FAST_MATH = {"reassoc", "contract", "arcp", "nsz"}
_compile = functools.partial(numba.njit, nogil=True, fastmath=_FAST_MATH, error_model="numpy")
_declared: list[Any] = []


def kernel(function: F) -> F:
    """Compile a serial function that releases the GIL, cached on disk where a folder is writable."""
    return _cached(function, _FAST_MATH)


def exact_kernel(function: F) -> F:
    """As `kernel`, but exact to the last bit: for values that bins and trees compare with thresholds."""
    return _cached(function, False)


def kernel_with_gil(function: F) -> F:
    """As `exact_kernel`, but it keeps the GIL, so that it may read Python's objects."""
    return _cached(function, False, nogil=False)


def _cached(function: F, fastmath: set[str] | bool, nogil: bool = True) -> F:
    # Numba watches only a kernel's own file. It names cache files after the function, so a digest
    # in the name makes an edit to an imported helper count too.
    function.__qualname__ += "_" + _digest_of_imports(function.__module__)
    compiled = _compile(function, fastmath=fastmath, nogil=nogil)
    keep_on_disk(compiled)
    _declared.append(compiled)
    return cast(F, compiled)


def cache_folders() -> set[Path | None]:
    """Where the kernels imported so far are saved. None stands for those that have no writable folder."""
    paths = {compiled.stats.cache_path for compiled in _declared}
    return {Path(path) if path else None for path in paths}


def kernels_in_use() -> tuple[int, int]:
    """How many versions of kernels this process has compiled, and how many it has found in the cache."""
    compiled = sum(own.stats.cache_misses.total() for own in _declared)
    found = sum(own.stats.cache_hits.total() for own in _declared)
    return compiled, found


def inlined(function: F) -> F:
    """Compile a helper into the kernels that call it."""
    return cast(F, _compile(function, forceinline=True))


@functools.cache
def _digest_of_imports(module_name: str) -> str:
    imported = {
        value.__module__
        for value in vars(sys.modules[module_name]).values()
        if type(value).__module__.startswith("numba.") and value.__module__.startswith("adcast.")
    }
    digest = xxhash.xxh32(Path(__file__).read_bytes())
    for name in sorted(imported - {module_name}):
        digest.update(Path(str(sys.modules[name].__file__)).read_bytes())
        digest.update(_digest_of_imports(name).encode())
    return digest.hexdigest()
