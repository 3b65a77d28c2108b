"""A table of vectors whose training step costs only the rows that the batch reads.

The published networks run Adam over the whole table, with a penalty on all of it at every step. For a
row that is not in the batch, that step is known in advance: the row shrinks by rate x l2 / sqrt(v),
and v, its second moment, fades. So a row is left alone until it is next read, and then catches up.
Momentum only spreads a step over time, and is left out. A row's weights share one v.
"""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from adcast.core.arrays import Ids, Indices
from adcast.core.compute.kernel import kernel

# Adam's usual values.
_BETA = 0.999
_EPSILON = 1e-8

_ROWS_AT_ONCE = 1 << 18  # so that bringing a whole table up to date does not copy it

# These floors keep numbers out of the denormal range, where processors crawl.
_LEAST_LOG_SHRINK = -10
_LEAST_WEIGHT = 1e-12
_LEAST_MOMENT = 1e-30


@dataclass
class Pace:
    """The trainer's clock, which its tables share."""

    rate: float
    l2: float
    steps: int = 0


class EmbeddingTable(nn.Module):
    weight: Tensor
    moments: Tensor

    def __init__(self, size: int, dim: int) -> None:
        super().__init__()
        self.register_buffer("weight", torch.empty(size, dim))  # filled by `reset`, or from a file
        self.register_buffer("moments", torch.empty(size))
        self._read: list[tuple[Tensor, Tensor, Tensor]] = []  # the rows, vectors and moments of this step

    def reset(self, spread: float) -> None:
        self.weight.normal_(std=spread)
        self.moments.zero_()

    def grow(self, origins: Tensor) -> None:
        """Add a copy of each of these rows, with the moment of a typical row so that its first steps are mild."""
        self.weight = torch.cat((self.weight, self.weight[origins]))
        self.moments = torch.cat((self.moments, self.moments.median().expand(len(origins))))

    def begin(self, pace: Pace) -> None:
        """Call before training."""
        self._pace = pace
        self._marks = np.full(len(self.weight), -1, np.int32)
        self._current = torch.full_like(self.moments, pace.steps, dtype=torch.int32)  # the step each row is at

    def forward(self, ids: Ids) -> tuple[Tensor, Tensor]:
        """Some rows of the table, and each id's place among them."""
        if not self.training:
            return self.weight, torch.from_numpy(ids).to(self.weight.device)
        distinct, places = (torch.from_numpy(part).to(self.weight.device) for part in _compact(ids, self._marks))
        vectors, moments = self._caught_up(distinct)
        self._read.append((distinct, vectors.requires_grad_(), moments))
        return vectors, places

    @torch.no_grad()
    def step(self) -> None:
        """Call after the backward pass, once the pace's clock has advanced."""
        if len(self._read) > 1:
            raise RuntimeError("a network may call each Embedding once in a forward pass")
        for rows, vectors, moments in self._read:
            gradient = torch.zeros_like(vectors) if vectors.grad is None else vectors.grad
            gradient.add_(vectors, alpha=self._pace.l2)
            moments.lerp_(gradient.square().mean(dim=1), 1 - _BETA)
            vectors.addcmul_(gradient, self._rates(moments)[:, None], value=-1)
            self._write(rows, vectors, moments)
        self._read.clear()

    def gradients(self) -> list[tuple[Tensor, Tensor]]:
        """The rows that this step has read, and their gradients."""
        return [(rows, vectors.grad) for rows, vectors, _ in self._read if vectors.grad is not None]

    def adopt(self, rows: Tensor, gradient: Tensor) -> None:
        """Make this step's gradient that of these distinct rows."""
        vectors, moments = self._caught_up(rows)
        vectors.grad = gradient
        self._read = [(rows, vectors, moments)]

    @torch.no_grad()
    def settle(self) -> None:
        """Bring every row up to date."""
        for rows in torch.arange(len(self.weight), device=self.weight.device).split(_ROWS_AT_ONCE):
            self._write(rows, *self._caught_up(rows))

    def _rates(self, moments: Tensor) -> Tensor:
        unbiased = moments / (1 - _BETA ** max(self._pace.steps, 1))
        return self._pace.rate / unbiased.sqrt_().add_(_EPSILON)

    def _caught_up(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        """Copies of these rows and of their moments, after the steps that they sat out."""
        vectors = self.weight.index_select(0, rows)
        moments = self.moments.index_select(0, rows)
        idle = (self._pace.steps - self._current.index_select(0, rows)).float()
        fade = torch.exp(idle * (math.log(_BETA) / 2))
        moments *= fade  # half of it before the shrinking, and half after
        log_shrink = self._rates(moments) * idle * -self._pace.l2
        vectors *= log_shrink.clamp_(min=_LEAST_LOG_SHRINK).exp_()[:, None]
        return nn.functional.hardshrink(vectors, _LEAST_WEIGHT), (moments * fade).clamp_(min=_LEAST_MOMENT)

    def _write(self, rows: Tensor, vectors: Tensor, moments: Tensor) -> None:
        self.weight.index_copy_(0, rows, vectors)
        self.moments.index_copy_(0, rows, moments)
        self._current.index_fill_(0, rows, self._pace.steps)


@kernel
def _compact(ids: Ids, marks: Ids) -> tuple[Indices, Indices]:
    """The distinct ids, and each id's place among them. `marks` is scratch, and stays all -1."""
    distinct = np.empty(len(ids), np.int64)
    places = np.empty(len(ids), np.int64)
    count = 0
    for index, id in enumerate(ids):
        if marks[id] < 0:
            marks[id] = count
            distinct[count] = id
            count += 1
        places[index] = marks[id]
    for id in distinct[:count]:
        marks[id] = -1
    return distinct[:count], places
