"""Out-of-fold and time-ordered statistics: which rows may count toward a training row's, so that no label leaks.

Each way sums the rows up in a `Ledger`. It gives the values' new totals, and the totals that any of the rows may see.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from adcast.core.arrays import Array, Doubles, Indices
from adcast.core.compute import memory, threads
from adcast.core.compute.disk import spilled
from adcast.core.findings import note
from adcast.core.keys import draws
from adcast.core.rows import Layout, Rows
from adcast.core.saved import saved
from adcast.core.stream import Stream, sample_of
from adcast.features.ledger import Ledger

FOLDS = 10  # so a training row's rates come from nine tenths of the rows
_FOLD_SALT = -3  # keeps these draws apart from others of the same rows

BLOCK_ROWS = 2048  # the totals of so many rows stay in the processor's cache
_FEWEST_PERIODS = 64  # each is then a third of the default delay, which is half of a tenth of the log
_SHARE_FOR_TIMES = 1 / 4  # of the budget, for a ledger with more periods
_MOST_BYTES_IF_STALE = 128 << 20  # the default delay is only an average, so finer periods would be of no use

Amounts = Callable[[Rows], Doubles]  # what each row adds to its values: (rows, groups or 1, totals)


@saved("timing")
@dataclass(frozen=True)
class Timing:
    column: str
    delay: float = 0.0  # a row sees rows that are strictly earlier, and at least this much so
    rolling: bool = False  # statistics are refreshed while the model is in use, so validation rows feed them too


@dataclass(frozen=True)
class Values:
    """The values that some new rows hold."""

    find: Callable[[Rows], Indices]  # (rows, groups): each one's place, or ABSENT if it is too rare to keep
    counts: Indices  # of the rows that hold each value; for a feature that is fold-bound, it may be more
    before: Doubles  # (values, totals), from the rows that were learned earlier


@dataclass(frozen=True)
class Entered:
    totals: Doubles  # (values, totals), with the new rows
    seen: Callable[[Rows], Doubles]  # (rows, groups, totals), for any of those rows


def one_each(rows: Rows) -> Doubles:
    """The `Amounts` of a count."""
    return np.ones((len(rows), 1, 1))


def earlier_rows(rows: Stream[Rows], values: Values, amounts: Amounts, timing: Timing, latest: bool = False) -> Entered:
    """With `latest`, the last of the totals is the time of the latest row. A row of unknown time sees nothing."""
    find, before = values.find, values.before
    width = before.shape[1] - latest
    ends = _ends_of_periods(rows, values.counts, width, timing)

    def staged(block: Rows) -> tuple[Indices, Doubles]:
        times = block.number_column(timing.column)
        marks = np.where(np.isnan(times), np.inf, times)
        return np.zeros(len(block), np.int64) if ends is None else np.searchsorted(ends, marks), marks

    def seen(block: Rows) -> Doubles:
        times = block.number_column(timing.column)
        return ledger.until(find(block), np.minimum(np.nextafter(times, -np.inf), times - timing.delay), before)

    stages = int(values.counts.max(initial=0)) + 1 if ends is None else len(ends) + 1
    ledger = _ledger_of(rows, values, amounts, width, stages, staged, Ledger.accumulated)
    end = np.full(len(before), np.finfo(np.float64).max if latest else np.inf)
    return Entered(ledger.until(np.arange(len(before))[:, None], end, before)[:, 0], seen)


def other_folds(rows: Stream[Rows], values: Values, amounts: Amounts) -> Entered:
    """Leaving out only the row itself would let a tree read its label from what is missing."""

    def staged(block: Rows) -> tuple[Indices, Doubles]:
        folds = (draws(block.units, _FOLD_SALT) * FOLDS).astype(np.int64)
        return folds, folds.astype(np.float64)

    ledger = _ledger_of(rows, values, amounts, values.before.shape[1], FOLDS, staged)
    find, totals = values.find, spilled(values.before + ledger.sums())
    return Entered(totals, lambda block: ledger.without_fold(find(block), staged(block)[0], totals))


def other_rows(values: Values, sums: Array, own: Callable[[Rows], Array | int]) -> Entered:
    """For one total that shows no label. A row leaves out only `own`, which is what it adds to each group."""
    find, totals = values.find, spilled(np.append(values.before[:, 0] + sums, 0))

    def seen(block: Rows) -> Doubles:
        return np.maximum(totals[find(block)] - own(block), 0)[..., None]

    return Entered(totals[:-1, None], seen)


def other_rows_counted(rows: Stream[Rows], values: Values) -> Entered:
    """How many other rows have each value.

    A row of counts is expanded into copies, whose number follows its clicks. A total that lacked just those would show
    them, so such rows are counted out-of-fold, and scaled up to all folds.
    """
    if next(rows.results(lambda chunk: chunk.origin is None)):
        return other_rows(values, values.counts, lambda block: 1)
    others = other_folds(rows, Values(values.find, values.counts, np.zeros((len(values.counts), 1))), one_each)
    find, before = values.find, np.append(values.before[:, 0], 0)

    def seen(block: Rows) -> Doubles:
        return before[find(block), None] + others.seen(block) * FOLDS / (FOLDS - 1)

    return Entered(before[:-1, None] + others.totals, seen)


def sums_of(rows: Stream[Rows], values: Values, amounts: Amounts) -> Doubles:
    """(values, totals)"""

    def staged(block: Rows) -> tuple[Indices, Doubles]:
        return np.zeros(len(block), np.int64), np.zeros(len(block))

    return _ledger_of(rows, values, amounts, values.before.shape[1], 1, staged).sums()


def _ledger_of(
    rows: Stream[Rows],
    values: Values,
    amounts: Amounts,
    width: int,
    stages: int,
    staged: Callable[[Rows], tuple[Indices, Doubles]],
    finish: Callable[[Ledger], Ledger] = lambda ledger: ledger,
) -> Ledger:
    find, counts = values.find, values.counts

    def prepared(chunk: Rows) -> list[tuple[Indices, Indices, Doubles, Doubles]]:
        return [(find(block), *staged(block), amounts(block)) for block in chunk.chunks(BLOCK_ROWS)]

    def of_part(part: Stream[Rows]) -> Ledger:
        ledger = Ledger.empty(counts, stages, width)
        for blocks in threads.ahead(prepared, part):
            for block in blocks:
                ledger.enter(*block)
        return ledger

    return rows.combined(of_part, Ledger.merged, finish).set_aside()


def _ends_of_periods(rows: Stream[Rows], counts: Indices, width: int, timing: Timing) -> Doubles | None:
    """As many periods of about equal rows as fit, or None if each row's own time does. Unknown times come last."""
    is_fresh = timing.rolling or not timing.delay
    room = min(_SHARE_FOR_TIMES * memory.budget(), np.inf if is_fresh else _MOST_BYTES_IF_STALE)
    most = int(counts.max(initial=0))
    if most < _FEWEST_PERIODS or Ledger.bytes_for(counts, most, width) <= room:
        return None
    periods = _FEWEST_PERIODS
    while Ledger.bytes_for(counts, 2 * periods, width) <= room:
        periods *= 2
    times = sample_of(rows.map(lambda chunk: chunk.select(Layout(numbers=(timing.column,))))).numbers[:, 0]
    times = np.sort(times[~np.isnan(times)])
    if len(ends := np.unique(times)) > periods:
        ends = np.unique(times[np.arange(1, periods) * len(times) // periods])
        if is_fresh:
            note(f"to keep the memory budget, training rows see the past of frequent values in {periods:,} steps")
    return np.append(ends, np.finfo(np.float64).max)
