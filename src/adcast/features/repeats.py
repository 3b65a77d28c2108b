"""A matrix whose rows repeat, as it is saved."""

from dataclasses import dataclass

import numpy as np

from adcast.core.arrays import Array, Doubles
from adcast.core.key_table import KeyTable
from adcast.core.keys import composite
from adcast.core.saved import saved


@saved("repeats")
@dataclass(frozen=True)
class Repeats:
    distinct: Doubles
    places: Array  # of each row among those, in the narrowest type that holds them

    @classmethod
    def of(cls, matrix: Doubles) -> "Repeats":
        table = KeyTable()
        places = table.add(composite(np.ascontiguousarray(matrix).view(np.uint64)))
        distinct = np.empty((table.size, matrix.shape[1]))
        distinct[places] = matrix
        return cls(distinct, places.astype(np.min_scalar_type(table.size)))

    def unpacked(self) -> Doubles:
        return self.distinct.take(self.places, axis=0)
