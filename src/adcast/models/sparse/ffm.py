"""The field-aware factorisation machine: an id has a vector for each field, and meets another id with that field's.

    score = bias + sqrt(r) sum_i w_i x_i + r sum_{i<j} <v[i, field j], v[j, field i]> x_i x_j,  r = 1 / sum_i x_i^2

The blocks of factors of a row's fields form a matrix, and its interactions are half the matrix's inner product with
its own transpose, taken in tiles of two fields by two. A field with one id is read and updated in place. A list is
first summed into a scratch block, so its cost is linear in its length.

In ranking, all rows share the context's fields. Their lists are summed once, and so are the tiles that have only them.

Shapes: `weights` is (ids,). `factors` is (ids, dim / 4, fields, 4), so that a SIMD vector spans two fields.
Source: Juan, Zhuang, Chin and Lin, 2016, "Field-aware Factorization Machines for CTR Prediction".
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from pydantic import Field

from adcast.core.arrays import Array, Floats, Ids, Indices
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
    may_overshoot,
    prefetch_row,
    row_of,
    share_of_step,
    shared_fields,
    slope_of,
)

_FIELD_LANES = 4  # the factors toward one field that lie side by side
_FIELD_BYTES = 4 * _FIELD_LANES  # they are float32
_VECTOR_BYTES = 2 * _FIELD_BYTES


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
        padded_dim = dim + -dim % _FIELD_LANES
        is_factor = np.arange(padded_dim).reshape(-1, 1, _FIELD_LANES) < dim
        is_field = np.arange(fields + fields % 2) < fields
        return (is_factor & is_field[:, None]).astype(np.float32)

    def embeddings(self) -> Floats:
        return self.factors.mean(axis=2).reshape(len(self.factors), -1)[:, : self.options.dim]

    def run(self, terms: Terms, order: Indices, step: Step) -> Floats:
        return _run(terms, order, step, self.bias, self.weights, self.squares, self.factors)


@inlined
def _tile(blocks: Indices, a: Any, b: Any, plane: int) -> tuple[int, int, int, int]:
    """Where fields a and a + 1 keep their factors toward b and b + 1, and the reverse."""
    ahead, behind = plane + _FIELD_BYTES * b, plane + _FIELD_BYTES * a
    return blocks[a] + ahead, blocks[a + 1] + ahead, blocks[b] + behind, blocks[b + 1] + behind


@inlined
def _interactions(blocks: Indices, upcoming: Indices, block_bytes: int, evens: Indices, start: int, stop: int) -> F:
    """The sum over the tiles in which one of `evens[start:stop]` meets itself or a later one.

    `evens` has the first of each two fields. Meanwhile, it fetches the next row's blocks.
    """
    zero = splat(F(0))
    first = second = zero
    for plane in range(0, block_bytes, _FIELD_BYTES * len(blocks)):
        for place in range(start, stop):
            a = np.uint32(evens[np.uint32(place)])
            for offset in range(plane, plane + _FIELD_BYTES * len(blocks), LINE_BYTES):
                prefetch(upcoming[a] + offset)
                prefetch(upcoming[a + 1] + offset)
            a0, a1, _, _ = _tile(blocks, a, a, plane)
            first = first + high_halves(load(a0), zero) * low_halves(load(a1), zero)
            for later in range(place + 1, len(evens)):
                a0, a1, b0, b1 = _tile(blocks, a, np.uint32(evens[np.uint32(later)]), plane)
                first = first + load(a0) * low_halves(load(b0), load(b1))
                second = second + load(a1) * high_halves(load(b0), load(b1))
    return total(first + second)


@inlined
def _varying_first(shared: Array) -> tuple[Indices, int]:
    """The first of each two fields, with those last of which both are shared. And how many come before those."""
    evens, count = np.empty(len(shared) // 2, np.int64), 0
    for even in range(0, len(shared), 2):
        if shared[even] and shared[even + 1]:
            evens[len(evens) - 1 - (even // 2 - count)] = even
        else:
            evens[count] = even
            count += 1
    return evens, count


@inlined
def _blend(blocks: Indices, kept: Floats, pulls: Floats, block_bytes: int) -> None:
    """Make each field's block kept x itself + pull x the other fields' factors toward it."""
    zero = splat(F(0))
    for plane in range(0, block_bytes, _FIELD_BYTES * len(blocks)):
        for a in range(0, len(blocks), 2):
            kept0, kept1 = splat(kept[a]), splat(kept[a + 1])
            pull0, pull1 = splat(pulls[a]), splat(pulls[a + 1])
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
def _mix_into(target: np.int64, kept: F, source: np.int64, share: F, block_bytes: int) -> None:
    """Make the block at address `target` kept x itself + share x the block at `source`."""
    for offset in range(0, block_bytes, _VECTOR_BYTES):
        store(target + offset, splat(kept) * load(target + offset) + splat(share) * load(source + offset))


@inlined
def _pool(factors: Floats, ids: Ids, xs: Floats, span: range, scale: F, field: int, pooled: Floats, own: Floats) -> F:
    """Sum a list's blocks into `pooled`. Return the sum over pairs within the list, unscaled by r."""
    block_bytes = factors.strides[0]
    alone = F(0)
    pooled[field] = 0
    for term in span:
        source = np.int64(factors.ctypes.data) + block_bytes * ids[term]
        _mix_into(np.int64(pooled.ctypes.data) + block_bytes * field, F(1), source, xs[term], block_bytes)
        for plane in range(factors.shape[1]):
            for lane in range(_FIELD_LANES):
                alone += (scale * xs[term] * factors[ids[term], plane, field, lane]) ** 2
    together = F(0)
    for plane in range(factors.shape[1]):
        for lane in range(_FIELD_LANES):
            own[field, plane, lane] = pooled[field, plane, field, lane]
            together += (scale * own[field, plane, lane]) ** 2
    return (together - alone) / F(2)


@inlined
def _unpool(factors: Floats, id: int, x: F, kept: F, pull: F, field: int, pooled: Floats, own: Floats) -> None:
    """Update one id of a list, once `pooled` holds the other fields' factors toward its field."""
    block_bytes = factors.strides[0]
    for plane in range(factors.shape[1]):
        for lane in range(_FIELD_LANES):
            pooled[field, plane, field, lane] = own[field, plane, lane] - x * factors[id, plane, field, lane]
    target = np.int64(factors.ctypes.data) + block_bytes * id
    _mix_into(target, kept, np.int64(pooled.ctypes.data) + block_bytes * field, pull, block_bytes)


@inlined
def _reach(blocks: Indices, block_bytes: int, squares: Floats, ids: Ids, xs: Floats, starts: Indices, met: Floats) -> F:
    """As `share_of_step` takes it, unscaled by r. A term meets all blocks' factors toward its field.

    Its own are counted with them, which saves a pass and errs toward a shorter step. `met` is scratch.
    """
    zero = splat(F(0))
    for a in range(0, len(blocks), 2):
        lengths = zero
        for plane in range(0, block_bytes, _FIELD_BYTES * len(blocks)):
            for block in blocks:
                toward = load(block + plane + _FIELD_BYTES * a)
                lengths = lengths + toward * toward
        met[a], met[a + 1] = total(low_halves(lengths, zero)), total(high_halves(lengths, zero))
    reach = F(0)
    for field in range(len(starts) - 1):
        for term in range(starts[field], starts[field + 1]):
            reach += xs[term] ** 2 * met[field] / np.sqrt(squares[ids[term]])
    return reach


@kernel
def _run(
    terms: Terms, order: Indices, step: Step, bias: float, weights: Floats, squares: Floats, factors: Floats
) -> Floats:
    _, planes, width, _ = factors.shape
    table = np.int64(factors.ctypes.data)
    block_bytes = factors.strides[0]
    singles = terms.ids.shape[1]  # the fields with one id, which come before the lists
    scores = np.empty(len(order), np.float32)
    ids, xs = buffers(terms, order)
    pooled = np.empty((width, planes, width, _FIELD_LANES), np.float32)  # a scratch block for each field
    own = np.empty((width, planes, _FIELD_LANES), np.float32)  # each list's summed factors toward its own field
    pooled[width - 1] = 0  # an odd number of fields is padded with this one
    scratch = np.int64(pooled.ctypes.data) + block_bytes * np.arange(width)
    blocks = scratch.copy()  # the address of each field's block, in this row
    upcoming = scratch.copy()  # and in the next
    starts = np.arange(singles + terms.bag_count + 1)  # where each field's terms start in ids and xs
    kept, pulls = np.zeros(width, np.float32), np.zeros(width, np.float32)
    met = np.empty(width, np.float32)
    shared = shared_fields(terms, order, step, width)
    evens, varying = _varying_first(shared)
    of_context = F(0)  # the interactions among shared fields, unscaled by r

    for place, row in enumerate(order):
        if step.rate:  # rows that are only scored come in their own order
            prefetch_row(terms, order, place)
        count, scale = gather(terms, row, ids, xs, step)
        score = F(bias) + scale * linear_sum(weights, ids, xs, count)
        for field in range(singles):
            blocks[field] = table + block_bytes * ids[field]
            upcoming[field] = table + block_bytes * row_of(
                terms.ids[order[min(place + 1, len(order) - 1)], field], step
            )
        for field in range(singles, len(starts) - 1):
            cell = row * terms.bag_count + field - singles
            first = starts[field]
            starts[field + 1] = first + terms.bag_offsets[cell + 1] - terms.bag_offsets[cell]
            if starts[field + 1] == first + 1 and xs[first] == 1:
                blocks[field] = table + block_bytes * ids[first]
                continue
            blocks[field] = scratch[field]
            if not (place and shared[field]):
                span, own_scale = range(first, starts[field + 1]), F(1) if shared[field] else scale
                within = _pool(factors, ids, xs, span, own_scale, field, pooled, own)
                if shared[field]:
                    of_context += within
                else:
                    score += within
        if not place:
            of_context += _interactions(blocks, upcoming, block_bytes, evens, varying, len(evens))
        scores[place] = score + scale * scale * (
            of_context + _interactions(blocks, upcoming, block_bytes, evens, 0, varying)
        )
        if not step.rate:
            continue

        slope = scale * slope_of(scores[place], terms, row, step.binary)
        factor_rate = F(step.factor_rate)
        if may_overshoot(terms, row, count, step):
            reach = scale**4 * _reach(blocks, block_bytes, squares, ids, xs, starts, met)
            factor_rate *= share_of_step(reach, terms, row, step)
        for field in range(len(starts) - 1):
            if blocks[field] == scratch[field]:
                kept[field], pulls[field] = 0, 1
            else:
                rate = factor_rate * linear_step(weights, squares, ids[starts[field]], slope, step)
                kept[field] = F(1) - rate * F(step.l2)
                pulls[field] = -rate * slope * scale
        _blend(blocks, kept, pulls, block_bytes)
        for field in range(singles, len(starts) - 1):
            if blocks[field] == scratch[field]:
                for term in range(starts[field], starts[field + 1]):
                    id, x = ids[term], xs[term]
                    rate = factor_rate * linear_step(weights, squares, id, slope * x, step)
                    _unpool(factors, id, x, F(1) - rate * F(step.l2), -rate * slope * scale * x, field, pooled, own)
    keep_alive(pooled)
    return scores
