"""Numba's cache on disk, changed in two ways: it reads folders that it cannot write, and it opens quickly.

This module and `core/replay/native.py` use Numba's private names, which is why pyproject.toml bounds Numba's version.
To raise the bound, run tests/core/test_replay.py and tests/deploy/test_compiling.py. What this cache gains, for a
process that opens an `ffm` model and scores a row:

- With a read-only cache, as in a container, that takes 1 s of processor time. Numba alone compiles again, in 15 s.
- With any cache, opening it quickly saves 0.2 s and 24 MB.

Numba's public NUMBA_CACHE_LOCATOR_CLASSES does not serve: it would change the cache of the user's own functions too.
"""

import functools
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from numba.core import caching
from numba.core.runtime import rtsys

# In Numba's own order: NUMBA_CACHE_DIR, beside the source, and the user's cache folder.
_LOCATORS = (caching.UserProvidedCacheLocator, caching.InTreeCacheLocator, caching.UserWideCacheLocator)


def keep_on_disk(compiled: Any) -> None:
    """As `cache=True` does for a Numba function. Its calls can then be traced, too."""
    compiled._cache = _KernelCache(compiled.py_func)
    compiled._compile_for_args = functools.partial(_version_for, compiled)


def _version_for(compiled: Any, *arguments: Any) -> Callable[..., Any]:
    """Numba asks this when it meets new types. For those of `core/replay/`'s stand-ins, the call is recorded."""
    for argument in arguments:
        for part in argument if isinstance(argument, tuple) else (argument,):
            if recording := getattr(part, "recording", None):
                return recording(compiled)
    return type(compiled)._compile_for_args(compiled, *arguments)


class _KernelCache(caching.NullCache):  # type: ignore[misc]
    """One kernel's compiled code. It is saved in the first writable folder, and looked for in those before it too.

    Numba alone passes over a folder that it cannot write, such as one that root filled as an image was built.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self._read_only: list[_Folder] = []
        self._writable = caching.NullCache()
        for locator in _LOCATORS:
            with suppress(RuntimeError):  # Numba's word for a locator that does not apply
                self._writable = _Folder(function, locator)
                break
            with suppress(RuntimeError):
                self._read_only.append(_Folder(function, _without_writing(locator)))

    @property
    def cache_path(self) -> str | None:
        return self._writable.cache_path

    def load_overload(self, signature: Any, context: Any) -> Any:
        for folder in self._read_only:
            with suppress(OSError):
                if found := folder.load_overload(signature, context):
                    return found
        return self._writable.load_overload(signature, context)

    def save_overload(self, signature: Any, compiled: Any) -> None:
        self._writable.save_overload(signature, compiled)


class _Folder(caching.FunctionCache):  # type: ignore[misc]
    """The cache in the one folder that `locator` gives."""

    def __init__(self, function: Callable[..., Any], locator: type) -> None:
        self._impl_class = _located_by(locator)
        super().__init__(function)

    def load_overload(self, signature: Any, context: Any) -> Any:
        # Numba would first import its whole compiler, and SciPy with it. Compiled code needs only the allocator.
        rtsys.initialize(context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(signature, context)


@functools.cache
def _located_by(locator: type) -> type:
    return type("Located", (caching.CompileResultCacheImpl,), {"_locator_classes": [locator]})


@functools.cache
def _without_writing(locator: type) -> type:
    return type("ReadOnly", (locator,), {"ensure_cache_path": lambda _: None})
