"""Reading a test: a row for each user, with their arm, their outcomes and their earlier traits."""

import re
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from adcast.audience.matching.contacts import texts_of
from adcast.audience.matching.directory import Directory
from adcast.audience.matching.placeholders import are_placeholders
from adcast.audience.tables import InputTable
from adcast.core.arrays import Doubles, Indices
from adcast.core.errors import AdcastError, quoted, quoted_cell, suggestion
from adcast.core.findings import note, warn
from adcast.core.keys import MISSING
from adcast.core.names import words_of
from adcast.core.schema import Conventions, find_name
from adcast.data.cells.per_cell import BadCell
from adcast.data.dataset import Dataset
from adcast.data.declarations import check_distinct
from adcast.data.events.roll import id_keys
from adcast.data.join import joins_of
from adcast.data.labels.labelling import kept_column
from adcast.data.source import Data, Source
from adcast.incrementality.arms import NO_ARM, Arms, arms_of, column_of_arms
from adcast.incrementality.later_columns import without_later_columns
from adcast.incrementality.options import LiftOptions
from adcast.incrementality.orders import read_orders
from adcast.incrementality.outcomes import OutcomeColumn, OutcomeReader, check_outcomes, with_directions
from adcast.incrementality.people import Roster
from adcast.training.options.settings import Settings

_OF_AN_AUDIENCE = ("score", "uplift", "rank")
_OF_AN_ARMS_SIZE = re.compile(
    r"(n|num|total|unique)?(users|customers|visitors|people|recipients)|(group|sample|audience)size|population"
)


@dataclass(frozen=True)
class Experiment:
    users: Dataset  # their traits, with no label
    directory: Directory  # their ids and contacts, and the columns to keep
    arms: Arms
    outcomes: list[OutcomeColumn]
    earlier: dict[str, Doubles]  # traits from the file of orders, which the uplift model could not ask for later

    @property
    def has_traits(self) -> bool:
        return bool(self.users.schema.inputs.names)


def read_experiment(data: Data, asked: LiftOptions, settings: Settings) -> Experiment:
    source = Source.of(data, encoding=settings.encoding)
    table = InputTable(source, joins_of(settings.join, settings.encoding))
    roster, columns = Roster.of(table, asked.id, asked.keep), list(table.kinds)
    group = _spelled(asked.group, columns, source) if asked.group else column_of_arms(columns, source.name)
    check_distinct(asked.outcome)
    own = [
        _spelled(name, columns, source) for name in asked.outcome if asked.orders is None or find_name(name, columns)
    ]
    if taken := [name for name in own if name in (group, roster.id)]:
        raise AdcastError(f"column {quoted(taken[0])} cannot be an outcome and also have another role")
    if asked.orders is None:
        for name in ("since", "until"):
            settings.refuse(name, "it chooses among the rows of --orders")
    elif roster.id is None:
        raise AdcastError(f"name the column of user ids in {source.name} with --id, to find their orders")

    users = _read_traits(roster, [group, *own], settings, has_orders=asked.orders is not None)
    texts, outcomes = _read_arms_and_outcomes(source, group, own, users.schema.conventions, asked, settings)
    if roster.id is None:
        _refuse_totals(source, outcomes[0])
    arms, cells = arms_of(texts, asked.control, source.name), roster.cells(users)
    rows, owners, firsts = _rows_by_user(arms, cells[roster.id] if roster.id else None, source.name)
    outcomes = [replace(one, values=one.values[rows]).by_user(owners, firsts) for one in outcomes]
    users, arms = users.subset(np.isin(np.arange(len(users)), rows[firsts])), arms.take(rows[firsts])
    directory = Directory(cells[rows[firsts]], asked.region)

    earlier: dict[str, Doubles] = {}
    if asked.orders is not None:
        wanted = [name for name in asked.outcome if not find_name(name, own)] if asked.outcome else None
        if wanted == []:
            raise AdcastError(f"option orders has no effect: {source.name} has every outcome itself")
        orders = read_orders(asked.orders, wanted, directory, settings)
        by_name = {one.name: one for one in outcomes + orders.outcomes}
        outcomes, earlier = (
            [by_name[str(find_name(name, by_name))] for name in asked.outcome or by_name],
            orders.earlier,
        )
    check_outcomes(outcomes, arms.of_users, arms.names)
    outcomes = with_directions(outcomes, asked.better, settings.positive)
    return Experiment(without_later_columns(users, arms, outcomes, settings.known), directory, arms, outcomes, earlier)


def _spelled(name: str, columns: list[str], source: Source) -> str:
    if (found := find_name(name, columns)) is None:
        raise AdcastError(f"{source.name} has no column {quoted(name)}; {suggestion(name, columns)}")
    return found


def _refuse_totals(source: Source, outcome: OutcomeColumn) -> None:
    """A report with a row for each arm and day would be read as a test of a few users who each convert many times."""
    for cells in source.sample()[0].frame:
        if _OF_AN_ARMS_SIZE.fullmatch("".join(words_of(cells.name))) and not outcome.is_binary:
            raise AdcastError(
                f"{source.name} seems to hold totals, since it has {quoted(cells.name)} and no ids, and lift needs a "
                "row for each user. If each row was put in its arm by itself, name the column of their ids with --id"
            )


def _read_traits(roster: Roster, others: list[str], settings: Settings, has_orders: bool) -> Dataset:
    """With orders, the options about time are theirs."""
    table = roster.table
    ignored = (*settings.ignore, *others, *roster.private)
    ignored += _scores_of_an_audience(table, ignored)
    time = None if has_orders else settings.time
    declared = settings.but(ignore=ignored, positive=None, time=time, since=None, until=None)
    users = Dataset.infer(table.source, table.joins, declared, roster.carried)
    joins_by_time = any(side.snapshots for side in users.sides)
    return users if joins_by_time else replace(users, schema=replace(users.schema, time=None))


def _scores_of_an_audience(table: InputTable, ignored: tuple[str, ...]) -> tuple[str, ...]:
    """Those that adcast wrote itself, if there are true traits. A model that needed them could score no other table."""
    columns = set(table.kinds)
    has_traits = table.joins or any(not find_name(name, ignored) for name in columns.difference(_OF_AN_AUDIENCE))
    is_an_audience = {"holdout", "rank"} <= columns
    return tuple(name for name in _OF_AN_AUDIENCE if name in columns) if is_an_audience and has_traits else ()


def _read_arms_and_outcomes(
    source: Source, group: str, names: list[str], conventions: Conventions, asked: LiftOptions, settings: Settings
) -> tuple[pl.Series, list[OutcomeColumn]]:
    """For each row. `positive` is for the first outcome."""
    readers = [OutcomeReader(name, conventions, None if n else settings.positive) for n, name in enumerate(names)]
    parts = []
    for chunk in source:
        with chunk.reading(group):
            parts.append(texts_of(kept_column(chunk, group)).alias(group))
        for reader in readers:
            reader.read(chunk)
    return pl.concat(parts), [reader.outcome(asked.blank) for reader in readers]


def _rows_by_user(arms: Arms, ids: pl.Series | None, name: str) -> tuple[Indices, Indices, Indices]:
    """The rows that are in the test, the user of each, and the place among them of each user's first."""
    rows = np.flatnonzero(arms.of_users != NO_ARM)
    if lost := len(arms.of_users) - len(rows):
        warn(f"{name}: left out {lost:,} rows with no {quoted(arms.column)}")
    each = np.arange(len(rows))
    if ids is None:
        return rows, each, each
    ids = ids.gather(rows)
    try:
        keys = id_keys(ids)
    except BadCell as error:
        raise AdcastError(f"{name}, row {rows[error.index] + 1}, column {quoted(ids.name)}: {error}") from None
    _, starts, places = np.unique(keys, return_index=True, return_inverse=True)
    if len(starts) == len(rows):
        return rows, each, each
    is_nobodys = (keys == MISSING) | are_placeholders(texts_of(ids)).to_numpy()  # each such row is a user of its own
    first_rows = np.where(is_nobodys, each, starts[places])
    of_rows = arms.of_users[rows]
    if (strays := np.flatnonzero(of_rows != of_rows[first_rows])).size:
        row, count = int(strays[0]), len(np.unique(first_rows[strays]))
        both = " and ".join(quoted(arms.names[of_rows[one]]) for one in (first_rows[row], row))
        raise AdcastError(
            f"{name} has {count:,} user{'s' * (count > 1)} in more than one arm, so the arms cannot be compared: "
            f"{quoted(ids.name)} {quoted_cell(ids[row])} is in {both}, in rows {rows[first_rows[row]] + 1:,} and "
            f"{rows[row] + 1:,}. Give each user the arm that they were first put in, or name the users' ids with --id"
        )
    firsts, owners = np.unique(first_rows, return_inverse=True)
    if len(firsts) < len(rows):
        note(f"{name}: {len(rows):,} rows are of {len(firsts):,} users; each counts once, with their first traits")
    return rows, owners, firsts
