"""What the kernels share: a row as a list of terms, the linear part, and the slope of the loss.

A term is an id and its value x. With r = 1 / sum(x^2), a score is

    bias + sqrt(r) sum(w x) + r (the model's interactions)

Each id has one AdaGrad accumulator, of its squared linear gradient, which paces its factors too.

That does not bound the factors' step, whose effect grows with the factors that they meet. A long list meets many,
a heavy row multiplies the step, and the slope of a squared error has no limit. A step can then carry the score
further past its label than it was short of it, and the next further still. So in such rows it is shortened.
"""

from typing import NamedTuple

import numpy as np

from adcast.core.arrays import Array, Floats, Ids, Indices
from adcast.core.compute.kernel import inlined
from adcast.core.compute.simd import LINE_BYTES, prefetch
from adcast.core.rows import Batch

F = np.float32
_ROWS_AHEAD = 6  # for a row to arrive from memory while those between are learned
_MOST_OF_THE_WAY = 0.25  # to the label, for one step of the factors, to first order; the second order adds to it
_STEEPEST_SIGMOID = 0.25
_HEAVY = 2.0  # a row's weight, where the usual is one
_UNLABELLED = np.empty(0, np.float32)


class Terms(NamedTuple):
    """A Batch as kernels take it."""

    ids: Ids
    bag_ids: Ids
    bag_weights: Floats
    bag_offsets: Indices
    bag_count: int
    label: Floats
    weight: Floats

    @classmethod
    def of(cls, batch: Batch) -> "Terms":
        bags = batch.bags
        label = _UNLABELLED if batch.label is None else batch.label
        weight = _UNLABELLED if batch.weight is None else batch.weight
        return cls(batch.ids, bags.values, bags.weights, bags.offsets, bags.width, label, weight)


class Step(NamedTuple):
    """How to learn. A rate of zero only scores."""

    rate: float = 0.0
    factor_rate: float = 0.0
    l2: float = 0.0
    l1: float = 0.0
    binary: bool = True
    normalize: bool = True
    hot: int = 0  # ids below this are read from the thread's own copy,
    shift: int = 0  # which lies this much further on


@inlined
def row_of(id: int, step: Step) -> int:
    return id + step.shift * (id < step.hot)


@inlined
def bag_span(terms: Terms, row: int) -> tuple[int, int]:
    return terms.bag_offsets[row * terms.bag_count], terms.bag_offsets[(row + 1) * terms.bag_count]


@inlined
def buffers(terms: Terms, order: Indices) -> tuple[Ids, Floats]:
    """Room for the ids and values of the longest row."""
    longest = 0
    for row in order if terms.bag_count else order[:0]:
        start, stop = bag_span(terms, row)
        longest = max(longest, stop - start)
    room = terms.ids.shape[1] + longest
    return np.empty(room, np.uint32), np.ones(room, np.float32)


@inlined
def shared_fields(terms: Terms, order: Indices, step: Step, width: int) -> Array:
    """Which of `width` fields have the same terms in all these rows, and weights that stay. Spare fields count."""
    shared = np.zeros(width, np.bool_)
    if step.rate or len(order) < 2:
        return shared
    singles = terms.ids.shape[1]
    for field in range(width):
        alike = True
        for place in range(1, len(order) if field < singles + terms.bag_count else 0):
            if field < singles:
                alike = terms.ids[order[place], field] == terms.ids[order[0], field]
            else:
                bag = field - singles
                alike = _same_bags(terms, order[place] * terms.bag_count + bag, order[0] * terms.bag_count + bag)
            if not alike:
                break
        shared[field] = alike
    return shared


@inlined
def _same_bags(terms: Terms, cell: int, other: int) -> bool:
    start, other_start = terms.bag_offsets[cell], terms.bag_offsets[other]
    length = terms.bag_offsets[cell + 1] - start
    same = length == terms.bag_offsets[other + 1] - other_start
    for step in range(length if same else 0):
        one, another = np.uint64(start + step), np.uint64(other_start + step)
        same &= (terms.bag_ids[one] == terms.bag_ids[another]) & (terms.bag_weights[one] == terms.bag_weights[another])
    return same


@inlined
def gather(terms: Terms, row: int, ids: Ids, xs: Floats, step: Step) -> tuple[int, F]:
    """Copy a row's terms into the buffers. Return their number, and sqrt(r)."""
    count = terms.ids.shape[1]
    for field in range(count):
        ids[field] = terms.ids[row, field]
    squares = float(count)
    start, stop = bag_span(terms, row)
    for place in range(start, stop):
        ids[count], xs[count] = terms.bag_ids[place], terms.bag_weights[place]
        squares += float(xs[count]) ** 2
        count += 1
    for term in range(count if step.hot else 0):
        ids[term] = row_of(ids[term], step)
    return count, F(1 / np.sqrt(squares) if step.normalize and squares else 1)


@inlined
def prefetch_row(terms: Terms, order: Indices, place: int) -> None:
    """Shuffled rows lie far apart, so ask for a later one now."""
    if place + _ROWS_AHEAD < len(order):
        row, size = order[place + _ROWS_AHEAD], 4 * terms.ids.shape[1]
        for offset in range(0, size + LINE_BYTES, LINE_BYTES):
            prefetch(terms.ids.ctypes.data + row * size + offset)
        prefetch(terms.label.ctypes.data + 4 * row)
        prefetch(terms.weight.ctypes.data + 4 * row)


@inlined
def linear_sum(weights: Floats, ids: Ids, xs: Floats, count: int) -> F:
    total = F(0)
    for term in range(count):
        total += weights[ids[term]] * xs[term]
    return total


@inlined
def slope_of(score: F, terms: Terms, row: int, binary: bool) -> F:
    """d loss / d score, times the row's weight."""
    if binary:
        return (F(1) / (F(1) + np.exp(-score)) - terms.label[row]) * terms.weight[row]
    return (score - terms.label[row]) * terms.weight[row]  # never capped: in revenue, the outliers are the mean


@inlined
def may_overshoot(terms: Terms, row: int, count: int, step: Step) -> bool:
    """Whether the row, which has `count` terms, is worth the cost of `share_of_step`."""
    has_a_list = count > terms.ids.shape[1] + 2 * terms.bag_count  # a number is spread over two ids at most
    return has_a_list or not step.binary or terms.weight[row] > _HEAVY


@inlined
def share_of_step(reach: F, terms: Terms, row: int, step: Step) -> F:
    """How much of their step the factors take. `reach` is the sum over ids of pace x |d score / d factors|^2.

    It does not depend on the label, so that large amounts keep their share of the mean.
    """
    way = F(step.factor_rate) * reach * terms.weight[row] * F(_STEEPEST_SIGMOID if step.binary else 1)
    return F(_MOST_OF_THE_WAY) / max(way, F(_MOST_OF_THE_WAY))


@inlined
def linear_step(weights: Floats, squares: Floats, id: int, gradient: F, step: Step) -> F:
    """One AdaGrad step. Return the id's pace, 1 / sqrt(G)."""
    squares[id] += gradient * gradient
    pace = F(1) / np.sqrt(squares[id])
    weights[id] -= F(step.rate) * pace * (gradient + F(step.l2) * weights[id])
    return pace
