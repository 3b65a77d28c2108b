"""Who does the work that can be distributed: this process, unless a cluster stands in for it."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

from adcast.core.compute import threads

T = TypeVar("T")
R = TypeVar("R")


class Workers:
    remote = False  # whether they are on a cluster

    def stream(self, function: Callable[[T], R], chunks: Iterable[T]) -> Iterator[R]:
        """Map over many small items, in order."""
        return threads.ahead(function, chunks)

    def tasks(self, function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
        """Map over a few items that each take a whole machine, in order."""
        return map(function, items)

    def fit(self, model: Any, task: Any) -> None:
        model.fit(task)

    def update(self, model: Any, task: Any, origins: Any) -> None:
        model.update(task, origins)

    def train(self, trainer: Any, history: list[dict[str, float]]) -> None:
        trainer.fit(history)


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
