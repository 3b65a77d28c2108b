"""What still works in a forked process.

A fork copies a library's pool of threads but not the threads, so work that is handed to the pool waits for ever.
OpenMP, under LightGBM and PyTorch, leaves its pool alone when it is kept to one thread. Polars has no such way out.
"""

import ctypes
import os
import re
import sys
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from threadpoolctl import threadpool_limits

from adcast.core.errors import AdcastError

_POLARS_THREAD = re.compile(r"polars-\d|async-executor")
_OPENMP_USERS = ("torch", "lightgbm", "xgboost")


@dataclass(frozen=True)
class _Pools:
    polars: bool = False
    openmp: bool = False


_at_fork = _Pools()  # that this process had when it last forked
_lost = _Pools()  # that it inherited without their threads


def lost_threads() -> bool:
    """Whether this process must keep to one thread."""
    return _lost.openmp


def check_polars() -> None:
    """Refuse work that would hang."""
    if _lost.polars:
        raise AdcastError(
            "a process that was forked after Polars had started its threads cannot read frames or files; "
            'start it with multiprocessing.get_context("spawn")'
        )


def _thread_names() -> list[str]:
    """As Linux lists them. Elsewhere Python spawns its processes unless it is told otherwise."""
    names = []
    for task in Path("/proc/self/task").glob("*"):
        with suppress(OSError):  # it has ended meanwhile
            names.append((task / "comm").read_text(errors="replace"))
    return names


def _loaded_libraries(name: str) -> list[ctypes.CDLL]:
    """As Linux lists them: a line for each mapping, which ends in the file's path."""
    with suppress(OSError):
        lines = os.fsdecode(Path("/proc/self/maps").read_bytes()).splitlines()
        return [ctypes.CDLL(path) for path in {line[line.index("/") :] for line in lines if line.endswith(name)}]
    return []


def _before_fork() -> None:
    global _at_fork
    _at_fork = _Pools(
        polars=_lost.polars or any(map(_POLARS_THREAD.match, _thread_names())),
        openmp=any(name in sys.modules for name in _OPENMP_USERS),
    )


def _in_child() -> None:
    global _lost
    _lost = _at_fork
    if _lost.openmp:
        threadpool_limits(1, "openmp")
    # These two remember a count of their own.
    if "torch" in sys.modules:
        sys.modules["torch"].set_num_threads(1)
    if "lightgbm" in sys.modules:
        for library in _loaded_libraries("lib_lightgbm.so"):
            library.LGBM_SetMaxThreads(1)  # only its C interface has this


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_child=_in_child)
