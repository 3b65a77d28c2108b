"""How far one sample lies from another: the population stability index, where chance cannot explain it.

The test is the G-test over bins. Weights, and rows that share a user, make a sample tell less than its size suggests,
so each counts with its effective size (Kish; Rao and Scott).
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from adcast.core.arrays import Array, Doubles, Indices
from adcast.core.keys import composite

_BINS = 10  # quantiles of a number
_FREQUENT_NUMBER = 0.02  # a quantile whose value has this share of the rows, as zero may, has a bin of its own
# A category has a bin of its own if it is among the most frequent, and has enough users. The others share one.
_FREQUENT = 30
_FEWEST_FOR_A_BIN = 15
_PRIOR_ROWS = 0.1  # in every bin, so that none is empty


@dataclass(frozen=True)
class DriftSample:
    """Rows, as far as they bear on chance."""

    weights: Doubles
    users: Indices  # a number for each row's, from zero

    @classmethod
    def plain(cls, count: int) -> "DriftSample":
        return cls(np.ones(count), np.arange(count))

    @cached_property
    def shares(self) -> Doubles:
        return self.weights / self.weights.sum()

    @cached_property
    def same_row(self) -> float:
        """The chance that two draws, by weight, are one row."""
        return float(self.shares @ self.shares)

    @cached_property
    def same_user(self) -> float:
        return float((np.bincount(self.users, self.shares) ** 2).sum())

    def effective_size(self, likeness: float) -> float:
        """As many rows as would tell as much, if they were independent and of equal weight."""
        return 1 / (likeness * self.same_user + (1 - likeness) * self.same_row)


@dataclass(frozen=True)
class ValueShares:
    """One column of a sample. A list has several values in a row, which share its weight."""

    values: Array  # numbers, with NaN for an empty cell, or keys, with zero
    rows: Indices
    sample: DriftSample

    @cached_property
    def shares(self) -> Doubles:
        return self.sample.shares[self.rows] / np.bincount(self.rows)[self.rows]

    def once_a_user(self) -> Array:
        """The keys, without those that a user repeats."""
        pairs = composite(np.column_stack((self.values, self.sample.users[self.rows].astype(np.uint64))))
        return self.values[np.unique(pairs, return_index=True)[1]]


def drift_of(before: ValueShares, after: ValueShares, chance: float) -> float:
    """The index, less its mean by chance. If nothing has changed, it is above zero with no more than this chance."""
    from scipy.special import chdtri

    if not (len(before.values) and len(after.values)):
        return 0.0
    is_number = before.values.dtype.kind == "f"
    binned = _number_bins(before.values, after.values) if is_number else _category_bins(before, after)
    used, bins = np.unique(np.concatenate(binned), return_inverse=True)
    if not (freedom := len(used) - 1):
        return 0.0
    old_bins, new_bins = np.split(bins, [len(before.values)])
    old, new = np.bincount(old_bins, before.shares, len(used)), np.bincount(new_bins, after.shares, len(used))
    likeness = _likeness(after, new_bins, old)
    sizes = np.array([[before.sample.effective_size(likeness)], [after.sample.effective_size(likeness)]])
    counts = np.array([old, new]) * sizes
    together = counts.sum(axis=0) / sizes.sum()
    filled = counts > 0
    if 2 * counts[filled] @ np.log(counts[filled] / (together * sizes)[filled]) <= chdtri(freedom, chance):
        return 0.0
    # Each sample also gets one row that is spread as both together are.
    old, new = (counts + together + _PRIOR_ROWS) / (sizes + 1 + _PRIOR_ROWS * len(used))
    return max(float((new - old) @ np.log(new / old) - freedom * (1 / sizes).sum()), 0.0)


def _number_bins(before: Doubles, after: Doubles) -> list[Indices]:
    """By the quantiles of `before`, with a bin for missing values."""
    known = np.sort(before[~np.isnan(before)])
    edges = np.unique(known[np.arange(1, _BINS) * len(known) // _BINS]) if len(known) else known
    repeats = np.searchsorted(known, edges, "right") - np.searchsorted(known, edges)
    frequent = edges[repeats > max(_FREQUENT_NUMBER * len(known), 1)]
    return [
        np.where(np.isnan(part), 0, 1 + np.searchsorted(edges, part, "right") + np.searchsorted(frequent, part))
        for part in (before, after)
    ]


def _category_bins(before: ValueShares, after: ValueShares) -> list[Indices]:
    """By the frequent keys, with a bin for the missing key. Those frequent in one sample alone would seem to fade."""
    values, counts = np.unique(np.concatenate((before.once_a_user(), after.once_a_user())), return_counts=True)
    frequent = np.argsort(-counts, kind="stable")[:_FREQUENT]
    kept = np.union1d(values[frequent[counts[frequent] >= _FEWEST_FOR_A_BIN]], np.zeros(1, values.dtype))
    return [np.where(np.isin(part, kept), 1 + np.searchsorted(kept, part), 0) for part in (before.values, after.values)]


def _likeness(own: ValueShares, bins: Indices, usual: Array) -> float:
    """How alike two rows of one user are (the intraclass correlation): 0 if no more than any two, 1 if the same."""
    sample = own.sample
    other_rows, by_chance = sample.same_user - sample.same_row, float(usual @ usual)
    if other_rows < 1e-12 or by_chance > 1 - 1e-9:  # nothing shows it
        return 1.0

    def same_bin(owners: Indices) -> float:
        cells = np.unique(owners * len(usual) + bins, return_inverse=True)[1]
        return float((np.bincount(cells, own.shares) ** 2).sum())

    agreement = (same_bin(sample.users[own.rows]) - same_bin(own.rows)) / other_rows
    return float(np.clip((agreement - by_chance) / (1 - by_chance), 0, 1))
