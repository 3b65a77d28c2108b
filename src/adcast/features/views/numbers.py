"""Numbers to ids: bins, a scaled vector, or key-value memory."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from adcast.core.arrays import Doubles, Floats, Ids, Indices
from adcast.core.compute.kernel import exact_kernel, kernel
from adcast.core.ragged import Ragged
from adcast.core.saved import saved

_LARGEST_SCALED = 5.0  # standard deviations, so that an outlier cannot swamp its row


def quantile_edges(values: Doubles, bins: int) -> Doubles:
    """Bins of about equal counts. A value that fills a bin alone leaves the other bins to the rest."""
    distinct, counts = np.unique(values, return_counts=True)
    if len(distinct) <= bins:
        return distinct[1:]
    share = len(values) / bins
    for _ in range(8):
        share = np.minimum(counts, share).sum() / bins
    before = np.cumsum(np.minimum(counts, share)) - np.minimum(counts, share)
    starts = np.unique(np.searchsorted(before, share * (np.arange(1, bins) - 1e-6)))
    return distinct[starts[starts < len(distinct)]]


def uniform_edges(values: Doubles, bins: int) -> Doubles:
    return np.unique(np.linspace(values.min(), values.max(), bins + 1)[1:-1])


def long_tail_edges(values: Doubles, bins: int) -> Doubles:
    """One bin for the tail beyond Tukey's far fence, and quantiles for the rest."""
    low, high = np.quantile(values, [0.25, 0.75])
    in_tail = values > high + 3 * (high - low)
    if not in_tail.any():
        return quantile_edges(values, bins)
    return np.append(quantile_edges(values[~in_tail], bins - 1), values[in_tail].min())


_EDGES = {"quantile": quantile_edges, "uniform": uniform_edges, "long-tail": long_tail_edges}


def known_columns(sample: Doubles) -> list[Doubles]:
    return [column[~np.isnan(column)] if not np.isnan(column).all() else np.zeros(1) for column in sample.T]


@saved("bins")
@dataclass
class Bins:
    """Each column has a missing slot and then its bins. Values beyond the range join the outer bins."""

    edges: Doubles  # (columns, bins - 1): the lowest value of each bin but the first, padded with infinity

    @classmethod
    def fit(cls, sample: Doubles, bins: int, method: str = "quantile") -> "Bins":
        edges = np.full((sample.shape[1], bins - 1), np.inf)
        for padded, values in zip(edges, known_columns(sample), strict=True):
            found = _EDGES[method](values, bins)
            padded[: len(found)] = found
        return cls(edges)

    @cached_property
    def starts(self) -> Indices:
        return np.concatenate(([0], np.cumsum(np.isfinite(self.edges).sum(axis=1) + 2)))

    @cached_property
    def size(self) -> int:
        return int(self.starts[-1])

    def ids(self, numbers: Doubles, columns: Indices) -> Ids:
        return _bin(numbers, columns, self.edges, self.starts)


@saved("scaler")
@dataclass
class Scaler:
    """Standard scores, of the logarithm where that evens a column out. Id 2c is column c's missing slot."""

    logged: np.ndarray
    centres: Doubles
    spreads: Doubles

    @classmethod
    def fit(cls, sample: Doubles) -> "Scaler":
        raw = [np.clip(values, -1e60, 1e60) for values in known_columns(sample)]
        logged = [_tail_weight(_signed_log(values)) < _tail_weight(values) / 2 for values in raw]
        columns = [_signed_log(values) if log else values for values, log in zip(raw, logged, strict=True)]
        centres, spreads = [values.mean() for values in columns], [values.std() or 1.0 for values in columns]
        return cls(np.array(logged, bool), np.array(centres), np.array(spreads))

    @property
    def size(self) -> int:
        return 2 * len(self.centres)

    def scaled(self, numbers: Doubles) -> Doubles:
        scores = (np.where(self.logged, _signed_log(numbers), numbers) - self.centres) / self.spreads
        return np.clip(scores, -_LARGEST_SCALED, _LARGEST_SCALED)

    def bags(self, numbers: Doubles) -> Ragged:
        known = ~np.isnan(numbers)
        ids, weights = 2 * np.arange(numbers.shape[1]) + known, np.where(known, self.scaled(numbers), 1)
        return _even_bags(ids[..., None], weights[..., None])


@saved("memory")
@dataclass
class Memory:
    """A number's quantile, as weights on evenly spaced keys. Each column has a missing slot, then its keys."""

    knots: Doubles  # (columns, keys): the value at each key, padded with infinity
    temperature: float | None

    @classmethod
    def fit(cls, sample: Doubles, keys: int, temperature: float | None) -> "Memory":
        knots = np.full((sample.shape[1], keys), np.inf)
        for padded, values in zip(knots, known_columns(sample), strict=True):
            found = np.unique([values.min(), *quantile_edges(values, keys - 1), values.max()])
            padded[: len(found)] = found
        return cls(knots, temperature)

    @property
    def size(self) -> int:
        return self.knots.size + len(self.knots)

    def bags(self, numbers: Doubles) -> Ragged:
        columns, keys = self.knots.shape
        places = _interpolate(numbers, self.knots)
        if self.temperature is None:
            return Ragged(*_nearest_keys(numbers, places, keys), columns)
        place, known = places[..., None], ~np.isnan(numbers)[..., None]
        near = np.broadcast_to(np.arange(keys), (*numbers.shape, keys))
        closeness = 1 / (self.temperature * (np.abs(place - near) / (keys - 1) + 1e-5))
        weights = np.exp(closeness - np.max(closeness, axis=-1, keepdims=True))
        weights /= weights.sum(axis=-1, keepdims=True)
        return _even_bags((keys + 1) * np.arange(columns)[:, None] + known * (near + 1), weights)


def _even_bags(ids: np.ndarray, weights: np.ndarray) -> Ragged:
    offsets = np.arange(0, ids.size + 1, ids.shape[2])
    return Ragged(ids.astype(np.int32).ravel(), weights.astype(np.float32).ravel(), offsets, ids.shape[1])


def _signed_log(values: Doubles) -> Doubles:
    return np.sign(values) * np.log1p(np.abs(values))


def _tail_weight(values: Doubles) -> float:
    return float(np.mean(((values - values.mean()) / (values.std() or 1.0)) ** 4))


@kernel
def _bin(numbers: Doubles, columns: Indices, edges: Doubles, starts: Indices) -> Ids:
    ids = np.empty((len(numbers), len(columns)), np.int32)
    for row in range(len(numbers)):
        for field, column in enumerate(columns):
            value, passed = numbers[row, column], 0
            for edge in range(edges.shape[1]):  # counting has no branch to mispredict
                passed += edges[field, edge] <= value
            ids[row, field] = starts[field] + (0 if np.isnan(value) else 1 + passed)
    return ids


@kernel
def _interpolate(numbers: Doubles, knots: Doubles) -> Doubles:
    """Each number's fractional place among its column's knots; zero if it is missing."""
    places = np.zeros(numbers.shape)
    for row in range(len(numbers)):
        for column in range(len(knots)):
            value, below = numbers[row, column], -1
            for knot in range(knots.shape[1]):
                below += knots[column, knot] <= value
            if below >= 0:
                places[row, column] = below
                if below + 1 < knots.shape[1] and np.isfinite(knots[column, below + 1]):
                    low, high = knots[column, below], knots[column, below + 1]
                    places[row, column] += (value / 2 - low / 2) / (high / 2 - low / 2)
    return places


@exact_kernel
def _nearest_keys(numbers: Doubles, places: Doubles, keys: int) -> tuple[Ids, Floats, Indices]:
    """A bag for each number, with the key on either side of its place. A missing one has its column's slot, twice."""
    rows, columns = numbers.shape
    ids, weights = np.empty((rows, columns, 2), np.int32), np.empty((rows, columns, 2), np.float32)
    for row in range(rows):
        for column in range(columns):
            for side in range(2):
                near = min(int(places[row, column]), keys - 2) + side
                ids[row, column, side] = (keys + 1) * column + (0 if np.isnan(numbers[row, column]) else near + 1)
                weights[row, column, side] = 1 - abs(places[row, column] - near)
    return ids.ravel(), weights.ravel(), np.arange(0, ids.size + 1, 2)
