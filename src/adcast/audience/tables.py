"""The tables of a lookalike run, and which of them each join and each option about a column is meant for."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from functools import cached_property

from adcast.audience.advertising_ids import system_column
from adcast.audience.matching.contacts import Kind, country_columns, kind_of
from adcast.core.schema import find_name
from adcast.data.declarations import Declarations
from adcast.data.join import Join
from adcast.data.source import Source


@dataclass
class InputTable:
    """One of users or of events, before it is read."""

    source: Source
    joins: list[Join] = field(default_factory=list)

    @cached_property
    def kinds(self) -> dict[str, Kind]:
        """Of its own columns."""
        return _kinds_in(self.source)

    @cached_property
    def joined_kinds(self) -> list[dict[str, Kind]]:
        """Of the columns that each side table adds. Ask only once the joins are shared out."""
        return [_kinds_in(join.source, join.side_keys) for join in self.joins]

    def columns_of(self, *wanted: Kind) -> list[str]:
        """Its own and its side tables' that are of these kinds."""
        return [name for kinds in (self.kinds, *self.joined_kinds) for name, kind in kinds.items() if kind in wanted]

    def beside_contacts(self, names: Collection[str]) -> list[str]:
        """Those of these columns that say how to read its contacts: a phone's country, and a device's system."""
        countries = country_columns(list(names)) if self.columns_of("phone") else []
        system = system_column(list(names)) if self.columns_of("device") else None
        return [*countries, system] if system else countries

    def has(self, name: str) -> bool:
        """Whether it has this column, or gets it from a side table."""
        joined = (column for join in self.joins for column in join.source.sample(1)[0].frame.columns)
        return bool(find_name(name, self.kinds) or find_name(name, list(joined)))

    def declared(self, given: Declarations, others: list["InputTable"]) -> Declarations:
        """Without what is said of other tables' columns. A name that no table has stays, to be refused."""

        def is_ours(name: str) -> bool:
            return self.has(name) or not any(other.has(name) for other in others)

        # An address or a number says nothing of a person, and has no place in a saved model.
        private = self.columns_of("email", "phone")
        types = {name: kind for name, kind in given.type.items() if is_ours(name)}
        ignored = (*filter(is_ours, given.ignore), *(name for name in private if not find_name(name, types)))
        return given.but(ignore=ignored, type=types, time=given.time if given.time and is_ours(given.time) else None)


def _kinds_in(source: Source, skipped: tuple[str, ...] = ()) -> dict[str, Kind]:
    return {cells.name: kind_of(cells) for cells in source.sample()[0].frame if not find_name(cells.name, skipped)}


def contacts_among(kinds: dict[str, Kind]) -> list[str]:
    """The columns that may tell who someone is."""
    return [name for name, kind in kinds.items() if kind != "id"]


def share_joins(joins: list[Join], users: InputTable, events: list[InputTable]) -> None:
    """Each goes to the users if they have its keys, and otherwise to every table of events that has."""
    for join in joins:
        fitting = [table for table in (users, *events) if all(map(table.has, join.keys))]
        for table in [users] if any(table is users for table in fitting) else fitting or [(*events, users)[0]]:
            table.joins.append(replace(join))
