"""What FM and FFM share beyond the linear part: a block of factors for each id."""

import copy
import math
from abc import abstractmethod
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
from pydantic import Field

from adcast.core.arrays import Floats, Ids
from adcast.core.compute import memory
from adcast.models.base import Task
from adcast.models.sparse.base import SparseModel, SparseOptions
from adcast.models.sparse.terms import Step


class FactorOptions(SparseOptions):
    dim: int = Field(4, ge=1, le=1024)
    """The width of an embedding."""
    factor_rate: float = Field(2.5, gt=0)
    """The factors' learning rate, as a multiple of learning_rate."""
    init_scale: float = Field(0.1, gt=0)
    """The length of an embedding at the start."""


@dataclass
class FactorModel(SparseModel):
    factors: Floats = field(default_factory=lambda: np.empty(0, np.float32))

    @abstractmethod
    def used_lanes(self, fields: int) -> Floats:
        """One id's block, with ones where there is a factor. Padding is zero, and stays so."""

    @abstractmethod
    def embeddings(self) -> Floats:
        """(ids, dim), for a network to start from."""

    def bytes_per_id(self, fields: int) -> int:
        return 2 * (self.used_lanes(fields).nbytes + 8)

    def allocate(self, task: Task) -> None:
        ids, fields, dim = task.space.size, len(task.space.fields), self.options.dim
        used = self.used_lanes(fields)
        memory.require(
            ids * self.bytes_per_id(fields),
            f"a model of {ids:,} ids, {fields} fields and dim {dim}",
            "lower dim or max_ids, or raise min_count",
        )
        super().allocate(task)
        self.factors = memory.aligned_zeros(ids, *used.shape)
        np.random.default_rng(task.seed).random(dtype=np.float32, out=self.factors)
        self.factors -= 0.5
        self.factors *= used * (self.options.init_scale * math.sqrt(12 / dim))

    def copy(self) -> Self:
        """Its factors start on a cache line, and have room to grow."""
        twin = copy.deepcopy(replace(self, factors=self.factors[:0]))
        twin.factors = memory.aligned_zeros(*self.factors.shape)
        twin.factors[:] = self.factors
        return twin

    def grow(self, origins: Ids) -> None:
        super().grow(origins)
        self.factors = memory.lengthened(self.factors, len(self.weights))
        self.factors[-len(origins) :] = self.factors[origins]

    def step(self, task: Task) -> Step:
        return super().step(task)._replace(factor_rate=self.options.learning_rate * self.options.factor_rate)
