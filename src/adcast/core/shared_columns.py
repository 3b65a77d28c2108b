"""The columns in which all rows are alike, as a context's are in ranking. Kernels work out their part once."""

import numpy as np

from adcast.core.arrays import Array, Indices, Keys
from adcast.core.compute.kernel import inlined, kernel
from adcast.core.keys import mix

CACHED_ROWS = 128  # their keys stay in the processor's cache from one loop to the next


@inlined
def varying(matrix: Array) -> Array:
    """For each column of whole numbers, whether the rows differ in it."""
    differences = np.zeros(matrix.shape[1], matrix.dtype)
    for row in range(1, len(matrix)):
        for column in range(len(differences)):
            differences[column] |= matrix[row, column] ^ matrix[0, column]
    return differences != 0


@kernel
def combine_once(keys: Keys, groups: Indices, salts: Keys) -> tuple[Keys, Indices, Indices]:
    """As `keys.combine`, but group by group, and a group whose columns do not vary gets one key for all rows.

    A row's key is at `starts[group] + row * steps[group]`. Return the keys, `starts` and `steps`.
    """
    varies = varying(keys)
    combined = np.empty(len(keys) * len(groups), np.uint64)
    starts, steps = np.empty(len(groups), np.int64), np.zeros(len(groups), np.int64)
    end = 0
    for group in range(len(groups)):
        for member in range(groups.shape[1]):
            steps[group] |= groups[group, member] >= 0 and varies[groups[group, member]]
        count = len(keys) if steps[group] else min(len(keys), 1)
        for row in range(count):
            combined[np.uint64(end + row)] = salts[group]
        for member in range(groups.shape[1]):
            column = groups[group, member]
            for row in range(count if column >= 0 else 0):
                combined[np.uint64(end + row)] = mix(combined[np.uint64(end + row)], keys[row, np.uint64(column)])
        starts[group], end = end, end + count
    return combined[:end], starts, steps
