"""What the tree libraries share: options, and the boosting loop with its early stopping."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import numpy as np
from pydantic import Field

from adcast.core import threads
from adcast.core.arrays import Array, Floats
from adcast.core.options import DenseEncoding, Options
from adcast.core.progress import progress
from adcast.core.rows import Batch
from adcast.models.base import Model, Task
from adcast.models.stopping import Stopping, best_entry

_TREES_WITH_STOPPING, _TREES_WITHOUT = 5000, 300
_TREES_PER_CHECK = 10
_ROWS_FOR_THREADS = 1000


class TreeOptions(DenseEncoding):
    trees: int | None = Field(None, ge=1)
    """The most trees: by default 5,000 with early stopping, and 300 without."""
    patience: int = Field(60, ge=1)
    """Stop after this many trees with no gain."""
    learning_rate: float = Field(0.05, gt=0)
    """The share of each tree that is added."""
    leaves: int = Field(24, ge=2, le=131_072)
    """The most leaves of a tree."""
    feature_fraction: float = Field(0.4, gt=0, le=1)
    """The share of columns that each tree sees."""
    row_fraction: float = Field(1.0, gt=0, le=1)
    """The share of rows that each tree sees."""
    l2: float = Field(10.0, ge=0)
    """The penalty on leaf values."""
    max_bin: int = Field(255, ge=2, le=65_535)
    """The most thresholds of a column."""


@dataclass
class Trees(Model):
    objectives = ("binary", "regression", "quantile")

    dump: Array = field(default_factory=lambda: np.empty(0, np.uint8))  # in the library's own format
    token_count: int = 0

    def boost(
        self, task: Task, grow: Callable[[], bool], valid_scores: Callable[[], Floats], patience: int
    ) -> Iterator[None]:
        """Add trees until `grow` says that it cannot, or validation that it should not. Yield at each best so far."""
        stopping = Stopping(task, self.history)
        trees = self.options.trees or (_TREES_WITHOUT if task.valid is None else _TREES_WITH_STOPPING)
        with progress("boosting", unit="trees") as advance:
            for count in range(1, trees + 1):
                last = grow() or count == trees or task.out_of_time
                advance(1)
                if last or (task.valid is not None and not count % _TREES_PER_CHECK):
                    if stopping.record(count, None, None if task.valid is None else valid_scores()):
                        yield
                    if last or stopping.since_best * _TREES_PER_CHECK >= patience:
                        return

    @property
    def best_count(self) -> int:
        return int(best_entry(self.history)["epoch"])

    def settled(self) -> Options:
        return self.options.but(trees=self.best_count)


def threads_for(batch: Batch) -> int:
    return threads.count() if len(batch) >= _ROWS_FOR_THREADS else 1
