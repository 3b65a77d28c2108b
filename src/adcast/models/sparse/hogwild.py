"""Hogwild: threads update one set of weights without locks, since sparse rows seldom touch the same ones.

Frequent ids are the exception. Threads that write the same weights pass their cache lines back and forth, and two can
be slower than one. So each thread learns those hot ids in a replica of its own, in rows past the table's end, and the
replicas are averaged after every chunk.

Source: Niu, Recht, Ré and Wright, 2011, "Hogwild!: A Lock-Free Approach to Parallelizing Stochastic Gradient Descent".
"""

import math
from dataclasses import dataclass

import numpy as np

from adcast.core.arrays import Floats
from adcast.core.compute import memory, threads
from adcast.core.rows import CHUNK_ROWS, Batch
from adcast.models.sparse.terms import Step

_HOT_SHARE = 1 / 500  # an id is hot if it is in this share of the rows
_MOST_HOT = 8192  # the copies are averaged after every chunk, so they have to be small
_SAMPLE_ROWS = 20_000  # in which the ids are counted
_ALIGNMENT = 16  # floats in a cache line


@dataclass
class Replicas:
    size: int  # the ids in the table
    hot: int  # the first ones, which are copied
    count: int  # of copies

    @staticmethod
    def count_for(batch: Batch) -> int:
        """How many threads to train on. They are not repeatable, and learn less from a row, so small data gets one."""
        chunks = math.ceil(len(batch) / CHUNK_ROWS)
        return max(1, min(threads.count(), chunks // 2 - 1))

    @classmethod
    def plan(cls, batch: Batch, size: int, count: int) -> "Replicas":
        """Find how many ids are hot. Ids are numbered by frequency, so those come first."""
        sample = batch.take(np.arange(0, len(batch), math.ceil(len(batch) / _SAMPLE_ROWS)))
        counts = np.bincount(np.concatenate((sample.ids.ravel(), sample.bags.values)))[:_MOST_HOT]
        last_hot = int(np.flatnonzero(counts >= _HOT_SHARE * len(sample)).max(initial=-1))
        return cls(size, last_hot + 1, count)

    def with_room(self, array: Floats) -> Floats:
        return memory.lengthened(array, self._start(self.count))

    def step(self, step: Step, replica: int) -> Step:
        return step._replace(hot=self.hot, shift=self._start(replica))

    def spread(self, array: Floats) -> None:
        """Start each copy from the table's own rows."""
        for replica in range(self.count):
            array[self._start(replica) :][: self.hot] = array[: self.hot]

    def gather(self, array: Floats, rows: list[int], share: float = 1.0) -> None:
        """Move toward the copies' average, in which each counts by the rows that it has just learned."""
        average = sum(count / sum(rows) * array[self._start(n) :][: self.hot] for n, count in enumerate(rows))
        array[: self.hot] += share * (average - array[: self.hot])

    def _start(self, replica: int) -> int:
        return self.size + _ALIGNMENT + replica * (self.hot + _ALIGNMENT)
