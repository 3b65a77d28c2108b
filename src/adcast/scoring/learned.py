"""A sample of the hashes of the rows that a model has learned, by which it recognises them in any file."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from adcast.core.arrays import Array, Indices, Keys
from adcast.core.compute import threads
from adcast.core.compute.kernel import kernel
from adcast.core.keys import composite, mix
from adcast.core.rows import Block, Rows
from adcast.core.saved import saved
from adcast.core.stream import Stream
from adcast.data.dataset import Dataset

# A sample holds every hash below a ceiling. That falls as rows are added, but never below this share of all hashes.
_USUAL_SIZE = 16_384
_LEAST_SHARE = 1 / 256
_ALL = 2**64 - 1

_ROWS_ABREAST = 64  # each step of a row's hash waits for the one before, but those of different rows overlap
_RUN_ROWS = 8  # where single rows repeat by chance, so many in a row still do not
_MARGIN = 2.0  # later rows may repeat learned ones this much more often than learned ones repeat each other
_BY_CHANCE = 1e-6
_SHARE_THAT_MAY_BE_NEW = 0.2  # of the rows with known values, for the others still to count as learned


@dataclass(slots=True)
class Hashed(Block):
    """For each row, or each run of rows: a hash of its values, and one of its outcome."""

    values: Keys
    outcomes: Array

    def __len__(self) -> int:
        return len(self.values)

    def below(self, ceiling: int) -> "Hashed":
        return self.take(np.flatnonzero(self.values <= np.uint64(ceiling)))


@saved("hash_sample")
@dataclass(frozen=True)
class HashSample:
    values: Keys = field(default_factory=lambda: np.empty(0, np.uint64))  # sorted
    outcomes: Array = field(default_factory=lambda: np.empty(0, np.uint16))  # of the first row with each
    counts: Array = field(default_factory=lambda: np.empty(0, np.uint8))  # of each: 1, 2, or 3 for more
    ceiling: int = _ALL
    total: int = 0  # how many were sampled, with repeats

    def with_more(self, hashed: Hashed) -> "HashSample":
        new = hashed.below(self.ceiling)
        both = Hashed.chain([Hashed(self.values, self.outcomes), new])
        values, firsts, places = np.unique(both.values, return_index=True, return_inverse=True)
        counts = np.bincount(places, np.append(self.counts, np.ones(len(new))), len(values))
        ceiling = self.ceiling
        if len(values) > _USUAL_SIZE:
            ceiling = max(int(values[_USUAL_SIZE - 1]), int(_LEAST_SHARE * _ALL))
        kept = values <= np.uint64(ceiling)
        total = round((self.total + len(new)) * kept.mean()) if len(kept) else 0
        capped = np.minimum(counts[kept], 3).astype(np.uint8)
        return HashSample(values[kept], both.outcomes[firsts[kept]], capped, ceiling, total)

    def share_known(self, hashed: Hashed) -> float:
        """About what share of these, which are below the ceiling, was added here. Zero if chance explains it.

        Only values that were added once count. By Good and Turing, a new row meets one of them about as often as a
        learned row has exactly one twin. A new mailing to the same people meets them all, but has outcomes of its own.
        """
        once = self.counts == 1
        met = hashed.take(np.flatnonzero(np.isin(hashed.values, self.values[once])))
        if not len(met):
            return 0.0
        twins = np.count_nonzero(self.counts == 2) + 1  # the one is for a chance too small to have shown itself
        by_chance = _MARGIN * len(hashed) * 2 * twins / self.total
        earlier = self.outcomes[np.searchsorted(self.values, met.values)]
        same = met.outcomes == earlier
        if _chance_of_so_many(len(np.unique(met.values[same])), by_chance) > _BY_CHANCE:
            return 0.0
        allowed = (by_chance + _SHARE_THAT_MAY_BE_NEW * len(met)) * _chance_to_differ(met.outcomes, earlier)
        if np.count_nonzero(~same) > allowed:
            return 0.0
        return min(float(same.sum() / len(hashed) * self.total / once.sum()), 1.0)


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
        parts = [(rows.below(self.singles.ceiling), runs.below(self.runs.ceiling)) for rows, runs in _hashes(dataset)]
        singles, runs = (Hashed.chain(part) for part in zip(*parts, strict=True))
        return max(self.singles.share_known(singles), self.runs.share_known(runs))

    def could_hold(self, dataset: Dataset) -> bool:
        """Whether all the rows' values were learned, mostly more than once, so that outcomes can tell nothing."""
        singles = self.singles
        values = np.concatenate([rows.below(singles.ceiling).values for rows, _ in _hashes(dataset)])
        repeated = np.isin(values, singles.values[singles.counts > 1])
        return bool(len(values) and np.isin(values, singles.values).all() and repeated.mean() > 0.5)


def _hashes(dataset: Dataset) -> Iterator[tuple[Hashed, Hashed]]:
    """For each chunk: those of its rows, and those of its runs. Side tables play no part."""
    chunks = Stream(dataset.cache.chunks).where(lambda chunk: dataset.first_copies[chunk.index])
    return threads.ahead(lambda chunk: _hashes_of(chunk.select(dataset.schema.layout), dataset), chunks)


def _hashes_of(rows: Rows, dataset: Dataset) -> tuple[Hashed, Hashed]:
    values = _mixed(
        np.ascontiguousarray(rows.keys), _bits(rows.numbers), rows.lists.values, rows.lists.offsets, rows.lists.width
    )
    outcomes = composite(_bits(rows.label[:, None] if rows.origin is None else dataset.counts[rows.origin]))
    return Hashed(values, outcomes.astype(np.uint16)), Hashed(_of_runs(values), _of_runs(outcomes).astype(np.uint16))


def _of_runs(hashes: Keys) -> Keys:
    if len(hashes) < _RUN_ROWS:
        return hashes[:0]
    return composite(np.lib.stride_tricks.sliding_window_view(hashes, _RUN_ROWS).copy())


def _bits(numbers: Array) -> Keys:
    """With one NaN and one zero, whatever their bits were."""
    plain = np.add(numbers, 0.0, dtype=np.float64, order="C")
    return np.fmin(plain, np.inf, out=plain).view(np.uint64)


def _chance_to_differ(first: Array, second: Array) -> float:
    """That of an outcome drawn from each."""
    shares = (np.bincount(outcomes, minlength=2**16) / len(outcomes) for outcomes in (first, second))
    return 1 - float(np.dot(*shares))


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


def _chance_of_so_many(count: int, expected: float) -> float:
    """Chernoff's bound on the chance that a Poisson variable reaches `count`."""
    return math.exp(count - expected - count * math.log(count / expected)) if count > expected else 1.0
