"""Leave out the columns that leak, say so, and let the user put them back with `known`."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from adcast.core.errors import AdcastError, listing, quoted, suggestion
from adcast.core.findings import warn
from adcast.core.keys import MISSING
from adcast.core.rows import CHUNK_ROWS, Layout, Rows
from adcast.core.schema import Schema, find_name
from adcast.core.stream import sample_of
from adcast.data.dataset import Dataset
from adcast.data.inference.histories import recognised
from adcast.data.inference.redundancy import decides
from adcast.training.leakage import evidence, names
from adcast.training.leakage.evidence import Leak

LEAKS = "known only afterwards"  # why a column is left out
_SAMPLE_ROWS = 20_000
_SPREAD_OF_A_FAIR_CHUNK = 0.1  # labels that vary this much, as a 1% click rate does, need no more than one chunk
_MOST_CHUNKS_OF_A_RUN = 4
_NEAR_THE_BID = 0.9  # the dearest auctions cost at least this share of the bid


def without_leaks(data: Dataset, known: Collection[str]) -> Dataset:
    """`known` are columns that the user vouches for."""
    leaks = leaks_in(data, known)
    if doubts := {name: leak for name, leak in leaks.items() if not leak.is_sure}:
        raise AdcastError(
            f"{data.name} has columns that may not be known before the event: {_reasons(doubts)}, "
            "and if not, leave it out with --ignore"
        )
    return without(data, leaks)


def without(data: Dataset, leaks: dict[str, Leak]) -> Dataset:
    if not leaks:
        return data
    if len(leaks) == len(data.schema.inputs.names):
        raise AdcastError(f"{data.name} has no column that is known before the event: {_reasons(leaks)}")
    for name, leak in leaks.items():
        warn(f"left out {quoted(name)}, as not known before the event: {leak.evidence}; if it is, {_way_back([name])}")
    columns = tuple(
        replace(column, dropped=LEAKS) if column.name in leaks else column for column in data.schema.columns
    )
    schema = replace(data.schema, columns=columns)
    common = {name: values for name, values in data.common_values.items() if name not in leaks}
    return replace(data, schema=schema, sides=[side.narrowed(schema) for side in data.sides], common_values=common)


def refuse_leaks(data: Dataset, known: Collection[str]) -> None:
    """For training like an earlier model, whose features need all its columns."""
    if leaks := leaks_in(data, known):
        raise AdcastError(f"the earlier model reads what is not known before the event; train anew: {_reasons(leaks)}")


def leaks_in(data: Dataset, known: Collection[str]) -> dict[str, Leak]:
    """The inputs that are not known when a row is scored, or may not be."""
    schema = data.schema
    if not schema.labelled or "all" in known:
        return {}
    # A request has these, or it could not be scored at all.
    roles = (schema.time, schema.user, schema.item, schema.position, schema.group, *schema.join_keys)
    components = (part.name for parts in schema.vectors.values() for part in parts)
    judged = schema.inputs.without({*filter(None, roles), *components, *(_spelled(name, schema) for name in known)})
    leaks: dict[str, Leak] = {}
    for place in range(len(schema.targets)):
        for leak in _leaks_of_label(data.for_label(place), judged):
            if leak.column not in leaks or not leaks[leak.column].is_sure:
                leaks[leak.column] = leak
    return leaks


def _leaks_of_label(data: Dataset, judged: Layout) -> evidence.Found:
    schema = data.schema
    is_fair = data.labels[:CHUNK_ROWS].std() > _SPREAD_OF_A_FAIR_CHUNK
    counted = data.rows.where(lambda chunk: chunk.weight > 0)
    run = counted.head(1 if is_fair else _MOST_CHUNKS_OF_A_RUN).spool()
    sample = sample_of(counted.head(1) if is_fair else counted, size=_SAMPLE_ROWS)
    if not len(sample):
        return
    yield from evidence.giveaways(sample, schema, judged)
    if not schema.target.trials:  # whose rows are copies of a few, and so prove little
        yield from evidence.later_outcomes(sample, schema, judged)
        yield from evidence.totals(run, schema, judged)
        yield from _later_histories(sample, data, judged)
    yield from _named(sample, schema, judged)


def _later_histories(sample: Rows, data: Dataset, judged: Layout) -> evidence.Found:
    """A table's histories of one item were made together, so one that came afterwards tells of all."""
    schema = data.schema
    found = recognised(schema, data.sides, sample) if judged.lists else {}
    items = {name: item for name, item in found.items() if name in judged.lists}
    for leak in evidence.later_histories(sample, schema, items):
        yield leak
        name = leak.column
        for other in items if schema[name].side else ():
            if (schema[other].side, items[other]) == (schema[name].side, items[name]):
                yield Leak(other, f"it was made together with {quoted(name)}")


def _named(sample: Rows, schema: Schema, judged: Layout) -> evidence.Found:
    """A side table's column describes a user or an item, and so does one that an id decides, as an item its cost."""
    in_report = bool(schema.target.trials)
    own = [name for name in judged.without(judged.lists).names if not schema[name].side]
    suspects = {name: what for name in own if (what := names.later_by_name(name, in_report))}
    reasons = {name: f"it is named like {what}" for name, what in suspects.items()}
    for name in filter(names.is_just_a_price, own):
        if bid := _bid_that_bounds(name, sample):
            reasons[name] = f"it comes up to {quoted(bid)} and never passes it, as a price paid does"
    ids = [name for name in sample.layout.categories if name not in reasons and _holds_ids(name, schema)]
    for name, reason in reasons.items():
        if in_report or not any(_is_decided(name, by, sample) for by in ids):
            yield Leak(name, reason)


def _bid_that_bounds(name: str, sample: Rows) -> str | None:
    for bid in filter(names.is_a_bid, sample.layout.numbers if name in sample.layout.numbers else ()):
        prices, bids = sample.number_column(name), sample.number_column(bid)
        both = (bids > 0) & ~np.isnan(prices)
        if both.any() and _NEAR_THE_BID <= (prices[both] / bids[both]).max() <= 1:
            return bid
    return None


def _holds_ids(name: str, schema: Schema) -> bool:
    return schema[name].kind == "category" or name in (schema.item, *schema.join_keys) or names.is_an_owner(name)


def _is_decided(name: str, by: str, sample: Rows) -> bool:
    is_number = name in sample.layout.numbers
    values = sample.number_column(name).view(np.uint64) if is_number else sample.key_column(name)
    keys = sample.key_column(by)
    return len(np.unique(values[keys != MISSING])) > 1 and decides(keys[keys != MISSING], values[keys != MISSING])


def _spelled(name: str, schema: Schema) -> str:
    columns = [column.name for column in schema.columns]
    if (found := find_name(name, columns)) is None:
        raise AdcastError(f"known names {quoted(name)}, which is no column to learn from; {suggestion(name, columns)}")
    return found


def _reasons(leaks: dict[str, Leak]) -> str:
    first = next(iter(leaks))
    return f"{listing(leaks)}. Of {quoted(first)}, {leaks[first].evidence}; if it is known, {_way_back(leaks)}"


def _way_back(columns: Collection[str]) -> str:
    return "pass " + " ".join(f"--known {quoted(name) if ' ' in name else name}" for name in columns)
