"""A sample of the hashes of the rows that a model has learned, by which it recognises them in any file."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from adcast.core.arrays import Array, Indices, Keys
from adcast.core.compute.kernel import kernel
from adcast.core.keys import composite, mix
from adcast.core.rows import Rows
from adcast.core.saved import saved
from adcast.core.stream import Stream
from adcast.data.dataset import Dataset

# A sample holds every hash below a ceiling. That falls as rows are added, but never below this share of all hashes.
_USUAL_SIZE = 16_384
_LEAST_SHARE = 1 / 256
_ALL = 2**64 - 1

_RUN_ROWS = 8  # where single rows repeat by chance, so many in a row still do not
_MARGIN = 2.0  # later rows may repeat learned ones this much more often than learned ones repeat each other
_BY_CHANCE = 1e-6


@saved("hash_sample")
@dataclass(frozen=True)
class HashSample:
    hashes: Keys = field(default_factory=lambda: np.empty(0, np.uint64))  # sorted
    counts: Array = field(default_factory=lambda: np.empty(0, np.uint8))  # of each: 1, 2, or 3 for more
    ceiling: int = _ALL
    total: int = 0  # how many were sampled, with repeats

    def with_more(self, hashes: Keys) -> "HashSample":
        new = hashes[hashes <= np.uint64(self.ceiling)]
        distinct, places = np.unique(np.concatenate((self.hashes, new)), return_inverse=True)
        counts = np.bincount(places, np.append(self.counts, np.ones(len(new))), len(distinct))
        ceiling = self.ceiling
        if len(distinct) > _USUAL_SIZE:
            ceiling = max(int(distinct[_USUAL_SIZE - 1]), int(_LEAST_SHARE * _ALL))
        kept = distinct <= np.uint64(ceiling)
        total = round((self.total + len(new)) * kept.mean()) if len(kept) else 0
        return HashSample(distinct[kept], np.minimum(counts[kept], 3).astype(np.uint8), ceiling, total)

    def share_known(self, hashes: Keys) -> float:
        """About what share of `hashes`, which are below the ceiling, was added here. Zero if chance explains it.

        Only hashes that were added once count. By Good and Turing, a new row meets one of them about as often as a
        learned row has exactly one twin.
        """
        once = self.hashes[self.counts == 1]
        if not len(once) or not len(hashes):
            return 0.0
        met = np.isin(hashes, once)
        twins = np.count_nonzero(self.counts == 2) + 1  # the one is for a chance too small to have shown itself
        expected = _MARGIN * len(hashes) * 2 * twins / self.total
        if _chance_of_so_many(len(np.unique(hashes[met])), expected) > _BY_CHANCE:
            return 0.0
        return min(float(met.mean()) * self.total / len(once), 1.0)


@saved("learned_rows")
@dataclass(frozen=True)
class LearnedRows:
    singles: HashSample = field(default_factory=HashSample)  # these find rows in any order,
    runs: HashSample = field(default_factory=HashSample)  # and these find stretches of rows with few values

    def with_more(self, dataset: Dataset) -> "LearnedRows":
        singles, runs = self.singles, self.runs
        for of_rows, of_runs in _hashes(dataset):
            singles = singles.with_more(of_rows)
            runs = runs.with_more(of_runs)
        return LearnedRows(singles, runs)

    def share_of(self, dataset: Dataset) -> float:
        """About what share of the dataset's rows was learned. Zero unless some surely were."""
        singles, runs = [], []
        for of_rows, of_runs in _hashes(dataset):
            singles.append(of_rows[of_rows <= np.uint64(self.singles.ceiling)])
            runs.append(of_runs[of_runs <= np.uint64(self.runs.ceiling)])
        return max(self.singles.share_known(np.concatenate(singles)), self.runs.share_known(np.concatenate(runs)))


def _hashes(dataset: Dataset) -> Iterator[tuple[Keys, Keys]]:
    """For each chunk: a hash of each row with its label, and one of each run of rows. Side tables play no part."""
    for chunk in Stream(dataset.cache.chunks).where(lambda chunk: dataset.first_copies[chunk.index]):
        rows = chunk.select(dataset.schema.layout)
        singles = _row_hashes(rows)
        if len(rows) < _RUN_ROWS:
            yield singles, singles[:0]
        else:
            yield singles, composite(np.lib.stride_tricks.sliding_window_view(singles, _RUN_ROWS).copy())


def _row_hashes(rows: Rows) -> Keys:
    numbers: Array = np.column_stack((rows.numbers, rows.label))
    numbers = np.where(np.isnan(numbers), np.inf, numbers + 0.0)  # one NaN and one zero, whatever their bits were
    lists = rows.lists
    return _mixed(rows.keys, numbers.view(np.uint64), lists.values, lists.offsets, lists.width)


@kernel
def _mixed(keys: Keys, numbers: Keys, listed: Keys, offsets: Indices, lists: int) -> Keys:
    hashes = np.empty(len(keys), np.uint64)
    for row in range(len(keys)):
        mixed = np.uint64(0)
        for key in keys[row]:
            mixed = mix(mixed, key)
        for bits in numbers[row]:
            mixed = mix(mixed, bits)
        for key in listed[offsets[row * lists] : offsets[(row + 1) * lists]]:
            mixed = mix(mixed, key)
        hashes[row] = mixed
    return hashes


def _chance_of_so_many(count: int, expected: float) -> float:
    """Chernoff's bound on the chance that a Poisson variable reaches `count`."""
    return math.exp(count - expected - count * math.log(count / expected)) if count > expected else 1.0
