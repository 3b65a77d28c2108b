"""The dates on which seeds became customers. What came after is an effect of that, and would teach nothing new."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from adcast.audience.events.inference import NOT_WHEN_IT_HAPPENED
from adcast.audience.matching.people import Listed
from adcast.audience.seeds import Campaign, named_column, refusal
from adcast.core.arrays import Doubles, Indices
from adcast.core.errors import AdcastError, listing, quoted
from adcast.core.findings import note, warn
from adcast.core.key_table import ABSENT
from adcast.data.cells.leftovers import BadCell
from adcast.data.cells.times import STEPS, day_first_shown, instants_of, unit_of
from adcast.data.cells.typed import plain_cells
from adcast.data.events.days import day_of, midnight_before
from adcast.data.events.table import EventTable
from adcast.data.inference.declare import Declarations
from adcast.data.inference.infer import infer_column, words_of

# Under such a name, numbers may be the dates that a spreadsheet wrote.
_BECAME_A_CUSTOMER = {"joined", "since", "converted", "signup", "created", "acquired", "subscribed", "ordered"}


@dataclass(frozen=True)
class Cutoffs:
    moments: Doubles  # for each user, the midnight from which nothing counts; minus infinity for a seed with no date
    drawn_for: Indices  # for each user, the campaign from whose seeds' dates theirs was drawn; ABSENT for a seed


def seed_dates(listed: Listed, given: str | None, tables: list[EventTable], declared: Declarations) -> Doubles | None:
    """For each row of the list, the start of its day, or NaN. None if no date would cut any event off."""
    dated = [table for table in tables if table.has_dates and table.end is not None]
    if given == "none" or not (tables or given):
        return None
    if not dated:
        if given:
            raise AdcastError("seed_date cuts events off, so it needs a table of events with a column of dates")
        if unused := _columns_of_dates(listed):
            warn(
                f"{listed.name} has dates in {listing(unused)}, but no dates were found in the events, so they count "
                "even from after the seeds became customers; if they have a column of dates, name it with --time"
            )
        return None
    column = named_column(listed, given, "date") if given else _column_of_dates(listed)
    if column is None:
        note(f"{listed.name} has no dates, so the seeds' events count even from after they became customers")
        return None
    dates = midnight_before(_instants(listed, column, declared), declared.timezone)
    known = dates[(listed.users != ABSENT) & ~np.isnan(dates)]
    if not len(known):
        raise AdcastError(f"{listed.name}: no seed that is a user has a date in {quoted(column)}")
    if all(table.end <= known.min() for table in dated) and len(known) == (listed.users != ABSENT).sum():
        note(f"{listed.name}: every date in {quoted(column)} is after the events, so all events count")
        return None
    first, last = (day_of(moment, declared.timezone) for moment in (known.min(), known.max()))
    note(
        f"{listed.name}: by column {quoted(column)}, seeds became customers from {first} to {last}; "
        "the model learns from the days before each one's date, and other users are cut off alike"
    )
    if undated := [table.name for table in tables if not table.has_dates]:
        warn(f"the events in {listing(undated)} have no dates, so all of them count, even those that came later")
    return dates


def cutoffs_for(users: int, listed: Listed, dates: Doubles, campaigns: list[Campaign], seed: int) -> Cutoffs:
    """A seed has its earliest date. Every other user stands in for one campaign, and has a date of one of its seeds."""
    moments = np.full(users, np.nan)
    matched = listed.users != ABSENT
    np.fmin.at(moments, listed.users[matched], dates[matched])
    pools = [own[~np.isnan(own)] for own in (moments[campaign.users] for campaign in campaigns)]
    sizes = np.array([len(pool) for pool in pools])
    others = np.ones(users, bool)
    others[listed.all_users] = False

    random = np.random.default_rng([seed, 1])
    drawn_for = np.full(users, ABSENT)
    drawn_for[others] = chosen = random.choice(len(pools), others.sum(), p=np.sqrt(sizes) / np.sqrt(sizes).sum())
    moments[others] = np.concatenate(pools)[(np.cumsum(sizes) - sizes)[chosen] + random.integers(sizes[chosen])]
    return Cutoffs(np.where(np.isnan(moments), -np.inf, moments), drawn_for)


def _columns_of_dates(listed: Listed) -> list[str]:
    ids = {column.name for column in listed.columns}
    others = (cells for cells in listed.frame if cells.name not in ids)
    return [c.name for c in others if NOT_WHEN_IT_HAPPENED.isdisjoint(words_of(c.name)) and _holds_dates(c)]


def _column_of_dates(listed: Listed) -> str | None:
    dates = _columns_of_dates(listed)
    if len(dates) > 1:
        raise AdcastError(
            f"{listed.name} has dates in {listing(dates)}; name the one on which seeds became customers "
            "with --seed-date, or say --seed-date none"
        )
    return dates[0] if dates else None


def _holds_dates(cells: pl.Series) -> bool:
    column = infer_column(cells.name, cells)
    if column.kind in ("number", "both") and _BECAME_A_CUSTOMER.intersection(words_of(cells.name)):
        column = infer_column(cells.name, cells, "time")
    return column.kind == "time" and column.unit != STEPS and bool(cells.count())


def _instants(listed: Listed, column: str, declared: Declarations) -> Doubles:
    try:
        cells = plain_cells(listed.frame[column])
        if (unit := unit_of(cells)) == STEPS:
            raise BadCell(f"{quoted(cells.drop_nulls()[0])} is not a date", cells.is_not_null().arg_max() or 0)
        shown = day_first_shown(cells)
        return instants_of(cells, unit, declared.day_first if shown is None else shown, declared.timezone, strict=True)
    except BadCell as error:
        raise refusal(listed, column, error) from None
