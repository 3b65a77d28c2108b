"""How many threads the work may use, for our kernels and for every library."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from typing import TypeVar

from threadpoolctl import threadpool_limits

T = TypeVar("T")
R = TypeVar("R")

_limit: ContextVar[int | None] = ContextVar("threads", default=None)


def count() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return _limit.get() or cores or 1


@contextmanager
def limit(threads: int | None) -> Iterator[None]:
    if threads is None:
        yield
        return
    # Polars sizes its pool once, when it is first used.
    os.environ.setdefault("POLARS_MAX_THREADS", str(threads))
    token = _limit.set(threads)
    try:
        with threadpool_limits(threads):
            yield
    finally:
        _limit.reset(token)


def keep_to_one() -> None:
    """For the calling thread, from now on."""
    _limit.set(1)


def each(function: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """Map in parallel, with one thread for each call. No pool outlives it, so forking stays safe."""
    work = list(items)
    if min(len(work), count()) <= 1:
        return [function(item) for item in work]
    context = copy_context()
    context.run(keep_to_one)
    with ThreadPoolExecutor(count()) as pool:
        return list(pool.map(lambda item: context.copy().run(function, item), work))
