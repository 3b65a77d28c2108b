"""Whether a table is one of events, and what to make of each of its columns."""

from dataclasses import replace

import numpy as np

from adcast.audience.events.zones import zone_shown
from adcast.core.arrays import Keys
from adcast.core.errors import AdcastError, listing
from adcast.core.findings import warn
from adcast.core.key_table import KeyTable
from adcast.core.keys import MISSING
from adcast.core.names import words_of
from adcast.core.rows import Rows
from adcast.core.schema import Column, Schema, find_name
from adcast.data.chunk import Chunk
from adcast.data.chunk_parser import parse_chunk
from adcast.data.declarations import Declarations
from adcast.data.events.roll import user_keys
from adcast.data.events.summary import values_of
from adcast.data.events.table import EventTable
from adcast.data.inference.schema import declare_schema
from adcast.data.join import Join, SideTable, joined
from adcast.data.source import Source

# The share of ids with several rows. Below the first, repeats are slips in a table of users; past the second, there is
# no need to read on.
_REPEATED_IN_EVENTS, _PLAINLY_EVENTS = 0.05, 0.2
# Whole numbers may be items or amounts, and are taken for both unless their name has one of these words.
_AMOUNT_WORDS = {"quantity", "qty", "amount", "price", "value", "total", "revenue", "spend", "sales", "cost", "count"}
_AMOUNT_WORDS |= {"units", "cents", "discount", "duration", "seconds", "minutes", "ms", "plays", "weight"}
_ITEM_NAMES = {"item", "product", "article", "movie", "video", "book", "song", "track", "artist", "page", "store"}
NOT_WHEN_IT_HAPPENED = {"birth", "birthday", "birthdate", "dob", "born", "expiry", "expires", "updated", "exported"}
_OF_THE_USER = {"signup", "registered", "joined"}
_SHARED_EVENTS = 0.05  # with fewer events whose value another user has too, a column holds the ids of orders or visits
_TIME_WORDS = {"date", "datetime", "timestamp"}
_NEARLY_AS_FULL = 0.98
MOST_COLUMNS = 200


def holds_events(source: Source, user: str) -> bool:
    """Whether many ids have several rows. A log in time order may be long before any id comes again."""
    table, rows_of_ids = KeyTable(), np.zeros(0, np.int32)
    repeated = 0
    for chunk in source:
        keys = user_keys(chunk, user)
        ids, counts = np.unique(table.add(keys[keys != MISSING]), return_counts=True)
        rows_of_ids = table.padded(rows_of_ids)
        repeated += int(((rows_of_ids[ids] < 2) & (rows_of_ids[ids] + counts >= 2)).sum())
        rows_of_ids[ids] += counts
        if repeated > _PLAINLY_EVENTS * table.size:
            break
    return repeated > _REPEATED_IN_EVENTS * table.size


def infer_table(name: str, user: str, source: Source, joins: list[Join], declared: Declarations) -> EventTable:
    sample = source.sample()
    if not any(map(len, sample)):
        raise AdcastError(f"{source.name} has no rows")
    users = np.concatenate([user_keys(chunk, user) for chunk in sample])
    schema = declare_schema(sample, joins, declared.but(ignore=(*declared.ignore, user)))
    if len(schema.inputs.names) > MOST_COLUMNS:
        raise AdcastError(
            f"{source.name} has {len(schema.inputs.names):,} columns, and the limit for events is {MOST_COLUMNS}; "
            "leave some out with --ignore"
        )
    typed = {column.name for column in schema.columns if find_name(column.name, declared.type)}
    schema = replace(schema, time=schema.time if declared.time else _time_of(schema, sample))
    schema = replace(schema, columns=tuple(_revised(column, schema, column.name in typed) for column in schema.columns))
    if schema.time is None:
        _warn_of_unread_dates(schema, typed, source.name)
    sides = [SideTable.read(join, join.name, join.keys, schema) for join in joins]
    rows = joined(Rows.chain([parse_chunk(chunk, schema) for chunk in sample]), sides)
    counted = schema.inputs.categories + schema.inputs.lists
    mixed = tuple(name for name in counted if name in typed or _is_shared(rows, name, users))
    serial_numbers = set(counted) - set(mixed)
    amounts = tuple(n for n in schema.inputs.numbers if schema[n].kind != "time" and n not in serial_numbers)
    return EventTable(name, user, schema, sides, amounts, counted, mixed)


def in_its_own_zone(table: EventTable, source: Source) -> EventTable:
    """With days that begin at midnight in the zone that its times are written in, if they show one."""
    if not table.has_dates or (zone := zone_shown(source, str(table.time))) is None:
        return table
    return replace(table, schema=replace(table.schema, conventions=replace(table.schema.conventions, timezone=zone)))


def _time_of(schema: Schema, sample: list[Chunk]) -> str | None:
    """When each event happened: the column that plainly orders the rows, or else the first time that could.

    One with many gaps, such as the time of payment or of shipping, gives way to a fuller one.
    """
    times = [column.name for column in schema.columns if column.kind == "time" and not (column.side or column.dropped)]
    likely = [name for name in times if (NOT_WHEN_IT_HAPPENED | _OF_THE_USER).isdisjoint(words_of(name))]
    filled = {name: sum(cells.count() for c in sample if (cells := c.find(name)) is not None) for name in likely}
    full = [name for name in likely if filled[name] >= _NEARLY_AS_FULL * max(filled.values())]
    return schema.time if schema.time in full else next(iter(full), None)


def _warn_of_unread_dates(schema: Schema, typed: set[str], name: str) -> None:
    texts = (c.name for c in schema.columns if c.kind in ("category", "list") and not (c.side or c.dropped))
    if unread := [column for column in texts if column not in typed and _TIME_WORDS.intersection(words_of(column))]:
        warn(
            f"{name}: {listing(unread)} could not be read as dates, so nothing is known of when events happened; "
            "write them like 2026-03-31 14:05"
        )


def _revised(column: Column, schema: Schema, is_typed: bool) -> Column:
    """Amounts keep every digit, since they are summed. Other times than the event's own are left out."""
    if column.kind == "time" and column.name != schema.time:
        return replace(column, dropped=column.dropped or "another time")
    is_open = column.kind == "both" and not is_typed
    if is_open and (column.name in schema.join_keys or column.name.lower() in _ITEM_NAMES):
        return replace(column, kind="category")
    if column.kind == "number" or (is_open and _AMOUNT_WORDS.intersection(words_of(column.name))):
        return replace(column, kind="number", bits=64)
    return column


def _is_shared(rows: Rows, name: str, users: Keys) -> bool:
    """Whether different users have the same values. A sample with none, or with one user, cannot deny it."""
    holders, keys = values_of(rows, name)
    _, firsts, values = np.unique(keys, return_index=True, return_inverse=True)
    owners = users[holders]
    has_several = np.bincount(values, owners != owners[firsts][values]) > 0
    return len(np.unique(owners)) < 2 or bool(has_several[values].mean() >= _SHARED_EVENTS)
