"""Changing the rows that DeepGBM learns from."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from adcast.core.arrays import Floats
from adcast.core.rows import Batch
from adcast.core.stream import Stream
from adcast.models.base import Task


def mapped(task: Task, function: Callable[[Batch], Batch]) -> Task:
    """The task with `function` applied to its training and validation rows, a chunk at a time."""

    def applied(batch: Batch) -> Batch:
        return Stream(batch.chunks).map(function).spool()

    return replace(task, train=applied(task.train), valid=None if task.valid is None else applied(task.valid))


def with_values(batch: Batch, more: Floats) -> Batch:
    return replace(batch, values=np.column_stack((batch.values, more)))
