"""Leakage from columns that describe users as they were at the export, such as `Total Spent`.

Events can be cut off at a seed's date, but such a column already holds what the seed did as a customer.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy.special import chdtrc

from adcast.audience.events.inference import NOT_WHEN_IT_HAPPENED
from adcast.core.arrays import Array, Doubles
from adcast.core.keys import MISSING
from adcast.core.names import words_of
from adcast.core.rows import Rows
from adcast.core.schema import Schema
from adcast.data.cells.times import STEPS
from adcast.data.events.table import EventTable

_TALLIES = {"spent", "spend", "spending", "revenue", "sales", "orders", "purchases", "transactions", "bookings"}
_TALLIES |= {"visits", "sessions", "logins", "lifetime", "cumulative", "ltv", "clv", "cltv", "aov", "ytd"}
_TALLIES |= {"recency", "frequency", "monetary", "umsatz", "bestellungen", "commandes", "pedidos", "compras"}
_ACTS = {"order", "purchase", "transaction", "booking", "visit", "session", "login", "payment", "paid", "basket"}
_MEASURES = {"total", "count", "num", "number", "n", "sum", "avg", "average", "mean", "value", "amount"}
_LATEST = {"last", "latest", "recent"}
_STANDINGS = {"rfm", "loyalty", "vip", "lifecycle"}
_POINTS = {"points", "reward", "rewards", "bonus", "total", "balance", "earned"}
_DOINGS = _ACTS | _TALLIES | {"seen", "active", "activity", "bought", "product", "item", "click", "open"}
_SETTLED = {
    "name",
    "first",
    "before",
    "prior",
    "previous",
    "pre",
    "baseline",
    "year",
    "annual",
}  # as in `spend_last_year`

_TRACKS_EVENTS = 0.8  # a rank correlation that totals reach, and that a trait such as income hardly does
_FOLLOWS_DATES = 0.3  # among seeds: those who came early have had longer to add to a total
_BY_CHANCE = 0.0005  # for each of the many pairs that are tried
_LATE_SHARE = 0.1  # of the seeds, whose time in a column is not before their date
_NEARLY_ALL = 0.95
_MOST_LEVELS = 20  # of a category that may be a band of some total
_FEWEST_USERS = 10


@dataclass(frozen=True)
class _Attribute:
    """Something that each user has one value of."""

    name: str  # as the user knows it
    kind: str
    values: Array  # numbers, or the keys of a category
    inputs: tuple[str, ...]  # the model's columns that are made of it


@dataclass(frozen=True)
class RunningTotal:
    name: str
    inputs: tuple[str, ...]
    evidence: str


def running_totals(schema: Schema, tables: list[EventTable], users: Rows, dates: Doubles) -> list[RunningTotal]:
    """`users` are described by all their events, and `dates` has each one's, or NaN."""
    attributes = [*_own_columns(schema, tables, users), *_repeated_on_events(schema, tables, users)]
    if _was_exported_earlier(attributes, dates):
        return []
    taken = {name for attribute in attributes for name in attribute.inputs}
    # The day of a first event stays as it is, so a date of signing up may well follow it.
    summaries = [column.name for table in tables for column in table.columns if "since first" not in column.name]
    growing = {
        name: users.number_column(name) for name in summaries if name in users.layout.numbers and name not in taken
    }
    found = ((one, _evidence(one, growing, dates)) for one in attributes)
    return [RunningTotal(one.name, one.inputs, evidence) for one, evidence in found if evidence]


def _evidence(attribute: _Attribute, growing: dict[str, Doubles], dates: Doubles) -> str | None:
    is_dated = ~np.isnan(dates)
    if attribute.kind == "time":
        if is_dated.any() and np.mean(attribute.values[is_dated] >= dates[is_dated]) >= _LATE_SHARE:
            return "it has times from after the seeds' dates"
    elif _association(attribute, dates) >= _FOLLOWS_DATES:
        return "it depends on how long a seed has been a customer"
    if any(_association(attribute, summary) >= _TRACKS_EVENTS for summary in growing.values()):
        return "it follows the events"
    return "it is named like one" if _is_named_as_running(attribute) else None


def _own_columns(schema: Schema, tables: list[EventTable], users: Rows) -> Iterator[_Attribute]:
    summaries = {column.name for table in tables for column in table.columns}
    for column in (schema[name] for name in schema.inputs.names if name not in summaries):
        if column.name in schema.inputs.numbers:
            kind = "time" if column.kind == "time" and column.unit != STEPS else "number"
            yield _Attribute(column.name, kind, users.number_column(column.name), (column.name,))
        elif column.kind == "category":
            yield _Attribute(column.name, "category", users.key_column(column.name), (column.name,))
        else:  # such as the products that were ever bought, of which there are more as time goes on
            lengths = users.list_column(column.name).lengths[:, 0].astype(np.float64)
            yield _Attribute(column.name, "number", lengths, (column.name,))


def _repeated_on_events(schema: Schema, tables: list[EventTable], users: Rows) -> Iterator[_Attribute]:
    """An export of orders may copy the customer's columns, as they are today, onto each of their orders."""

    def summary(table: EventTable, measure: str, name: str | None = None) -> Doubles:
        column = table.named(measure, name)  # one that is the same for all users has been left out
        return users.number_column(column) if column in users.layout.numbers else np.full(len(users), np.nan)

    for table in tables:
        if (has_several := ~(summary(table, "count") <= 1)).sum() < _FEWEST_USERS:
            continue
        for name in dict.fromkeys(table.amounts + table.mixed):
            inputs = table.made_of(name)
            if name in table.amounts:
                values = summary(table, "mean", name)
                varies = summary(table, "max", name) - values > 1e-6 * np.abs(values)
                kind = "number"
            elif (mix := table.named("mix", name)) in schema.inputs.lists:
                lists = users.list_column(mix)
                values = np.full(len(users), MISSING, np.uint64)
                values[lists.cells] = lists.values
                varies, kind = lists.lengths[:, 0] > 1, "category"
            else:
                continue
            if np.mean(~varies[has_several]) >= _NEARLY_ALL:
                yield _Attribute(name, kind, values, inputs)


def _was_exported_earlier(attributes: list[_Attribute], dates: Doubles) -> bool:
    """Whether the users' table shows, by a column such as `last_order`, that it is older than every seed's date."""
    times = (one for one in attributes if one.kind == "time")
    latest = [one.values for one in times if (_LATEST | {"updated", "exported"}).intersection(words_of(one.name))]
    return bool(latest) and bool(np.fmax.reduce(np.concatenate(latest)) < np.fmin.reduce(dates))


def _is_named_as_running(attribute: _Attribute) -> bool:
    words = set(words_of(attribute.name))
    if words & _SETTLED or (attribute.kind == "time" and words & NOT_WHEN_IT_HAPPENED - {"updated"}):
        return False
    if words & _STANDINGS or ("points" in words and words <= _POINTS):
        return True
    if words & _LATEST:
        return attribute.kind == "time" or bool(words & _DOINGS)
    return attribute.kind == "number" and bool(words & _TALLIES or (words & _ACTS and words & _MEASURES))


def _association(attribute: _Attribute, other: Doubles) -> float:
    """From 0 to 1, by ranks: Spearman's correlation, or a category's correlation ratio. 0 if chance could explain it.

    It is a share of the most that the attribute's ties allow, so that three bands of a total score as the total does.
    """
    is_category = attribute.kind == "category"
    known = ~np.isnan(other) & (is_category or ~np.isnan(attribute.values))
    _, levels, counts = np.unique(attribute.values[known], return_inverse=True, return_counts=True)
    if known.sum() < _FEWEST_USERS or len(counts) < 2 or (is_category and len(counts) > _MOST_LEVELS):
        return 0.0
    ranks = pl.Series(other[known]).rank().to_numpy() - (known.sum() + 1) / 2
    if not ranks.any():
        return 0.0
    # What stands for each level: its own rank, or if levels have no order, the mean of the other's ranks in it.
    stand_ins = np.bincount(levels, ranks) / counts if is_category else np.cumsum(counts) - counts / 2
    if not np.ptp(stand_ins):
        return 0.0
    explained = np.corrcoef(stand_ins[levels], ranks)[0, 1] ** 2
    freedom = len(counts) - 1 if is_category else 1
    if chdtrc(freedom, (len(ranks) - 1) * explained) > _BY_CHANCE:
        return 0.0
    return float(np.sqrt(explained / (1 - np.sum((counts / len(ranks)) ** 3))))
