"""The field-aware factorisation machine: interactions = sum over pairs of x_a x_b <v[a, f_b], v[b, f_a]>.

An id's factors are one block of shape (dim / 4, fields, 4), so a vector holds its factors toward two
fields. The blocks of a row's fields form a matrix, and its interactions are half the matrix's inner
product with its own transpose, taken in tiles of two fields by two. A field with one id is read and
updated in place. A list is first summed into a scratch block, so its cost is linear in its length.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from pydantic import Field

from adcast.core.arrays import Floats, Ids, Indices
from adcast.core.compute.kernel import inlined, kernel
from adcast.core.compute.simd import (
    LINE_BYTES,
    high_halves,
    keep_alive,
    load,
    low_halves,
    prefetch,
    splat,
    store,
    total,
)
from adcast.core.saved import saved
from adcast.models.sparse.factors import FactorModel, FactorOptions
from adcast.models.sparse.terms import (
    F,
    Step,
    Terms,
    buffers,
    gather,
    linear_step,
    linear_sum,
    prefetch_row,
    row_of,
    slope_of,
)

_FIELD_BYTES, _VECTOR_BYTES = 16, 32


@saved("ffm.options")
class FFMOptions(FactorOptions):
    learning_rate: float = Field(0.2, gt=0)
    factor_rate: float = Field(12.0, gt=0)  # each of its factors meets one other field, where FM's meet all


@saved("ffm")
@dataclass
class FFM(FactorModel):
    options_type = FFMOptions

    def used_lanes(self, fields: int) -> Floats:
        dim = self.options.dim
        lanes = np.arange(dim + -dim % 4).reshape(-1, 1, 4) < dim
        return (lanes & (np.arange(fields + fields % 2) < fields)[:, None]).astype(np.float32)

    def embeddings(self) -> Floats:
        return self.factors.mean(axis=2).reshape(len(self.factors), -1)[:, : self.options.dim]

    def run(self, terms: Terms, order: Indices, step: Step) -> Floats:
        return _run(terms, order, step, self.bias, self.weights, self.squares, self.factors)


@inlined
def _tile(blocks: Indices, a: int, b: int, plane: int) -> tuple[int, int, int, int]:
    """Where fields a and a + 1 keep their factors toward b and b + 1, and the reverse."""
    ahead, behind = plane + _FIELD_BYTES * b, plane + _FIELD_BYTES * a
    return blocks[a] + ahead, blocks[a + 1] + ahead, blocks[b] + behind, blocks[b + 1] + behind


@inlined
def _interactions(blocks: Indices, upcoming: Indices, size: int) -> F:
    """The sum over pairs of different fields. Meanwhile, it fetches the next row's blocks."""
    zero = splat(F(0))
    first = second = zero
    for plane in range(0, size, _FIELD_BYTES * len(blocks)):
        for a in range(0, len(blocks), 2):
            for offset in range(plane, plane + _FIELD_BYTES * len(blocks), LINE_BYTES):
                prefetch(upcoming[a] + offset)
                prefetch(upcoming[a + 1] + offset)
            a0, a1, _, _ = _tile(blocks, a, a, plane)
            first = first + high_halves(load(a0), zero) * low_halves(load(a1), zero)
            for b in range(a + 2, len(blocks), 2):
                a0, a1, b0, b1 = _tile(blocks, a, b, plane)
                first = first + load(a0) * low_halves(load(b0), load(b1))
                second = second + load(a1) * high_halves(load(b0), load(b1))
    return total(first + second)


@inlined
def _blend(blocks: Indices, kept: Floats, pulls: Floats, size: int) -> None:
    """Make each field's block kept x itself + pull x the other fields' factors toward it."""
    zero = splat(F(0))
    for plane in range(0, size, _FIELD_BYTES * len(blocks)):
        for a in range(0, len(blocks), 2):
            kept0, kept1, pull0, pull1 = (splat(kept[a]), splat(kept[a + 1]), splat(pulls[a]), splat(pulls[a + 1]))
            a0, a1, _, _ = _tile(blocks, a, a, plane)
            upper0, upper1 = load(a0), load(a1)
            store(a0, kept0 * upper0 + pull0 * low_halves(zero, upper1))
            store(a1, kept1 * upper1 + pull1 * high_halves(upper0, zero))
            for b in range(a + 2, len(blocks), 2):
                a0, a1, b0, b1 = _tile(blocks, a, b, plane)
                upper0, upper1, lower0, lower1 = load(a0), load(a1), load(b0), load(b1)
                store(a0, kept0 * upper0 + pull0 * low_halves(lower0, lower1))
                store(a1, kept1 * upper1 + pull1 * high_halves(lower0, lower1))
                store(b0, splat(kept[b]) * lower0 + splat(pulls[b]) * low_halves(upper0, upper1))
                store(b1, splat(kept[b + 1]) * lower1 + splat(pulls[b + 1]) * high_halves(upper0, upper1))


@inlined
def _mix_into(target: int, kept: F, source: int, share: F, size: int) -> None:
    for offset in range(0, size, _VECTOR_BYTES):
        store(target + offset, splat(kept) * load(target + offset) + splat(share) * load(source + offset))


@inlined
def _pool(factors: Any, ids: Ids, xs: Floats, span: Any, scale: F, field: int, pooled: Any, own: Any) -> F:
    """Sum a list's blocks into `pooled`. Return the sum over pairs within the list, unscaled by r."""
    size, alone = factors.strides[0], F(0)
    pooled[field] = 0
    for term in span:
        source = np.int64(factors.ctypes.data) + size * ids[term]
        _mix_into(np.int64(pooled.ctypes.data) + size * field, F(1), source, xs[term], size)
        for plane in range(factors.shape[1]):
            for lane in range(4):
                alone += (scale * xs[term] * factors[ids[term], plane, field, lane]) ** 2
    together = F(0)
    for plane in range(factors.shape[1]):
        for lane in range(4):
            own[field, plane, lane] = pooled[field, plane, field, lane]
            together += (scale * own[field, plane, lane]) ** 2
    return (together - alone) / F(2)


@inlined
def _unpool(factors: Any, id: int, x: F, kept: F, pull: F, field: int, pooled: Any, own: Any) -> None:
    """Update one id of a list, once `pooled` holds the other fields' factors toward its field."""
    size = factors.strides[0]
    for plane in range(factors.shape[1]):
        for lane in range(4):
            pooled[field, plane, field, lane] = own[field, plane, lane] - x * factors[id, plane, field, lane]
    target = np.int64(factors.ctypes.data) + size * id
    _mix_into(target, kept, np.int64(pooled.ctypes.data) + size * field, pull, size)


@kernel
def _run(
    terms: Terms, order: Indices, step: Step, bias: float, weights: Floats, squares: Floats, factors: Any
) -> Floats:
    _, planes, width, _ = factors.shape
    table, size, singles = np.int64(factors.ctypes.data), factors.strides[0], terms.ids.shape[1]
    scores = np.empty(len(order), np.float32)
    ids, xs = buffers(terms, order)
    pooled, own = np.empty((width, planes, width, 4), np.float32), np.empty((width, planes, 4), np.float32)
    pooled[width - 1] = 0  # an odd number of fields is padded with this one
    scratch = np.int64(pooled.ctypes.data) + size * np.arange(width)
    blocks, upcoming, starts = scratch.copy(), scratch.copy(), np.arange(singles + terms.bag_count + 1)
    kept, pulls = np.zeros(width, np.float32), np.zeros(width, np.float32)

    for place, row in enumerate(order):
        prefetch_row(terms, order, place)
        count, scale = gather(terms, row, ids, xs, step)
        score = F(bias) + scale * linear_sum(weights, ids, xs, count)
        for field in range(singles):
            blocks[field] = table + size * ids[field]
            upcoming[field] = table + size * row_of(terms.ids[order[min(place + 1, len(order) - 1)], field], step)
        for field in range(singles, len(starts) - 1):
            cell, first = row * terms.bag_count + field - singles, starts[field]
            starts[field + 1] = first + terms.bag_offsets[cell + 1] - terms.bag_offsets[cell]
            if starts[field + 1] == first + 1 and xs[first] == 1:
                blocks[field] = table + size * ids[first]
            else:
                blocks[field] = scratch[field]
                score += _pool(factors, ids, xs, range(first, starts[field + 1]), scale, field, pooled, own)
        scores[place] = score + scale * scale * _interactions(blocks, upcoming, size)
        if not step.rate:
            continue

        slope = scale * slope_of(scores[place], terms, row, step.binary)
        for field in range(len(starts) - 1):
            if blocks[field] == scratch[field]:
                kept[field], pulls[field] = 0, 1
            else:
                rate = F(step.factor_rate) * linear_step(weights, squares, ids[starts[field]], slope, step)
                kept[field], pulls[field] = F(1) - rate * F(step.l2), -rate * slope * scale
        _blend(blocks, kept, pulls, size)
        for field in range(singles, len(starts) - 1):
            if blocks[field] == scratch[field]:
                for term in range(starts[field], starts[field + 1]):
                    id, x = ids[term], xs[term]
                    rate = F(step.factor_rate) * linear_step(weights, squares, id, slope * x, step)
                    _unpool(factors, id, x, F(1) - rate * F(step.l2), -rate * slope * scale * x, field, pooled, own)
    keep_alive(pooled)
    return scores
