"""Scoring with a CompiledForest. No branch depends on the way that a row goes at a split."""

from typing import Any

import numpy as np

from adcast.core.arrays import Array, Floats, Ids, Indices
from adcast.core.compute.kernel import inlined, kernel
from adcast.core.compute.simd import LINE_BYTES, keep_alive, prefetch
from adcast.core.shared_columns import varying
from adcast.models.trees.lanes import LANES, add_to, choose

# The parts of a split. It has two children, each zero for a leaf, and two leaves' values, each zero for a split.
KEY, MASK, LIMIT, ROOT, CHILDREN, VALUES = 0, 1, 2, 3, 4, 6
SPLIT_WIDTH = 8

MAGNITUDE = 0x7FFFFFFF  # of a float's bits
_INFINITY = 0x7F800000  # any larger magnitude is NaN
_LINE_INTS = LINE_BYTES // 4
_BLOCK_ROWS = 128  # the keys and results of so many stay in the nearest caches
_BLOCK_BYTES = 4 * _BLOCK_ROWS
_NEEDLESS, _INNER, _TOP = range(3)  # what a split is in a pruned tree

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
def _pruned(keys: Ids, varies: Array, parts: Ids, roots: Ids) -> tuple[Array, Ids, Ids]:
    """The trees without the splits on keys that all rows share, as those of the context are in ranking.

    Return each split's role, and where each link now leads: to a split, or else to a leaf's value. Split s has the
    links 2s and 2s + 1, and after those comes one into each tree.
    """
    count = len(parts) // SPLIT_WIDTH
    roles = np.zeros(count, np.uint8)
    children, values = np.empty(2 * count + len(roots), np.int32), np.empty(2 * count + len(roots), np.int32)
    waiting = np.empty(count + 2, np.int32)  # links, level by level across all trees, as in `score_rows`
    for tree, root in enumerate(roots):
        waiting[tree], children[2 * count + tree] = 2 * count + tree, root
    place, end, splits_at = 0, len(roots), np.int64(parts.ctypes.data)
    while place < end:
        link = unsigned(waiting[unsigned(place)])
        place += 1
        split = unsigned(children[link])
        at = split * SPLIT_WIDTH
        is_kept = varies[unsigned(parts[at + KEY])]
        roles[split] = is_kept * (_TOP if link >= 2 * count else _INNER)
        values[link] = 0
        # The first row's side takes the place of a split that goes. The other side counts only if it stays.
        side = np.int64(_side(keys, 0, parts, at))
        taken, other = unsigned(2 * split + side if is_kept else link), unsigned(2 * split + 1 - side)
        for own, own_side, is_open in ((taken, side, True), (other, 1 - side, is_kept)):
            child = parts[unsigned(at + own_side + CHILDREN)]
            children[own], values[own] = child, parts[unsigned(at + own_side + VALUES)]
            prefetch(splits_at + 4 * SPLIT_WIDTH * child)  # its turn comes a level later
            waiting[unsigned(end)] = own
            end += is_open & (child != 0)
    return roles, children, values


@inlined
def _last_first(roles: Array) -> Ids:
    """The splits that are needed, so that each comes after its children."""
    order, count = np.empty(len(roles), np.int32), 0
    for split in range(len(roles) - 1, -1, -1):
        order[unsigned(count)] = split
        count += roles[unsigned(split)] != _NEEDLESS
    return order[:count]


@inlined
def _blocks(count: int) -> Ids:
    """Zeros for so many blocks, end to end, from the start of a cache line."""
    room = np.zeros(count * _BLOCK_ROWS + _LINE_INTS, np.int32)
    return room[-np.int64(room.ctypes.data) % LINE_BYTES // 4 :]


@kernel
def score_blocks(keys: Ids, splits: Ids, roots: Ids, base: float) -> Floats:
    """A block of rows goes up each tree together: a split gives each row the result of one of its two children.

    Results lie in a slot for each split of the tree. The root is no one's child, so its slot stands in for leaves, and
    holds zeros. The top split's result goes to a slot after all the others.
    """
    rows, key_count = keys.shape
    parts = splits.reshape(-1)
    varies = varying(keys)
    roles, children, values = _pruned(keys, varies, parts, roots)
    order = _last_first(roles)
    largest, start = 0, base
    for tree in range(len(roots)):
        largest = max(largest, (roots[tree + 1] if tree + 1 < len(roots) else len(splits)) - roots[tree])
        start += values.view(np.float32)[2 * len(splits) + tree]  # if all rows end in one leaf
    block, slots = _blocks(key_count), _blocks(largest + 1)
    block_at, slots_at = np.int64(block.ctypes.data), np.int64(slots.ctypes.data)
    totals = np.empty(_BLOCK_ROWS, np.float64)
    scores = np.empty(rows, np.float32)
    for first in range(0, rows, _BLOCK_ROWS):
        count = min(_BLOCK_ROWS, rows - first)
        totals[:] = start
        for key in range(key_count):
            for lane in range(count if varies[key] else 0):
                block[unsigned(key * _BLOCK_ROWS + lane)] = keys[unsigned(first + lane), key]
        for split in order:
            at, link = unsigned(split) * SPLIT_WIDTH, unsigned(2 * split)
            root, mask, limit = parts[at + ROOT], parts[at + MASK], parts[at + LIMIT]
            is_top = roles[unsigned(split)] == _TOP
            out = slots_at + (largest if is_top else split - root) * _BLOCK_BYTES
            own = block_at + parts[at + KEY] * _BLOCK_BYTES
            left = slots_at + max(children[link] - root, 0) * _BLOCK_BYTES
            right = slots_at + max(children[link + 1] - root, 0) * _BLOCK_BYTES
            left_value, right_value = values[link], values[link + 1]
            for byte in range(0, 4 * count, 4 * LANES):
                choose(out + byte, own + byte, left + byte, right + byte, mask, limit, left_value, right_value)
            for byte in range(0, 4 * count if is_top else 0, 4 * LANES):
                add_to(np.int64(totals.ctypes.data) + 2 * byte, out + byte)
        for lane in range(count):
            scores[first + lane] = totals[lane]
    keep_alive(block)
    keep_alive(slots)
    return scores
