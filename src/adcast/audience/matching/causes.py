"""Why the rest of a list matched nobody."""

from collections.abc import Iterator
from typing import TypedDict

import numpy as np
import polars as pl

from adcast.audience.matching.contacts import KINDS_IN_WORDS, Contacts, addresses, device_ids
from adcast.audience.matching.directory import Directory
from adcast.audience.matching.phones import lacks_country
from adcast.core.arrays import Indices
from adcast.core.errors import masked, quoted

_ROUNDED = r"^[1-9][0-9]{2,5}0{6,}$"  # what 4.42079E+11 is read as
_HASHED = "hashed, and either not users or hashed in another spelling or with a salt"
_WELL_FORMED = "well formed, but not among the users"


class Cause(TypedDict):
    cause: str
    people: int
    example: str  # masked


def in_words(cause: Cause) -> str:
    return f"{cause['people']:,} are {cause['cause']} (such as {quoted(cause['example'])})"


def is_fault(cause: Cause) -> bool:
    """Whether those people could not have matched even if they were users."""
    return cause["cause"] not in (_HASHED, _WELL_FORMED)


def causes_of(columns: list[Contacts], rows: Indices, directory: Directory) -> list[Cause]:
    """Each of these rows gets the first cause that fits one of its columns. The commonest cause comes first."""
    causes: dict[str, Cause] = {}
    left = np.ones(len(rows), bool)
    own = [column.at(rows) for column in columns] if len(rows) else []
    faults = [(column, *fault) for column in own for fault in _faults(column, directory)]
    faults += [(column, _HASHED, column.digests.is_not_null()) for column in own]
    faults += [(column, _WELL_FORMED, column.texts.is_not_null()) for column in own]
    for column, words, fits in faults:
        found = left & fits.fill_null(False).to_numpy() & column.texts.is_not_null().to_numpy()
        if found.any():
            example = masked(column.texts[int(found.argmax())])
            causes.setdefault(words, Cause(cause=words, people=0, example=example))["people"] += int(found.sum())
            left &= ~found
    return sorted(causes.values(), key=lambda cause: -cause["people"])


def _faults(column: Contacts, directory: Directory) -> Iterator[tuple[str, pl.Series]]:
    """What may be wrong with a column's values, and with which."""
    texts = column.texts
    is_plain = column.digests.is_null()
    alike = [ours for ours in directory.contacts if ours.kind in (column.kind, "hash")]
    yield "rounded by a spreadsheet, which wrote them like 4.42E+11", texts.str.contains(_ROUNDED)
    if column.kind in KINDS_IN_WORDS and not alike:
        yield f"{KINDS_IN_WORDS[column.kind]}, of which the users have no column", texts.is_not_null()
    elif column.kind == "email":
        yield "not written as e-mail addresses", is_plain & addresses(texts).is_null()
    elif column.kind == "device":
        yield "not device ids, or those of people who opted out", is_plain & device_ids(texts).is_null()
    elif column.kind == "phone":
        region = directory.region_for(*alike, column)
        if region is None:
            advice = "phone numbers whose country is not known; name it with --country"
            yield advice, is_plain & lacks_country(texts)
        yield "not possible phone numbers", is_plain & column.phones(region).is_null()
    elif column.kind == "id":
        known = _loosely(directory.ids.texts).implode()
        yield "ids that differ from a user's in letter case or leading zeros", _loosely(texts).is_in(known)
    national = [ours for ours in directory.contacts if ours.kind == "phone" and not directory.region_for(ours)]
    if column.kind in ("phone", "hash") and any(ours.digests.is_null().any() for ours in national):
        yield "hashed, while the users' phone numbers have no country; name it with --country", ~is_plain


def _loosely(ids: pl.Series) -> pl.Series:
    return ids.str.to_lowercase().str.strip_chars_start("0")
