"""Who does the work that can be distributed: this process, unless a cluster stands in for it."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any, TypeVar

from adcast.core.compute import threads

T = TypeVar("T")
R = TypeVar("R")

FEWEST_ROWS = 50_000  # for one machine, fewer are less work than it is to share them out


class Workers:
    remote = False  # whether they are on a cluster

    def stream(self, function: Callable[[T], R], chunks: Iterable[T]) -> Iterator[R]:
        """Map over many small items, in order."""
        return threads.ahead(function, chunks)

    def tasks(self, function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
        """Map over a few items that each take a whole machine, in order."""
        return map(function, items)

    def chained(self, generate: Callable[[T], Iterable[R]], items: Iterable[T]) -> Iterator[R]:
        """All that each item gives, such as the scores of each file, in order."""
        return (result for item in items for result in generate(item))

    def stored(self, generate: Callable[[T], Iterable[Any]], items: Iterable[T]) -> tuple[Any, list[Any]]:
        """On a cluster: each item gives chunks, which stay there, and then one value. A Stream, and those values."""
        raise NotImplementedError

    def reach(self, files: Sequence[Path]) -> bool:
        """Whether they are on a cluster whose nodes can all read these files."""
        return False

    def fit(self, model: Any, task: Any) -> None:
        model.fit(task)

    def update(self, model: Any, task: Any, origins: Any) -> None:
        model.update(task, origins)


_current: ContextVar[Workers] = ContextVar("workers")


def current() -> Workers:
    return _current.get(Workers())


@contextmanager
def employing(workers: Workers) -> Iterator[None]:
    token = _current.set(workers)
    try:
        yield
    finally:
        _current.reset(token)
