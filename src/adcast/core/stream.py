"""Streams of chunks that can be read again and again, and their cache on disk."""

import dataclasses
import itertools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, TypeVar

import numpy as np

from adcast.core.arrays import Array
from adcast.core.compute import threads
from adcast.core.compute.disk import ArraySpool
from adcast.core.keys import draws
from adcast.core.ragged import Ragged
from adcast.core.rows import Block, Rows

B = TypeVar("B", bound=Block)
Other = TypeVar("Other", bound=Block)
T = TypeVar("T")
R = TypeVar("R")

_SAMPLE_SALT = -1  # keeps these draws apart from others of the same rows


@dataclass(frozen=True)
class Stream(Generic[B]):
    """Chunks, computed anew on each pass. There is always one, though it may have no rows.

    On a cluster they lie in several parts, and the work goes to them. In memory or on a disk, they are all one part.
    """

    remote: ClassVar[bool] = False  # whether the chunks lie on a cluster's workers

    start: Callable[[], Iterable[B]]

    def __iter__(self) -> Iterator[B]:
        return iter(self.start())

    def map(self, function: Callable[[B], Other]) -> "Stream[Other]":
        return Stream(lambda: map(function, self))

    def map_on_threads(self, function: Callable[[B], Other]) -> "Stream[Other]":
        """As `map`, on all threads."""
        return Stream(lambda: threads.ahead(function, self))

    def encoded(self, encode: Callable[[B], Other]) -> Other:
        """All chunks, mapped, as one block for a model to learn from."""
        return self.map_on_threads(encode).spool()

    def results(self, function: Callable[[B], R]) -> Iterator[R]:
        """Of each chunk in turn, worked out where it lies."""
        return map(function, self)

    def combined(
        self,
        part: Callable[["Stream[B]"], T],
        merge: Callable[[list[T]], T],
        finish: Callable[[T], R] = lambda summary: summary,  # type: ignore[assignment, return-value]
    ) -> R:
        """Map and merge: a summary of all rows, from a summary of each part.

        `part` gets the chunks that lie on one machine, and may read them many times. `merge` joins the summaries of
        neighbouring parts, in order. `finish` may cut the whole summary down before it is sent back. All three may run
        in other processes, so they return what they find, and change nothing.
        """
        return finish(part(self))

    def by_part(self, function: Callable[[int, "Stream[B]"], R]) -> Iterator[R]:
        """Of each part in turn, from its number and its chunks. On a cluster, those are the chunks of one file."""
        yield function(0, self)

    def numbered(self) -> "Stream[B]":
        """With rows whose `index` counts from zero."""

        def chunks() -> Iterator[B]:
            start = 0
            for chunk in self:
                yield chunk.but(index=np.arange(start, start + len(chunk)))
                start += len(chunk)

        return Stream(chunks)

    def count(self) -> int:
        return sum(self.results(len))

    def where(self, wanted: Callable[[B], Array]) -> "Stream[B]":
        return self.map(lambda chunk: chunk if (kept := wanted(chunk)).all() else chunk.take(np.flatnonzero(kept)))

    def head(self, chunks: int) -> "Stream[B]":
        return Stream(lambda: itertools.islice(self, chunks))

    def __add__(self, other: "Stream[B]") -> "Stream[B]":
        return Stream(lambda: itertools.chain(self, other))

    def column(self, values: Callable[[B], Any]) -> Array:
        return np.concatenate([values(chunk) for chunk in self])

    def cached(self) -> "Stream[B]":
        return Stream(self.spool().chunks)

    def spool(self) -> B:
        """All chunks as one block, mapped from temporary files that vanish with it, even on a kill."""
        chunks = iter(self)
        first = next(chunks)
        spools = {
            name: _RaggedSpool(part) if isinstance(part, Ragged) else ArraySpool(part)
            for name, part in first.parts().items()
        }
        for chunk in chunks:
            for spool, part in zip(spools.values(), chunk.parts().values(), strict=True):
                spool.append(part)
        whole: dict[str, Any] = {name: spool.finish() for name, spool in spools.items()}
        return dataclasses.replace(first, **whole)


def sample_of(rows: Stream[Rows], count: int | None = None, size: int = 100_000) -> Rows:
    """About `size` of `count` rows, from all over the stream."""
    share = size / max(rows.count() if count is None else count, 1)
    return rows.where(lambda chunk: draws(chunk.index, _SAMPLE_SALT) < share).spool()


class _RaggedSpool:
    def __init__(self, first: Ragged) -> None:
        self.values, self.weights = ArraySpool(first.values), ArraySpool(first.weights)
        self.offsets, self.width = ArraySpool(first.offsets), first.width

    def append(self, part: Ragged) -> None:
        self.offsets.append(part.offsets[1:] + self.values.length)
        self.values.append(part.values)
        self.weights.append(part.weights)

    def finish(self) -> Ragged:
        return Ragged(self.values.finish(), self.weights.finish(), self.offsets.finish(), self.width)
