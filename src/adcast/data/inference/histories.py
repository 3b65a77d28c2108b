"""Histories in a schema: the column of items, the lists in which a request may bring them, and lists that hold ids."""

import functools
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import polars as pl

from adcast.core.arrays import Keys
from adcast.core.errors import AdcastError, quoted
from adcast.core.findings import warn
from adcast.core.key_table import ABSENT, KeyTable
from adcast.core.keys import MISSING, keys_of_values
from adcast.core.names import words_of
from adcast.core.rows import Rows
from adcast.core.schema import Column, Schema, find_name
from adcast.data.cells.lists import SEPARATORS
from adcast.data.cells.texts import canonical_texts
from adcast.data.cells.typed import plain_cells
from adcast.data.inference.names import AD_WORDS
from adcast.data.inference.redundancy import decides
from adcast.data.join import SideTable

_ITEM_WORDS = AD_WORDS | {
    "adgroup",
    "article",
    "banner",
    "content",
    "listing",
    "movie",
    "offer",
    "post",
    "sku",
    "video",
}

_LEAST_OVERLAP = 0.3  # the share of each side's cells whose value the other side has too
_LEAST_OVERLAP_IF_NAMED = 0.05
_FEWEST_SHARED = 5
_MOSTLY = 0.8
_SMALL_CODES = 1000  # any two columns of whole numbers below this overlap by chance
_MOST_VALUES_READ = 500_000
_HISTORY_WORDS = {"hist", "history", "histories", "past", "previous", "prev", "recent", "last", "seq", "sequence"}
_HISTORY_WORDS |= {"seen", "viewed", "watched", "clicked", "liked", "bought", "purchased", "visited"}
_IDLE_WORDS = {"id", "list", "user", "feat", "feature", "f", "c", "x"}


def with_pasts(schema: Schema, item: str | None, cells: Mapping[str, pl.Series]) -> Schema:
    """`cells` has a sample of each column. With no `item` declared, one is chosen."""
    if schema.user is None:
        return schema
    if schema.time is None or schema.target.trials:
        reason = "rows of counts have no order" if schema.time else "the log has no time column; name it with --time"
        warn(f"no histories are built for {quoted(schema.user)}, since {reason}")
        return schema
    ids_of_others = [c.name for c in schema.columns if c.kind in ("category", "both") and c.name != schema.user]
    if item is not None and item not in ids_of_others:
        raise AdcastError(f"column {quoted(item)} cannot be the item; it takes a column of ids other than the user's")
    if (item := item or _likeliest_item(schema, cells)) is None:
        warn(f"no histories are built for {quoted(schema.user)}, since no column looks like an item; say --item")
        return schema

    seen = f"past_{item}"
    outcomes = [f"_{target.column}" for target in schema.targets if target.objective == "binary" and target.column]
    while any(find_name(seen + ending, cells) for ending in ("", *outcomes)):
        seen = f"past_{seen}"
    names = tuple(seen + ending for ending in ("", *outcomes))
    ids = canonical_texts(plain_cells(cells[item]))
    separators = "".join(mark for mark in SEPARATORS if not ids.str.contains(mark, literal=True).any())
    like = Column(seen, "list", optional=True, separators=separators, bits=schema[item].bits)
    lists = tuple(replace(like, name=name) for name in names)
    return replace(schema, columns=schema.columns + lists, item=item, pasts=names)


def _likeliest_item(schema: Schema, cells: Mapping[str, pl.Series]) -> str | None:
    """Ids come before amounts, then a name that tells, then a side table of its own, and then more values."""
    users = cells[str(schema.user)].hash().to_numpy()

    def could_be(column: Column) -> bool:
        if column.side or column.dropped or column.kind not in ("category", "both"):
            return False
        own = cells[column.name]
        if column.name in (schema.user, schema.position) or not 1 < own.n_unique() < len(own):
            return False
        keys = own.hash().to_numpy()
        return not (decides(users, keys) or decides(keys, users))  # as with a user's age, or a session

    def likelihood(column: Column) -> tuple[bool, bool, bool, int]:
        is_key, words = column.name in schema.join_keys, words_of(column.name)
        is_named = bool(words) and (words[-2:][0] if words[-1] == "id" else words[-1]) in _ITEM_WORDS
        return column.kind == "category" or is_key or is_named, is_named, is_key, cells[column.name].n_unique()

    candidates = sorted(filter(could_be, schema.columns), key=likelihood, reverse=True)
    if not candidates:
        return None
    # A brand or a campaign has a telling name too, but the item is the column that decides it.
    likeliest = cells[candidates[0].name].hash().to_numpy()
    ids = (column.name for column in candidates[1:] if column.kind == "category")
    finer = [name for name in ids if decides(cells[name].hash().to_numpy(), likeliest)]
    return max([candidates[0].name, *finer], key=lambda name: cells[name].n_unique())


def recognised(schema: Schema, sides: list[SideTable], sample: Rows) -> dict[str, str]:
    """From the name of each history to that of the column whose values it holds."""
    keys_of_table = {side.name: side.keys for side in sides}
    columns = {name: _Shares(sample.key_column(name)) for name in schema.inputs.categories}
    found = {}
    for name in schema.inputs.lists:
        values = sample.list_column(name).values
        entries = _Shares(values[:: len(values) // _MOST_VALUES_READ + 1])
        owners = (schema.user, *keys_of_table.get(str(schema[name].side), ()))
        others = (other for other in schema.inputs.categories if other not in owners)
        apart = (other for other in others if not schema[name].side or schema[other].side != schema[name].side)
        overlaps = {other: _overlap(name, entries, other, columns[other]) for other in apart}
        if any(overlaps.values()):
            found[name] = max(overlaps, key=overlaps.__getitem__)
    return found


class _Shares:
    """A column's different values, and the share of its cells that each has."""

    def __init__(self, keys: Keys) -> None:
        self.values, counts = np.unique(keys[keys != MISSING], return_counts=True)
        self.shares = counts / max(counts.sum(), 1)

    @functools.cached_property
    def table(self) -> KeyTable:
        return KeyTable.of(self.values)


def _overlap(name: str, entries: _Shares, other: str, cells: _Shares) -> float:
    """Zero, unless it is more than chance. Names that agree count for more than any overlap."""
    places = entries.table.find(cells.values)
    shared = cells.values[places != ABSENT]
    if len(shared) < _FEWEST_SHARED:
        return 0.0
    held, holding = entries.shares[places[places != ABSENT]].sum(), cells.shares[places != ABSENT].sum()
    overlap, words = float(min(held, holding)), _words(name)
    sounds_like_one = bool(words & _HISTORY_WORDS)
    names_agree = bool(words & _words(other) - _IDLE_WORDS)
    if sounds_like_one and names_agree and overlap >= _LEAST_OVERLAP_IF_NAMED:
        return 1 + overlap
    if np.isin(shared, _small_codes()).mean() > _MOSTLY and not (sounds_like_one or names_agree):
        return 0.0
    is_a_short_one = sounds_like_one and held > _MOSTLY and overlap >= _LEAST_OVERLAP_IF_NAMED  # as of purchases
    return overlap if overlap >= _LEAST_OVERLAP or is_a_short_one else 0.0


def _words(name: str) -> set[str]:
    return {word.removesuffix("s") if word not in _HISTORY_WORDS else word for word in words_of(name)}


@functools.cache
def _small_codes() -> Keys:
    return keys_of_values(range(_SMALL_CODES))
