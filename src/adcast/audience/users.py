"""The users of a lookalike run: their ids and contacts, their own columns, and their events."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from adcast.audience.events.inference import holds_events, in_its_own_zone, infer_table
from adcast.audience.events.naming import names_of
from adcast.audience.guests import guests_among
from adcast.audience.joined_cells import with_joined_cells
from adcast.audience.options import AudienceOptions
from adcast.audience.tables import InputTable, contacts_among, share_joins
from adcast.core.arrays import Array, Doubles, Keys
from adcast.core.errors import AdcastError, quoted
from adcast.core.findings import note, warn
from adcast.core.keys import MISSING
from adcast.core.schema import find_name
from adcast.data.cells.per_cell import BadCell
from adcast.data.chunk import Chunk
from adcast.data.dataset import Dataset
from adcast.data.declarations import Declarations
from adcast.data.events.log import EventLog
from adcast.data.events.recipe import EventFile, EventRecipe, KnownUsers, ended, event_files, name_of, read_with_users
from adcast.data.events.roll import Roll, id_keys
from adcast.data.events.table import EventTable
from adcast.data.events.user_events import Summarised, UserEvents
from adcast.data.formats import format_named
from adcast.data.inference.common_values import common_values
from adcast.data.inference.redundancy import pruned
from adcast.data.join import joins_of
from adcast.data.labels.labelling import kept_column
from adcast.data.source import Data, Source
from adcast.training.options.settings import Settings


@dataclass(frozen=True)
class Users:
    source: Source  # a row for each
    own: Dataset  # those rows, parsed
    cells: pl.DataFrame  # as they were written: the id, the contacts, and the columns to keep
    distinct: Array  # for each row, whether it is a user: the first with its id, and not the id of all guests
    histories: UserEvents
    event_sources: list[list[Source]]  # for each table of events: its own, and those of its side tables
    main_is_events: bool
    zone_is_named: bool  # whether the user said in which time zone days begin

    def __len__(self) -> int:
        return len(self.own)

    @property
    def tables(self) -> list[EventTable]:
        return [log.table for log in self.histories.logs]

    @property
    def mixes(self) -> dict[str, tuple[int, str]]:
        """From the name of each to the place of its table, and the column that it is made of."""
        return {table.named("mix", name): (n, name) for n, table in enumerate(self.tables) for name in table.mixed}

    def recipe(self, remembered: Dataset | None) -> EventRecipe | None:
        """For a saved model. `remembered` describes these users, if it is to score them by their ids."""
        if not self.tables:
            return None
        ids = self.cells[:, 0]
        known = None if remembered is None else KnownUsers.of(id_keys(ids), remembered, self.distinct)
        return EventRecipe(ids.name, self.tables, self.main_is_events, known)

    def described(self, cutoffs: Doubles | None = None) -> Dataset:
        """With the summaries of all their events, or of those before each one's cut-off."""
        if not self.tables:
            return self.own
        summaries = tuple(column for table in self.tables for column in table.columns)
        schema = replace(self.own.schema, columns=self.own.schema.columns + summaries)
        dataset = Dataset.read(Summarised.over(self.source, self.histories, cutoffs), schema, [])
        dataset = replace(dataset, sides=self.own.sides, common_values=self.own.common_values)
        judged_already = {column.name for column in self.own.schema.columns}
        return replace(dataset, schema=pruned(schema, dataset.rows, len(dataset), judged_already))

    def chunks(self, wanted: Array) -> Iterator[Chunk]:
        """The raw cells of these users, with their summaries."""
        return iter(replace(Summarised.over(self.source, self.histories), wanted=wanted))

    def names_in(self, mix: str, keys: Collection[int]) -> dict[int, str]:
        """These values of a mix, as the events wrote them."""
        place, column = self.mixes[mix]
        return names_of(keys, column, self.tables[place].schema, self.event_sources[place])

    def without_events(self, values: dict[str, Keys]) -> "Users":
        """Without the events that have these values, which are listed by the name of their mix."""

        def narrowed(log: EventLog) -> EventLog:
            mixes = {name: log.table.named("mix", name) for name in log.table.mixed}
            left_out = {name: values[mix] for name, mix in mixes.items() if mix in values}
            return replace(log, table=replace(log.table, left_out=left_out))

        return replace(self, histories=replace(self.histories, logs=list(map(narrowed, self.histories.logs))))


def read_users(data: Data, asked: AudienceOptions, settings: Settings, zone_is_named: bool = False) -> Users:
    main = InputTable(Source.of(data, settings.format, settings.encoding))
    _check_columns(main.source, asked)
    declared: Declarations = _with_contest_types(settings, main)
    files = event_files(asked.events, settings.encoding)
    is_events = asked.rows == "events" or (asked.rows == "auto" and holds_events(main.source, asked.id))
    people = main
    if is_events:
        files.insert(0, EventFile(name_of(data), main.source))
        people = InputTable(Source.of(kept_column(main.source.sample()[0], asked.id).to_frame()))
    events = [InputTable(file.source) for file in files]
    share_joins(joins_of(settings.join, settings.encoding), people, events)
    carried = _carried(main, people, asked)
    tables = [
        infer_table(name, file.user or asked.id, file.source, own.joins, own.declared(declared, [people, *events]))
        for name, file, own in zip(_distinct_names(files), files, events, strict=True)
    ]
    if not zone_is_named:
        tables = [in_its_own_zone(table, file.source) for table, file in zip(tables, files, strict=True)]
    declared = people.declared(declared, events)
    declared = declared.but(ignore=(*declared.ignore, asked.id))

    source, logs = main.source, []
    if is_events:
        first_log, cells = read_with_users(tables[0], source, carried)
        note(f"{source.name} is read as a table of events, by {len(cells):,} users")
        source, logs = replace(Source.of(cells.select(asked.id)), name=source.name), [first_log]
        own = Dataset.infer(source, people.joins, declared.but(time=None))
    else:
        own = Dataset.infer(source, people.joins, declared, carried)
        cells = own.extras
    cells = with_joined_cells(cells, people, own, asked.keep)
    ids = _keys_of(cells[asked.id], source.name)
    roll = Roll.of(ids)
    logs += [EventLog.read(tables[n], files[n].source, roll.users_of) for n in range(len(logs), len(files))]
    if empty := [log.name for log in logs if not len(log)]:
        raise AdcastError(
            f"no event in {empty[0]} is that of a user in {source.name}; events must name their users as "
            f"{quoted(asked.id)} does, so give --id a column that both tables have"
        )
    histories = UserEvents([ended(log, len(own)) for log in logs], len(own))
    sources = [[table.source, *(join.source for join in table.joins)] for table in events]
    owners = roll.rows_of(ids)
    rows = np.sum(
        [log.counts(len(own)) for log in logs] or [np.bincount(owners[ids != MISSING], minlength=len(own))], 0
    )
    is_guest = guests_among(cells[asked.id], rows, source.name)[owners] & (ids != MISSING)
    if repeats := int((~roll.is_first & ~is_guest).sum()):
        advice = "if its rows are events, say --set rows=events"
        warn(f"{source.name}: left out {repeats:,} rows whose {quoted(asked.id)} is empty or a repeat; {advice}")
    cells = cells.with_columns(pl.when(pl.Series(~is_guest)).then(pl.all()))  # or the first guest would stand for all
    own = replace(own, schema=replace(own.schema, time=None, group=None))
    own = replace(own, common_values=_common_values(own, source, asked.id, tables, files))
    return Users(source, own, cells, roll.is_first & ~is_guest, histories, sources, is_events, zone_is_named)


def _carried(main: InputTable, people: InputTable, asked: AudienceOptions) -> tuple[str, ...]:
    """The main table's columns that are needed as they were written. The id comes first."""
    kept = [name for name in asked.keep if find_name(name, main.kinds) or not people.has(name)]
    needed = [*contacts_among(main.kinds), *main.beside_contacts(main.kinds), *people.beside_contacts(main.kinds)]
    contacts = [name for name in needed if not find_name(name, (asked.id, *kept))]
    return tuple(dict.fromkeys((asked.id, *kept, *contacts)))


def _common_values(
    own: Dataset, source: Source, user: str, tables: list[EventTable], files: list[EventFile]
) -> dict[str, list[str]]:
    """The text that a saved model keeps: values that many users share, and how the events write a time."""
    found = common_values(source.sample(), own.schema, user)
    for table, file in zip(tables, files, strict=True):
        of_events = common_values(file.source.sample(), table.schema, table.user)
        found |= {table.named("mix", name): of_events[name] for name in (*table.mixed, table.time) if name in of_events}
    return found


def _check_columns(source: Source, asked: AudienceOptions) -> None:
    """A misspelt name is refused before the table is read."""
    if clash := {"score", "rank", "holdout"} & {asked.id, *asked.keep}:
        raise AdcastError(f"cannot keep a column named {quoted(clash.pop())}, since the output has its own")
    kept_column(source.sample(10)[0], asked.id)


def _with_contest_types(settings: Settings, main: InputTable) -> Settings:
    types = format_named("tencent2018").types if main.source.name.lower().endswith("userfeature.data") else {}
    return settings.but(
        format=None, type={name: kind for name, kind in types.items() if main.has(name)} | settings.type
    )


def _distinct_names(files: list[EventFile]) -> list[str]:
    names = [file.name for file in files]
    return [f"{name} {place + 1}" if names.count(name) > 1 else name for place, name in enumerate(names)]


def _keys_of(ids: pl.Series, name: str) -> Keys:
    try:
        return id_keys(ids)
    except BadCell as error:
        raise AdcastError(f"{name}, row {error.index + 1}, column {quoted(ids.name)}: {error}") from None
