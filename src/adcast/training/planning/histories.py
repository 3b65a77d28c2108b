"""Which histories a model reads, and what it knows of their items."""

from collections import defaultdict
from dataclasses import replace

import numpy as np

from adcast.core.arrays import Keys
from adcast.core.errors import AdcastError, listing, quoted, suggestion
from adcast.core.key_table import KeyTable
from adcast.core.keys import MISSING
from adcast.core.rows import Layout, Rows
from adcast.core.schema import Schema, find_name
from adcast.core.stream import sample_of
from adcast.data.dataset import Dataset
from adcast.data.inference.histories import recognised
from adcast.data.inference.redundancy import decides
from adcast.features.histories.given import Histories
from adcast.features.histories.items import Items
from adcast.features.histories.logged import LoggedHistories
from adcast.training.planning.features import timing_of
from adcast.training.planning.survey import Survey

_SAMPLE_ROWS = 50_000
_MOST_TRAITS, _MOST_AMOUNTS = 4, 1
_FEWEST_VALUES_OF_A_TRAIT = 4  # with fewer, most items match
_MOST_VALUES_FOR_EACH_ITEM = 0.98  # with more, a trait matches only where the item itself does
_MOST_VALUES_OF_A_BAG, _ENTRIES_TO_COUNT = 1000, 200_000


def with_histories(survey: Survey) -> Survey:
    """A survey whose features include those of the data's histories."""
    dataset, settings = survey.dataset, survey.settings
    schema = dataset.schema
    if settings.histories == ("none",) or not (schema.inputs.lists or schema.pasts or settings.histories):
        return survey
    sample = sample_of(dataset.rows.where(survey.holdout.chooses_features), len(dataset), _SAMPLE_ROWS)
    of_item = _declared(settings.histories, schema) or recognised(schema, dataset.sides, sample)
    together: dict[tuple[str, str | None], list[str]] = defaultdict(list)
    for name in sorted(of_item, key=lambda name: -len(sample.list_column(name).values)):
        together[of_item[name], schema[name].side].append(name)

    def items_of(item: str) -> Items:
        if settings.traits:
            return Items(item, _named_traits(settings.traits, schema).without([item]))
        return Items(item, _traits(item, dataset, sample, unwanted=set(of_item)))

    # A table of snapshots is no crowd to go by: its later rows would tell earlier ones of their future.
    crowds = {side.name for side in dataset.sides if not side.snapshots}
    histories = [
        Histories(tuple(lists), items_of(item), settings.history_length, side if side in crowds else None)
        for (item, side), lists in together.items()
    ]
    if schema.user and schema.item and (timing := timing_of(survey, settings)):
        labels = tuple(place for place, target in enumerate(schema.targets) if target.objective == "binary")
        items, length = items_of(schema.item), settings.history_length
        histories.append(LoggedHistories(schema.pasts, items, length, user=schema.user, timing=timing, labels=labels))
    return replace(survey, histories=tuple(histories))


def in_words(histories: Histories) -> str:
    item, described = histories.items.column, histories.items.described_by.names
    compared = f", compared by {listing(described)} too" if described else ""
    if isinstance(histories, LoggedHistories):
        return f"built each {histories.user}'s history of {item} from the log{compared}"
    what = "is a history" if len(histories.lists) == 1 else "are histories"
    return f"{listing(histories.lists)} {what} of {item}{compared}"


def lists_to_leave_out(survey: Survey) -> list[str]:
    """Histories of many items. Their features say more than a bag of the ids does, and cost models far less."""
    given = (name for step in survey.histories if not isinstance(step, LoggedHistories) for name in step.lists)
    values = {name: survey.sample.take(slice(_SAMPLE_ROWS)).list_column(name).values for name in given}
    return [name for name in values if KeyTable.of(values[name][:_ENTRIES_TO_COUNT]).size > _MOST_VALUES_OF_A_BAG]


def _declared(pairs: tuple[str, ...], schema: Schema) -> dict[str, str]:
    of_item = {}
    for pair in pairs:
        name, _, item = pair.rpartition(":")
        if not name:
            raise AdcastError(f"a history is written LIST:COLUMN, not {quoted(pair)}; `none` turns histories off")
        of_item[_known(name, schema.inputs.lists, "list")] = _known(item, schema.inputs.categories, "column of ids")
    return of_item


def _named_traits(names: tuple[str, ...], schema: Schema) -> Layout:
    wanted = {_known(name, tuple(schema.inputs.names), "column") for name in names}
    return schema.inputs.without(set(schema.inputs.names) - wanted)


def _known(name: str, names: tuple[str, ...], what: str) -> str:
    if (found := find_name(name.strip(), names)) is None:
        raise AdcastError(f"histories cannot use {quoted(name)}: there is no such {what}; {suggestion(name, names)}")
    return found


def _traits(item: str, dataset: Dataset, sample: Rows, unwanted: set[str]) -> Layout:
    """The most telling of the columns that describe the item: its side table's, or else those that it decides."""
    schema = dataset.schema
    items = sample.key_column(item)
    names = [name for name in schema.inputs.names if name not in (item, *unwanted) and schema[name].kind != "time"]
    names = [name for name in names if not schema[name].component]
    table = next((side.name for side in dataset.sides if side.keys == (item,) and not side.snapshots), None)
    own = [name for name in names if table and schema[name].side == table]
    cells = {name: _cells(sample, name)[items != MISSING] for name in own or names}
    describing = own or [name for name in names if decides(items[items != MISSING], cells[name])]
    sizes = {name: len(np.unique(cells[name])) for name in describing}
    varied = sorted((name for name in describing if sizes[name] >= _FEWEST_VALUES_OF_A_TRAIT), key=sizes.__getitem__)
    most = _MOST_VALUES_FOR_EACH_ITEM * len(np.unique(items))

    def of_kinds(*kinds: str) -> list[str]:
        return [name for kind in kinds for name in reversed(varied) if schema[name].kind == kind]

    amounts = of_kinds("number", "both")[:_MOST_AMOUNTS]
    traits = [
        name for name in of_kinds("list", "category", "both") if schema[name].kind == "list" or sizes[name] <= most
    ]
    traits = traits[:_MOST_TRAITS]
    lists = tuple(name for name in traits if schema[name].kind == "list")
    return Layout(tuple(name for name in traits if name not in lists), tuple(amounts), lists)


def _cells(rows: Rows, name: str) -> Keys:
    """Keys that are equal where the column's cells are."""
    if name in rows.layout.categories:
        return rows.key_column(name)
    if name in rows.layout.numbers:
        return rows.number_column(name).view(np.uint64)
    lists = rows.list_column(name)
    return np.diff(np.concatenate((np.zeros(1, np.uint64), np.cumsum(lists.values)))[lists.offsets])
