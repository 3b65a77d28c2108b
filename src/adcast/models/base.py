"""What a model is, and what it is given to learn from."""

import math
import time
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any, ClassVar

from adcast.core.arrays import Floats
from adcast.core.options import Options
from adcast.core.rows import Batch, Space
from adcast.core.schema import Objective


@dataclass
class Task:
    """Labels are 0 or 1, or standardised. Weights average one."""

    train: Batch
    valid: Batch | None  # with it, a model stops early and keeps its best epoch
    space: Space
    objective: Objective = "binary"
    quantile: float = 0.5
    seed: int = 0
    deadline: float = math.inf  # on the clock of time.monotonic

    @property
    def out_of_time(self) -> bool:
        return time.monotonic() > self.deadline


@dataclass
class Model(ABC):
    """A saved dataclass. Its options extend `encoding`, which picks the view of the rows that it reads."""

    options_type: ClassVar[type[Options]]
    encoding: ClassVar[type[Options]]
    objectives: ClassVar[tuple[Objective, ...]] = ("binary", "regression")

    options: Any
    history: list[dict[str, float]] = field(default_factory=list)  # an entry for each epoch

    @abstractmethod
    def fit(self, task: Task) -> None: ...

    @abstractmethod
    def predict(self, batch: Batch) -> Floats:
        """Log-odds, or the standardised label. It only reads, so threads may share a model."""

    @abstractmethod
    def settled(self) -> Options:
        """Options that repeat this fit with no validation rows, such as the best number of epochs."""
