"""Out-of-fold and time-ordered statistics: which rows may count toward a training row's, so that no label leaks."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from adcast.core.arrays import Array, Doubles, Indices
from adcast.core.compute.disk import computed, scratch
from adcast.core.compute.kernel import inlined, kernel
from adcast.core.keys import draws
from adcast.core.rows import Rows
from adcast.core.saved import saved

FOLDS = 10  # so a training row's rates come from nine tenths of the rows
_FOLD_SALT = -3  # keeps these draws apart from others of the same rows


@saved("timing")
@dataclass(frozen=True)
class Timing:
    column: str
    delay: float = 0.0  # a row sees rows that are strictly earlier, and at least this much so
    rolling: bool = False  # statistics are refreshed while the model is in use, so validation rows feed them too


@dataclass
class Ledger:
    """Training rows, as they are entered in a table of totals.

    Each method adds the rows' `amounts` to `totals`, by id, and returns the totals that each row may see.
    """

    rows: Rows
    timing: Timing | None

    @cached_property
    def times(self) -> Doubles:
        return self.rows.number_column(self.timing.column) if self.timing else np.zeros(len(self.rows))

    @cached_property
    def order(self) -> Indices:
        """By time, with unknown times last."""
        return np.argsort(self.times, kind="stable")

    @cached_property
    def ones(self) -> Doubles:
        (ones := scratch((len(self.rows), 1))).fill(1)
        return ones

    def earlier(self, ids: Indices, amounts: Doubles, totals: Doubles, keep_latest: bool = False) -> Doubles:
        delay = self.timing.delay if self.timing else 0.0
        return _earlier(ids, amounts, totals, scratch(amounts.shape), self.order, self.times, delay, keep_latest)

    def other_folds(self, ids: Indices, amounts: Doubles, totals: Doubles) -> Doubles:
        """Leaving out only the row itself would let a tree read its label from what is missing."""
        return _other_folds(ids, amounts, totals, scratch(amounts.shape), *self._folds)

    def other_rows(self, ids: Indices, amounts: Doubles, totals: Doubles) -> Doubles:
        """For amounts that are the same in all copies of a row, since a row leaves out its copies too."""
        self.enter_all(ids, amounts, totals)
        return computed(len(ids), lambda span: totals[ids[span]] - amounts[span] * self.copies[span, None])

    def enter_all(self, ids: Indices, amounts: Doubles, totals: Doubles) -> None:
        for column in range(amounts.shape[1]):
            totals[:, column] += np.bincount(ids, amounts[:, column], len(totals))

    @cached_property
    def copies(self) -> Array:
        """For each row, how many were read from the same row: one, unless rows of counts were expanded."""
        origin = self.rows.origin
        return np.broadcast_to(1, len(self.rows)) if origin is None else np.bincount(origin)[origin]

    @cached_property
    def _folds(self) -> tuple[Indices, Indices]:
        folds = computed(
            len(self.rows), lambda span: (draws(self.rows.units[span], _FOLD_SALT) * FOLDS).astype(np.int8)
        )
        order = np.argsort(folds, kind="stable")
        return order, np.searchsorted(folds[order], np.arange(FOLDS + 1))


@inlined
def _enter(totals: Doubles, id: int, amounts: Doubles, row: int, keep_latest: bool) -> None:
    for column in range(amounts.shape[1]):
        if not (keep_latest and column):
            totals[id, column] += amounts[row, column]
        elif amounts[row, column] > totals[id, column] or totals[id, 0] == amounts[row, 0]:
            totals[id, column] = amounts[row, column]


@kernel
def _earlier(
    ids: Indices,
    amounts: Doubles,
    totals: Doubles,
    seen: Doubles,
    order: Indices,
    times: Doubles,
    delay: float,
    keep_latest: bool,
) -> Doubles:
    entered = 0
    for row in order:
        while times[order[entered]] < times[row] and times[order[entered]] <= times[row] - delay:
            _enter(totals, ids[order[entered]], amounts, order[entered], keep_latest)
            entered += 1
        for column in range(amounts.shape[1]):
            seen[row, column] = 0 if np.isnan(times[row]) else totals[ids[row], column]
    for row in order[entered:]:
        _enter(totals, ids[row], amounts, row, keep_latest)
    return seen


@kernel
def _other_folds(
    ids: Indices, amounts: Doubles, totals: Doubles, seen: Doubles, order: Indices, starts: Indices
) -> Doubles:
    own = np.zeros(totals.shape)
    for row in range(len(ids)):
        _enter(totals, ids[row], amounts, row, False)
    for fold in range(len(starts) - 1):
        rows = order[starts[fold] : starts[fold + 1]]
        for row in rows:
            _enter(own, ids[row], amounts, row, False)
        for row in rows:
            for column in range(amounts.shape[1]):
                seen[row, column] = totals[ids[row], column] - own[ids[row], column]
        own[:] = 0
    return seen
