"""What the sparse models share: their options, and epochs of stochastic gradient descent with early stopping."""

import math
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np
from pydantic import Field

from adcast.core.arrays import Floats, Ids, Indices
from adcast.core.compute import threads
from adcast.core.compute.team import Team
from adcast.core.errors import AdcastError
from adcast.core.io.progress import progress
from adcast.core.options import IdEncoding, Options
from adcast.core.rows import Batch, Space
from adcast.metrics.scores import losses, mean
from adcast.models.base import Model, Task
from adcast.models.sparse.hogwild import Replicas
from adcast.models.sparse.local_sgd import merge_changes, rounds_of
from adcast.models.sparse.terms import Step, Terms
from adcast.models.stopping import DIVERGED, Stopping, best_entry, in_epochs

_SCORING_ROWS = 8192  # for each thread at a time
_LOSS_ROWS = 8192  # of each chunk, for the training loss in the history
_EPOCHS_WITH_STOPPING, _EPOCHS_WITHOUT = 100, 3
# The default penalty falls as the rows grow, from 25,000 rows to 250,000.
_L2_TIMES_ROWS = 5
_LEAST_L2, _MOST_L2 = 2e-5, 2e-4
_MICROSECONDS_TO_CALL, _BYTES_A_MICROSECOND = 7, 10_000
_BYTES_PER_ID = 24  # a weight, AdaGrad's sum and FTRL's, for this epoch and for the best


class SparseOptions(IdEncoding):
    epochs: int | None = Field(None, ge=1)
    """The most passes over the rows: by default 100 with early stopping, and 3 without."""
    patience: int = Field(2, ge=1)
    """Stop after this many epochs with no gain."""
    learning_rate: float = Field(0.15, gt=0)
    """AdaGrad's eta."""
    l2: float | None = Field(None, ge=0)
    """The penalty on an id's weights, at each row that has the id. By default 2e-4 to 2e-5, as the rows grow."""
    normalize: bool = True
    """Scale each row to unit length."""

    def unused(self) -> dict[str, str]:
        return super().unused() | ({"pooling": "only networks have attention"} if self.pooling == "attention" else {})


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

    def bytes_per_id(self, fields: int) -> int:
        return _BYTES_PER_ID

    def microseconds(self, space: Space) -> float:
        return _MICROSECONDS_TO_CALL + len(space.fields) * self.bytes_per_id(len(space.fields)) / _BYTES_A_MICROSECOND

    def allocate(self, task: Task) -> None:
        self.weights = np.zeros(task.space.size, np.float32)
        self.squares = np.ones(task.space.size, np.float32)

    def step(self, task: Task) -> Step:
        options = self.options
        return Step(options.learning_rate, 0.0, options.l2, 0.0, task.objective == "binary", options.normalize)

    def fit(self, task: Task) -> None:
        if self.options.l2 is None:
            self.options = self.options.but(l2=float(np.clip(_L2_TIMES_ROWS / task.rows, _LEAST_L2, _MOST_L2)))
        if Replicas.count_for(task.train) > 1:
            self.choices.append("threads learned side by side, so the seed does not repeat this model; one thread does")
        best: dict[str, Floats] = {}
        if earlier := task.checkpoints.load("sparse"):
            vars(self).update(vars(earlier[0]))
            best = earlier[1]
        else:
            self.allocate(task)
            self.bias = task.best_constant()
        stopping = Stopping(task, self.history)
        epochs = self.options.epochs or (_EPOCHS_WITHOUT if task.valid is None else _EPOCHS_WITH_STOPPING)
        for epoch in range(len(self.history) + 1, epochs + 1):
            train_loss, share_done = self.train_epoch(task, epoch)
            improved = stopping.record(epoch, train_loss, None if task.valid is None else self.predict(task.valid))
            finished = epoch == epochs or stopping.since_best >= self.options.patience
            if share_done < 1 or (task.out_of_time and not finished):
                self.cut_short = in_epochs(epoch - 1 + share_done)
            if finished or self.cut_short:
                break
            if improved and task.valid is not None:
                best.clear()
                best.update({name: array.copy() for name, array in self.tables().items()})
            task.checkpoints.offer("sparse", lambda: (self, best))
        if stopping.since_best:
            vars(self).update(best)
        vars(self).update(self.tables(task.space.size))

    def update(self, task: Task, origins: Ids) -> None:
        if len(origins):
            self.grow(origins)
        task, rise = task.balanced()
        bias, self.bias = self.bias, self.bias + rise
        if not math.isfinite(self.train_epoch(task, 1)[0]):
            raise AdcastError(DIVERGED)
        vars(self).update(self.tables(task.space.size), bias=bias)

    def grow(self, origins: Ids) -> None:
        self.weights = np.concatenate((self.weights, self.weights[origins]))
        self.squares = np.concatenate((self.squares, np.ones(len(origins), np.float32)))

    def reconcile(self, tables: dict[str, Floats], ids: Indices) -> None:
        """Make other tables agree with these ids' weights and squares, which machines have just merged."""

    def train_epoch(self, task: Task, epoch: int) -> tuple[float, float]:
        """The mean loss, and the share of the rows that there was time for."""
        return (self._local_sgd_epoch if task.team.size > 1 else self._hogwild_epoch)(task, epoch)

    def _local_sgd_epoch(self, task: Task, epoch: int) -> tuple[float, float]:
        """On several machines, which all end with the same weights."""
        size, step = task.space.size, self.step(task)
        shared = {name: array.copy() for name, array in self.tables(size).items()}  # as the last round left them
        pace = 2 * max(step.rate * len(task.space.fields), step.factor_rate)  # a row's ids all move its score at once
        rounds, round_losses = rounds_of(task, epoch), []
        for number, rows in enumerate(rounds):
            train = task.train.take(np.sort(rows))
            alone = replace(task, train=train, seed=task.seed + number, deadline=math.inf, team=Team())
            round_losses.append(self._hogwild_epoch(alone, epoch)[0] if len(rows) else 0.0)
            ids = merge_changes(self.tables(size), shared, pace, task.team)
            for tables in (self.tables(size), shared):
                self.reconcile(tables, ids)
            if task.out_of_time:
                break
        return task.team.mean(float(np.mean(round_losses)), task.train.weight), len(round_losses) / len(rounds)

    def _hogwild_epoch(self, task: Task, epoch: int) -> tuple[float, float]:
        """On this machine's threads."""
        terms = Terms.of(task.train)
        step = self.step(task)
        chunks = task.shuffled(epoch)
        count = Replicas.count_for(task.train)
        replicas = Replicas.plan(task.train, task.space.size, count) if count > 1 else Replicas(task.space.size, 0, 1)
        if replicas.hot:
            vars(self).update({name: replicas.with_room(array) for name, array in self.tables().items()})

        def learn(work: tuple[int, Callable[[], Indices]]) -> tuple[int, float]:
            replica, rows_of_chunk = work
            order = rows_of_chunk()
            scores = self.run(terms, order, replicas.step(step, replica))[-_LOSS_ROWS:]
            rows = order[-_LOSS_ROWS:]
            return len(order), mean(losses(task.objective, scores, terms.label[rows]) * terms.weight[rows])

        done: list[tuple[int, float]] = []
        with progress(f"epoch {epoch}", len(task.train)) as advance:
            for first in range(0, len(chunks), count):
                for array in self.tables().values():
                    replicas.spread(array)
                latest = threads.each(learn, enumerate(chunks[first : first + count]))
                done += latest
                for name, array in self.tables().items():
                    # Averaging shortens steps, so AdaGrad's sums grow more slowly to make up for it.
                    replicas.gather(array, [rows for rows, _ in latest], 0.5 if name == "squares" else 1.0)
                advance(sum(rows for rows, _ in latest))
                if task.out_of_time:
                    break
        return mean([loss for _, loss in done]), len(done) / len(chunks)

    def tables(self, size: int | None = None) -> dict[str, Floats]:
        return {
            name: array[:size] for name, array in vars(self).items() if isinstance(array, np.ndarray) and len(array)
        }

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
