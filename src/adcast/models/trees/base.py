"""What the tree libraries share: options, the matrix that they take, and boosting with early stopping."""

import functools
import math
from abc import abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, ClassVar, TypeAlias

import numpy as np
from pydantic import Field

from adcast.core.arrays import Array, Floats
from adcast.core.compute import workers
from adcast.core.io.progress import progress
from adcast.core.options import DenseEncoding, Options
from adcast.core.rows import Batch, Space
from adcast.core.saved import saved
from adcast.models.base import Model, Task
from adcast.models.stopping import Stopping, best_entry
from adcast.models.trees.compiled import CompiledForest
from adcast.models.trees.forest import Forest
from adcast.models.trees.slices import Slicing

_TREES_WITH_STOPPING, _TREES_WITHOUT = 5000, 300
_MICROSECONDS_TO_CALL, _STEPS_A_MICROSECOND = 5, 200
_TREES_PER_CHECK = 10  # validation's loss and AUC cost more than a small tree does

if TYPE_CHECKING:
    import scipy.sparse

Matrix: TypeAlias = "Floats | scipy.sparse.csr_matrix"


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
    slices: int | None = Field(None, ge=1, le=10_000)
    """Train on this many slices, which share the rarer label, and average. By default, as few as fit in memory."""


@saved("trees.slice")
@dataclass(frozen=True)
class _GrownSlice:
    """What a worker sends back for one slice of the rows, and what a checkpoint keeps of it."""

    dump: Array
    history: list[dict[str, float]]
    cut_short: str | None


@dataclass
class Trees(Model):
    """A library grows them, on slices of the rows if those do not fit in memory. Our own kernels score them."""

    objectives = ("binary", "regression", "quantile")

    cell_bytes: ClassVar[int]  # what the library holds in training, for each cell of a dense matrix

    token_count: int = 0
    offset: float = 0.0  # taken off the trees' scores, since slices hold more than their share of the rarer label
    forest: Forest | None = None  # the mean of the slices' trees, once it is fitted

    @abstractmethod
    def grown(self, task: Task) -> Array:
        """Trees fitted on all of the task's rows, as a dump: the bytes of the library's own format."""

    @staticmethod
    @abstractmethod
    def forest_of(dump: Array) -> Forest: ...

    @classmethod
    def mean_of(cls, dumps: list[Array]) -> Forest:
        return Forest.total([cls.forest_of(dump) for dump in dumps], scale=1 / len(dumps))

    def fit(self, task: Task) -> None:
        self.keep(self.grow_slices(task))

    def grow_slices(self, task: Task) -> list[Array]:
        """The dump of each slice's trees."""
        self.token_count = task.space.token_count
        slicing = task.team.broadcast(lambda: Slicing.of(task, self.cell_bytes, self.options.slices))
        self.offset = slicing.offset
        done: list[_GrownSlice] = task.checkpoints.load("grown slices") or []
        grow = functools.partial(_grown, replace(self))
        for part in workers.current().tasks(grow, slicing.tasks(task, len(done))):
            done.append(part)
            task.checkpoints.offer("grown slices", lambda: done)
        self.history = done[0].history
        self.cut_short = done[-1].cut_short
        if len(done) < slicing.count:
            self.cut_short = f"{len(done)} of {slicing.count} slices"
        if len(done) > 1:
            self.choices.append(f"trees learned from {len(done)} slices of the rows, and their scores are averaged")
        return [part.dump for part in done]

    def keep(self, dumps: list[Array]) -> None:
        self.forest = self.mean_of(dumps)
        vars(self).pop("compiled", None)

    @functools.cached_property
    def compiled(self) -> CompiledForest:
        assert self.forest is not None
        return CompiledForest.of(replace(self.forest, base=self.forest.base - self.offset))

    def predict(self, batch: Batch) -> Floats:
        return self.compiled(batch)

    def microseconds(self, space: Space) -> float:
        steps = len(self.compiled.roots) * math.log2(self.options.leaves)
        return _MICROSECONDS_TO_CALL + steps / _STEPS_A_MICROSECOND

    def boost(
        self, task: Task, grow: Callable[[], bool], valid_scores: Callable[[], Floats], patience: int
    ) -> Iterator[None]:
        """Add trees until `grow` says that it cannot, or validation that it should not. Yield at each best so far."""
        stopping = Stopping(task, self.history)
        trees = self.options.trees or (_TREES_WITHOUT if task.valid is None else _TREES_WITH_STOPPING)
        with progress("boosting", unit="trees") as advance:
            for count in range(1, trees + 1):
                finished = grow() or count == trees
                if not finished and task.out_of_time:
                    self.cut_short = "1 tree" if count == 1 else f"{count:,} trees"
                last = finished or self.cut_short is not None
                advance(1)
                if last or (task.valid is not None and not count % _TREES_PER_CHECK):
                    if stopping.record(count, None, None if task.valid is None else valid_scores() - self.offset):
                        yield
                    if last or stopping.since_best * _TREES_PER_CHECK >= patience:
                        return

    @property
    def best_count(self) -> int:
        return int(best_entry(self.history)["epoch"])

    def settled(self) -> Options:
        return self.options.but(trees=self.best_count)


def _grown(blank: Trees, task: Task) -> _GrownSlice:
    model = replace(blank, history=[])
    dump = model.grown(task)
    return _GrownSlice(dump, model.history, model.cut_short)


def dense_matrix_of(batch: Batch, token_count: int) -> Floats:
    """As `matrix_of`, with zeros for absent tokens."""
    rows, width = batch.values.shape
    matrix = np.zeros((rows, width + token_count), np.float32)
    matrix[:, :width] = batch.values
    np.add.at(matrix, (batch.tokens.cells, width + batch.tokens.values), batch.tokens.weights)
    return matrix


def matrix_of(batch: Batch, token_count: int) -> Matrix:
    """The dense values, or with lists, a sparse matrix of those and then the tokens' weights."""
    if not token_count:
        return batch.values
    import scipy.sparse

    rows, width = batch.values.shape
    tokens = batch.tokens
    # Zeros are stored too, since some libraries take an absent entry for a missing one.
    columns = np.tile(np.arange(width, dtype=np.int32), rows)
    offsets = width * np.arange(rows + 1)
    dense = scipy.sparse.csr_matrix((batch.values.ravel(), columns, offsets), (rows, width))
    sparse = scipy.sparse.csr_matrix((tokens.weights, tokens.values, tokens.offsets), (rows, token_count), copy=True)
    sparse.sum_duplicates()
    return scipy.sparse.hstack((dense, sparse), format="csr")
