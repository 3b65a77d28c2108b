"""The columns that are weighed, in groups, with how far each one's weight is expected to stray from zero."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse import csr_array

from adcast.core.arrays import Doubles, Floats, Indices
from adcast.core.rows import Space
from adcast.models.additive.terms import Basis, SparseColumns, Tastes

# The usual standard deviations of weights, in log-odds. Training then scales each group's by the evidence.
_CATEGORY, _LISTED, _MISSING = 0.2, 0.7, 0.4
_WHOLE_NUMBER = 0.1  # as a category, beside its curve
_LINES, _WAVES = 0.5, 0.5  # shared among all the numbers, since more columns do not mean more signal
# A list's strongest tastes are the likeliest to matter, so the spread falls as a power of a taste's place.
_FIRST_TASTE, _TASTES_ALIKE, _TASTE_DECAY = 3.4, 4, 0.75


@dataclass(frozen=True)
class Design:
    """The sparse columns come first, and then the dense."""

    sparse: csr_array
    dense: Floats
    groups: Indices  # of each column
    spreads: Doubles  # the usual standard deviation of each column's weight
    starts: Indices  # of each block of dense columns

    def times(self, weights: Doubles) -> Doubles:
        of_sparse, of_dense = np.split(weights.astype(np.float32), [self.sparse.shape[1]])
        return (self.sparse @ of_sparse + self.dense @ of_dense).astype(np.float64)

    def sums(self, of_rows: Doubles) -> Doubles:
        """Each column's sum, with these weights on its rows."""
        narrow = of_rows.astype(np.float32)
        return np.concatenate((narrow @ self.sparse, narrow @ self.dense), dtype=np.float64)

    def squared(self) -> "Design":
        return replace(self, sparse=self.sparse.power(2), dense=self.dense**2)


def design_of(values: SparseColumns, tastes: list[Tastes], bases: list[Basis], numbers: Floats, space: Space) -> Design:
    """Its dense blocks are: whether each number is missing, each number's shapes, and each list's tastes."""
    blocks = [np.isnan(numbers).astype(np.float32)]
    terms = [("missing", _MISSING)] * len(bases)  # the group and the spread of each dense column
    for place, (basis, column) in enumerate(zip(bases, numbers.T, strict=True)):
        blocks.append(basis.at(column))
        terms.append(("lines", _LINES / np.sqrt(len(bases))))
        terms += [(f"waves {place}", _WAVES / np.sqrt(len(bases)))] * (basis.shapes.shape[1] - 1)
    for place, own in enumerate(tastes):
        blocks.append(own.places)
        decay = (1 + np.arange(len(own.centre)) / _TASTES_ALIKE) ** -_TASTE_DECAY
        terms += [(f"tastes {place}", spread) for spread in _FIRST_TASTE * decay]

    groups = np.unique([group for group, _ in terms], return_inverse=True)[1] + values.fields.max(initial=-1) + 1
    of_values = np.where(values.fields < values.categories, _CATEGORY, _LISTED)
    also_numbers = [place for place, name in enumerate(space.id_fields) if name in space.value_names]
    of_values[np.isin(values.fields, also_numbers)] = _WHOLE_NUMBER
    starts = np.cumsum([len(values.ids), *(block.shape[1] for block in blocks[:-1])])
    spreads = np.append(of_values, [spread for _, spread in terms])
    return Design(values.matrix, np.hstack(blocks), np.append(values.fields, groups), spreads, starts)
