"""A schema from a sample of the data and from what the user declares."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import polars as pl

from adcast.core.errors import AdcastError, listing, quoted, redacted, suggestion
from adcast.core.findings import note, warn
from adcast.core.schema import (
    Column,
    Conventions,
    NameIndex,
    Schema,
    Target,
    find_name,
    plain_name,
)
from adcast.data.cells.numbers import currencies_in
from adcast.data.cells.per_cell import BadCell
from adcast.data.cells.texts import canonical_texts
from adcast.data.cells.times import STEPS
from adcast.data.cells.typed import plain_cells
from adcast.data.chunk import Chunk
from adcast.data.declarations import Declarations, check_distinct
from adcast.data.formats import format_named
from adcast.data.inference.conventions import with_conventions
from adcast.data.inference.event_time import event_time, with_clock
from adcast.data.inference.histories import with_pasts
from adcast.data.inference.kinds import RECORDS, has_lost_digits, infer_column, with_thousands_points
from adcast.data.inference.placeholders import with_placeholders
from adcast.data.inference.targets import how_to_read
from adcast.data.inference.vectors import VECTOR, components
from adcast.data.join import Join, joins_of


@dataclass
class _Sampled:
    cells: pl.Series
    side: str | None = None
    optional: bool = False
    is_rounded: bool = False  # by a spreadsheet
    name_in_table: str | None = None


def declare_schema(sample: list[Chunk], joins: list[Join], declared: Declarations) -> Schema:
    """Join keys are spelled as in the schema afterwards."""
    format_ = format_named(declared.format)
    sampled = _sampled_columns(sample)
    samples: dict[str | None, list[Chunk]] = {None: sample}

    def spelled(name: Any, purpose: str) -> Any:
        found = None if name is None else find_name(name, sampled)
        if found is None and name is not None:
            raise AdcastError(f"{sample[0].origin.name} has no {purpose} {quoted(name)}; {suggestion(name, sampled)}")
        return found

    check_distinct(declared.labels)
    first, *others = declared.labels or [None]
    label = None if declared.clicks else spelled(first or format_.label, "label column")
    labels = [*filter(None, [label]), *(spelled(name, "label column") for name in others)]
    trials, position = spelled(declared.trials, "trials column"), spelled(declared.position, "position column")
    weight = spelled(declared.weight, "weight column")
    for join in joins:
        join.keys = tuple(spelled(key, "key column") for key in join.keys)
        samples[join.name] = join.source.sample()
        own = _sampled_columns(samples[join.name])
        if join.as_of:
            join.as_of = _snapshot_column(own, join.as_of.name, join)
            del own[join.as_of.name]
        _add_side_columns(sampled, own, join, declared.ignore)
    time, group = spelled(declared.time, "time column"), spelled(declared.group or format_.group, "group column")
    user = spelled(declared.user, "user column")
    segment = spelled(declared.calibrate_by, "column to calibrate by,")
    roles = {time, group, weight, trials, position, user, segment, *(key for join in joins for key in join.keys)}
    if taken := [name for name in labels if name in roles]:
        raise AdcastError(f"column {quoted(taken[0])} cannot be the label and also have another role")
    ignored = {spelled(name, "column to ignore,") for name in declared.ignore}
    kinds = {find_name(name, sampled): kind for name, kind in format_.types.items()}
    kinds |= {spelled(name, "column"): kind for name, kind in declared.type.items()} | {time: "time"}
    kinds[position] = "category"
    kinds[user] = "category"
    weights_of = {spelled(kind[8:], "list column"): name for name, kind in kinds.items() if kind.startswith("weights:")}
    kinds |= dict.fromkeys(weights_of, "list")

    columns = {}
    for name, source in sampled.items():
        if name in ignored and name != time:
            columns[name] = Column(name, "category", bits=32)
        elif name not in (*labels, weight, trials, *weights_of.values()):
            columns[name] = infer_column(name, source.cells, "list" if kinds.get(name) == VECTOR else kinds.get(name))
            if columns[name].kind == "category" and not find_name(name, declared.type):
                _refuse_rounded_ids(name, source)
    if records := [name for name, column in columns.items() if column.dropped == RECORDS]:
        warn(f"left out {listing(records)}, since a cell is a value or a flat list; flatten records to learn from them")
    weights_of = _named_weights(columns.values(), kinds) | weights_of
    join_keys = tuple(dict.fromkeys(key for join in joins for key in join.keys))
    final = tuple(
        replace(
            column,
            dropped="ignored" if name in ignored else column.dropped,
            side=sampled[name].side,
            name_in_table=sampled[name].name_in_table,
            optional=sampled[name].optional or name == position,
            weights=weights_of.get(name),
            bits=64 if name in join_keys else column.bits,  # a side table may hold keys that the sample lacks
        )
        for name, column in columns.items()
        if name not in weights_of.values()
    )
    final = tuple(
        part for column in final for part in _parts(column, sampled[column.name].cells, kinds.get(column.name))
    )
    cells = {name: source.cells for name, source in sampled.items()}
    conventions = Conventions(declared.decimal, declared.day_first, declared.timezone)

    def target_of(name: str) -> Target:
        cells, asked = sampled[name].cells, (declared.objective, declared.positive)
        own = how_to_read(cells, name == label, kinds.get(name), *asked) if others else {}
        return _target(name, cells, declared.model_copy(update=own), format_.sparse)

    target = target_of(label) if label else Target()
    if declared.clicks:
        clicks = joins_of([declared.clicks])[0]
        if clicks.as_of:
            raise AdcastError("a log of clicks is not joined as of a time; --window says which clicks count")
        keys = tuple(spelled(key, "key column") for key in clicks.keys), clicks.side_keys
        target = Target(first or "click", click_keys=keys, window=declared.window)
        final = tuple(replace(c, dropped="label") if find_name(target.column, [c.name]) else c for c in final)
    schema = Schema(
        final,
        (replace(target, trials=trials), *(target_of(name) for name in labels if name != label)),
        weight,
        time or event_time(final, cells),
        group,
        join_keys,
        conventions,
        position,
        user,
        negatives_kept=declared.negatives_kept or 1.0,
        calibrate_by=segment,
    )
    if segment and (segment not in schema or schema[segment].kind not in ("category", "both")):
        raise AdcastError(f"calibrate_by needs a column of categories; if {quoted(segment)} is one, say so with --type")
    _check_snapshot_times(joins, schema)
    schema = with_conventions(schema, samples)
    revised = (
        column
        if column.name in kinds or column.component
        else with_thousands_points(column, cells[column.name], schema.conventions)
        for column in schema.columns
    )
    schema = replace(schema, columns=tuple(revised))
    if not declared.clicks:  # whose own times are read from one column, and have to compare with these
        schema = with_clock(schema, {name: cells[name] for name in cells if name not in kinds or name == time})
    schema = with_pasts(schema, spelled(declared.item, "item column"), cells)
    return with_placeholders(schema, cells, _side_keys(joins, samples), declared.placeholders)


def _refuse_rounded_ids(name: str, source: _Sampled) -> None:
    """They would run together, and match no id that a request spells out. An id for each row is left out anyway."""
    if (source.is_rounded or has_lost_digits(source.cells)) and source.cells.drop_nulls().is_duplicated().any():
        raise AdcastError(
            f"column {quoted(name)} holds long ids that have lost digits, as a float or a spreadsheet rounds them; "
            f"load or export it as text, pass --ignore {name}, or to use them as they are, --type {name}=category"
        )


def _parts(column: Column, cells: pl.Series, declared: str | None) -> list[Column]:
    """The column itself, or one for each component if it holds vectors."""
    may_be = declared is None and column.kind in ("list", "category") and not (column.dropped or column.weights)
    if (may_be or (declared == VECTOR and not column.dropped)) and (parts := components(column, cells, not may_be)):
        note(f"column {quoted(column.name)} is read as {len(parts):,} numbers; if it holds tags, say --type COL=list")
        return parts
    return [column]


def _side_keys(joins: list[Join], samples: dict[str | None, list[Chunk]]) -> dict[str, pl.Series]:
    """For each key in the log, a sample of the side table's."""
    pairs = ((join, key, own) for join in joins for key, own in zip(join.keys, join.side_keys, strict=True))
    return {key: cells for join, key, own in pairs if (cells := samples[join.name][0].raw(own)) is not None}


def _sampled_columns(sample: list[Chunk]) -> dict[str, _Sampled]:
    names = list(sample[0].frame.columns)
    index = NameIndex(names)
    for chunk in sample:
        chunk.check_row_sizes()
        for name in [name for name in chunk.frame.columns if index.find(name) is None]:
            names.append(name)
            index.add(name)
    sampled, origin = {}, sample[0].origin
    for name in names:
        cells = _concatenated([cells for chunk in sample if (cells := chunk.raw(name)) is not None])
        optional = origin.sparse or (origin.omits_empty and cells.has_nulls())
        sampled[name] = _Sampled(cells, None, optional, any(name in chunk.origin.rounded for chunk in sample))
    return sampled


def _concatenated(parts: list[pl.Series]) -> pl.Series:
    if len(parts) == 1:
        return parts[0]
    try:
        return pl.concat([cells.to_frame("cells") for cells in parts], how="vertical_relaxed").to_series()
    except pl.exceptions.PolarsError:  # one file has typed lists, and another has text
        return parts[0]


def _add_side_columns(
    sampled: dict[str, _Sampled], own: dict[str, _Sampled], join: Join, ignored: Iterable[str]
) -> None:
    index = NameIndex(sampled)
    for name, column in own.items():
        if find_name(name, join.side_keys):
            continue
        if (clash := index.find(name)) is None:
            sampled[name] = replace(column, side=join.name)
            index.add(name)
        elif find_name(name, ignored) or not column.cells.count():
            continue
        elif sampled[clash].side:
            own_name = f"{join.name}.{name}"
            sampled[own_name] = replace(column, side=join.name, name_in_table=name)
            note(f"column {quoted(name)} is in two side tables, so that of {join.name} is called {quoted(own_name)}")
        else:
            warn(f"column {quoted(name)} is in the log and in {join.source.name}; the log's is used")


def _snapshot_column(own: dict[str, _Sampled], name: str, join: Join) -> Column:
    if (found := find_name(name, own)) is None:
        raise AdcastError(f"{join.source.name} has no time column {quoted(name)}; {suggestion(name, own)}")
    return replace(infer_column(found, own[found].cells, "time"), has_nevers=False)  # 1900-01-01 is "since always"


def _check_snapshot_times(joins: list[Join], schema: Schema) -> None:
    for join in joins:
        if not join.as_of:
            continue
        if schema.time is None:
            raise AdcastError(f"{join.name} is joined as of a time, so the log needs one too; name it with --time")
        if (schema[schema.time].unit == STEPS) != (join.as_of.unit == STEPS):
            names = listing([schema.time, join.as_of.name])
            raise AdcastError(f"cannot compare {names}: one holds dates, and the other counts steps")


def _named_weights(columns: Iterable[Column], declared: dict[Any, str]) -> dict[str, str]:
    """The list `tags` takes its weights from a list called `tags_weights`."""
    lists = {plain_name(column.name): column.name for column in columns if column.kind == "list"}
    pairs = ((name, lists.get(plain + "weights") or lists.get(plain + "weight")) for plain, name in lists.items())
    return {name: weights for name, weights in pairs if weights and weights not in declared}


def _target(label: str, cells: pl.Series, declared: Declarations, above_zero: bool) -> Target:
    try:
        texts = canonical_texts(plain_cells(cells))
    except BadCell as error:
        raise AdcastError(f"the label column {quoted(label)} cannot be read: {error}") from None
    if declared.trials:
        return Target(label)
    if declared.objective != "binary" and len(currencies := currencies_in(texts)) > 1:
        raise AdcastError(f"the label {quoted(label)} is in {listing(sorted(currencies))}; convert it to one currency")
    seen = set(texts.drop_nulls().str.to_lowercase().unique())
    if declared.objective == "binary" and declared.positive is not None and len(seen) > 2:
        others = map(redacted, sorted(seen - {declared.positive.lower()}))
        warn(f"column {quoted(label)} has {len(seen)} values, and all of {listing(others)} count as negative")
    if declared.objective == "binary" and declared.positive is None and not above_zero and {"-1", "0"} <= seen:
        raise AdcastError(f"column {quoted(label)} has both -1 and 0; pass --positive 1 if both are negative")
    return Target(
        label, declared.objective, declared.positive, above_zero and declared.positive is None, declared.quantile
    )
