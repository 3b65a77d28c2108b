"""Rows that stay on the workers that read them, as a Stream. Work goes to them, and only its results come back.

Each chunk lies in Ray's object store, which spills to each node's disk. Ray reads a file again if its chunks are lost.
"""

import itertools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from adcast.cluster.remote_calls import (
    Reply,
    generated,
    mapped,
    opened,
    pickled,
    ray,
    received,
    shared,
    unpickled,
    working_nodes,
)
from adcast.cluster.shards import Shards
from adcast.core.compute import memory
from adcast.core.stream import Stream

T = TypeVar("T")
R = TypeVar("R")

_MERGED_AT_ONCE = 8  # summaries, which one worker has to hold together

Stored = tuple[tuple[int, int], Any]  # the number of a chunk's file and its own there, and the chunk as it was read


@dataclass(frozen=True)
class Blocks(Stream[Any]):
    """Iterating brings the chunks to the driver, so leave few with `where` first."""

    remote = True

    files: list[list[Any]]  # for each, references to its chunks
    prepare: Callable[[Stored], Any]  # gives this stream's chunk

    @classmethod
    def of(cls, files: list[list[Any]], prepare: Callable[[Stored], Any]) -> "Blocks":
        return cls(lambda: mapped(prepare, (chunk for file in files for chunk in file)), files, prepare)

    @classmethod
    def read(cls, generate: Callable[[T], Iterable[Any]], items: Iterable[T]) -> tuple["Blocks", list[Any]]:
        """One worker reads each item. The last value that it gives is no chunk, and comes to the driver."""

        def with_places(item: tuple[int, T]) -> Iterator[Stored]:
            return (((item[0], number), chunk) for number, chunk in enumerate(generate(item[1])))

        files = [list(references) for references in generated(with_places, enumerate(items))]
        return cls.of([file[:-1] for file in files], lambda stored: stored[1]), [received(f[-1])[1] for f in files]

    def __reduce__(self) -> Any:
        raise TypeError("a function that is sent to the workers must not hold a stream of their rows")

    @property
    def chunks(self) -> list[Any]:
        return [chunk for file in self.files for chunk in file]

    def map(self, function: Callable[[Any], Any]) -> "Blocks":
        prepare = self.prepare
        return Blocks.of(self.files, lambda stored: function(prepare(stored)))

    def results(self, function: Callable[[Any], R]) -> Iterator[R]:
        return iter(self.map(function))

    def numbered(self) -> "Blocks":
        places = [(file, number) for file, chunks in enumerate(self.files) for number in range(len(chunks))]
        starts, prepare = dict(zip(places, np.cumsum([0, *self.results(len)]).tolist(), strict=False)), self.prepare

        def with_numbers(stored: Stored) -> Any:
            rows = prepare(stored)
            return rows.but(index=starts[stored[0]] + np.arange(len(rows)))

        return Blocks.of(self.files, with_numbers)

    def by_part(self, function: Callable[[int, Stream[Any]], R]) -> Iterator[R]:
        task, work = ray.remote(_of_part), shared((self.prepare, function))
        started = [task.remote(work, number, chunks) for number, chunks in enumerate(self.files)]
        while started:
            yield received(started.pop(0)).result()

    def combined(
        self,
        part: Callable[[Stream[Any]], T],
        merge: Callable[[list[T]], T],
        finish: Callable[[T], R] = lambda summary: summary,  # type: ignore[assignment, return-value]
    ) -> R:
        """A summary may be as large as the table that it becomes, so there is only one for each node."""
        nodes, chunks, budget = working_nodes(), self.chunks, memory.budget()
        cores, ends = min(nodes.values()), np.linspace(0, len(chunks), min(len(nodes), len(chunks)) + 1).astype(int)
        task, work = ray.remote(num_cpus=cores)(_of_part), shared((self.prepare, lambda _, rows: part(rows)))
        parts = [task.remote(work, 0, chunks[start:end], cores, budget) for start, end in itertools.pairwise(ends)]
        merged = ray.remote(_merged).remote
        while len(parts) > _MERGED_AT_ONCE:
            starts = range(0, len(parts), _MERGED_AT_ONCE)
            parts = [merged(pickled(merge), budget, *parts[start : start + _MERGED_AT_ONCE]) for start in starts]
        return received(merged(pickled(lambda last: finish(merge(last))), budget, *parts)).result()

    def encoded(self, encode: Callable[[Any], Any]) -> Any:
        """Shards, which stand for a Batch until a model is fitted on them."""
        return Shards.of(self.map(encode).prepare, self.chunks)


def _of_part(work: list[Any], number: int, chunks: list[Any], cores: int = 1, budget: int | None = None) -> bytes:
    prepare, function = opened(work)
    rows = Stream(lambda: (prepare(unpickled(ray.get(chunk))) for chunk in chunks))
    return pickled(Reply.of(lambda: function(number, rows), cores, budget))


def _merged(merge: bytes, budget: int, *parts: bytes) -> bytes:
    return pickled(Reply.of(lambda: unpickled(merge)([unpickled(part).result() for part in parts]), budget=budget))
