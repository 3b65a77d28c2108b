"""How many threads the work may use, for our kernels and for every library."""

import ctypes
import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from typing import TypeVar

from threadpoolctl import threadpool_limits

from adcast.core.compute import forks

T = TypeVar("T")
R = TypeVar("R")

_WAKE_SECONDS = 0.1
_limit: ContextVar[int | None] = ContextVar("threads", default=None)


def count() -> int:
    if forks.lost_threads():
        return 1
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
        with threadpool_limits(count()):
            yield
    finally:
        _limit.reset(token)


def keep_to_one() -> None:
    """For the calling thread, from now on."""
    _limit.set(1)


def each(function: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """Map in parallel, with one thread for each call. No thread outlives it, even when it is interrupted."""
    work = list(items)
    if min(len(work), count()) <= 1:
        return [function(item) for item in work]
    context = copy_context()
    context.run(keep_to_one)
    calls = _Calls()
    with ThreadPoolExecutor(count()) as pool:
        try:
            futures = [pool.submit(context.copy().run, calls.run, function, item) for item in work]
            return [_result(future) for future in futures]
        except Exception:
            pool.shutdown(wait=False, cancel_futures=True)
            raise
        except BaseException:
            calls.stop()
            raise


def _result(future: Future[R]) -> R:
    # In short waits, since Polars sets up signals so that they do not end a wait that has no deadline.
    while not wait([future], _WAKE_SECONDS).done:
        pass
    return future.result()


class _Calls:
    """Calls in other threads. Python interrupts only its main thread, so that one passes the stop on."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.running: set[int] = set()
        self.stopped = False

    def run(self, function: Callable[[T], R], item: T) -> R:
        with self.lock:
            if self.stopped:
                raise SystemExit
            self.running.add(threading.get_ident())
        try:
            return function(item)
        finally:
            with self.lock:
                self.running.remove(threading.get_ident())

    def stop(self) -> None:
        """Each running call raises SystemExit as soon as it is back in Python code, and no other starts."""
        with self.lock:
            self.stopped = True
            for thread in self.running:
                ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread), ctypes.py_object(SystemExit))
