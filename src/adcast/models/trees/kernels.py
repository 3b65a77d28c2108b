"""Scoring with a CompiledForest. No branch depends on the way that a row goes at a split."""

from typing import Any

import numpy as np

from adcast.core.arrays import Floats, Ids, Indices
from adcast.core.compute.kernel import inlined, kernel
from adcast.core.compute.simd import LINE_BYTES, keep_alive
from adcast.models.trees.lanes import BLOCK_BYTES, BLOCK_ROWS, choose, drain

# The parts of a split. It has two children, each zero for a leaf, and two leaves' values, each zero for a split.
KEY, MASK, LIMIT, ROOT, CHILDREN, VALUES = 0, 1, 2, 3, 4, 6
SPLIT_WIDTH = 8

MAGNITUDE = 0x7FFFFFFF  # of a float's bits
_INFINITY = 0x7F800000  # any larger magnitude is NaN
_LINE_INTS = LINE_BYTES // 4

unsigned: Any = np.uint32  # Numba checks a signed index for counting from the end


@kernel
def keys_of(
    values: Floats,
    tokens: Ids,
    weights: Floats,
    offsets: Indices,
    numbers: Ids,
    categories: Ids,
    tables: Ids,
    key_count: int,
    width: int,
    absent: float,
) -> Ids:
    """(rows, key_count)"""
    rows, dense = values.shape
    keys = np.empty((rows, key_count), np.int32)
    cells = np.empty(max(width, dense), np.float32)
    bits = cells.view(np.int32)
    for row in range(rows):
        for column in range(dense):
            cells[column] = values[row, column]
        for column in range(dense, width):
            cells[column] = absent
        if len(tokens):
            for place in range(offsets[row], offsets[row + 1]):
                column = dense + tokens[place]
                if column < width:
                    cells[column] = weights[place] + (np.float32(0) if np.isnan(cells[column]) else cells[column])

        for key in range(len(numbers)):
            own = bits[unsigned(numbers[key, 0])]
            magnitude = own & MAGNITUDE
            ordered = -magnitude if own < 0 else magnitude
            if_missing = numbers[key, 1]
            keys[row, key] = if_missing if magnitude > _INFINITY else ordered

        first = len(numbers)
        for place in range(len(categories)):
            code = cells[categories[place, 0]]
            count, codes = categories[place, 1], categories[place, 2]
            entry = int(code) if 0 <= code < codes else codes + np.isnan(code)
            start = categories[place, 3] + entry * count
            for key in range(count):
                keys[row, unsigned(first + key)] = tables[unsigned(start + key)]
            first += count
    return keys


@inlined
def _side(keys: Ids, row: int, parts: Ids, at: int) -> bool:
    """Whether a row goes right, at the split whose parts start at `at`."""
    return keys[row, unsigned(parts[at + KEY])] & parts[at + MASK] > parts[at + LIMIT]


@kernel
def score_rows(keys: Ids, splits: Ids, roots: Ids, base: float) -> Floats:
    """Each row goes down all trees a level at a time, so that no step waits for the one before it."""
    parts = splits.reshape(-1)
    leaves = parts.view(np.float32)
    scores = np.empty(len(keys), np.float32)
    waiting = np.empty(len(roots), np.int32)
    for row in range(len(keys)):
        count = len(roots)
        for tree in range(count):
            waiting[tree] = roots[tree]
        total = base
        while count:
            for place in range(count):
                at = unsigned(waiting[place]) * SPLIT_WIDTH
                at += _side(keys, row, parts, at)
                total += leaves[at + VALUES]
                waiting[place] = parts[at + CHILDREN]
            kept = 0
            for place in range(count):
                child = waiting[place]
                waiting[unsigned(kept)] = child
                kept += child != 0
            count = kept
        scores[row] = total
    return scores


@inlined
def _reachable(keys: Ids, splits: Ids, roots: Ids) -> Ids:
    """The splits that some row may reach, last first. A key that all rows share, as in ranking, rules out a side."""
    varies = np.zeros(keys.shape[1], np.bool_)
    for row in range(len(keys)):
        for key in range(len(varies)):
            varies[key] |= keys[row, key] != keys[0, key]

    parts = splits.reshape(-1)
    reached = np.zeros(len(splits), np.bool_)
    for root in roots:
        reached[root] = True
    order = np.empty(len(splits), np.int32)
    first = len(splits)
    for split in range(len(splits)):
        at = unsigned(split) * SPLIT_WIDTH
        here = reached[split]
        order[unsigned(first - 1)] = split
        first -= here
        right = _side(keys, 0, parts, at)
        either = varies[unsigned(parts[at + KEY])]
        reached[unsigned(parts[at + CHILDREN])] = here & (either | (not right))
        reached[unsigned(parts[at + CHILDREN + 1])] = here & (either | right)
    return order[first:]


@inlined
def _blocks(count: int) -> Ids:
    """Zeros for so many blocks, end to end, from the start of a cache line."""
    room = np.zeros(count * BLOCK_ROWS + _LINE_INTS, np.int32)
    return room[-np.int64(room.ctypes.data) % LINE_BYTES // 4 :]


@kernel
def score_blocks(keys: Ids, splits: Ids, roots: Ids, base: float) -> Floats:
    """A block of rows goes up each tree together: a split gives each row the result of one of its two children.

    Results lie in a slot for each split of the tree. The root's slot is zero until the end, and stands in for leaves.
    """
    rows, key_count = keys.shape
    order = _reachable(keys, splits, roots)
    largest = 0
    for tree in range(len(roots)):
        largest = max(largest, (roots[tree + 1] if tree + 1 < len(roots) else len(splits)) - roots[tree])
    parts = splits.reshape(-1)
    block, slots = _blocks(key_count), _blocks(largest)
    block_at, slots_at = np.int64(block.ctypes.data), np.int64(slots.ctypes.data)
    totals = np.zeros(BLOCK_ROWS, np.float64)
    scores = np.empty(rows, np.float32)
    for first in range(0, rows, BLOCK_ROWS):
        count = min(BLOCK_ROWS, rows - first)
        for lane in range(count):
            totals[lane] = base
            for key in range(key_count):
                block[key * BLOCK_ROWS + lane] = keys[unsigned(first + lane), key]
        for split in order:
            at = unsigned(split) * SPLIT_WIDTH
            root = parts[at + ROOT]
            choose(
                slots_at + (split - root) * BLOCK_BYTES,
                block_at + parts[at + KEY] * BLOCK_BYTES,
                slots_at + max(parts[at + CHILDREN] - root, 0) * BLOCK_BYTES,
                slots_at + max(parts[at + CHILDREN + 1] - root, 0) * BLOCK_BYTES,
                parts[at + MASK],
                parts[at + LIMIT],
                parts[at + VALUES],
                parts[at + VALUES + 1],
            )
            if split == root:
                drain(np.int64(totals.ctypes.data), slots_at)
        for lane in range(count):
            scores[first + lane] = totals[lane]
    keep_alive(block)
    keep_alive(slots)
    return scores
