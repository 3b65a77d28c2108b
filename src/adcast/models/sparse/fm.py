"""The factorisation machine: a pair of ids weighs the inner product of their vectors, so even unseen pairs have one.

    score = bias + sqrt(r) sum_i w_i x_i + r sum_{i<j} <v_i, v_j> x_i x_j,  where r = 1 / sum_i x_i^2

The pairs cost one pass over the row, as (|sum_i x_i v_i|^2 - sum_i |x_i v_i|^2) / 2.

Shapes: `weights` is (ids,), and `factors` is (ids, dim), with dim padded to whole SIMD vectors.
Source: Rendle, 2010, "Factorization Machines".
"""

from dataclasses import dataclass

import numpy as np
from pydantic import Field

from adcast.core.arrays import Floats, Ids, Indices
from adcast.core.compute.kernel import inlined, kernel
from adcast.core.compute.simd import LANES, keep_alive, load, prefetch, splat, store, total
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
    slope_of,
)

_VECTOR_BYTES = 4 * LANES  # of float32


@saved("fm.options")
class FMOptions(FactorOptions):
    dim: int = Field(16, ge=1, le=1024)
    learning_rate: float = Field(0.25, gt=0)
    factor_rate: float = Field(0.8, gt=0)


@saved("fm")
@dataclass
class FM(FactorModel):
    options_type = FMOptions

    def used_lanes(self, fields: int) -> Floats:
        dim = self.options.dim
        return (np.arange(dim + -dim % LANES) < dim).astype(np.float32)

    def embeddings(self) -> Floats:
        return self.factors[:, : self.options.dim]

    def run(self, terms: Terms, order: Indices, step: Step) -> Floats:
        return _run(terms, order, step, self.bias, self.weights, self.squares, self.factors)


@inlined
def _reach(factors: Floats, squares: Floats, sums: Floats, ids: Ids, xs: Floats, count: int, scale: F) -> F:
    """As `share_of_step` takes it. A term's factors meet the sum of all the others'."""
    reach = F(0)
    for term in range(count):
        x, met = scale * xs[term], F(0)
        for lane in range(len(sums)):
            met += (sums[lane] - x * factors[ids[term], lane]) ** 2
        reach += x * x * met / np.sqrt(squares[ids[term]])
    return reach


@kernel
def _run(
    terms: Terms, order: Indices, step: Step, bias: float, weights: Floats, squares: Floats, factors: Floats
) -> Floats:
    scores = np.empty(len(order), np.float32)
    sums = np.empty(factors.shape[1], np.float32)  # sum x v, which the update reads again
    ids, xs = buffers(terms, order)
    rates = np.empty_like(xs)
    table = np.int64(factors.ctypes.data)
    block_bytes = factors.strides[0]
    sums_address = np.int64(sums.ctypes.data)
    for place, row in enumerate(order):
        prefetch_row(terms, order, place)
        for field in range(terms.ids.shape[1]):
            prefetch(table + block_bytes * row_of(terms.ids[order[min(place + 1, len(order) - 1)], field], step))
        count, scale = gather(terms, row, ids, xs, step)
        pairs = splat(F(0))
        for offset in range(0, block_bytes, _VECTOR_BYTES):
            vectors = own = splat(F(0))
            for term in range(count):
                vector = load(table + block_bytes * ids[term] + offset) * splat(scale * xs[term])
                vectors = vectors + vector
                own = own + vector * vector
            store(sums_address + offset, vectors)
            pairs = pairs + vectors * vectors - own
        scores[place] = F(bias) + scale * linear_sum(weights, ids, xs, count) + total(pairs) / F(2)
        if not step.rate:
            continue
        slope = scale * slope_of(scores[place], terms, row, step.binary)
        factor_rate = F(step.factor_rate)
        if may_overshoot(terms, row, count, step):
            factor_rate *= share_of_step(_reach(factors, squares, sums, ids, xs, count, scale), terms, row, step)
        for term in range(count):
            rates[term] = factor_rate * linear_step(weights, squares, ids[term], slope * xs[term], step)
        for offset in range(0, block_bytes, _VECTOR_BYTES):
            vectors = load(sums_address + offset)
            for term in range(count):
                address = table + block_bytes * ids[term] + offset
                pull = rates[term] * slope * xs[term]
                kept = F(1) - rates[term] * F(step.l2) + pull * scale * xs[term]
                store(address, load(address) * splat(kept) - vectors * splat(pull))
    keep_alive(sums)
    return scores
