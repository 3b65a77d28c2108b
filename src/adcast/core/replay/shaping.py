"""Kernels that do on a tape what NumPy does between kernels: they join, pick and copy columns."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from adcast.core.arrays import Array, Indices
from adcast.core.compute.kernel import kernel


def by_kernel(function: Callable[..., Any], *arguments: Any, **options: Any) -> Array | None:
    """What this function of NumPy's gives, or None if no kernel does that."""
    stand_in = _STAND_INS.get(function)
    return stand_in(*arguments, **options) if stand_in and options.keys() <= {"axis"} else None


def _concatenate(parts: Sequence[Array], axis: int = 0) -> Array | None:
    if axis != 1 or any(part.ndim != 2 for part in parts):
        return None
    like = np.empty(0, np.result_type(*(part.dtype for part in parts)))
    if len(parts) == 1:
        return parts[0].copy()
    return functools.reduce(lambda left, right: _beside(left, right, like), parts)


def _take(array: Array, indices: Indices, axis: int | None = None) -> Array | None:
    if axis in (0, 1) and array.ndim == 2 and indices.ndim == 1:
        return _columns(array, indices) if axis else _rows(array, indices)
    return entries(array, indices) if axis is None and array.ndim == 1 else None


def _column_stack(parts: Sequence[Array]) -> Array | None:
    return _concatenate([part.reshape(-1, 1) if part.ndim == 1 else part for part in parts], axis=1)


def _dot(matrix: Array, vector: Array) -> Array | None:
    fits = matrix.ndim == 2 and vector.ndim == 1 and vector.dtype == np.float64
    return _weighted_sums(matrix, vector) if fits else None


def _copyto(target: Array, source: Array) -> Array | None:
    return _overwritten(target.ravel(), source.ravel()) if target.shape == source.shape else None


_STAND_INS: dict[Any, Callable[..., Array | None]] = {
    np.column_stack: _column_stack,
    np.concatenate: _concatenate,
    np.copyto: _copyto,
    np.dot: _dot,
    np.take: _take,
}


@kernel
def _beside(left: Array, right: Array, like: Array) -> Array:
    rows, width = left.shape
    joined = np.empty((rows, width + right.shape[1]), like.dtype)
    for row in range(rows):
        for column in range(width):
            joined[row, column] = left[row, column]
        for column in range(right.shape[1]):
            joined[row, np.uint64(width + column)] = right[row, column]
    return joined


@kernel
def _columns(matrix: Array, columns: Indices) -> Array:
    picked = np.empty((len(matrix), len(columns)), matrix.dtype)
    for row in range(len(matrix)):
        for place in range(len(columns)):
            picked[row, place] = matrix[row, columns[place]]
    return picked


@kernel
def _rows(matrix: Array, rows: Indices) -> Array:
    picked = np.empty((len(rows), matrix.shape[1]), matrix.dtype)
    for place in range(len(rows)):
        for column in range(matrix.shape[1]):
            picked[place, column] = matrix[rows[place], column]
    return picked


@kernel
def entries(table: Array, indices: Array) -> Array:
    picked = np.empty(indices.shape, table.dtype)
    for place in range(indices.size):
        picked.flat[place] = table[indices.flat[place]]
    return picked


@kernel
def _weighted_sums(matrix: Array, weights: Array) -> Array:
    sums = np.zeros(len(matrix))
    for row in range(len(matrix)):
        for column in range(len(weights)):
            sums[row] += matrix[row, column] * weights[column]
    return sums


@kernel
def _overwritten(target: Array, source: Array) -> Array:
    for place in range(len(target)):
        target[place] = source[place]
    return target


@kernel
def copied(array: Array) -> Array:
    return array.copy()
