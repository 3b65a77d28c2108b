"""The dates on which seeds became customers. What came after is an effect of that, so learning from it is leakage."""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import polars as pl

from adcast.audience.events.inference import NOT_WHEN_IT_HAPPENED
from adcast.audience.events.zones import are_instants
from adcast.audience.matching.contacts import texts_of
from adcast.audience.matching.people import Listed
from adcast.audience.seeds import Campaign, named_column, refusal
from adcast.audience.users import Users
from adcast.core.arrays import Doubles, Indices
from adcast.core.errors import AdcastError, listing, quoted, quoted_cell
from adcast.core.findings import note
from adcast.core.key_table import ABSENT
from adcast.core.names import words_of
from adcast.data.cells.per_cell import BadCell
from adcast.data.cells.times import STEPS, day_first_shown, instants_of, unit_of
from adcast.data.cells.typed import plain_cells
from adcast.data.declarations import Declarations
from adcast.data.events.days import DAY, day_of, midnight_before
from adcast.data.events.log import EventLog
from adcast.data.events.table import EventTable
from adcast.data.inference.kinds import infer_column

# Under such a name, numbers may be the dates that a spreadsheet wrote, and text may be dates that cannot be read.
_DATE_WORDS = {"joined", "since", "converted", "signup", "created", "acquired", "subscribed", "ordered", "date"}
_LIKE_A_DATE = r"(?:^|\D)(?:19|20)\d\d\D|\D(?:19|20)\d\d$|^\d\d?[./-]\d\d?[./-]\d\d"
_FURTHEST_EAST, _FURTHEST_WEST = 14 * 3600, 12 * 3600  # seconds by which a local clock may differ from UTC
_SIGNIFICANT = 3  # standard errors
_EARLY = "so each seed's day is taken to begin as early as it could; name the zone of both with --set timezone"


@dataclass(frozen=True)
class Cutoffs:
    moments: Doubles  # for each user, the moment from which nothing counts; minus infinity for a seed with no date
    drawn_for: Indices  # for each user, the campaign from whose seeds' dates theirs was drawn; ABSENT for a seed


def seed_dates(listed: Listed, given: str | None, users: Users, declared: Declarations) -> Doubles | None:
    """For each user, the start of the day on which they became a customer, or NaN. None if seeds have no dates."""
    if given == "none":
        return None
    columns = [str(named_column(listed, given, "date"))] if given else _columns_of_dates(listed)
    if not (users.tables or given):
        return _earliest_readable(listed, columns, len(users), declared)
    if not columns:
        note(f"{listed.name} has no dates, so the seeds' events count even from after they became customers")
        return None
    if len(columns) > 1:
        raise AdcastError(
            f"{listed.name} has dates in {listing(columns)}; name the one on which seeds became customers "
            "with --seed-date, or say --seed-date none"
        )
    [column] = columns
    dated = [place for place, table in enumerate(users.tables) if table.has_dates and table.end is not None]
    if users.tables and not dated:
        raise AdcastError(
            f"{listed.name} has dates in {quoted(column)}, and leaving out what came after them needs a table of "
            "events with a column of dates; name it with --time, or say --seed-date none if all events came before"
        )
    written = _by_user(listed, _instants(listed, column, declared, declared.timezone), len(users))
    if np.isnan(written).all():
        raise AdcastError(f"{listed.name}: no seed that is a user has a date in {quoted(column)}")
    first, last = (day_of(moment, declared.timezone) for moment in (np.nanmin(written), np.nanmax(written)))
    note(f"{listed.name}: by column {quoted(column)}, seeds became customers from {first} to {last}")
    if not dated:
        return midnight_before(written, declared.timezone)
    starts = np.min([_starts_of_days(listed, column, users, place, declared) for place in dated], axis=0)
    return _by_user(listed, starts, len(users))


def cutoffs_for(
    dates: Doubles, listed: Listed, tables: list[EventTable], campaigns: list[Campaign], seed: int
) -> Cutoffs | None:
    """Every other user stands in for one campaign, and has the date of one of its seeds. None if nothing is cut."""
    ends = [table.end for table in tables if table.has_dates and table.end is not None]
    if not ends:
        return None
    if (dates[listed.users[listed.users != ABSENT]] >= max(ends)).all():
        note("every seed's date is after the events, so all events count")
        return None
    note("the model learns from the events before each seed's date, and other users are cut off alike")
    moments = dates.copy()
    pools = [own[~np.isnan(own)] for own in (moments[campaign.users] for campaign in campaigns)]
    sizes = np.array([len(pool) for pool in pools])
    others = np.ones(len(dates), bool)
    others[listed.all_users] = False

    random = np.random.default_rng([seed, 1])
    drawn_for = np.full(len(dates), ABSENT)
    drawn_for[others] = chosen = random.choice(len(pools), others.sum(), p=np.sqrt(sizes) / np.sqrt(sizes).sum())
    moments[others] = np.concatenate(pools)[(np.cumsum(sizes) - sizes)[chosen] + random.integers(sizes[chosen])]
    return Cutoffs(np.where(np.isnan(moments), -np.inf, moments), drawn_for)


def _starts_of_days(listed: Listed, column: str, users: Users, place: int, declared: Declarations) -> Doubles:
    """For each row of the list, the earliest that its day can have begun, by the clock of this table of events."""
    table = users.tables[place]
    instants = _instants(listed, column, declared, table.zone)
    starts = midnight_before(instants, table.zone)
    if users.zone_is_named:
        return starts
    # Midnight in UTC is how many programs write a plain date.
    seeds_state_zone = are_instants(listed.frame[column]) and bool(np.nansum(instants % DAY))
    if table.zone != declared.timezone:  # a plain date is the events' own, unless it is one in UTC
        in_utc = midnight_before(_instants(listed, column, declared, "UTC"), "UTC")
        return starts if seeds_state_zone else np.minimum(starts, in_utc)
    times = users.event_sources[place][0].sample()[0].raw(str(table.time))
    if seeds_state_zone != (times is not None and are_instants(times)):
        note(f"only one of {listed.name} and {quoted(table.name)} states its time zone, {_EARLY}")
        return midnight_before(instants - _FURTHEST_WEST, "UTC") if seeds_state_zone else starts - _FURTHEST_EAST
    if _straddles_midnight(users.histories.logs[place], _by_user(listed, starts, len(users))):
        note(f"many seeds seem to join just before their date, as if by another time zone's clock, {_EARLY}")
        return starts - _FURTHEST_EAST
    return starts


def _straddles_midnight(log: EventLog, dates: Doubles) -> bool:
    """Whether seeds have an event either just before their day or on it, as when the two clocks differ unseen.

    On one clock, those who are busy on the eve are if anything likelier to be busy on the day.
    """
    on_eve, on_day = np.zeros((2, len(dates)), bool)
    for users, times in log.times():
        since = times - dates[users]
        on_eve[users[(since >= -_FURTHEST_EAST) & (since < 0)]] = True
        on_day[users[(since >= 0) & (since < DAY)]] = True
    is_dated = ~np.isnan(dates)
    on_eve, on_day = on_eve[is_dated], on_day[is_dated]
    if not (on_eve.std() and on_day.std()):
        return False
    return bool(np.corrcoef(on_eve, on_day)[0, 1] * np.sqrt(is_dated.sum()) < -_SIGNIFICANT)


def _by_user(listed: Listed, dates: Doubles, users: int) -> Doubles:
    """A seed that is listed twice has its earliest date."""
    earliest, matched = np.full(users, np.nan), listed.users != ABSENT
    np.fmin.at(earliest, listed.users[matched], dates[matched])
    return earliest


def _earliest_readable(listed: Listed, columns: list[str], users: int, declared: Declarations) -> Doubles | None:
    """With no events, dates only tell which of the users' columns came later, so doubt about them need stop nothing."""
    dates = np.full(users, np.nan)
    for column in columns:
        with suppress(AdcastError):
            dates = np.fmin(dates, _by_user(listed, _instants(listed, column, declared, declared.timezone), users))
    return midnight_before(dates, declared.timezone) if columns else None


def _columns_of_dates(listed: Listed) -> list[str]:
    ids = {column.name for column in listed.columns}
    others = (cells for cells in listed.frame if cells.name not in ids)
    return [c.name for c in others if NOT_WHEN_IT_HAPPENED.isdisjoint(words_of(c.name)) and _holds_dates(c)]


def _holds_dates(cells: pl.Series) -> bool:
    """Also if they are plainly dates that cannot be read. Passing over those would let later events in."""
    column = infer_column(cells.name, cells)
    if column.kind != "time" and _DATE_WORDS.intersection(words_of(cells.name)):
        if cells.dtype.is_nested():
            return False
        texts = texts_of(cells)
        if unit_of(texts) is None:
            return 2 * int(texts.str.contains(_LIKE_A_DATE).sum()) > texts.count()
        column = infer_column(cells.name, cells, "time")
    return column.kind == "time" and column.unit != STEPS and bool(cells.count())


def _instants(listed: Listed, column: str, declared: Declarations, zone: str) -> Doubles:
    try:
        cells = plain_cells(listed.frame[column])
        if (unit := unit_of(cells)) == STEPS:
            raise BadCell(f"{quoted_cell(cells.drop_nulls()[0])} is not a date", cells.is_not_null().arg_max() or 0)
        shown = day_first_shown(cells)
        instants = instants_of(cells, unit, declared.day_first if shown is None else shown, zone, strict=True)
    except BadCell as error:
        raise refusal(listed, column, error) from None
    return np.where(instants > 0, instants, np.nan)  # exports write 0, or 1970-01-01, for never
