"""Tree libraries hold all their rows in memory, so too many rows are dealt into random slices.

Most of what can be learned is in the rows of the rarer label, so slices share those, up to half of each.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from adcast.core.compute import memory
from adcast.core.compute.disk import spans
from adcast.core.keys import draws
from adcast.core.rows import Batch
from adcast.core.stream import Stream
from adcast.models.base import Task

_SHARE_OF_BUDGET = 0.5  # of memory, for one slice
_ROW_BYTES = 64  # labels, weights, scores, gradients, and the row's place in a leaf
_SPARSE_CELL_BYTES = 36  # a sparse matrix is copied on its way in
_FEWEST_ROWS = 20  # in a slice, on average
_SALT = -7  # keeps the draw of slices apart from other draws on the same rows


@dataclass(frozen=True)
class Slicing:
    count: int
    rare_label: int = 1
    copies: float = 1.0  # how many slices hold a row of the rarer label, on average

    @classmethod
    def of(cls, task: Task, cell_bytes: int, count: int | None) -> "Slicing":
        """Into `count` slices, or as few as fit."""
        rows = len(task.train)
        positives = np.count_nonzero(task.train.label) if task.objective == "binary" else 0
        rare, common = sorted((positives, rows - positives))
        room = _rows_that_fit(task, cell_bytes)
        room_for_common = max(room - rare, room / 2)
        wanted = count or math.ceil(common / room_for_common)
        count = min(wanted, math.ceil(rows / _FEWEST_ROWS))
        copies = min(count, common / rare) if rare else 1.0
        return cls(count, rare_label=int(positives == rare), copies=copies)

    @property
    def offset(self) -> float:
        """How far a slice's log-odds lie above those of all rows."""
        return math.log(self.copies) * (1 if self.rare_label else -1)

    def tasks(self, task: Task, start: int = 0) -> Iterator[Task]:
        """Slices from number `start` on. Once time is up, only the first is still given."""
        for number in range(start, self.count):
            if number and task.out_of_time:
                return
            yield replace(task, train=self._slice(task.train, number), seed=task.seed + number)

    def _slice(self, batch: Batch, number: int) -> Batch:
        """Each row draws a place on a ring of slices. A slice holds those within `copies` of it, or one if common."""

        def share(span: slice) -> Batch:
            rows = np.arange(span.start, span.stop)
            widths = np.where(batch.label[span] == self.rare_label, self.copies, 1)
            places = draws(rows, _SALT) * self.count
            return batch.take(rows[(places - number) % self.count < widths])

        return batch if self.count == 1 else Stream(lambda: map(share, spans(len(batch)))).spool()


def sample_that_fits(task: Task, cell_bytes: int) -> Task:
    """The task with as many of its rows as fit in memory, and the labels in their true shares."""
    return next(Slicing(math.ceil(len(task.train) / _rows_that_fit(task, cell_bytes))).tasks(task))


def _rows_that_fit(task: Task, cell_bytes: int) -> float:
    train = task.train
    cells = (train.values.size + len(train.tokens.values)) / len(train)
    if task.space.token_count:
        cell_bytes += _SPARSE_CELL_BYTES
    row_bytes = _ROW_BYTES + cells * cell_bytes
    return _SHARE_OF_BUDGET * memory.budget() / row_bytes
