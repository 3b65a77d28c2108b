"""The epoch loop of the sparse models."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from pydantic import Field

from adcast.core import threads
from adcast.core.arrays import Floats, Ids, Indices
from adcast.core.options import IdEncoding, Options
from adcast.core.progress import progress
from adcast.core.rows import CHUNK_ROWS, Batch
from adcast.metrics.scores import losses, mean
from adcast.models.base import Model, Task
from adcast.models.sparse.terms import Step, Terms
from adcast.models.stopping import Stopping, best_entry

_SCORING_ROWS = 8192  # for each thread at a time
_LOSS_ROWS = 8192  # of each chunk, for the training loss in the history
_EPOCHS_WITH_STOPPING, _EPOCHS_WITHOUT = 100, 3


class SparseOptions(IdEncoding):
    epochs: int | None = Field(None, ge=1)
    """The most passes over the rows: by default 100 with early stopping, and 3 without."""
    patience: int = Field(2, ge=1)
    """Stop after this many epochs with no gain."""
    learning_rate: float = Field(0.15, gt=0)
    """AdaGrad's eta."""
    l2: float = Field(2e-5, ge=0)
    """The penalty on an id's weights, at each row that has the id."""
    normalize: bool = True
    """Scale each row to unit length."""


def _no_floats() -> Floats:
    return np.empty(0, np.float32)


@dataclass
class SparseModel(Model):
    learns_online = True

    bias: float = 0.0
    weights: Floats = field(default_factory=_no_floats)
    squares: Floats = field(default_factory=_no_floats)  # AdaGrad's sums, which scoring never reads

    @abstractmethod
    def run(self, terms: Terms, order: Indices, step: Step) -> Floats:
        """Score the rows in `order`, and learn from each after scoring it."""

    def allocate(self, task: Task) -> None:
        self.weights, self.squares = (np.zeros(task.space.size, np.float32), np.ones(task.space.size, np.float32))

    def step(self, task: Task) -> Step:
        options = self.options
        return Step(options.learning_rate, 0.0, options.l2, 0.0, task.objective == "binary", options.normalize)

    def fit(self, task: Task) -> None:
        self.allocate(task)
        self.bias = task.best_constant()
        stopping = Stopping(task, self.history)
        best: dict[str, Floats] = {}
        epochs = self.options.epochs or (_EPOCHS_WITHOUT if task.valid is None else _EPOCHS_WITH_STOPPING)
        for epoch in range(1, epochs + 1):
            train_loss = self.train_epoch(task, epoch)
            improved = stopping.record(epoch, train_loss, None if task.valid is None else self.predict(task.valid))
            if epoch == epochs or task.out_of_time or stopping.since_best >= self.options.patience:
                break
            if improved and task.valid is not None:
                best.clear()
                best.update({name: array.copy() for name, array in vars(self).items() if hasattr(array, "dtype")})
        if stopping.since_best:
            vars(self).update(best)

    def update(self, task: Task, origins: Ids) -> None:
        if len(origins):
            self.grow(origins)
        self.train_epoch(task, 1)

    def grow(self, origins: Ids) -> None:
        self.weights = np.concatenate((self.weights, self.weights[origins]))
        self.squares = np.concatenate((self.squares, np.ones(len(origins), np.float32)))

    def train_epoch(self, task: Task, epoch: int) -> float:
        terms, step, chunks = Terms.of(task.train), self.step(task), task.shuffled(epoch)

        def learn(chunk: Callable[[], Indices]) -> float | None:
            if task.out_of_time and chunk is not chunks[0]:
                return None
            order = chunk()
            scores, rows = self.run(terms, order, step)[-_LOSS_ROWS:], order[-_LOSS_ROWS:]
            advance(len(order))
            return mean(losses(task.objective, scores, terms.label[rows]) * terms.weight[rows])

        # Threads share weights without locks, which is not repeatable: small data is spared that.
        small = len(task.train) < 4 * CHUNK_ROWS
        with progress(f"epoch {epoch}", len(task.train)) as advance:
            chunk_losses = list(map(learn, chunks)) if small else threads.each(learn, chunks)
        return mean([loss for loss in chunk_losses if loss is not None])

    def predict(self, batch: Batch) -> Floats:
        terms, count = Terms.of(batch), len(batch.ids)
        step = _SCORE_NORMALIZED if self.options.normalize else _SCORE_PLAIN
        if count <= _SCORING_ROWS:
            return self.run(terms, np.arange(count), step)
        spans = (np.arange(start, min(start + _SCORING_ROWS, count)) for start in range(0, count, _SCORING_ROWS))
        return np.concatenate(threads.each(lambda order: self.run(terms, order, step), spans))

    def settled(self) -> Options:
        return self.options.but(epochs=int(best_entry(self.history)["epoch"]))


_SCORE_NORMALIZED, _SCORE_PLAIN = Step(), Step(normalize=False)
