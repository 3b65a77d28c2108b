"""Which columns describe the user and which the ad, as far as their names tell."""

from adcast.core.names import words_of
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


def user_and_ad_columns(schema: Schema) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """A side table's name decides for its columns. Otherwise a column's first telling word does."""
    sides: dict[bool, list[str]] = {True: [], False: []}
    for name in schema.inputs.names:
        words = [word for word in words_of(f"{schema[name].side or ''} {name}") if word in _USER_WORDS | AD_WORDS]
        if words:
            sides[words[0] in _USER_WORDS].append(name)
    return tuple(sides[True]), tuple(sides[False])
