"""Finding columns by their usual names, and reading their cells."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import polars as pl

from adcast.core.arrays import Doubles
from adcast.core.errors import AdcastError, listing, quoted, suggestion
from adcast.core.schema import Column, Conventions, find_name
from adcast.data.cells.categories import canonical_texts
from adcast.data.cells.times import STEPS, unit_of
from adcast.data.chunk import Chunk
from adcast.data.parse_chunk import number_column

# Earlier spellings win over later ones. Those between bars are equally good.
_USUAL = {
    "date": "date day reportdate statdate reportingstarts|datestart|startdate dt ds datum|fecha|jour time",
    "time": "time|timestamp|unixtime|datetime|ts|eventtime|impressiontime edittime|changedat|updatedat|editedat date",
    "ad_id": "adid ad creativeid keywordid lineitemid adname keyword creative adgroupid|adsetid id campaignid campaign",
    "impressions": "impressions|impression|impr|imps|impressionen exposure|exposures views",
    "bid": "bid|bidamount|bidprice maxcpc|cpcbid|maxbid|defaultmaxcpc|keywordbid|maxcpm|cpmbid|bidcap",
    "budget": "budget|dailybudget",
    "clicks": "clicks|click|clicksall|klicks linkclicks",
    "spend": "spend|cost|amountspent|spent|totalcost|kosten",
    "request_id": "requestid|auctionid impressionid",
    "user_id": "userid|uid|user",
    "position": "position|positionid|slot|slotid|placement|placementid",
    "price": "totalecpm|ecpm price|winprice|clearingprice",
    "pctr": "pctr",
    "quality": "qualityecpm",
    "created": "created|createtime|createdat",
    "status": "status|live",
    "targeting": "targeting",
    "periods": "periods",
    "requests": "requests",
    "field": "field|setting",
    "value": "value|newvalue",
}
_UNIT = r"\s*\([^)]*\)\s*$"  # as in "Amount spent (USD)"
_CURRENCY_CODE = r"^[A-Z]{3}\s|\s[A-Z]{3}$|^\s*--\s*$"  # or the dashes that Google writes for no value
_ON = ("1", "true", "on", "live", "active", "enabled", "yes")
_OFF = ("0", "false", "off", "paused", "disabled", "removed", "inactive", "archived", "no")
_TIMES_TO_JUDGE = 2000  # the first cells, from which a column's unit of time is told


@dataclass
class Columns:
    """The column that plays each role."""

    names: dict[str, str]
    conventions: Conventions

    @classmethod
    def find(
        cls,
        chunk: Chunk,
        needed: Sequence[str],
        optional: Sequence[str],
        given: Mapping[str, str | None],
        conventions: Conventions,
        how: str,
    ) -> "Columns":
        """Take the columns that are `given`, and the rest by their usual names. `how` says how a user names one."""
        present = chunk.frame.columns
        roles = [*needed, *optional]
        names = {}
        for role in roles:
            if (name := given.get(role)) is not None:
                if (found := find_name(name, present)) is None:
                    raise AdcastError(f"{chunk.origin.name} has no column {quoted(name)}; {suggestion(name, present)}")
                names[role] = found
        for role in (role for role in roles if role not in names):
            free = [name for name in present if name not in names.values()]
            matches = (_spelled(free, spellings.split("|")) for spellings in _USUAL[role].split())
            alike = next(filter(None, matches), [])
            naming = how.format(role=role, flag=role.replace("_", "-"))
            if len(alike) > 1:
                raise AdcastError(
                    f"{chunk.origin.name}: the {role} could be any of {listing(alike)}; choose with {naming}"
                )
            if alike:
                names[role] = alike[0]
            elif role in needed:
                raise AdcastError(
                    f"{chunk.origin.name} has no {role} column among {listing(present)}; name it with {naming}"
                )
        return cls(names, conventions)

    def __contains__(self, role: str) -> bool:
        return role in self.names

    def cells(self, chunk: Chunk, role: str) -> pl.Series:
        if (cells := chunk.find(self.names[role])) is None:
            raise AdcastError(f"{chunk.origin.name} has no column {quoted(self.names[role])}")
        return cells.alias(role)

    def texts(self, chunk: Chunk, role: str) -> pl.Series:
        return as_texts(self.cells(chunk, role))

    def numbers(self, chunk: Chunk, role: str, signed: bool = False) -> Doubles:
        cells = self.cells(chunk, role)
        name = self.names[role]
        if cells.dtype == pl.String and role in ("bid", "budget", "spend", "impressions", "clicks"):
            cells = cells.str.replace_all(_CURRENCY_CODE, "")
        own = replace(chunk, frame=cells.to_frame(name))
        if role in ("impressions", "clicks") and cells.dtype == pl.String:  # 1,234 impressions can only be thousands
            own.frame = own.frame.select(pl.first().str.replace_all(r"^(\s*[1-9]\d{0,2})[.,](\d{3})\s*$", "$1$2"))
        numbers = number_column(own, Column(name, "number"), self.conventions)
        if not signed and (numbers < 0).any():
            raise chunk.error(name, int((numbers < 0).argmax()), "it cannot be below zero")
        return numbers

    def times(self, chunk: Chunk, role: str) -> Doubles:
        cells = self.cells(chunk, role)
        unit = None if cells.dtype.is_temporal() else unit_of(cells.head(_TIMES_TO_JUDGE))
        if unit == STEPS:
            raise chunk.error(self.names[role], 0, f"{quoted(cells[0])} is not a date or a time")
        return number_column(chunk, Column(self.names[role], "time", unit=unit), self.conventions)

    def others(self, chunk: Chunk) -> list[str]:
        """The columns that play no role."""
        return [name for name in chunk.frame.columns if name not in self.names.values()]


def as_texts(cells: pl.Series) -> pl.Series:
    if cells.dtype.is_nested() and getattr(cells.dtype, "inner", cells.dtype).is_nested():
        raise AdcastError(f"column {quoted(cells.name)} holds records where values are expected")
    return canonical_texts(cells.cast(pl.List(pl.String)).list.join(",") if cells.dtype.is_nested() else cells)


def is_live(statuses: pl.Series) -> pl.Series:
    """Null for what is no status."""
    meanings = dict.fromkeys(_ON, True) | dict.fromkeys(_OFF, False)
    return statuses.str.to_lowercase().replace_strict(meanings, default=None, return_dtype=pl.Boolean)


def _spelled(names: list[str], spellings: list[str]) -> list[str]:
    """The names that are among `spellings`, but for case, punctuation and a unit."""
    return [name for name in names if re.sub(r"[\W_]+", "", re.sub(_UNIT, "", name)).casefold() in spellings]
