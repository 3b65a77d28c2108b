"""Columns that mark someone as a customer already, such as a purchase date. With them a model finds nobody new."""

from collections.abc import Collection, Iterator

import numpy as np

from adcast.core.arrays import Array, Keys
from adcast.core.key_table import KeyTable
from adcast.core.keys import MISSING
from adcast.core.rows import Rows
from adcast.core.schema import Column, Schema

# A mark tells if most who have it are seeds, and far more than chance would make so.
_PURITY_RANGE = (0.5, 0.9)  # the share of its holders that must be seeds lies in this range,
_TIMES_THE_BASE_RATE = 10  # as near as it can to this many times the seeds' share of all users
_FEWEST_SEEDS_OF_A_MARK = 5
_FEWEST_SEEDS_OF_A_VALUE, _SHARE_OF_A_VALUE = 10, 0.05  # in a list
_COVERS = 0.3  # the share of seeds that a column's telling marks must have
_RARE = 3  # values with no more rows than this make one mark together
_NUMBER_CUTS = (0.35, 0.65)  # quantiles of the seeds' values; each tail beyond them holds more than _COVERS

# A customer record is filled for nearly all seeds and for few others, and is a time or nearly unique.
_FILLED_FOR_SEEDS = 0.98
_FILLED_FOR_OTHERS = 0.5
_DISTINCT_SHARE = 0.9


def giveaways(schema: Schema, rows: Rows, spared: Collection[str] = ()) -> list[str]:
    """The names of such columns. `rows` are all seeds, labelled 1, and other users weighted to stand for all."""
    seeds = rows.label > 0
    base_rate = seeds.sum() / rows.weight.sum()
    least, most = _PURITY_RANGE
    purity = min(most, max(least, _TIMES_THE_BASE_RATE * base_rate)) if base_rate < least else np.inf

    def tells(column: Column) -> bool:
        if any(len(_telling(rows, holders, marks, purity)) for holders, marks in _marks(column, rows)):
            return True
        if column.kind == "list":
            return len(giveaway_values(column.name, rows, purity)) > 0
        return _is_customer_record(column, rows, seeds)

    return [name for name in schema.inputs.names if name not in spared and tells(schema[name])]


def giveaway_values(name: str, rows: Rows, purity: float = _PURITY_RANGE[1]) -> Keys:
    """Those of a list. Among thousands of items, some rare ones have only seeds by chance, so each must be common."""
    lists = rows.list_column(name)
    values = KeyTable()
    marks = values.add(lists.values)
    fewest = max(_FEWEST_SEEDS_OF_A_VALUE, _SHARE_OF_A_VALUE * np.count_nonzero(rows.label))
    return values.keys()[_telling(rows, lists.cells, marks, purity, fewest)]


def _telling(rows: Rows, holders: Array, marks: Array, purity: float, fewest: float = _FEWEST_SEEDS_OF_A_MARK) -> Array:
    """The marks that mostly seeds hold, if enough seeds hold one of them."""
    seeds = rows.label > 0
    hits = np.bincount(marks, seeds[holders])
    telling = (hits >= fewest) & (hits >= purity * np.bincount(marks, rows.weight[holders]))
    covered = len(np.unique(holders[telling[marks] & seeds[holders]]))
    return np.flatnonzero(telling & (covered >= _COVERS * seeds.sum()))


def _marks(column: Column, rows: Rows) -> Iterator[tuple[Array, Array]]:
    """Ways to mark users: the rows that hold a mark, and which mark each holds."""
    everyone = np.arange(len(rows))
    yield everyone, _filled(column, rows).astype(np.int64)
    if column.name in rows.layout.categories:
        _, marks, counts = np.unique(rows.key_column(column.name), return_inverse=True, return_counts=True)
        yield everyone, np.where(counts[marks] <= _RARE, len(counts), marks)
    if column.name in rows.layout.numbers:
        values = rows.number_column(column.name)
        if len(own := values[(rows.label > 0) & ~np.isnan(values)]):
            low, high = np.quantile(own, _NUMBER_CUTS, method="nearest")
            yield everyone, (values <= low).astype(np.int64)
            yield everyone, (values >= high).astype(np.int64)


def _filled(column: Column, rows: Rows) -> Array:
    if column.kind == "list":
        return rows.lists.lengths[:, rows.layout.lists.index(column.name)] > 0
    if column.kind == "category":
        return rows.key_column(column.name) != MISSING
    return ~np.isnan(rows.number_column(column.name))


def _is_customer_record(column: Column, rows: Rows, seeds: Array) -> bool:
    """Seeds may be only some of the customers. Then a date or a number that all have, and few others, still tells."""
    if column.kind in ("list", "number"):
        return False
    filled = _filled(column, rows)
    if filled[seeds].mean() < _FILLED_FOR_SEEDS or filled[~seeds].mean() > _FILLED_FOR_OTHERS:
        return False
    if column.kind == "time":
        return True
    return len(np.unique(rows.key_column(column.name)[filled])) > _DISTINCT_SHARE * filled.sum()
