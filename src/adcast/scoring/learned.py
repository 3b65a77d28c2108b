"""A sample of the hashes of the rows that a model has learned, by which it recognises them in any file."""

import functools
import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from adcast.core.arrays import Array, Indices, Keys
from adcast.core.saved import saved
from adcast.data.dataset import Dataset
from adcast.scoring.row_hashes import RowHashes, Sampled

# A sample holds every hash below a ceiling. That falls as rows are added, but never below this share of all hashes.
_LEAST_SHARE = 1 / 256
_ALL = 2**64 - 1
_USUAL_ROWS, _USUAL_RUNS = 131_072, 16_384  # the sizes at which the ceiling starts to fall

_MARGIN = 2.0  # later rows may repeat learned ones this much more often than learned ones repeat each other
_BY_CHANCE = 1e-6
_SHARE_THAT_MAY_BE_NEW = 0.2  # of the rows with known values, for the others still to count as learned
_RARELY_REPEATED = 0.01  # of the rows, for single rows to be told apart by their values
_NEIGHBOURS = 9  # sampled rows whose majority speaks for the rows among them
_PRESENT_QUANTILE = 0.99  # of a batch's times, so that a few wrong clocks do not make all later rows seem late


@saved("hash_sample")
@dataclass(frozen=True)
class HashSample:
    values: Keys = field(default_factory=lambda: np.empty(0, np.uint64))  # sorted
    outcomes: Array = field(default_factory=lambda: np.empty(0, np.uint16))  # of the first row with each
    counts: Array = field(default_factory=lambda: np.empty(0, np.uint8))  # of each, in the narrowest type
    ceiling: int = _ALL
    total: int = 0  # how many were sampled, with repeats
    most_counted: int | None = None  # if counting ever stopped at some number

    @classmethod
    def of(cls, sampled: Sampled, ceiling: int) -> "HashSample":
        values, firsts, counts = np.unique(sampled.values, return_index=True, return_counts=True)
        return cls(values, sampled.outcomes[firsts], counts, ceiling, len(sampled))

    def merged(self, later: "HashSample", usual_size: int) -> "HashSample":
        known = _is_among(later.values, self.values)
        at = np.searchsorted(self.values, later.values)
        counts = self.counts.astype(np.int64)
        counts[at[known]] += later.counts[known].astype(np.int64)
        values = np.insert(self.values, at[~known], later.values[~known])
        outcomes = np.insert(self.outcomes, at[~known], later.outcomes[~known])
        counts = np.insert(counts, at[~known], later.counts[~known])

        ceiling = min(self.ceiling, later.ceiling)
        if len(values) > usual_size:
            ceiling = min(ceiling, max(int(values[usual_size - 1]), int(_LEAST_SHARE * _ALL)))
        kept = slice(np.searchsorted(values, np.uint64(ceiling), side="right"))
        uncounted = max(self.total - int(self.counts.sum()), 0)
        total = int(counts[kept].sum()) + round(uncounted * ceiling / self.ceiling)
        narrow = counts[kept].astype(np.min_scalar_type(counts.max(initial=0)))
        return HashSample(values[kept], outcomes[kept], narrow, ceiling, total, self.most_counted)

    @property
    def share_repeated(self) -> float:
        return 1 - np.count_nonzero(self.counts == 1) / max(self.total, 1)

    def below(self, ceiling: int) -> Sampled:
        """Each value as often as it was added."""
        return Sampled.of(self.values.repeat(self.counts), self.outcomes.repeat(self.counts), ceiling)

    def holds(self, sampled: Sampled) -> Array:
        """Which of these are here. Of a value that was added n times, the first n copies are."""
        held = _is_among(sampled.values, self.values)
        values = sampled.values[held]
        order = np.argsort(values, kind="stable")
        earlier_copies = np.empty(len(values), np.int64)
        earlier_copies[order] = np.arange(len(values)) - np.searchsorted(values[order], values[order])
        counts = self.counts[np.searchsorted(self.values, values)]
        held[held] = (earlier_copies < counts) | (counts >= (self.most_counted or math.inf))
        return held

    def share_known(self, sampled: Sampled) -> float:
        """About what share of these was added here. Zero if chance explains it.

        Only values that were added once count. By Good and Turing, a new row meets one of them about as often as a
        learned row has exactly one twin. A new mailing to the same people meets them all, but has outcomes of its own.
        """
        once = self.counts == 1
        met = sampled.take(np.flatnonzero(_is_among(sampled.values, self.values[once])))
        if not len(met):
            return 0.0
        twins = np.count_nonzero(self.counts == 2) + 1  # the one is for a chance too small to have shown itself
        by_chance = _MARGIN * len(sampled) * 2 * twins / self.total
        earlier = self.outcomes[np.searchsorted(self.values, met.values)]
        same = met.outcomes == earlier
        too_many_met = _chance_of_so_many(len(np.unique(met.values[same])), by_chance) <= _BY_CHANCE
        if not too_many_met and not self._leaves_too_few_new(sampled):
            return 0.0
        allowed = (by_chance + _SHARE_THAT_MAY_BE_NEW * len(met)) * _chance_to_differ(met.outcomes, earlier)
        if np.count_nonzero(~same) > allowed:
            return 0.0
        return min(float(same.sum() / len(sampled) * self.total / once.sum()), 1.0)

    def _leaves_too_few_new(self, sampled: Sampled) -> bool:
        """Whether it holds them all, though a new row is unseen about as often as a learned one is alone."""
        chance_to_be_held = max(self.share_repeated, 1 / self.total)
        return chance_to_be_held ** (len(sampled) / _MARGIN) <= _BY_CHANCE and bool(self.holds(sampled).all())


@dataclass(frozen=True)
class Overlap:
    """Which of some rows have been learned."""

    rows: Array
    in_doubt: float = 0.0  # about what share of all the rows may be marked wrongly


@saved("learned_rows")
@dataclass(frozen=True)
class LearnedRows:
    singles: HashSample = field(default_factory=HashSample)  # these find rows in any order,
    runs: HashSample = field(default_factory=HashSample)  # and these find stretches of rows with few values
    present: float | None = None  # the time that learning has reached; rows from before it come late
    blind_until: float | None = None  # rows up to this time were learned before any hashes were kept

    def with_more(self, dataset: Dataset) -> "LearnedRows":
        learned = functools.reduce(LearnedRows.merged, self.of_each_part(dataset), self)
        if dataset.latest_time is None:
            return learned
        present = float(np.nanquantile(dataset.times, _PRESENT_QUANTILE, method="higher"))
        return learned.merged(LearnedRows(present=present))

    def of_each_part(self, dataset: Dataset) -> Iterator["LearnedRows"]:
        """Samples that are no denser than these, and so can be merged with them."""
        blank = LearnedRows(HashSample(ceiling=self.singles.ceiling), HashSample(ceiling=self.runs.ceiling))
        return dataset.by_part(lambda part: functools.reduce(LearnedRows.with_hashes, RowHashes.by_chunk(part), blank))

    def with_hashes(self, hashes: RowHashes) -> "LearnedRows":
        singles, runs = self._sampled(hashes)
        return self.merged(
            LearnedRows(HashSample.of(singles, self.singles.ceiling), HashSample.of(runs, self.runs.ceiling))
        )

    def merged(self, later: "LearnedRows") -> "LearnedRows":
        return LearnedRows(
            self.singles.merged(later.singles, _USUAL_ROWS),
            self.runs.merged(later.runs, _USUAL_RUNS),
            max((time for time in (self.present, later.present) if time is not None), default=None),
            self.blind_until,
        )

    def overlap(self, hashes: RowHashes, latest_time: float) -> Overlap:
        """No row is marked unless some surely were learned. `latest_time` is that of the learned rows, or NaN."""
        none = np.zeros(len(hashes), bool)
        possible = ~(hashes.times > latest_time)
        if not possible.any():
            return Overlap(none)
        singles, runs = self._sampled(hashes)
        sampled = singles.take(np.flatnonzero(possible[singles.places]))
        held = self.singles.holds(sampled)
        in_order = self.runs.share_known(runs) > 0
        if not in_order and not self.singles.share_known(sampled):
            # Rows with the values and the time of learned ones may be those again, or others like them.
            earlier = held[hashes.times[sampled.places] < latest_time]
            return Overlap(none, float(possible.mean()) if len(earlier) and earlier.mean() > 0.5 else 0.0)
        if in_order and math.isnan(latest_time):  # with no time to set it apart, a new row may equal a learned one
            if self.singles.share_repeated > _RARELY_REPEATED:
                sampled, held = runs, self.runs.holds(runs)
            held &= _majority(held)

        as_written = np.flatnonzero(possible)
        by_time = as_written[np.argsort(hashes.times[possible], kind="stable")]
        found = (_by_neighbours(sampled.places, held, order, len(hashes)) for order in (as_written, by_time))
        return min(found, key=lambda overlap: overlap.in_doubt)

    def overlaps(self, other: "LearnedRows") -> bool:
        """Whether some rows surely are in both."""
        pairs = (self.singles, other.singles), (self.runs, other.runs)
        return any(ours.share_known(theirs.below(ours.ceiling)) for ours, theirs in pairs)

    def share_of(self, dataset: Dataset) -> float:
        """About what share of the dataset's rows was learned. Zero unless some surely were."""
        singles, runs = self._sampled(RowHashes.of(dataset))
        return max(self.singles.share_known(singles), self.runs.share_known(runs))

    def share_with_values(self, values: Keys) -> float:
        """As `share_of`, for rows with no labels, from their `hashes_of_values`."""
        ours = self.singles
        sampled = Sampled.of(values, values, ours.ceiling)
        if not len(ours.values):
            return 0.0
        as_learned = ours.outcomes.take(np.searchsorted(ours.values, sampled.values), mode="clip")
        return ours.share_known(replace(sampled, outcomes=as_learned))

    def could_hold(self, dataset: Dataset) -> bool:
        """Whether all the rows' values were learned, mostly more than once, so that outcomes can tell nothing."""
        ours = self.singles
        values = RowHashes.of(dataset).singles(ours.ceiling).values
        repeated = _is_among(values, ours.values[ours.counts > 1])
        return bool(len(values) and _is_among(values, ours.values).all() and repeated.mean() > 0.5)

    def _sampled(self, hashes: RowHashes) -> tuple[Sampled, Sampled]:
        return hashes.singles(self.singles.ceiling), hashes.runs(self.runs.ceiling)


def _by_neighbours(places: Indices, held: Array, order: Indices, count: int) -> Overlap:
    """`held` says which of the rows at `places` were learned. The others go with those near them in `order`."""
    rows, sampled = np.zeros(count, bool), np.zeros(count, bool)
    rows[places], sampled[places] = held, True
    votes = rows[order[sampled[order]]]
    if not len(votes):
        return Overlap(rows)
    majority = _majority(votes)
    others = ~sampled[order]
    latest_vote = np.maximum(np.cumsum(~others) - 1, 0)
    rows[order[others]] = majority[latest_vote[others]]
    return Overlap(rows, float(np.mean(majority != votes) * others.sum() / count))


def _majority(votes: Array) -> Array:
    """Around each vote."""
    if not len(votes):
        return votes
    padded = np.pad(votes, _NEIGHBOURS // 2, mode="edge")
    return np.lib.stride_tricks.sliding_window_view(padded, _NEIGHBOURS).mean(axis=1) > 0.5


def _is_among(values: Keys, ordered: Keys) -> Array:
    if not len(ordered):
        return np.zeros(len(values), bool)
    return ordered.take(np.searchsorted(ordered, values), mode="clip") == values


def _chance_to_differ(first: Array, second: Array) -> float:
    """That of an outcome drawn from each."""
    shares = (np.bincount(outcomes, minlength=2**16) / len(outcomes) for outcomes in (first, second))
    return 1 - float(np.dot(*shares))


def _chance_of_so_many(count: int, expected: float) -> float:
    """Chernoff's bound on the chance that a Poisson variable reaches `count`."""
    return math.exp(count - expected - count * math.log(count / expected)) if count > expected else 1.0
