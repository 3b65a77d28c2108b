"""The user's small tables that say something of each campaign, platform or account: bounds, and budgets to pace."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from typing import Any

import numpy as np
import polars as pl

from adcast.core.arrays import Array
from adcast.core.errors import AdcastError, listing, quoted, suggestion
from adcast.core.findings import note
from adcast.core.schema import Conventions
from adcast.data.chunk import Chunk
from adcast.data.source import Data, Source
from adcast.exposure.history import History
from adcast.exposure.platforms import letters, named_by
from adcast.exposure.sources.columns import RoleColumns
from adcast.exposure.sources.names import currency_in
from adcast.exposure.sources.reports.dates import local_times
from adcast.exposure.sources.reports.totals import is_total

MOST_ROWS = 20_000
_NAMING = {
    "platform": ("platform",),
    "account": ("account", "account_name"),
    "account_id": ("account_id",),
    "campaign": ("campaign", "campaign_name"),
    "campaign_id": ("campaign_id",),
    "ad_group": ("ad_group", "ad_group_name", "ad_set", "ad_set_name"),
    "ad_group_id": ("ad_group_id", "ad_set_id"),
    "ad_id": ("ad_id", "name"),
}
_MONTHS = 12
_DATES = ("starts", "ends")
_TIMES = (*_DATES, "month")
_REMARKS = ("note", "notes", "comment", "comments", "owner")  # columns that are only for people
_MONTH_FORMATS = ("%Y-%m", "%Y/%m", "%m/%Y", "%B %Y", "%b %Y", "%b-%Y", "%b-%y", "%Y-%m-01", "%Y-%m-01 00:00:00")
Headers = Mapping[str, tuple[str, ...]]  # by role, the names that its column may have


@dataclass(frozen=True)
class Scope:
    """One row of such a table."""

    names: dict[str, str]  # by level, as the row has them; none for the whole account
    ads: Array  # for each of the history's, whether the row is for it
    values: dict[str, Any]  # by role; None for an empty cell

    @property
    def title(self) -> str:
        return " / ".join(self.names.values()) or "all"


class AdFinder:
    """Finds ads by the names or ids of their levels, in any letter case."""

    def __init__(self, history: History) -> None:
        self.history = history
        self._cells: dict[str, pl.Series] = {}

    def ads(self, names: dict[str, str]) -> Array:
        ads = np.ones(len(self.history.pools), bool)
        for level, name in names.items():
            ads &= self._named(level, name)
        if not ads.any():
            raise AdcastError(f"no ad has all of {listing(names.values())}")
        return ads

    def _named(self, level: str, name: str) -> Array:
        history, kind = self.history, level.removesuffix("_id")
        columns = [own for own in history.levels if own.removesuffix("_id") == kind]
        if level == "ad_id" or (kind == "campaign" and not columns):
            columns = ["ad_id", *filter(None, [history.name_level])]
        if not columns:
            raise AdcastError(f"the history does not say which {kind.replace('_', ' ')} each ad is of")
        known = named_by(name) if level == "platform" else None
        for wanted in (name, *([known.key] if known else [])):
            for fold in (False, True):  # two names may differ only in their case
                text = wanted.lower() if fold else wanted
                ads = np.any([(self._column(own, fold) == text).fill_null(False) for own in columns], axis=0)
                if ads.any():
                    return np.asarray(ads)
        choices = (
            pl.concat(history.ads.frame[own] for own in reversed(columns)).drop_nulls().unique(maintain_order=True)
        )
        raise AdcastError(f"the history has no {kind.replace('_', ' ')} {quoted(name)}; {suggestion(name, choices)}")

    def _column(self, name: str, fold: bool) -> pl.Series:
        if not fold:
            return self.history.ads.frame[name]
        if name not in self._cells:
            self._cells[name] = self.history.ads.frame[name].str.to_lowercase()
        return self._cells[name]


def read_scopes(data: Data, history: History, headers: Headers, encoding: str | None) -> list[Scope]:
    """Roles `starts` and `ends` are dates, `month` becomes text such as 2026-11, and the others are amounts."""
    source = Source.of([data] if isinstance(data, dict) else data, encoding=encoding)
    finder, scopes = AdFinder(history), list[Scope]()
    for chunk in source:
        if len(scopes) + len(chunk) > MOST_ROWS:
            raise AdcastError(f"{source.name} passes the limit of {MOST_ROWS:,} rows")
        scopes += _scopes(chunk, finder, headers)
    if not scopes:
        raise AdcastError(f"{source.name} has no rows")
    return scopes


def _scopes(chunk: Chunk, finder: AdFinder, headers: Headers) -> Iterator[Scope]:
    history, present = finder.history, chunk.frame.columns
    own = {level: (*known, *filter(None, [history.names.get(level)])) for level, known in _NAMING.items()}
    names: dict[str, str] = {}
    for role, known in {**own, **headers}.items():
        free = [name for name in present if name not in names.values()]
        if found := [name for wanted in known for name in free if _spelling(name) == letters(wanted)]:
            names[role] = found[0]
    # A column that is passed over might have been meant as a bound or a date, and the answer would be wrong without it.
    if unknown := [name for name in present if name not in names.values() and letters(name) not in _REMARKS]:
        choices = [known[0] for known in (*headers.values(), *_NAMING.values())]
        raise AdcastError(
            f"{chunk.origin.name}: the column {quoted(unknown[0])} is not known, so rename or remove it; "
            + suggestion(unknown[0].lower(), choices)
        )
    if not names.keys() & (headers.keys() - {*_TIMES}):
        amounts = " or ".join(known[0] for role, known in headers.items() if role not in _TIMES)
        raise AdcastError(f"{chunk.origin.name} has no column {amounts} among {listing(present)}")
    decimal = None if chunk.origin.separator == "," else history.decimal
    columns = RoleColumns(
        names, Conventions(decimal, _is_day_first(chunk, [names[role] for role in _DATES if role in names]))
    )
    levels = {level: columns.texts(chunk, level) for level in _NAMING if level in names}
    values = {role: _values(chunk, columns, role) for role in headers if role in names}
    for row in range(len(chunk)):
        named = {level: cells[row] for level, cells in levels.items() if cells[row] is not None}
        if not named and all(cells[row] is None for cells in values.values()):
            continue
        try:
            ads = finder.ads(named)
            is_a_total = bool(levels) and not named and _sums_the_rest(values, row)
        except AdcastError as error:
            if not (is_a_total := len(chunk) > 1 and is_total(pl.Series(list(named.values()))).any()):
                raise chunk.error(names[list(named)[-1]], row, str(error)) from None
        if is_a_total:
            note(f"{chunk.origin.name}: the row of totals is left out")
            continue
        for role in values:
            _refuse_another_currency(chunk, names[role], row, history, ads)
        yield Scope(named, ads, dict.fromkeys(headers) | {role: cells[row] for role, cells in values.items()})


def _spelling(header: str) -> str:
    """Without a currency. Any other remark stays, since it changes the meaning, as in `Budget (daily)`."""
    return letters(header).removesuffix((currency_in(header) or "").lower())


def _sums_the_rest(values: dict[str, list[Any]], row: int) -> bool:
    amounts = [cells for role, cells in values.items() if role not in _TIMES and cells[row]]
    return bool(amounts) and all(np.isclose(2 * cells[row], sum(filter(None, cells))) for cells in amounts)


def _refuse_another_currency(chunk: Chunk, header: str, row: int, history: History, ads: Array) -> None:
    """A header may name one, as `Budget (EUR)` does."""
    if not (stated := currency_in(header)) or "currency" not in history.ads.frame.columns:
        return
    if others := set(history.ads.frame["currency"].filter(ads).drop_nulls()) - {stated}:
        raise chunk.error(header, row, f"these ads spend in {listing(sorted(others))}; give the amount in that")


def _is_day_first(chunk: Chunk, headers: list[str]) -> bool | None:
    """Whether 01/03/2026 is in March, as any of the dates shows."""
    texts = pl.concat([pl.Series(dtype=pl.String), *(chunk.frame[name].cast(pl.String).alias("") for name in headers)])
    parts = texts.str.extract_groups(r"^\s*(\d\d?)[/-](\d\d?)[/-]\d").struct.unnest().drop_nulls().cast(pl.Int64)
    first, second = (bool((cells > _MONTHS).any()) for cells in parts)
    if len(parts) and first == second:
        raise AdcastError(f"{chunk.origin.name}: its dates could be day-first or month-first; write them as 2026-03-01")
    return first if len(parts) else None


def _values(chunk: Chunk, columns: RoleColumns, role: str) -> list[Any]:
    texts = columns.texts(chunk, role)
    if role in _DATES:
        days = local_times(chunk, columns, role, converts=False)["day"]
        if len(unread := (days.is_null() & texts.is_not_null()).arg_true()):
            raise chunk.error(columns.names[role], unread[0], "write a date, such as 2026-11-30")
        return [None if day is None else date(1970, 1, 1) + timedelta(day) for day in days]
    if role == "month":
        months = [text and _month(text) for text in texts]
        if len(unread := (pl.Series(months, dtype=pl.String).is_null() & texts.is_not_null()).arg_true()):
            raise chunk.error(columns.names[role], unread[0], "write a month with its year, such as 2026-11")
        return months
    if len(changes := texts.str.contains(r"^\+|%$").arg_true()):
        raise chunk.error(columns.names[role], changes[0], "that is a change; give the amount itself")
    return pl.Series(columns.numbers(chunk, role), nan_to_null=True).to_list()


def _month(text: str) -> str | None:
    for spelling in _MONTH_FORMATS:
        with suppress(ValueError):
            return f"{datetime.strptime(text.split('.')[0], spelling):%Y-%m}"  # a time may have a fraction of a second
    return None
