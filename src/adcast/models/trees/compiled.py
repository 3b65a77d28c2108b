"""A Forest laid out for the kernels, in which every split is one test of whole numbers: key & mask > limit.

A row is first turned into keys. A number's key keeps its order, with a missing value put first, last or at zero, so a
column has a key for each of those ways that its splits use. A category's keys are words with a bit for each of its
column's sets, which says whether the code is in that set.
"""

from dataclasses import dataclass

import numpy as np

from adcast.core.arrays import Array, Floats, Ids, contiguous
from adcast.core.compute import threads
from adcast.core.compute.simd import LINE_BYTES
from adcast.core.errors import AdcastError
from adcast.core.rows import Batch
from adcast.models.trees import kernels
from adcast.models.trees.forest import Forest, Missing

_SCORING_ROWS = 1024  # for each thread at a time
_FEWEST_FOR_BLOCKS = 20  # fewer rows are quicker one by one
_SETS_IN_A_KEY = 31  # the sign bit stays clear
_MISSING_KEYS = np.array([-(2**31), 2**31 - 1, 0])  # for each of Missing


@dataclass(frozen=True)
class CompiledForest:
    splits: Ids  # (splits, kernels.SPLIT_WIDTH)
    roots: Ids
    numbers: Ids  # for each key of a number: its column, and its value where that is missing
    categories: Ids  # for each column with sets: the column, its keys, its codes, and where its table starts
    tables: Ids  # each (codes + 2, keys): a row for each code, then for any other code, then for a missing one
    key_count: int
    width: int  # of the columns that are read, tokens included
    absent: float
    base: float

    @classmethod
    def of(cls, forest: Forest) -> "CompiledForest":
        sizes = forest.sizes.astype(np.int64)
        starts = np.cumsum(sizes) - sizes
        trees = np.repeat(np.arange(len(sizes)), sizes)[:, None]
        children = forest.children.astype(np.int64)
        _check(forest, children + starts[trees], (starts + sizes)[trees])

        splits = _blank_splits(len(children))
        first_leaves = starts + np.arange(len(sizes))
        is_leaf = children < 0
        values = np.where(is_leaf, forest.leaves[first_leaves[trees] + np.where(is_leaf, ~children, 0)], 0)
        splits[:, kernels.CHILDREN : kernels.CHILDREN + 2] = np.where(is_leaf, 0, children + starts[trees])
        splits[:, kernels.VALUES : kernels.VALUES + 2] = values.view(np.int32)
        splits[:, kernels.ROOT] = starts[trees[:, 0]]
        numbers = _key_numbers(forest, splits)
        categories, tables = _key_categories(forest, splits, first_key=len(numbers))
        lone_leaves = forest.leaves[first_leaves[sizes == 0]]
        return cls(
            splits,
            starts[sizes > 0].astype(np.int32),
            numbers,
            categories,
            tables,
            key_count=int(splits[:, kernels.KEY].max(initial=-1)) + 1,
            width=int(forest.columns.max(initial=-1)) + 1,
            absent=np.nan if forest.absent_is_missing else 0.0,
            base=forest.base + float(lone_leaves.sum(dtype=np.float64)),
        )

    def __call__(self, batch: Batch) -> Floats:
        count = len(batch.values)
        if count > _SCORING_ROWS:
            starts = range(0, count, _SCORING_ROWS)
            parts = threads.each(lambda start: self(batch.take(slice(start, start + _SCORING_ROWS))), starts)
            return np.concatenate(parts)
        tokens = batch.tokens
        keys = kernels.keys_of(
            contiguous(batch.values),
            tokens.values,
            tokens.weights,
            tokens.offsets,
            self.numbers,
            self.categories,
            self.tables,
            self.key_count,
            self.width,
            self.absent,
        )
        score = kernels.score_rows if count < _FEWEST_FOR_BLOCKS else kernels.score_blocks
        return score(keys, self.splits, self.roots, self.base)


def _blank_splits(count: int) -> Ids:
    """Zeros that start a cache line, so that no split lies in two."""
    size = count * kernels.SPLIT_WIDTH
    room = np.zeros(size + LINE_BYTES // 4, np.int32)
    return room[-room.ctypes.data % LINE_BYTES // 4 :][:size].reshape(count, kernels.SPLIT_WIDTH)


def _check(forest: Forest, children: Array, ends: Array) -> None:
    """The kernels trust their indices. `children` and the `ends` of their trees are numbered across all trees."""
    parents, sides = np.nonzero(forest.children >= 0)
    later = children[parents, sides]
    are_trees = (later > parents).all() and (later < ends[parents, 0]).all() and (np.bincount(later) <= 1).all()
    if not are_trees or forest.columns.min(initial=0) < 0:
        raise AdcastError("the model is damaged: its splits do not form trees")


def _key_numbers(forest: Forest, splits: Ids) -> Ids:
    """Fill in the tests of the splits on thresholds, and return `numbers`."""
    own = forest.set_sizes == 0
    ways = forest.columns[own].astype(np.int64) * len(Missing) + forest.missing[own]
    distinct, keys = np.unique(ways, return_inverse=True)
    bits = forest.thresholds[own].view(np.int32)
    splits[own, kernels.KEY] = keys
    splits[own, kernels.MASK] = -1
    splits[own, kernels.LIMIT] = np.where(bits < 0, -(bits & kernels.MAGNITUDE), bits)
    columns, missing = np.divmod(distinct, len(Missing))
    return np.column_stack((columns, _MISSING_KEYS[missing])).astype(np.int32)


def _key_categories(forest: Forest, splits: Ids, first_key: int) -> tuple[Ids, Ids]:
    """Fill in the tests of the splits on sets, and return `categories` and `tables`."""
    has_set = forest.set_sizes > 0
    owners = np.repeat(np.arange(len(splits)), forest.set_sizes)  # the split of each code
    categories = []
    tables = [np.empty(0, np.int32)]
    for column in np.unique(forest.columns[has_set]):
        own = np.flatnonzero(has_set & (forest.columns == column))
        keys, bits = np.divmod(np.arange(len(own)), _SETS_IN_A_KEY)
        masks = (1 << bits).astype(np.int32)
        splits[own, kernels.KEY] = first_key + keys
        splits[own, kernels.MASK] = masks

        in_column = forest.columns[owners] == column
        codes = forest.codes[in_column].astype(np.int64)
        sets = np.searchsorted(own, owners[in_column])
        code_count, key_count = codes.max() + 1, keys[-1] + 1
        table = np.zeros((code_count + 2, key_count), np.int32)
        np.bitwise_or.at(table, (codes, keys[sets]), masks[sets])
        np.bitwise_or.at(table[-1], keys, np.where(forest.missing[own] == Missing.RIGHT, masks, 0))
        categories.append((column, key_count, code_count, sum(map(len, tables))))
        tables.append(table.ravel())
        first_key += key_count
    return np.array(categories, np.int32).reshape(-1, 4), np.concatenate(tables)
