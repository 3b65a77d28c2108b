"""For a log with users and times: the column of items, and the columns in which a request may bring a history."""

from collections.abc import Mapping
from dataclasses import replace

import polars as pl

from adcast.core.errors import AdcastError, quoted
from adcast.core.findings import warn
from adcast.core.schema import Column, Schema, find_name
from adcast.data.cells.categories import canonical_texts
from adcast.data.cells.lists import SEPARATORS
from adcast.data.cells.typed import plain_cells
from adcast.data.inference.dependence import decides
from adcast.data.inference.infer import words_of
from adcast.data.inference.sides import AD_WORDS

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
    lists = tuple(replace(like, name=name, reading=schema[item].reading) for name in names)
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
