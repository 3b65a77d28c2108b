"""Hashes of rows, by which they are known again in another file, and put in an order that no file decides."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from adcast.core.arrays import Array, Doubles, Indices, Keys
from adcast.core.compact.rows import compacted
from adcast.core.compute import threads
from adcast.core.compute.kernel import kernel
from adcast.core.keys import composite, mix
from adcast.core.rows import CHUNK_ROWS, Block, Rows
from adcast.core.schema import Schema
from adcast.core.stream import Stream
from adcast.data.dataset import Dataset

_ROWS_ABREAST = 64  # each step of a row's hash waits for the one before, but those of different rows overlap
_RUN_ROWS = 8  # where single rows repeat by chance, so many in a row still do not

_MOST_ROWS_TO_SORT = 2_000_000  # past this, sorting is dear, and the order changes no more than threads do


@dataclass(slots=True)
class Sampled(Block):
    """The rows, or the runs, whose hashes lie below a ceiling."""

    values: Keys
    outcomes: Array  # cut to 16 bits
    places: Indices  # among all the rows; for a run, that of its middle

    def __len__(self) -> int:
        return len(self.values)

    @classmethod
    def of(cls, values: Keys, outcomes: Keys, ceiling: int, first_place: int = 0) -> "Sampled":
        places = np.flatnonzero(values <= np.uint64(ceiling))
        return cls(values[places], outcomes[places].astype(np.uint16), places + first_place)


@dataclass(slots=True)
class RowHashes(Block):
    """For each row as it was written: a hash of its values, and one of its outcome. Side tables play no part."""

    values: Keys
    outcomes: Keys
    times: Doubles  # NaN where there is none

    def __len__(self) -> int:
        return len(self.values)

    @classmethod
    def of(cls, dataset: Dataset) -> "RowHashes":
        return cls.chain(list(cls.by_chunk(dataset)))

    @classmethod
    def by_chunk(cls, dataset: Dataset) -> Iterator["RowHashes"]:
        def hashed(rows: Rows) -> RowHashes:
            outcomes = rows.label[:, None] if rows.origin is None else dataset.counts[rows.origin]
            times = dataset.times[rows.index] if dataset.schema.time else np.full(len(rows), np.nan)
            return cls(hashes_of_values(rows, dataset.schema), composite(_bits(outcomes)), times)

        return threads.ahead(hashed, Stream(dataset.cache.chunks).where(lambda rows: dataset.first_copies[rows.index]))

    def singles(self, ceiling: int) -> Sampled:
        return Sampled.of(self.values, self.outcomes, ceiling)

    def runs(self, ceiling: int) -> Sampled:
        return Sampled.chain(
            [
                Sampled.of(_of_runs(part.values), _of_runs(part.outcomes), ceiling, at * CHUNK_ROWS + _RUN_ROWS // 2)
                for at, part in enumerate(self.chunks(CHUNK_ROWS))
            ]
        )


def hashes_of_values(rows: Rows, schema: Schema) -> Keys:
    rows = rows.select(schema.layout)
    lists = rows.lists
    return _mixed(np.ascontiguousarray(rows.keys), _bits(rows.numbers), lists.values, lists.offsets, lists.width)


def _of_runs(hashes: Keys) -> Keys:
    if len(hashes) < _RUN_ROWS:
        return hashes[:0]
    return composite(np.lib.stride_tricks.sliding_window_view(hashes, _RUN_ROWS).copy())


def _bits(numbers: Array) -> Keys:
    """With one NaN and one zero, whatever their bits were."""
    plain = np.add(numbers, 0.0, dtype=np.float64, order="C")
    return np.fmin(plain, np.inf, out=plain).view(np.uint64)


@kernel
def _mixed(keys: Keys, numbers: Keys, listed: Keys, offsets: Indices, lists: int) -> Keys:
    hashes = np.zeros(len(keys), np.uint64)
    for start in range(0, len(keys), _ROWS_ABREAST):
        own = hashes[start : start + _ROWS_ABREAST]
        for cells in (keys[start:], numbers[start:]):
            for column in range(cells.shape[1]):
                for row in range(len(own)):
                    own[row] = mix(own[row], cells[row, column])
    for row in range(len(keys) if lists else 0):
        for key in listed[offsets[row * lists] : offsets[(row + 1) * lists]]:
            hashes[row] = mix(hashes[row], key)
    return hashes


def in_time_order(dataset: Dataset) -> Dataset:
    """Samples, ids and the order of learning follow the rows' numbers, so a timed log is numbered by its times."""
    are_too_many = dataset.remote or len(dataset) > _MOST_ROWS_TO_SORT
    if not dataset.schema.time or are_too_many or (np.diff(dataset.times) >= 0).all():
        return dataset
    return reordered(dataset, canonical_order(RowHashes.of(dataset)))


def canonical_order(hashes: RowHashes) -> Indices:
    """By time, and then by what the rows hold."""
    return np.lexsort((hashes.outcomes, hashes.values, hashes.times))


def reordered(dataset: Dataset, order: Indices) -> Dataset:
    """`order` is of the rows as they were written. Copies of a row of counts stay together."""
    units = np.argsort(order)[np.cumsum(dataset.first_copies) - 1]
    places = np.argsort(units, kind="stable")

    def chunk(start: int) -> Rows:
        some = places[start : start + CHUNK_ROWS]
        rows = dataset.cache.take(some)
        return rows.but(index=start + np.arange(len(some)), origin=None if rows.origin is None else units[some])

    cache = compacted(Stream(lambda: map(chunk, range(0, len(places), CHUNK_ROWS))))
    extras = dataset.extras[places] if dataset.extras.width else dataset.extras
    return replace(dataset, cache=cache, extras=extras, whole=dataset.whole or dataset)
