"""Tree libraries hold all their rows in memory, so too many rows are dealt into random slices."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from adcast.core import memory
from adcast.core.disk import spans
from adcast.core.keys import draws
from adcast.core.rows import Batch
from adcast.core.stream import Stream
from adcast.models.base import Task

_SHARE_OF_BUDGET = 0.5
_ROW_BYTES = 64  # labels, weights, scores, gradients, and the row's place in a leaf
_SPARSE_CELL_BYTES = 36  # a sparse matrix is copied on its way in


def slices_needed(task: Task, cell_bytes: int) -> int:
    train = task.train
    cells = train.values.size + len(train.tokens.values)
    needed = _ROW_BYTES * len(train) + cells * (cell_bytes + _SPARSE_CELL_BYTES * bool(task.space.token_count))
    return math.ceil(needed / (_SHARE_OF_BUDGET * memory.budget()))


def sliced(task: Task, count: int, start: int) -> Iterator[Task]:
    """Slices from number `start` on. Once time is up, only the first is still given."""
    for number in range(start, count):
        if number and task.out_of_time:
            return
        yield task if count == 1 else replace(task, train=_slice(task.train, number, count), seed=task.seed + number)


def _slice(batch: Batch, number: int, count: int) -> Batch:
    def share(span: slice) -> Batch:
        rows = np.arange(span.start, span.stop)
        return batch.take(rows[(draws(rows, -7) * count).astype(np.int64) == number])

    return Stream(lambda: map(share, spans(len(batch)))).spool()
