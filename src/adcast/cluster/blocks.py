"""Rows that stay on the workers that read them, as a Stream. Work goes to them, and only its results come back.

They lie in Ray's object store, which spills to each node's disk. Ray reads a file again if its blocks are lost.
"""

import functools
import itertools
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa

from adcast.cluster.remote_calls import (
    Reply,
    explaining_losses,
    fetched,
    pickled,
    ray,
    result_of,
    unpickled,
    working_nodes,
)
from adcast.cluster.shards import Shards, sharded
from adcast.core.compute import memory, threads
from adcast.core.rows import Rows
from adcast.core.stream import Stream

T = TypeVar("T")
R = TypeVar("R")

_BLOCK_BYTES = 16 << 20  # about one chunk, so that a task needs little memory
_TASKS_PER_CORE = 2  # under way at a time, which bounds the results that wait for the driver
_MERGED_AT_ONCE = 8


@dataclass(frozen=True)
class StoredRows:
    """Each block is a table of chunks from one file, each pickled in the column `payload`."""

    data: Any  # Ray Data's MaterializedDataset
    blocks: list[list[Any]]  # for each file, references
    counts: list[int]  # of each file's rows

    @classmethod
    def read(cls, files: Sequence[T], chunks_of: Callable[[T], Iterator[Any]]) -> tuple["StoredRows", list[Reply]]:
        """One worker reads each file, until it meets anything but Rows: that is the value of the file's reply."""
        shared = [ray.put(pickled(chunks_of))]
        items = [{"file": number, "payload": pickled(file)} for number, file in enumerate(files)]
        data = ray.data.from_items(items, override_num_blocks=len(items))
        data.context.target_max_block_size = _BLOCK_BYTES
        data.context.execution_options.preserve_order = True
        with explaining_losses():
            data = _mapped(data, _read, shared).materialize()
            references = data.to_arrow_refs()
            contents = ray.get([ray.remote(_contents).remote(block) for block in references])
        blocks: list[list[Any]] = [[] for _ in files]
        for block, (file, _) in zip(references, contents, strict=True):
            blocks[file].append(block)
        ends = [unpickled(end) for _, end in contents if end]
        return cls(data, blocks, [count for count, _ in ends]), [reply for _, reply in ends]

    @property
    def rows(self) -> "Blocks":
        """Numbered through all files, as one machine would number them."""
        starts = np.cumsum([0, *self.counts])
        return Blocks.of(self, lambda file, rows: rows.but(index=rows.index + starts[file]))


@dataclass(frozen=True)
class Blocks(Stream[Any]):
    """Iterating brings the chunks to the driver, so leave few with `where` first."""

    remote = True

    stored: StoredRows
    prepare: Callable[[int, Rows], Any]  # from a file's number and a stored chunk to this stream's chunk

    @classmethod
    def of(cls, stored: StoredRows, prepare: Callable[[int, Rows], Any]) -> "Blocks":
        return cls(lambda: _results(stored, prepare), stored, prepare)

    def map(self, function: Callable[[Any], Any]) -> "Blocks":
        prepare = self.prepare
        return Blocks.of(self.stored, lambda file, rows: function(prepare(file, rows)))

    def results(self, function: Callable[[Any], R]) -> Iterator[R]:
        return _results(self.stored, self.map(function).prepare)

    def combined(self, part: Callable[[Stream[Any]], T], merge: Callable[[list[T]], T], finish: Callable[[T], R]) -> R:
        shared, budget = [ray.put(pickled((self.prepare, part)))], memory.budget()
        parts = [ray.remote(_of_file).remote(shared, budget, blocks) for blocks in self.stored.blocks]
        merged = functools.partial(ray.remote(_merged).remote, budget)
        while len(parts) > _MERGED_AT_ONCE:
            starts = range(0, len(parts), _MERGED_AT_ONCE)
            parts = [merged(pickled(merge), *parts[start : start + _MERGED_AT_ONCE]) for start in starts]
        return result_of(merged(pickled(lambda last: finish(merge(last))), *parts))

    def encoded(self, encode: Callable[[Any], Any]) -> Any:
        """Shards, which stand for a Batch until a team of workers fits on them."""
        shared, count = [ray.put(pickled(self.map(encode).prepare))], len(working_nodes())
        with explaining_losses():
            return Shards.of_blocks(_mapped(self.stored.data, _encoded, shared, count).to_arrow_refs(), count)


def _mapped(data: Any, function: Callable[..., Iterator[Any]], *arguments: Any) -> Any:
    """Ray Data calls the function on each block, after the arguments."""
    return data.map_batches(
        lambda block: (yield from function(*arguments, block)), batch_size=None, batch_format="pyarrow"
    )


def _results(stored: StoredRows, prepare: Callable[[int, Rows], R]) -> Iterator[R]:
    shared, task = [ray.put(pickled(prepare))], ray.remote(_of_block)
    most = _TASKS_PER_CORE * sum(working_nodes().values())
    running: deque[Any] = deque()
    for block in itertools.chain.from_iterable(stored.blocks):
        running.append(task.remote(shared, block))
        if len(running) == most:
            yield from result_of(running.popleft())
    while running:
        yield from result_of(running.popleft())


def _read(shared: list[Any], item: Any) -> Iterator[Any]:
    """A row for each chunk, and a last one with the count of rows and the reply."""
    [file], [payload] = item["file"].to_pylist(), item["payload"].to_pylist()
    chunks, count, whole = fetched(shared[0])(unpickled(payload)), 0, Reply()
    while True:
        step = Reply.of(lambda: next(chunks, None))
        whole = replace(step, findings=whole.findings + step.findings)
        if not isinstance(rows := step.value, Rows):
            break
        yield _row(file, "rows", pickled(rows.but(index=np.arange(count, count + len(rows)))))
        count += len(rows)
    yield _row(file, "end", pickled((count, whole)))


def _row(file: int, kind: str, payload: bytes) -> Any:
    return pa.table({"file": [int(file)], "kind": [kind], "payload": pa.array([payload], pa.large_binary())})


def _payloads(block: Any, kind: str) -> Iterator[tuple[int, Any]]:
    cells = zip(block["file"].to_pylist(), block["kind"].to_pylist(), block["payload"], strict=True)
    return ((file, payload.as_buffer()) for file, own, payload in cells if own == kind)


def _contents(block: Any) -> tuple[int, bytes | None]:
    """Its file, and that file's end if it is in this block."""
    return block["file"][0].as_py(), next((payload.to_pybytes() for _, payload in _payloads(block, "end")), None)


def _chunks(prepare: Callable[[int, Rows], R], block: Any) -> Iterator[R]:
    return (prepare(file, unpickled(payload)) for file, payload in _payloads(block, "rows"))


def _of_block(shared: list[Any], block: Any) -> bytes:
    return pickled(Reply.of(lambda: list(_chunks(fetched(shared[0]), block))))


def _of_file(shared: list[Any], budget: int, blocks: list[Any]) -> bytes:
    prepare, part = fetched(shared[0])
    own = Stream(lambda: (chunk for block in blocks for chunk in _chunks(prepare, ray.get(block))))
    return pickled(Reply.of(lambda: part(own), budget=budget))


def _merged(budget: int, merge: bytes, *parts: bytes) -> bytes:
    return pickled(Reply.of(lambda: unpickled(merge)([unpickled(part).result() for part in parts]), budget=budget))


def _encoded(shared: list[Any], count: int, block: Any) -> Iterator[Any]:
    """A row for each chunk and each of `count` workers."""
    for file, payload in _payloads(block, "rows"):
        rows = unpickled(payload)
        with threads.limit(1):
            batch = fetched(shared[0])(file, rows)
        yield sharded(batch, count, seed=file + int(rows.index[:1].sum()))
