"""What a column's name tells: its words, and whether it describes the user or the ad."""

import re

from adcast.core.schema import Schema

_USER_WORDS = {
    "user",
    "users",
    "uid",
    "userid",
    "customer",
    "customers",
    "member",
    "visitor",
    "device",
    "age",
    "gender",
}
AD_WORDS = {"ad", "ads", "aid", "adid", "advertiser", "campaign", "creative", "item", "items", "product", "brand"}


def words_of(name: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)]


def user_and_ad_columns(schema: Schema) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """A side table's name decides for its columns. Otherwise a column's first telling word does."""
    sides: dict[bool, list[str]] = {True: [], False: []}
    for name in schema.inputs.names:
        words = [word for word in words_of(f"{schema[name].side or ''} {name}") if word in _USER_WORDS | AD_WORDS]
        if words:
            sides[words[0] in _USER_WORDS].append(name)
    return tuple(sides[True]), tuple(sides[False])
