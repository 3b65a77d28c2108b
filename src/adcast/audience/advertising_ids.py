"""Which device ids are advertising ids, and of which system. A platform knows no other id of a device."""

import re

import polars as pl

from adcast.audience.matching.contacts import Contacts, device_ids
from adcast.core.names import words_of
from adcast.core.schema import plain_name

_OF_IOS, _OF_ANDROID = {"idfa", "ios", "apple"}, {"gaid", "aaid", "android", "google", "gps"}
_ADVERTISING = {"idfa", "gaid", "aaid", "madid", "maid", "adid", "ifa", "advertising"}
_GOOGLES_HEADER = "mobiledeviceid"
_ANOTHER_ID = re.compile("md5|sha|hash|digest|idfv|vendor|^(adjust|appsflyer|branch)(ad)?id$")
_SYSTEM_COLUMNS = {"os", "platform", "system"}
# Hyphens aside, a UUID differs from an MD5 only in the digits that give its version and its variant.
_RANDOM_OR_NAMED_UUID = r"^.{14}[1-8].{4}[89ab]"
_NEARLY_ALL = 0.9


def why_not_advertising(column: Contacts) -> str | None:
    """What a column of devices holds, if it is surely not their advertising ids."""
    devices = device_ids(column.texts).drop_nulls()
    is_hyphenated = column.texts.str.contains("-", literal=True).any()
    are_uuids = is_hyphenated or devices.str.contains(_RANDOM_OR_NAMED_UUID).sum() > _NEARLY_ALL * len(devices)
    if _ANOTHER_ID.search(plain_name(column.name)) or (column.digests.count() and not are_uuids):
        return "holds hashes or other ids of devices, and a platform takes only advertising ids as they are"
    return None


def is_named_as_advertising(name: str) -> bool:
    """A plain `device_id` is as a rule an app's own."""
    return not _ADVERTISING.isdisjoint(words_of(name)) or plain_name(name) == _GOOGLES_HEADER


def system_column(names: list[str]) -> str | None:
    """Such as `os` or `device_platform`."""
    return next((name for name in names if _SYSTEM_COLUMNS.intersection(words_of(name)[-1:])), None)


def systems_of(column: Contacts, table: pl.DataFrame) -> pl.Series:
    """For each row `ios`, `android` or null: by the column's name, or the row's own word, or the id's letter case."""
    words = set(words_of(column.name))
    if bool(words & _OF_IOS) != bool(words & _OF_ANDROID):
        return pl.repeat("ios" if words & _OF_IOS else "android", len(table), eager=True)
    # iOS writes its ids in upper case and Android in lower, but a column all in one case may have been tidied.
    is_upper, is_lower = (column.texts.str.contains(letters) for letters in ("[A-F]", "[a-f]"))
    systems: pl.Expr = pl.when(is_upper).then(pl.lit("ios")).when(is_lower).then(pl.lit("android"))
    if not (is_upper.any() and is_lower.any()):
        systems = pl.lit(None, pl.String)
    if name := system_column(table.columns):
        stated = pl.col(name).cast(pl.String).str.to_lowercase()
        is_ios, is_android = stated.str.contains("ios|iphone|ipad|apple"), stated.str.contains("android")
        systems = pl.when(is_ios).then(pl.lit("ios")).when(is_android).then(pl.lit("android")).otherwise(systems)
    return table.with_columns(systems.alias(column.name))[column.name]
