"""What a model is, and the task that it is given to learn."""

import copy
import functools
import math
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self

import numpy as np

from adcast.core.arrays import Floats, Ids, Indices
from adcast.core.compute.team import Team
from adcast.core.options import Options
from adcast.core.rows import CHUNK_ROWS, Batch, Space
from adcast.core.saved import Preparing
from adcast.core.schema import Objective
from adcast.core.stream import Stream
from adcast.metrics.scores import logit, losses, mean, mean_loss

_RUN_ROWS = 128  # neighbours that are read together, as a few pages of the cache
FEWEST_OF_A_CLASS = 10  # rows, for their mean weight to say anything


class Checkpoints:
    """Where a long fit leaves its state, under the name of a stage. These keep nothing."""

    def within(self, *identity: Any) -> "Checkpoints":
        """Those of one fit."""
        return self

    def load(self, stage: str) -> Any:
        return None

    def offer(self, stage: str, state: Callable[[], Any], final: bool = False) -> None:
        """`state` is called only if it is time to keep one."""


@dataclass
class Task:
    """Labels are 0 or 1, or standardised. Weights averaged one in the first fit."""

    train: Batch
    valid: Batch | None  # with it, a model stops early and keeps its best epoch
    space: Space
    objective: Objective = "binary"
    quantile: float = 0.5
    seed: int = 0
    deadline: float = math.inf  # on the clock of time.monotonic
    checkpoints: Checkpoints = field(default_factory=Checkpoints)
    team: Team = field(default_factory=Team)  # on a cluster, `train` and `valid` are this machine's shares
    resumes: bool = False  # of an update: its rows are those that the fit held out, and not news

    def __getstate__(self) -> dict[str, Any]:
        """Another machine has its own clock, and not our disk."""
        return vars(self) | {"deadline": self.deadline - time.monotonic(), "checkpoints": Checkpoints()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, deadline=state["deadline"] + time.monotonic())

    @property
    def rows(self) -> int:
        """How many rows the whole team trains on."""
        return sum(self.team.all_gather(len(self.train)))

    def shuffled(self, epoch: int) -> list[Callable[[], Indices]]:
        """An epoch's training rows, as a function for each chunk that gives its row numbers.

        A chunk is made of runs of neighbouring rows from all over the data, so that it mixes a
        sorted log well and still reads the cache in large pieces.
        """
        rows = len(self.train)
        run = _RUN_ROWS if rows > CHUNK_ROWS else 1
        starts = np.random.default_rng([self.seed, epoch]).permutation(np.arange(0, rows, run))

        def chunk(first: int) -> Indices:
            numbers = (starts[first : first + CHUNK_ROWS // run, None] + np.arange(run)).ravel()
            return np.random.default_rng([self.seed, epoch, first]).permutation(numbers[numbers < rows])

        return [functools.partial(chunk, first) for first in range(0, len(starts), CHUNK_ROWS // run)]

    def mapped(self, function: Callable[[Batch], Batch]) -> "Task":
        """With `function` applied to the training and validation rows, a chunk at a time."""

        def applied(batch: Batch) -> Batch:
            return Stream(batch.chunks).map(function).spool()

        return replace(self, train=applied(self.train), valid=None if self.valid is None else applied(self.valid))

    def loss(self, scores: Floats, batch: Batch) -> float:
        """The objective's weighted mean, on raw scores. With several labels, their mean, as training weighs them."""
        if self.space.heads:
            each = [
                mean(losses(head.objective, scores[:, place], batch.label[:, place], head.quantile) * weight)
                for place, (head, weight) in enumerate(zip(self.space.heads, batch.weight.T, strict=True))
            ]
            return mean(each)
        return mean_loss(self.objective, scores, batch.label, batch.weight, self.quantile)

    def best_constant(self) -> float:
        """The raw score that does best with no knowledge of the row."""
        if self.space.heads:
            return 0.0  # each head has its own
        label, weight = self.train.label, self.train.weight
        if self.objective == "quantile":
            own = float(np.quantile(label, self.quantile, weights=weight, method="inverted_cdf"))
            return self.team.mean(own, weight)
        level = self.team.mean(mean(label, weight), weight)
        return float(logit(level)) if self.objective == "binary" else level

    def balanced(self) -> tuple["Task", float]:
        """With weights that average one in each class, as in the first fit. And how far that raises the log-odds.

        An update may be thinned in another way than training was. A model adds the rise to its bias while it learns.
        """
        label, weight = self.train.label, self.train.weight
        if self.objective != "binary" or self.space.heads:
            return self, 0.0
        sides = (label > 0).astype(np.int8)
        counts, totals = np.sum(self.team.all_gather([np.bincount(sides, part, 2) for part in (None, weight)]), axis=0)
        if counts.min() < FEWEST_OF_A_CLASS or np.array_equal(counts, totals):
            return self, 0.0
        means = (totals / counts).astype(np.float32)
        return replace(self, train=self.train.but(weight=weight / means[sides])), math.log(means[0] / means[1])

    @property
    def out_of_time(self) -> bool:
        return math.isfinite(self.deadline) and self.team.broadcast(lambda: time.monotonic() > self.deadline)


@dataclass
class Model(Preparing, ABC):
    """A saved dataclass that maps a Batch to raw scores. `registry.py` names each one.

    Its options extend IdEncoding, DenseEncoding or both, which says whether its batches hold ids, a matrix or both.
    """

    options_type: ClassVar[type[Options]]
    objectives: ClassVar[tuple[Objective, ...]] = ("binary", "regression")
    learns_online: ClassVar[bool] = False  # it has `update`
    is_network: ClassVar[bool] = False  # training it needs PyTorch
    multi_task: ClassVar[bool] = False  # one such model learns several labels at once

    options: Any
    history: list[dict[str, float]] = field(default_factory=list)  # an entry for each epoch
    choices: list[str] = field(default_factory=list)  # what it decided for the user, in words
    cut_short: str | None = None  # how far it got, if time ran out before it was done

    @abstractmethod
    def fit(self, task: Task) -> None: ...

    @abstractmethod
    def predict(self, batch: Batch) -> Floats:
        """Log-odds, or the standardised label. It only reads, so threads may share a model."""

    def update(self, task: Task, origins: Ids) -> None:
        """One pass over new rows. Each id that is new starts as a copy of its entry in `origins`."""
        raise NotImplementedError

    def prepare(self) -> None:
        """Do the work that makes scoring quick and is too dear for every fit. Saving calls this."""

    def copy(self) -> Self:
        """One that can be updated while this one goes on scoring."""
        return copy.deepcopy(self)

    @abstractmethod
    def microseconds(self, space: Space) -> float:
        """Roughly what scoring one row takes, reckoned from the model's size for one core of a recent server."""

    def bytes_per_id(self, fields: int) -> int:
        """About what training needs, with the best epoch kept beside the current one."""
        return 0

    @abstractmethod
    def settled(self) -> Options:
        """Options that repeat this fit with no validation rows, such as the best number of epochs."""
