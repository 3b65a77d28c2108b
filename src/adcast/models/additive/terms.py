"""The columns that the additive model weighs: a weight for each value, tastes for each list, curves for each number."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array
from scipy.special import ndtri

from adcast.core.arrays import Array, Doubles, Floats, Indices
from adcast.core.rows import Batch

_KNOTS = 32
_POWER_STEPS = 3
_ROWS_FOR_TASTES = 20_000
_VALUES_FOR_A_TASTE = 4  # a list with few values needs no more than their own weights


@dataclass(frozen=True)
class Basis:
    """Shapes over a number's range, each with a mean of zero: a straight line by rank, and then ever faster waves."""

    knots: Doubles
    shapes: Doubles  # (knots, shapes)

    @classmethod
    def of(cls, values: Floats, waves: int) -> "Basis":
        known = np.sort(values[~np.isnan(values)]).astype(np.float64)
        if not len(known) or known[0] == known[-1]:
            return cls(np.zeros(1), np.zeros((1, 1 + waves)))
        distinct, counts = np.unique(known, return_counts=True)
        ranks = (np.cumsum(counts) - counts / 2) / len(known)
        # A value that most users share, such as zero, must leave room on the axis for the others.
        room = np.cumsum(np.minimum(counts, max(len(known) / _KNOTS**2, 1)))
        places = (ranks + (room - room[0]) / (room[-1] - room[0])) / 2
        chosen = np.unique(np.searchsorted(places, np.linspace(places[0], places[-1], _KNOTS)).clip(max=len(room) - 1))
        speeds = np.arange(1, waves + 1)
        line = ndtri(np.clip(ranks[chosen], 0.005, 0.995))
        raw = cls(distinct[chosen], np.column_stack((line, np.cos(np.pi * places[chosen, None] * speeds) / speeds)))
        columns = raw.at(known)
        shapes = raw.shapes - columns.mean(axis=0)
        shapes[:, 0] /= columns[:, 0].std() or 1.0
        return cls(raw.knots, shapes)

    def at(self, values: Array) -> Floats:
        """(values, shapes), with zeros for a missing value."""
        places = np.interp(np.nan_to_num(values), self.knots, np.arange(len(self.knots)))
        below = places.astype(np.int64)
        shapes = self.shapes.astype(np.float32)
        rises = np.diff(shapes, axis=0, append=shapes[-1:])
        columns = shapes[below] + (places - below).astype(np.float32)[:, None] * rises[below]
        columns[np.isnan(values)] = 0
        return columns


def rarities(batch: Batch, size: int) -> Floats:
    """Each id's inverse document frequency, as in TF-IDF."""
    holders = np.bincount(batch.bags.values, minlength=size)
    return (1 + np.log((1 + len(batch)) / (1 + np.minimum(holders, len(batch))))).astype(np.float32)


def list_entries(batch: Batch, rarity: Floats) -> tuple[Indices, Floats]:
    """Each listed value's row, and its weight: the root of the given one, times its rarity, at unit length by list."""
    bags = batch.bags
    cells = bags.cells
    weights = np.sign(bags.weights) * np.sqrt(np.abs(bags.weights)) * rarity[bags.values]
    lengths = np.sqrt(np.bincount(cells, weights**2)).clip(min=1e-12)
    return cells // max(bags.width, 1), (weights / lengths[cells]).astype(np.float32)


@dataclass(frozen=True)
class SparseColumns:
    """A sparse column for each value of a category or a list that some row has."""

    matrix: csr_array
    ids: Indices  # of the columns
    fields: Indices  # of the columns: the categories, and then the lists
    categories: int

    @classmethod
    def of(cls, batch: Batch, rarity: Floats) -> "SparseColumns":
        count, categories = batch.ids.shape
        list_rows, list_weights = list_entries(batch, rarity)
        fields = np.full(len(rarity), -1)
        fields[batch.ids] = np.arange(categories)
        fields[batch.bags.values] = categories + batch.bags.cells % max(batch.bags.width, 1)
        column_of_id = np.cumsum(fields >= 0, dtype=np.int32) - 1
        rows = np.concatenate((np.repeat(np.arange(count), categories), list_rows), dtype=np.int32)
        columns = column_of_id[np.concatenate((batch.ids.ravel(), batch.bags.values))]
        weights = np.concatenate((np.ones(batch.ids.size, np.float32), list_weights))
        ids = np.flatnonzero(fields >= 0)
        return cls(csr_array((weights, (rows, columns)), shape=(count, len(ids))), ids, fields[ids], categories)


@dataclass(frozen=True)
class Tastes:
    """The directions in which users' lists differ most. They need no labels, so all users help to find them."""

    columns: Indices  # of the list's values
    axes: Floats  # (values, tastes), the strongest first
    centre: Floats
    places: Floats  # (rows, tastes), from the centre

    @classmethod
    def of(cls, values: SparseColumns, place: int, most: int, seed: int) -> "Tastes":
        from sklearn.utils.extmath import randomized_svd

        columns = np.flatnonzero(values.fields == values.categories + place)
        own = values.matrix[:, columns]
        sample = own[:: -(-own.shape[0] // _ROWS_FOR_TASTES)]
        count = min(most, min(sample.shape) // _VALUES_FOR_A_TASTE)
        axes = np.empty((len(columns), 0), np.float32)
        if count:
            axes = randomized_svd(sample, count, n_iter=_POWER_STEPS, random_state=seed)[2].T
        places = own @ axes
        return cls(columns, axes, places.mean(axis=0), places - places.mean(axis=0))
