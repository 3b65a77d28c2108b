"""How many threads the work may use, for our kernels and for every library."""

import ctypes
import itertools
import math
import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from typing import Any, NoReturn, TypeVar

from threadpoolctl import threadpool_info, threadpool_limits

from adcast.core.compute import container, forks

T = TypeVar("T")
R = TypeVar("R")

_WAKE_SECONDS = 0.1
_MOST_AHEAD = 8  # items of a stream that are worked on at once, each of which may hold tens of megabytes
_limit: ContextVar[int | None] = ContextVar("threads", default=None)


def count() -> int:
    if forks.lost_threads():
        return 1
    return _limit.get() or _allowed()


def for_openmp() -> int:
    """For LightGBM, XGBoost and PyTorch.

    On macOS, PyTorch's wheel brings its own copy of LLVM's OpenMP beside the one that the others load. Each copy then
    meets the other's threads, and the process crashes. With one thread, neither starts any.
    """
    if sys.platform != "darwin" or "torch" not in sys.modules:
        return count()
    copies = {os.path.realpath(library["filepath"]) for library in threadpool_info() if library["prefix"] == "libomp"}
    return 1 if len(copies) > 1 else count()


def _allowed() -> int:
    """The cores that the process may run on, or as many as its container's quota keeps busy."""
    return math.ceil(min(_cores_in_reach(), container.cores()))


def _cores_in_reach() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextmanager
def limit(threads: int | None) -> Iterator[None]:
    """With None, a limit that is in force stays, and libraries that know nothing of containers keep to the quota."""
    if threads is None and (_limit.get() or _allowed() == _cores_in_reach()):
        yield
        return
    threads = threads or _allowed()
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
    """Map in parallel. Fewer items than threads share them out; otherwise each call has one."""
    work = list(items)
    if min(len(work), count()) <= 1:
        return [function(item) for item in work]
    with _pool(min(len(work), count())) as submit:
        return [_result(future) for future in [submit(function, item) for item in work]]


def ahead(function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """A lazy map, whose next few results are worked out in parallel. Results and errors come in the items' order."""
    rest = iter(items)
    yield from map(function, itertools.islice(rest, 1))  # often the only one, or the only one that is wanted
    if count() == 1:
        yield from map(function, rest)
        return
    size = min(count(), _MOST_AHEAD)
    started: deque[Future[R]] = deque()
    with _pool(size) as submit:
        for item in _or_error(rest):
            started.append(submit(_reraise, item) if isinstance(item, Exception) else submit(function, item))
            if len(started) > size:
                yield _result(started.popleft())
        while started:
            yield _result(started.popleft())


def _or_error(items: Iterator[T]) -> Iterator[T | Exception]:
    """The items, and then the error that ended them, if one did."""
    try:
        yield from items
    except Exception as error:
        yield error


def _reraise(error: Exception) -> NoReturn:
    raise error


@contextmanager
def _pool(size: int) -> Iterator[Callable[..., Future[Any]]]:
    """Yield a function that starts a call. No thread outlives the block, even when it is interrupted."""
    context = copy_context()
    context.run(_limit.set, count() // size)
    calls = _Calls()
    with ThreadPoolExecutor(size) as pool:
        try:
            yield lambda function, item: pool.submit(context.copy().run, calls.run, function, item)
        except (Exception, GeneratorExit):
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
