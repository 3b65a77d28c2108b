"""Encoded rows, split into one shard for each node.

Each node gets a random part of every chunk, rather than the files that it read. Files are often days or countries, and
LightGBM finds each column's bins from the rows of one machine.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from adcast.cluster.remote_calls import Reply, opened, pickled, ray, received, shared, unpickled, working_nodes
from adcast.core.rows import Batch
from adcast.core.stream import Stream


@dataclass(frozen=True)
class Shards:
    parts: list[list[Any]]  # for each node, references to pickled batches
    rows: int

    def __len__(self) -> int:
        return self.rows

    @classmethod
    def of(cls, encode: Callable[[Any], Batch], chunks: Iterable[Any]) -> "Shards":
        """From references to pickled chunks. Each is split where it lies, so a node fetches only its own rows."""
        count, work = len(working_nodes()), shared(encode)
        split = ray.remote(num_returns=count + 1)(_split)
        tasks = [split.remote(work, chunk, count, seed) for seed, chunk in enumerate(chunks)]
        sizes, *parts = zip(*tasks, strict=True)
        return cls([list(own) for own in parts], sum(received(size).result() for size in sizes))

    @classmethod
    def sent(cls, batch: Batch) -> "Shards":
        """From rows that the driver holds."""
        return cls.of(lambda chunk: chunk, (ray.put(pickled(chunk)) for chunk in batch.chunks()))

    def fetch(self, rank: int) -> Batch:
        """One node's shard, on its own disk."""
        return Stream(lambda: map(received, self.parts[rank])).spool()

    def gathered(self) -> Batch:
        """All rows, on this machine's disk."""
        return Stream(lambda: (received(part) for chunk in zip(*self.parts, strict=True) for part in chunk)).spool()


def _split(work: list[Any], chunk: bytes, count: int, seed: int) -> list[bytes]:
    """A reply with the number of rows, and then each node's part of them."""
    shards: list[Batch | None] = [None] * count
    with Reply().recording() as reply:
        batch = opened(work)(unpickled(chunk))
        ranks = (np.random.default_rng(seed).permutation(len(batch)) + seed) % count
        shards, reply.value = [batch.take(np.flatnonzero(ranks == rank)) for rank in range(count)], len(batch)
    return [pickled(value) for value in (reply, *shards)]
