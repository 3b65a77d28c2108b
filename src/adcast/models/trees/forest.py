"""Trees in flat arrays, whichever library grew them. This is what a model file holds."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from adcast.core.arrays import Array, Floats
from adcast.core.saved import saved


class Missing(IntEnum):
    """Where a split sends a missing value. The numbers are part of the file format."""

    LEFT = 0
    RIGHT = 1
    AS_ZERO = 2


@saved("forest")
@dataclass(frozen=True)
class Forest:
    """A row's score is `base` plus a leaf of each tree. The trees' splits lie end to end, and so do their leaves.

    A split with a set sends the codes in it to the right. Any other sends values above its threshold there.
    """

    sizes: Array  # the splits of each tree, which has one leaf more
    columns: Array
    thresholds: Floats
    missing: Array  # of Missing
    children: Array  # (splits, 2), numbered within the tree: a later split, or ~leaf
    set_sizes: Array  # zero for a split on a threshold
    codes: Array  # the sets, end to end
    leaves: Floats
    base: float = 0.0
    absent_is_missing: bool = False  # a token that a row lacks; otherwise it is zero

    @classmethod
    def total(cls, parts: Sequence["Forest"], scale: float = 1.0) -> "Forest":
        """The forest that gives the parts' summed scores, times `scale`."""

        def joined(name: str) -> Array:
            return np.concatenate([getattr(part, name) for part in parts])

        whole_numbers = ("sizes", "columns", "missing", "children", "set_sizes", "codes")
        return cls(
            **{name: _narrowed(joined(name)) for name in whole_numbers},
            thresholds=joined("thresholds"),
            leaves=(joined("leaves").astype(np.float64) * scale).astype(np.float32),
            base=sum(part.base for part in parts) * scale,
            absent_is_missing=parts[0].absent_is_missing,
        )


def _narrowed(numbers: Array) -> Array:
    """In the smallest signed type that holds them."""
    return numbers.astype(np.min_scalar_type(min(int(numbers.min(initial=-1)), ~int(numbers.max(initial=0)))))
