"""The users' ids and contacts, and looking up a column of a list among them."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from adcast.audience.matching.contacts import KINDS_IN_WORDS, Contacts, Kind, kind_of
from adcast.audience.matching.digests import algorithms_of, digest
from adcast.audience.matching.phones import endings
from adcast.audience.matching.placeholders import are_placeholders
from adcast.core.arrays import Indices

_MOST_USERS_OF_A_CONTACT = 10  # with more, it is a filler such as none@example.com
_COULD_BE_A_CONTACT = "@|[1-9].{5}"  # unlike n/a and 0000000
_PAIRS = {"row": pl.Int64, "user": pl.Int64}


@dataclass(frozen=True)
class Directory:
    table: pl.DataFrame  # a row for each user, with the id first
    country: str | None = None  # of phone numbers that do not state theirs

    def __len__(self) -> int:
        return len(self.table)

    @cached_property
    def ids(self) -> Contacts:
        return Contacts.of(self.table, self.table.columns[0])

    @cached_property
    def contacts(self) -> list[Contacts]:
        """The columns of e-mail addresses, phone numbers, device ids and hashes, of which the id may be one."""
        return [Contacts.of(self.table, cells.name) for cells in self.table if kind_of(cells) != "id"]

    def region_for(self, *columns: Contacts) -> str | None:
        return self.country or next((column.region for column in columns if column.region), None)

    def pairs(self, theirs: Contacts, ours: Contacts) -> pl.DataFrame:
        """Each `row` of their column beside each `user` that it is. The closest spellings come first."""
        kind: Kind = next((column.kind for column in (ours, theirs) if column.kind not in ("id", "hash")), "id")
        region = self.region_for(ours, theirs)
        wanted = _entries(theirs, ours, kind, region).rename({"place": "row"})
        users = _worth_reading(ours, theirs) if kind == "phone" else np.arange(len(self))
        known = _entries(ours.at(users), theirs, kind, region)
        known = known.select("text", user=pl.Series(users).gather(known["place"]))
        known = known.join(wanted.select("text"), "text", "semi", maintain_order="left")
        known = known.filter(~are_placeholders(ours.texts.gather(known["user"])))
        if ours.name != self.ids.name:
            known = known.filter(pl.col("text").str.contains(_COULD_BE_A_CONTACT))
            known = known.filter(pl.col("user").n_unique().over("text") <= _MOST_USERS_OF_A_CONTACT)
        found = wanted.join(known, "text", maintain_order="left_right").select(list(_PAIRS))
        return found.unique(maintain_order=True).cast(pl.Schema(_PAIRS))

    def accounts_of(self, users: Indices) -> pl.DataFrame:
        """Each of these, as `owner`, beside itself and every `user` with the same id, address, number or device."""
        contacts = [column for column in self.contacts if column.kind in KINDS_IN_WORDS]
        alike = [(one, other) for one in contacts for other in contacts if one.kind == other.kind]
        pairs = pl.concat(self.pairs(one.at(users), other) for one, other in [(self.ids, self.ids), *alike])
        owners = np.append(users, users[pairs["row"].to_numpy()])
        return pl.DataFrame({"owner": owners, "user": np.append(users, pairs["user"].to_numpy())})

    def with_other_accounts(self, users: Indices) -> Indices:
        return np.unique(self.accounts_of(users)["user"].to_numpy())

    def without_fillers(self, column: Contacts, users: Indices) -> Contacts:
        """These users' contacts, less those that are nobody's own, such as the shop's."""
        own = column.at(users)
        is_own = pl.int_range(len(users), eager=True).is_in(self.pairs(own, column)["row"].implode())
        is_filler = ~is_own & own.texts.str.contains(_COULD_BE_A_CONTACT).fill_null(False)
        return replace(own, texts=own.texts.set(is_filler, None))


def _worth_reading(ours: Contacts, theirs: Contacts) -> Indices:
    """The places of those of our phone numbers that could be theirs. Reading one in full is slow."""
    if theirs.digests.count():
        return np.arange(len(ours.texts))
    ends_alike = endings(ours.texts).is_in(endings(theirs.texts).implode()).fill_null(False)
    return np.flatnonzero((ends_alike | ours.digests.is_not_null()).to_numpy())


def _entries(column: Contacts, other: Contacts, kind: Kind, region: str | None) -> pl.DataFrame:
    """Every `text` by which the other column could know each `place` of this one."""
    spellings = [*column.spellings(kind, region), column.digests]
    parts = []
    for number, texts in enumerate(spellings):
        part = texts.to_frame("text").with_row_index("place")
        for earlier in spellings[:number]:
            texts = texts.set((texts == earlier).fill_null(False), None)
        parts.append(part.filter(texts.is_not_null()))
    plain = pl.concat(parts)
    hashed = [plain.with_columns(text=digest(plain["text"], way)) for way in algorithms_of(other.digests)]
    return pl.concat([plain, *hashed])
