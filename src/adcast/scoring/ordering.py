"""An order of a dataset's rows that follows from the rows themselves, and not from how their files were sorted."""

from dataclasses import replace

import numpy as np

from adcast.core.arrays import Indices
from adcast.core.compact.rows import compacted
from adcast.core.rows import CHUNK_ROWS, Rows
from adcast.core.stream import Stream
from adcast.data.dataset import Dataset
from adcast.scoring.row_hashes import RowHashes

_MOST_ROWS_TO_SORT = 2_000_000  # past this, sorting is dear, and the order changes no more than threads do


def in_time_order(dataset: Dataset) -> Dataset:
    """Samples, ids and the order of learning follow the rows' numbers, so a timed log is numbered by its times."""
    if not dataset.schema.time or len(dataset) > _MOST_ROWS_TO_SORT or (np.diff(dataset.times) >= 0).all():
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
