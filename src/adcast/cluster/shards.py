"""Encoded rows, split into one shard for each worker of a team.

Each worker gets a random part of every chunk, rather than the files that it read. Files are often days or countries,
and LightGBM finds each column's bins from the rows of one machine.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from adcast.cluster.remote_calls import pickled, ray, unpickled
from adcast.core.rows import Batch
from adcast.core.stream import Stream


@dataclass(frozen=True)
class Shards:
    parts: list[list[Any]]  # for each worker, references to lists of pickled batches
    rows: int

    def __len__(self) -> int:
        return self.rows

    @classmethod
    def of(cls, batch: Batch, count: int) -> "Shards":
        """From rows that the driver holds."""
        tables = (sharded(chunk, count, seed) for seed, chunk in enumerate(batch.chunks()))
        by_chunk = [list(map(ray.put, _split(table, count)[1:])) for table in tables]
        return cls([list(own) for own in zip(*by_chunk, strict=True)], len(batch))

    @classmethod
    def of_blocks(cls, blocks: list[Any], count: int) -> "Shards":
        """From blocks of what `sharded` returns. Each is split where it lies, so a worker fetches only its own rows."""
        split = ray.remote(num_returns=count + 1)(_split)
        sizes, *parts = zip(*(split.remote(block, count) for block in blocks), strict=True)
        return cls([list(own) for own in parts], sum(ray.get(list(sizes))))

    def fetch(self, rank: int) -> Batch:
        """One worker's shard, on its own disk."""

        def batches() -> Iterator[Batch]:
            for part in self.parts[rank]:
                yield from map(unpickled, ray.get(part))

        return Stream(batches).spool()


def sharded(batch: Batch, count: int, seed: int) -> pa.Table:
    """A row for each of `count` workers."""
    places = (np.random.default_rng(seed).permutation(len(batch)) + seed) % count
    shards = [batch.take(np.flatnonzero(places == rank)) for rank in range(count)]
    payloads = pa.array(map(pickled, shards), pa.large_binary())
    return pa.table({"rank": range(count), "rows": list(map(len, shards)), "payload": payloads})


def _split(block: pa.Table, count: int) -> list[Any]:
    """The number of rows in it, and then each worker's payloads."""
    rows = block.to_pylist()
    return [
        sum(row["rows"] for row in rows),
        *([row["payload"] for row in rows if row["rank"] == n] for n in range(count)),
    ]
