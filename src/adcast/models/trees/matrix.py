"""A Batch as the matrix that tree libraries take."""

from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from adcast.core.arrays import Floats
from adcast.core.rows import Batch

if TYPE_CHECKING:
    import scipy.sparse

Matrix: TypeAlias = "Floats | scipy.sparse.csr_matrix"


def dense_matrix_of(batch: Batch, token_count: int) -> Floats:
    """As `matrix_of`, with zeros for absent tokens."""
    rows, width = batch.values.shape
    matrix = np.zeros((rows, width + token_count), np.float32)
    matrix[:, :width] = batch.values
    np.add.at(matrix, (batch.tokens.cells, width + batch.tokens.values), batch.tokens.weights)
    return matrix


def matrix_of(batch: Batch, token_count: int) -> Matrix:
    """The dense values, or with lists, a sparse matrix of those and then the tokens' weights."""
    if not token_count:
        return batch.values
    import scipy.sparse

    rows, width = batch.values.shape
    tokens = batch.tokens
    # Zeros are stored too, since some libraries take an absent entry for a missing one.
    columns = np.tile(np.arange(width, dtype=np.int32), rows)
    offsets = width * np.arange(rows + 1)
    dense = scipy.sparse.csr_matrix((batch.values.ravel(), columns, offsets), (rows, width))
    sparse = scipy.sparse.csr_matrix((tokens.weights, tokens.values, tokens.offsets), (rows, token_count), copy=True)
    sparse.sum_duplicates()
    return scipy.sparse.hstack((dense, sparse), format="csr")
