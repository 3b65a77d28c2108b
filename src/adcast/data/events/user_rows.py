"""The rows that a model of events scores, from the ways in which a user can be given.

    {"user_id": 7}                                        as the model remembers them
    {"user_id": 7, "age": 30, "orders": [{...}, {...}]}   from these events, which are their whole history
    {"user_id": 7, "time": ..., "product_id": ...}        in a request: from all of this user's rows
    {"age": 30, "orders: count": 12, ...}                 from summaries that were made elsewhere

A cell that a row leaves empty comes from the row's events if it has any, and otherwise from the model's memory.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from adcast.core.arrays import Array, Doubles, Indices, Keys
from adcast.core.errors import AdcastError, masked, quoted, suggestion
from adcast.core.findings import warn
from adcast.core.key_table import ABSENT
from adcast.core.keys import MISSING
from adcast.core.rows import Rows, places
from adcast.core.schema import Schema, find_name
from adcast.data.binding import Tell
from adcast.data.cells.lists import SEPARATORS, flat, lists_of
from adcast.data.cells.rules import spelling_of
from adcast.data.cells.typed import plain_cells
from adcast.data.cells.values import holds_records
from adcast.data.chunk import Chunk, Origin
from adcast.data.chunk_parser import parse_chunk
from adcast.data.events.days import latest_possible, midnight_after
from adcast.data.events.recipe import EventRecipe
from adcast.data.events.roll import user_keys
from adcast.data.events.summary import as_lists, listed_as, summarise
from adcast.data.events.table import EventTable
from adcast.data.events.user_events import SummarisedChunk
from adcast.data.frames import frame_of, is_frame
from adcast.data.join import joined

_ONLY_TABLE = "events"  # names a user's list too, if the model has one table of events


@dataclass(frozen=True)
class _Events:
    """Those of one table that came with a chunk's rows."""

    chunk: Chunk
    histories: Indices  # for each event, the history that it is in
    of_rows: Indices  # for each row, its history, or ABSENT if it brought none


def parse_users(
    recipe: EventRecipe, schema: Schema, records: Any, context: Mapping[str, Any] | None = None, tell: Tell = warn
) -> Rows:
    """A request's dicts or frame, each laid over the context. The rows are not joined yet."""
    records = frame_of(records).to_dicts() if is_frame(records) else records
    if context:
        records = [{**context, **record} if isinstance(record, Mapping) else record for record in records]
    if isinstance(records, list | tuple) and not records:
        return Rows.missing(schema.layout, 0)
    frame = frame_of(records)
    if not frame.width:
        raise AdcastError(f"the rows are empty; give each a user's {quoted(recipe.user)}, or their events")
    chunk = Chunk(frame, Origin("the rows"), np.arange(len(frame)) + 1)
    return _rows(recipe, schema, chunk, tell, _table_of_rows(recipe, schema, chunk))


def users_in(recipe: EventRecipe, schema: Schema, chunk: Chunk) -> Rows:
    """A chunk of `recipe.source`, in which each row is a user. The rows are not joined yet."""
    if not isinstance(chunk, SummarisedChunk) and (table := _table_of_rows(recipe, schema, chunk)):
        raise AdcastError(
            f"{chunk.origin.name} has columns of the events in {quoted(table.name)}; give events with --events, "
            f"beside a table of the users to score, which needs only their {quoted(recipe.user)}"
        )
    return _rows(recipe, schema, chunk, warn)


def _rows(recipe: EventRecipe, schema: Schema, chunk: Chunk, tell: Tell, of_rows: EventTable | None = None) -> Rows:
    """`of_rows` is the table whose events the chunk's own rows are, if they are events."""
    ids = np.full(len(chunk), MISSING, np.uint64) if chunk.raw(recipe.user) is None else user_keys(chunk, recipe.user)
    known = recipe.known
    users = known.table.find(ids) if known else np.full(len(chunk), ABSENT)
    summaries = {column.name for table in recipe.tables for column in table.columns}
    fillings: list[Rows] = []
    unsummarised = [] if isinstance(chunk, SummarisedChunk) else recipe.tables
    if unsummarised:
        _refuse_other_lists(chunk, recipe)
    for table in unsummarised:
        events = _rows_as_events(chunk, table, schema, ids) if table is of_rows else _nested(chunk, recipe, table)
        has_events = events.of_rows != ABSENT
        _refuse_strangers(chunk, recipe, table, schema, ids, ~has_events & (users == ABSENT))
        chunk = _with_mixes_listed(chunk, table)
        layout = schema.layout.without(set(schema.layout.names) - {column.name for column in table.columns})
        if has_events.any():
            fillings.append(_summaries(table, events, tell).select(layout))
        if known:
            _tell_of_partial_histories(table, events, known.rows_of(np.where(has_events, users, ABSENT)), tell)
            fillings.append(known.rows_of(np.where(has_events, ABSENT, users)).select(layout))

    optional = set(summaries)
    if known:
        own = known.rows.layout.without(summaries)
        fillings.append(known.rows_of(users).select(own))
        optional.update(own.names if (users != ABSENT).all() else ())
    columns = tuple(replace(column, optional=True) if column.name in optional else column for column in schema.columns)
    rows = parse_chunk(chunk, replace(schema, columns=columns))
    for filling in fillings:
        rows = _filled(rows, filling)
    return rows


def _cells_of_events(table: EventTable, schema: Schema, chunk: Chunk) -> list[pl.Series]:
    """The chunk's columns that this table has, and that the table of users had not."""
    of_users = [column.name for column in schema.columns]
    found = (chunk.raw(name) for name in table.inputs if not find_name(name, of_users))
    return [cells for cells in found if cells is not None]


def _table_of_rows(recipe: EventRecipe, schema: Schema, chunk: Chunk) -> EventTable | None:
    table = max(recipe.tables, key=lambda table: len(_cells_of_events(table, schema, chunk)))
    return table if _cells_of_events(table, schema, chunk) else None


def _rows_as_events(chunk: Chunk, table: EventTable, schema: Schema, ids: Keys) -> _Events:
    is_event = np.any([cells.is_not_null().to_numpy() for cells in _cells_of_events(table, schema, chunk)], axis=0)
    if (nameless := is_event & (ids == MISSING)).any():
        raise chunk.error(table.user, int(nameless.argmax()), "an event needs its user's id")
    owners, histories = np.unique(ids[is_event], return_inverse=True)
    return _Events(chunk.where(is_event), histories, np.where(np.isin(ids, owners), owners.searchsorted(ids), ABSENT))


def _names_of(table: EventTable, recipe: EventRecipe) -> list[str]:
    return [table.name, _ONLY_TABLE] if len(recipe.tables) == 1 else [table.name]


def _refuse_other_lists(chunk: Chunk, recipe: EventRecipe) -> None:
    """Events under a wrong name would be passed over, and a known user scored on the old ones."""
    names = [name for table in recipe.tables for name in _names_of(table, recipe)]
    for cells in chunk.frame:
        if find_name(cells.name, names):
            continue
        is_typed = isinstance(cells.dtype, pl.List) and isinstance(cells.dtype.inner, pl.Struct)
        if is_typed or (cells.dtype == pl.Object and any(map(holds_records, cells))):
            raise AdcastError(f"the model has no events named {quoted(cells.name)}; {suggestion(cells.name, names)}")


def _nested(chunk: Chunk, recipe: EventRecipe, table: EventTable) -> _Events:
    """From a column that is named after the table, and holds a list of events for each row."""
    columns = (cells for name in _names_of(table, recipe) if (cells := chunk.raw(name)) is not None)
    cells = next((cells for cells in columns if cells.dtype.is_nested() or cells.dtype == pl.Object), None)
    if cells is None:
        return _Events(chunk, np.empty(0, np.int64), np.full(len(chunk), ABSENT))
    lists = cells.to_list()
    for row, own in enumerate(lists):
        if own is not None and not (isinstance(own, list | tuple) and all(isinstance(one, Mapping) for one in own)):
            raise chunk.error(cells.name, row, "events are a list, with a dict of values by column name for each")
    events = [event for own in lists for event in own or ()]
    histories = np.repeat(np.arange(len(lists)), [len(own or ()) for own in lists])
    frame = frame_of(events) if events else pl.DataFrame(schema=dict.fromkeys(table.inputs, pl.String))
    if (ids := chunk.raw(recipe.user)) is not None:  # a side table of the events may be joined by it
        frame = frame.with_columns(ids.gather(histories).alias(find_name(table.user, frame.columns) or table.user))
    origin = Origin(f"{quoted(cells.name)} in {chunk.origin.name}")
    of_rows = np.where([own is not None for own in lists], np.arange(len(lists)), ABSENT)
    return _Events(Chunk(frame, origin, chunk.row_numbers[histories]), histories, of_rows)


def _summaries(table: EventTable, events: _Events, tell: Tell) -> Rows:
    """One for each row. A row that brought no events gets an empty one."""
    count = int(events.of_rows.max()) + 1
    parsed = joined(parse_chunk(events.chunk, table.schema), table.sides)
    moments = _moments(table, parsed, events.histories, count, tell)
    frame = summarise(table, parsed, events.histories, moments, cut=False)
    rows = parse_chunk(Chunk(frame, Origin(table.name), np.arange(count) + 1), Schema(table.columns))
    with_empty_row = Rows.chain([rows, Rows.missing(rows.layout, 1)])
    return with_empty_row.take(np.where(events.of_rows == ABSENT, count, events.of_rows))


def _moments(table: EventTable, events: Rows, histories: Indices, count: int, tell: Tell) -> Doubles:
    """When each user is described: at the end of training's events, or after their own last, and never another's."""
    if table.time is None or table.end is None:
        return np.full(count, np.inf)
    times, lasts = events.number_column(table.time), np.full(count, np.nan)
    if not table.has_dates:
        np.fmax.at(lasts, histories, times)
        return np.fmax(table.end, lasts + 1)
    is_stray = times > latest_possible(table.end)  # a slip such as 2062 must not make the user look lapsed
    if is_stray.any():
        tell(f"left out {is_stray.sum():,} events in {quoted(table.name)} that are dated over a year ahead")
    np.fmax.at(lasts, histories[~is_stray], times[~is_stray])
    return np.fmax(table.end, midnight_after(lasts, table.zone))


def _with_mixes_listed(chunk: Chunk, table: EventTable) -> Chunk:
    """A mix that was made elsewhere names its items as the events do, and the model knows them by their keys."""
    frame = chunk.frame
    for name in table.mixed:
        if (cells := chunk.raw(table.named("mix", name))) is not None:
            with chunk.reading(cells.name):
                lists = lists_of(plain_cells(cells, SEPARATORS[0]), SEPARATORS[0], quotes=True)
                keys = spelling_of(table.schema[name], table.schema.conventions).keys(flat(lists))
            lengths = lists.list.len().to_numpy().astype(np.int64)
            frame = frame.with_columns(as_lists(listed_as(keys), lengths).alias(cells.name))
    return replace(chunk, frame=frame)


def _refuse_strangers(
    chunk: Chunk, recipe: EventRecipe, table: EventTable, schema: Schema, ids: Keys, has_no_history: Array
) -> None:
    """A row with no events, of a user who is not remembered, must bring its summaries. It would pass for idle."""
    summaries = [chunk.raw(column.name) for column in table.columns if column.name in schema.inputs.names]
    if not summaries:  # the model makes no use of this table
        return
    given = [cells.is_not_null().to_numpy() for cells in summaries if cells is not None]
    if len(given) == len(summaries):
        has_no_history = has_no_history & ~np.any([ids == MISSING, *given], axis=0)
    if not has_no_history.any():
        return
    row = int(has_no_history.argmax())
    if recipe.known is None:
        problem = "this model does not remember its users"
    elif ids[row] == MISSING:
        problem = f"there is no {quoted(recipe.user)} to know the user by"
    else:
        written = quoted(masked(chunk.frame[str(find_name(recipe.user, chunk.frame.columns))][row]))
        problem = f"{written} is not among the users that this model was made from"
    raise AdcastError(
        f"{chunk.origin.name}, row {chunk.row_numbers[row]}: {problem}, so it needs --events for {quoted(table.name)}; "
        "in a dict, list the user's events under that name, with [] for none"
    )


def _tell_of_partial_histories(table: EventTable, events: _Events, remembered: Rows, tell: Tell) -> None:
    if (count := table.named("count")) not in remembered.layout.numbers:
        return
    given = np.bincount(events.histories, minlength=len(events.of_rows))[events.of_rows]
    if fewer := int((given < remembered.number_column(count)).sum()):
        tell(
            f"{fewer:,} rows bring fewer events in {quoted(table.name)} than their users had in training, "
            "and are scored on those alone; events replace a user's history, and are not added to it"
        )


def _filled(rows: Rows, other: Rows) -> Rows:
    """The rows, with their empty cells taken from `other`, which has as many rows and some of their columns."""
    keys, numbers, lists = rows.keys.copy(), rows.numbers.copy(), rows.lists
    at = places(other.layout.categories, rows.layout.categories)
    keys[:, at] = np.where(keys[:, at] == MISSING, other.keys, keys[:, at])
    at = places(other.layout.numbers, rows.layout.numbers)
    numbers[:, at] = np.where(np.isnan(numbers[:, at]), other.numbers, numbers[:, at])
    if other.layout.lists:
        lists = lists.filled(places(other.layout.lists, rows.layout.lists), other.lists, np.arange(len(rows)))
    return replace(rows, keys=keys, numbers=numbers, lists=lists)
