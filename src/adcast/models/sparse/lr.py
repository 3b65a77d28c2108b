"""Logistic regression, or linear regression for amounts: one weight for each id, learned by AdaGrad or FTRL-Proximal.

    score = bias + sqrt(r) sum_i w_i x_i,  where r = 1 / sum_i x_i^2

The sums run over a row's ids. x is 1 for a category or a bin, and the value's weight in a list.

Shapes: `weights`, AdaGrad's `squares` and FTRL's `sums` are each (ids,).
Source: Duchi, Hazan and Singer, 2011, "Adaptive Subgradient Methods for Online Learning and Stochastic Optimization".
McMahan et al., 2013, "Ad Click Prediction: a View from the Trenches".
"""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from pydantic import Field

from adcast.core.arrays import Floats, Ids, Indices
from adcast.core.compute import memory
from adcast.core.compute.kernel import inlined, kernel
from adcast.core.saved import saved
from adcast.models.base import Task
from adcast.models.sparse.base import SparseModel, SparseOptions
from adcast.models.sparse.terms import F, Step, Terms, buffers, gather, linear_step, linear_sum, prefetch_row, slope_of


@saved("lr.options")
class LROptions(SparseOptions):
    optimizer: Literal["adagrad", "ftrl"] = "adagrad"
    learning_rate: float = Field(0.3, gt=0)
    """AdaGrad's eta, or FTRL's alpha."""
    l1: float = Field(0.0, ge=0)
    """FTRL only: a weight stays zero until its summed gradient passes this."""

    def unused(self) -> dict[str, str]:
        return super().unused() | ({} if self.optimizer == "ftrl" else {"l1": "it needs optimizer=ftrl"})


@saved("lr")
@dataclass
class LR(SparseModel):
    options_type = LROptions

    sums: Floats = field(default_factory=lambda: np.empty(0, np.float32))  # FTRL's z

    def allocate(self, task: Task) -> None:
        memory.require(
            self.bytes_per_id(0) * task.space.size, f"lr with {task.space.size:,} ids", "lower max_ids or hash_bits"
        )
        super().allocate(task)
        if self.options.optimizer == "ftrl":
            self.squares, self.sums = np.zeros_like(self.weights), np.zeros_like(self.weights)

    def grow(self, origins: Ids) -> None:
        super().grow(origins)
        if len(self.sums):  # FTRL derives each weight from its sum, which at G = 1 is this
            self.sums = np.concatenate((self.sums, -2 / self.options.learning_rate * self.weights[origins]))

    def reconcile(self, tables: dict[str, Floats], ids: Indices) -> None:
        if len(self.sums):  # the sums from which FTRL would derive these weights
            weights, options = tables["weights"][ids], self.options
            scale = (1 + np.sqrt(tables["squares"][ids])) / options.learning_rate + options.l2
            at_zero = np.clip(tables["sums"][ids], -options.l1, options.l1)
            tables["sums"][ids] = np.where(weights, -weights * scale - np.sign(weights) * options.l1, at_zero)

    def step(self, task: Task) -> Step:
        return super().step(task)._replace(l1=self.options.l1)

    def run(self, terms: Terms, order: Indices, step: Step) -> Floats:
        return _run(terms, order, step, self.bias, self.weights, self.squares, self.sums)


@inlined
def _ftrl_step(weights: Floats, squares: Floats, sums: Floats, id: int, gradient: F, step: Step) -> None:
    """FTRL-Proximal for one id, with a beta of one."""
    before = np.sqrt(squares[id])
    rate = F(step.rate)
    squares[id] += gradient * gradient
    after = np.sqrt(squares[id])
    sums[id] += gradient - (after - before) / rate * weights[id]
    excess = max(abs(sums[id]) - F(step.l1), F(0))
    weights[id] = -np.copysign(excess, sums[id]) / ((F(1) + after) / rate + F(step.l2))


@kernel
def _run(
    terms: Terms, order: Indices, step: Step, bias: float, weights: Floats, squares: Floats, sums: Floats
) -> Floats:
    scores = np.empty(len(order), np.float32)
    ids, xs = buffers(terms, order)
    for place, row in enumerate(order):
        prefetch_row(terms, order, place)
        count, scale = gather(terms, row, ids, xs, step)
        scores[place] = F(bias) + scale * linear_sum(weights, ids, xs, count)
        if not step.rate:
            continue
        slope = scale * slope_of(scores[place], terms, row, step.binary)
        for term in range(count):
            if len(sums):
                _ftrl_step(weights, squares, sums, ids[term], slope * xs[term], step)
            else:
                linear_step(weights, squares, ids[term], slope * xs[term], step)
    return scores
