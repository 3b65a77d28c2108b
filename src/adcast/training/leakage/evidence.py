"""What the values of a column show of its leaking the label. Each test yields the leaks that it finds.

A like is no giveaway of a click by its AUC, since few rows have one. What marks an outcome is that one side of it all
but settles the label: with no click there is no purchase, and with a purchase there was a click.
"""

from collections.abc import Iterator, Mapping
from datetime import datetime
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np

from adcast.core.arrays import Array, Indices
from adcast.core.compute import threads
from adcast.core.errors import quoted
from adcast.core.keys import MISSING, keys_of_values
from adcast.core.rows import Layout, Rows, places
from adcast.core.schema import Schema
from adcast.data.cells.times import STEPS
from adcast.metrics.scores import auc
from adcast.training.leakage.names import counts_outcomes, may_be_an_outcome


class Leak(NamedTuple):
    column: str
    evidence: str
    is_sure: bool = True  # otherwise an honest column may show the same, and only the user can tell


Found = Iterator[Leak]

_GIVES_AWAY = 0.99  # of AUC: no honest column tells a click so well alone
_CORRELATION_POWER = 8  # an honest column is often close to an amount, so only a correlation near 0.999 counts
_FEWEST_OF_A_CLASS = 10  # with fewer, chance gives such an AUC
_FEWEST_AMOUNTS = 50

_FEWEST_ROWS = 20  # that chance would have put on the side where next to none are
_MOST_STRAYS = 0.02  # of those
_LEAST_SHARE_RULED_OUT = 0.3  # of the rows without the outcome; a small slice with no clicks may well be honest
_LEAST_SHARE_ENSURED = 0.01  # of the rows with it
_LEAST_LIFT, _LEAST_AUC = 3.0, 0.75  # for a column that is named like an outcome
_YES_AND_NO = keys_of_values(["0", "1", "-1", "y", "n", "Y", "N", "yes", "no", "Yes", "No", "YES", "NO", "t", "f"])

_MOST_OWNERS = 40  # columns of ids within which totals are looked for
_MOST_CELLS = 4_000_000  # that are compared for each of those
_ROWS_TO_COMPARE, _PAIRS_TO_COMPARE = 1000, 3000
_DAY = 86_400
_NEARLY_ALL = 0.98
_SELDOM = 0.2


def giveaways(sample: Rows, schema: Schema, judged: Layout) -> Found:
    """Columns that tell the label alone: by their AUC, or for amounts, by their rank correlation."""
    for name, strength in _separations(sample, schema, judged):
        if strength >= _GIVES_AWAY:
            evidence = f"alone it gives {quoted(schema.target.column)} away ({strength:.3f} of 1)"
            yield Leak(name, evidence, is_sure=schema.target.objective == "binary")  # a list price may tell a price


def _separations(sample: Rows, schema: Schema, judged: Layout) -> Iterator[tuple[str, float]]:
    if schema.target.objective != "binary":
        yield from ((name, _rank_correlation(sample.number_column(name), sample.label)) for name in judged.numbers)
        return
    if min(sample.label.sum(), (1 - sample.label).sum()) < _FEWEST_OF_A_CLASS:
        return
    for name in judged.numbers:
        values = sample.number_column(name)
        known = np.isfinite(values)
        for filler in [np.inf] if known.all() else [-np.inf, np.inf]:  # missing values may lie at either end
            yield name, 0.5 + abs(auc(np.where(known, values, filler), sample.label) - 0.5)
    for name in judged.categories:
        yield name, _auc_of_rates(sample.key_column(name), sample.label)
    for name in judged.lists:
        yield name, _auc_of_rates(sample.lists.lengths[:, sample.layout.lists.index(name)], sample.label)


def _auc_of_rates(values: Array, labels: Array) -> float:
    """Each half of the rows is scored by the other half's rates."""
    _, codes = np.unique(values, return_inverse=True)
    half = np.random.default_rng(0).integers(2, size=len(codes))
    own, other = 2 * codes + half, 2 * codes + 1 - half
    size = 2 * codes.max() + 2
    rates = (np.bincount(own, labels, size) + labels.mean()) / (np.bincount(own, minlength=size) + 1)
    return auc(rates[other], labels)


def _rank_correlation(values: Array, labels: Array) -> float:
    first, second = (np.searchsorted(np.sort(part), part) for part in (values, labels))
    if len(values) < _FEWEST_AMOUNTS or not (first.any() and second.any()):
        return 0.0
    return abs(float(np.corrcoef(first, second)[0, 1])) ** _CORRELATION_POWER


def later_outcomes(sample: Rows, schema: Schema, judged: Layout) -> Found:
    """Columns that are another outcome of the same event, or a count that has the event's own outcome in it."""
    happened, label = sample.label != 0, quoted(schema.target.column)
    if min(happened.sum(), (~happened).sum()) < _FEWEST_ROWS:
        return
    for name in judged.names:
        sides = _sides(sample, name)
        least_share = 0.0 if counts_outcomes(name) else _LEAST_SHARE_RULED_OUT
        is_named = may_be_an_outcome(name) and not schema[name].side and name not in judged.lists
        if any(_ensures(side, happened) for side in sides):
            yield Leak(name, f"it next to never happens without {label}")
        elif any(_rules_out(side, happened, least_share) for side in sides):  # as for a flag such as `in_stock`
            yield Leak(name, f"{label} next to never happens without it", is_sure=is_named or counts_outcomes(name))
        elif is_named and _goes_with(sample, name, sides, happened):
            yield Leak(name, f"it is named like an outcome, and goes with {label}")


def _sides(sample: Rows, name: str) -> tuple[Array, Array]:
    """The rows on either side of what may mean that nothing happened: an empty cell, a zero, or a no."""
    values: Array
    if name in sample.layout.numbers:
        values = np.nan_to_num(sample.number_column(name))
        nothing = values == 0
    elif name in sample.layout.categories:
        values = sample.key_column(name)
        nothing = values == MISSING
    else:
        values = sample.lists.lengths[:, sample.layout.lists.index(name)]
        nothing = values == 0
    if not nothing.any() and len(distinct := np.unique(values)) == 2:
        # An ad may well never be clicked on one of two devices, so other pairs of values need a telling name.
        is_a_flag = np.isin(distinct, _YES_AND_NO if values.dtype == np.uint64 else (-1, 1)).all()
        if is_a_flag or may_be_an_outcome(name) or counts_outcomes(name):
            nothing = values == values[0]
    return nothing, ~nothing


def _rules_out(side: Array, happened: Array, least_share: float) -> bool:
    by_chance = side[~happened].mean() * happened.sum()
    is_large = side[~happened].mean() >= least_share and by_chance >= _FEWEST_ROWS
    return bool(is_large and happened[side].sum() <= _MOST_STRAYS * by_chance)


def _ensures(side: Array, happened: Array) -> Array:
    """`side` is (rows,), or (columns, rows) for an answer for each column."""
    by_chance = side.sum(axis=-1) * (~happened).mean()
    strays = (side & ~happened).sum(axis=-1)
    is_large = (side & happened).sum(axis=-1) >= _LEAST_SHARE_ENSURED * happened.sum()
    return is_large & (by_chance >= _FEWEST_ROWS) & (strays <= _MOST_STRAYS * by_chance)


def _goes_with(sample: Rows, name: str, sides: tuple[Array, Array], happened: Array) -> bool:
    """Whether one side of it is far more common with the label than without, or its size ranks the label well."""
    for side in sides:
        if happened[side].sum() >= _FEWEST_ROWS and side[happened].mean() >= _LEAST_LIFT * side[~happened].mean():
            return True
        if (~happened[side]).sum() >= _FEWEST_ROWS and side[~happened].mean() >= _LEAST_LIFT * side[happened].mean():
            return True
    return name in sample.layout.numbers and auc(np.nan_to_num(sample.number_column(name)), happened) >= _LEAST_AUC


def totals(run: Rows, schema: Schema, judged: Layout) -> Found:
    """Counts, sums and rates of the label that have the row's own label in them. `run` is a run of the log's rows.

    A running total that is taken before the event rises in the row after a click. One taken after it rises in the
    click's own row. A total over the whole log, or over a day, is the same in all of its owner's rows there.
    """
    names = tuple(name for name in judged.numbers if schema[name].kind != "time")
    if not names:
        return
    run = run.take(slice(max(_MOST_CELLS // len(names), 1)))
    values = np.ascontiguousarray(run.numbers[:, places(names, run.layout.numbers)].T)
    label, orders = quoted(schema.target.column), _orders(run, schema)
    owners = list(dict.fromkeys(filter(None, (schema.user, schema.item, *run.layout.categories))))
    days = _days(run, schema) if schema.time else None

    def leaking_for(owner: str | None) -> Array:
        keys = _numbered(run.key_column(owner)) if owner else np.ones(len(run), np.uint8)
        leaks = _sums_up(values, run.label, keys, None)
        if days is not None:
            leaks |= _sums_up(values, run.label, keys, days)
        for order in orders:
            leaks |= _steps_with(values, run.label, *_neighbours(keys, order, run.label), is_timed=days is not None)
        return leaks

    tried = [None, *owners[:_MOST_OWNERS]]
    for owner, leaks in zip(tried, threads.each(leaking_for, tried), strict=True):
        whose = f" for each {quoted(owner)}" if owner else ""
        for place in np.flatnonzero(leaks):
            if names[place] != owner:
                yield Leak(names[place], f"it is a total or a rate of {label}{whose} that counts the row's own")


def _numbered(keys: Array) -> Array:
    """As small numbers, which sort several times as fast. A missing key stays so."""
    distinct, numbers = np.unique(np.append(keys, np.uint64(MISSING)), return_inverse=True)
    return numbers[:-1].astype(np.min_scalar_type(len(distinct)))


def _orders(run: Rows, schema: Schema) -> list[Indices]:
    """The rows, oldest first. Where times do not tell, the file may begin with its oldest row or with its newest."""
    forwards = np.arange(len(run))
    if schema.time is None:
        return [forwards, forwards[::-1]]
    times = run.number_column(schema.time)
    rows = forwards[::-1] if times[0] > times[-1] else forwards
    return [rows[np.argsort(times[rows], kind="stable")]]


def _neighbours(keys: Array, order: Indices, labels: Array) -> tuple[Indices, Indices]:
    """Pairs of rows of one owner, one right after the other. Of those with the outcome and the others, only so many."""
    rows = order[np.argsort(keys[order], kind="stable")]
    is_pair = (keys[rows[1:]] == keys[rows[:-1]]) & (keys[rows[1:]] != MISSING)
    happened = labels[rows[1:]] != 0
    kinds = np.flatnonzero(is_pair & happened), np.flatnonzero(is_pair & ~happened)
    pairs = np.concatenate([own[:: len(own) // _PAIRS_TO_COMPARE + 1] for own in kinds])
    return rows[pairs], rows[pairs + 1]


def _steps_with(values: Array, labels: Array, earlier: Indices, later: Indices, is_timed: bool) -> Array:
    """Which of (columns, rows) rise only in rows that have the outcome, or by just the row's amount."""
    # Where a label repeats the one before it, a total from before the event moves just as one from after it does.
    telling = labels[earlier] != labels[later]
    if telling.sum() < _FEWEST_ROWS:
        return np.zeros(len(values), bool)
    steps, own = values[:, later] - values[:, earlier], labels[later]
    by_the_amount = np.isclose(steps[:, telling], own[telling], rtol=0.01).mean(axis=1) >= _NEARLY_ALL
    rises = steps > 0
    with_the_outcome = _ensures(rises, own != 0) & _ensures(rises[:, telling], own[telling] != 0)
    if not is_timed:
        # Read backwards, the time since the last click also rises at each click. But it falls in every other row,
        # which of all totals only a rate does.
        is_a_rate = ~(values > 1).any(axis=1)
        with_the_outcome &= is_a_rate | ((steps < 0).sum(axis=1) < (steps == 0).sum(axis=1))
    return by_the_amount | with_the_outcome


def _days(run: Rows, schema: Schema) -> Array:
    times = np.nan_to_num(run.number_column(str(schema.time)))
    if schema[str(schema.time)].unit == STEPS:
        return times
    offset = datetime.fromtimestamp(np.median(times), ZoneInfo(schema.conventions.timezone)).utcoffset()
    return (times + (offset.total_seconds() if offset else 0)) // _DAY


def _sums_up(values: Array, labels: Array, keys: Array, periods: Array | None) -> Array:
    """Which of (columns, rows) are the sum or the mean of the labels of a key, in the row's period or up to its end."""
    order = np.argsort(keys, kind="stable") if periods is None else np.lexsort((periods, keys))
    keys = keys[order]
    is_new_key = np.append(True, keys[1:] != keys[:-1])
    is_new_period = is_new_key if periods is None else is_new_key | np.append(True, np.diff(periods[order]) != 0)
    before = np.append(0, np.cumsum(labels[order], dtype=np.float64))
    ends = np.append(np.flatnonzero(is_new_period)[1:], len(keys))[np.cumsum(is_new_period) - 1]
    found = np.zeros(len(values), bool)
    for is_start in (is_new_key,) if periods is None else (is_new_period, is_new_key):
        starts = np.flatnonzero(is_start)[np.cumsum(is_start) - 1]
        sums = before[ends] - before[starts]
        # Only rows whose own period adds to the sum can tell it from one that ends before.
        rows = np.flatnonzero(labels[order])
        rows = rows[:: len(rows) // _ROWS_TO_COMPARE + 1]
        if len(rows) >= _FEWEST_ROWS and len(np.unique(sums[rows])) > 2:
            own, means = values[:, order[rows]], (sums / (ends - starts))[rows]
            found |= np.isclose(own, sums[rows], rtol=1e-4).mean(axis=1) >= _NEARLY_ALL
            found |= np.isclose(own, means, rtol=0, atol=1e-4).mean(axis=1) >= _NEARLY_ALL
    return found


def later_histories(sample: Rows, schema: Schema, items: Mapping[str, str]) -> Found:
    """Histories that were made after the rows, and so hold each clicked item. `items` names the column of each.

    People do come back to an item, but not all of them. A table that was exported in the middle of the log gives away
    its first rows alone, and lists that are cut to a length its last rows alone.
    """
    order = np.argsort(sample.number_column(schema.time)) if schema.time else np.arange(len(sample))
    quarters = np.array_split(order, 4)
    for name, item in items.items():
        lists = sample.list_column(name)
        holds = np.zeros(len(sample), bool)
        holds[lists.cells[lists.values == sample.key_column(item)[lists.cells]]] = True
        for rows, least in ((order, _NEARLY_ALL), (quarters[0], 1.0), (quarters[-1], 1.0)):
            positive, negative = holds[rows][sample.label[rows] > 0], holds[rows][sample.label[rows] == 0]
            if min(len(positive), len(negative)) < _FEWEST_ROWS * (1 if rows is order else 5):
                continue
            if positive.mean() >= least and negative.mean() < _SELDOM:
                label = quoted(schema.target.column)
                evidence = f"it holds the row's own {quoted(item)} wherever there is a {label}, and seldom elsewhere"
                yield Leak(name, evidence)
                break
