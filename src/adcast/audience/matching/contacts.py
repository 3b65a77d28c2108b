"""Columns that tell who someone is: ids, e-mail addresses, phone numbers and device ids."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import polars as pl

from adcast.audience.matching.countries import region_of
from adcast.audience.matching.digests import digests_in
from adcast.audience.matching.phones import in_e164, region_shown, regions_of
from adcast.core.arrays import Indices
from adcast.core.names import words_of
from adcast.core.schema import plain_name
from adcast.data.cells.per_cell import BadCell
from adcast.data.cells.spelling import Spelling
from adcast.data.cells.texts import canonical_texts
from adcast.data.cells.typed import plain_cells

Kind = Literal["email", "phone", "device", "hash", "id"]  # a hash is of who knows what
KINDS_IN_WORDS: dict[Kind, str] = {"email": "e-mail addresses", "phone": "phone numbers", "device": "device ids"}

_ADDRESS = r"^(?:.*<)?(?i:mailto:)?\s*([^\s<>@,;]+@[^\s<>@,;]+\.[^\s<>@,;]+)\s*>?[,;]?$"
_GMAIL = r"@(?:gmail|googlemail)\.com$"
_UUID = r"^\{?([0-9a-f]{8})-?([0-9a-f]{4})-?([0-9a-f]{4})-?([0-9a-f]{4})-?([0-9a-f]{12})\}?$"
_NO_DEVICE = "00000000-0000-0000-0000-000000000000"  # what a phone gives when its owner has opted out
_PHONE = r"^(?i:tel:)?[\s'+(]*(?:[0-9][\s().\-/]*){7,17}(?i:(?:x|ext\.?)\s*[0-9]+)?$"
_PLAINLY_PHONE = r"^(?:\+[0-9(]|\([0-9]{2,5}\)|[0-9]{3}[ .\-][0-9]{3}[ .\-][0-9]{4}$|0[0-9]{1,4} [0-9 ]{6,}$)"
_PHONE_WORDS = {"tel", "mobile", "cell", "msisdn", "whatsapp", "sms", "ph", "handy", "mobil"}
_DEVICE_WORDS = {"device", "deviceid", "madid", "maid", "idfa", "gaid", "aaid", "adid", "ifa", "advertising"}
_COUNTRY = re.compile(
    r"(?:country|cn?try)(?:code|name|region|iso)*\d?$|(?:dial(?:ing)?|calling)code$|^(?:land|pays|pa[ií]s)$"
)
_NOT_WHERE_THEY_LIVE = {"birth", "origin", "native", "citizenship", "passport"}
_PROBES = 1000
_MOST = 0.5  # of a column's values, for them to give it its kind


def texts_of(cells: pl.Series) -> pl.Series:
    return canonical_texts(plain_cells(cells))


def kind_of(cells: pl.Series) -> Kind:
    """By the values, and by the name where they could be something else."""
    filled = cells.drop_nulls()
    try:
        texts = texts_of(filled.gather_every(len(filled) // _PROBES + 1)).drop_nulls()
    except BadCell:  # lists and records
        return "id"

    def are_mostly(chosen: pl.Series) -> bool:
        return chosen.sum() > _MOST * len(texts)

    name, words = plain_name(cells.name), set(words_of(cells.name))
    is_hashed = digests_in(texts).is_not_null()
    if are_mostly(texts.str.contains(_ADDRESS)):
        return "email"
    if words & _DEVICE_WORDS and are_mostly(is_hashed | texts.str.to_lowercase().str.contains(_UUID)):
        return "device"
    if ("mail" in name or "em" in words) and are_mostly(is_hashed | texts.str.contains(_ADDRESS)):
        return "email"
    is_phone = texts.str.contains(_PHONE)
    if ("phone" in name or "telefon" in name or words & _PHONE_WORDS) and are_mostly(is_hashed | is_phone):
        return "phone"
    if are_mostly(is_phone & texts.str.contains(_PLAINLY_PHONE)):
        return "phone"
    return "hash" if are_mostly(is_hashed) else "id"


def country_columns(names: list[str]) -> list[str]:
    """Such as `country`, `country_iso3` or `Billing Country`."""
    fitting = (name for name in names if _COUNTRY.search(plain_name(name)))
    return [name for name in fitting if _NOT_WHERE_THEY_LIVE.isdisjoint(words_of(name))]


def _country_by_values(table: pl.DataFrame) -> str | None:
    """Under any name. Two letters do not count, since the codes of states look the same."""
    for cells in table.select(pl.col(pl.String)):
        probes = cells.drop_nulls().head(_PROBES).to_list()
        if probes and all(len(text) == 3 and text.isupper() and region_of(text) for text in probes):
            return cells.name
    return None


def _country_texts(cells: pl.Series) -> pl.Series:
    """Among codes of two letters, `NA` is Namibia."""
    texts = texts_of(cells)
    if cells.dtype != pl.String or not (texts.str.len_chars() == 2).all():
        return texts
    return texts.set((cells == "NA").fill_null(False), "NAM")


def _country_of(phone: str, names: list[str]) -> str | None:
    """`Shipping Phone` goes with `Shipping Country`, and any with `phone_country` or else the plainest."""
    own = {*words_of(phone), "phone", "dial", "dialing", "calling"}

    def fit(name: str) -> tuple[int, int]:
        return len(own.intersection(words_of(name))), -len(name)

    return max((name for name in country_columns(names) if name != phone), key=fit, default=None)


def addresses(texts: pl.Series) -> pl.Series:
    """Trimmed and in lower case, with null for what is no e-mail address."""
    return texts.str.extract(_ADDRESS).str.to_lowercase()


def without_gmail_variants(emails: pl.Series, dropped: str = r"\.|\+.*") -> pl.Series:
    """Gmail ignores the dots in a name, and whatever follows a plus."""
    names = emails.str.extract("^([^@]*)").str.replace_all(dropped, "")
    return (names + emails.str.extract("(@.*)")).zip_with(emails.str.contains(_GMAIL).fill_null(False), emails)


def device_ids(texts: pl.Series) -> pl.Series:
    """In lower case with their hyphens, and null for what is none."""
    lower = texts.str.to_lowercase()
    devices = lower.set(~lower.str.contains(_UUID).fill_null(False), None).str.replace(_UUID, "$1-$2-$3-$4-$5")
    return devices.replace(_NO_DEVICE, None)


@dataclass(frozen=True)
class Contacts:
    """One such column."""

    name: str
    kind: Kind
    texts: pl.Series
    countries: pl.Series | None = None  # the table's own column of them

    @classmethod
    def of(cls, table: pl.DataFrame, name: str) -> "Contacts":
        kind = kind_of(table[name])
        country = (_country_of(name, table.columns) or _country_by_values(table)) if kind != "email" else None
        countries = _country_texts(table[country]) if country and not table[country].dtype.is_nested() else None
        return cls(name, kind, texts_of(table[name]), countries)

    def at(self, rows: Indices) -> "Contacts":
        countries = None if self.countries is None else self.countries.gather(rows)
        return Contacts(self.name, self.kind, self.texts.gather(rows), countries)

    @cached_property
    def digests(self) -> pl.Series:
        return digests_in(self.texts)

    @cached_property
    def region(self) -> str | None:
        """The country that its phone numbers show."""
        return region_shown(self.texts) if self.kind == "phone" else None

    def phones(self, region: str | None) -> pl.Series:
        """In E.164. A number with no country's code has that of its row, or else that of `region`."""
        none = pl.repeat(None, len(self.texts), dtype=pl.String, eager=True)
        regions = regions_of(self.texts, none if self.countries is None else self.countries, region)
        return in_e164(self.texts.set(self.digests.is_not_null(), None), regions)

    def spellings(self, kind: Kind, region: str | None) -> list[pl.Series]:
        """Each way in which its values may be written elsewhere, if they are of this kind. The closest come first."""
        texts = self.texts
        if kind == "email":
            lower = addresses(texts)
            plain = without_gmail_variants(lower)
            others = [without_gmail_variants(lower, r"\."), plain, plain.str.replace(_GMAIL, "@gmail.com")]
            return [texts, texts.str.to_lowercase(), lower, *others]
        if kind == "phone":
            full = self.phones(region)
            digits = texts.set(~texts.str.contains(_PHONE).fill_null(False), None).str.replace_all("[^0-9]", "")
            # Without a country, numbers can still agree in their digits, less a zero that a spreadsheet drops.
            national = digits.str.strip_chars_start("0").replace("", None)
            return [full, full.str.strip_prefix("+"), texts, digits, national]
        devices = device_ids(texts)
        return [texts, Spelling().texts(texts), devices, devices.str.to_uppercase()]
