"""Keys: a category's value is known by the 64-bit XXH3 hash of its text, and a cross by a mix of such keys.

Saved models hold keys, so neither `canonical`, `key_of_text` nor `mix` may ever change its result.
`canonical` turns any value into text. To read a category in a user's data, use `data.cells.spelling`.
"""

import re
import string
import unicodedata
from collections.abc import Sequence
from decimal import Decimal

import numpy as np
from xxhash import xxh3_64_intdigest

from adcast.core.arrays import Doubles, Indices, Keys
from adcast.core.compute.kernel import inlined, kernel

MISSING = 0

# An exponent needs its sign, since 12e34567 is more often a hexadecimal id than a number.
_EXPONENT = re.compile(r"-?\d(\.\d+)?[eE][-+]\d{1,3}", re.ASCII)
_WHOLE = re.compile(r"(-?(?:0|[1-9]\d*))(?:\.0+|,0)", re.ASCII)
_MOMENT = re.compile(r"(\d{4}-\d\d-\d\d)[T ](\d\d:\d\d.*)", re.ASCII)
_BOOLEANS = {"True": "true", "TRUE": "true", "False": "false", "FALSE": "false"}
_PLAIN, _IN_BOOLEANS = f"{string.ascii_letters}{string.digits}_\n".encode(), [text.encode() for text in _BOOLEANS]
_HASH_OF_NOTHING = np.uint64(xxh3_64_intdigest(b""))


def canonical(value: object) -> str:
    """A value as text: 576, 576.0 and " 576" agree. A missing value is ""."""
    if type(value) is not str:
        # NaN and NaT differ from themselves, and pandas' NA compares as itself.
        if value is None or str(value == value) != "True":
            return ""
        value = value.decode(errors="replace") if isinstance(value, bytes) else str(value)
    if value.isascii() and value.isalnum():
        return _BOOLEANS.get(value, value)
    text = unicodedata.normalize("NFC", value).strip().strip("\0")
    if _EXPONENT.fullmatch(text):
        text = format(Decimal(text), "f")
        text = text.rstrip("0").rstrip(".") if "." in text else text
    if whole := _WHOLE.fullmatch(text):
        return "0" if whole[1] == "-0" else whole[1]
    if moment := _MOMENT.fullmatch(text):
        return f"{moment[1]} {moment[2]}".removesuffix(" 00:00:00")
    return _BOOLEANS.get(text, text)


def key_of_text(text: str) -> int:
    """Of a text just as it is spelled."""
    return xxh3_64_intdigest(text.encode(errors="replace")) if text else MISSING


def key_of(value: object) -> int:
    """For a value that adcast makes itself, such as an hour or the number of a bin."""
    return key_of_text(canonical(value))


def keys_of_values(values: Sequence[object]) -> Keys:
    """`key_of` each. Texts of letters and digits alone are canonical already, and are checked all at once."""
    texts = [value if type(value) is str else canonical(value) for value in values]
    joined = "\n".join(texts).encode(errors="replace")
    cells = joined.split(b"\n")
    if len(cells) != len(values) or joined.translate(None, _PLAIN) or any(part in joined for part in _IN_BOOLEANS):
        return np.fromiter(map(key_of, values), np.uint64, len(values))
    keys = np.fromiter(map(xxh3_64_intdigest, cells), np.uint64, len(cells))
    keys[keys == _HASH_OF_NOTHING] = MISSING
    return keys


def salts_for(names: list[str]) -> Keys:
    """One key for each column, which keeps equal values of different columns apart in one table."""
    return np.array([xxh3_64_intdigest(name.encode()) for name in names], np.uint64)


@inlined
def mix(first: np.uint64, second: np.uint64) -> np.uint64:
    """The key of an ordered pair: SplitMix64's finaliser over an uneven sum."""
    z = first * np.uint64(0x9E3779B97F4A7C15) + second + np.uint64(0x632BE59BD9B4E019)
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return z ^ (z >> np.uint64(31))


@kernel
def combine(keys: Keys, groups: Indices, salts: Keys) -> Keys:
    """(rows, columns) to (rows, groups): each group's columns mixed onto its salt. -1 pads a group."""
    combined = np.empty((len(keys), len(groups)), np.uint64)
    for row in range(len(keys)):
        for group in range(len(groups)):
            key = salts[group]
            for column in groups[group]:
                if column >= 0:
                    key = mix(key, keys[row, column])
            combined[row, group] = key
    return combined


def composite(keys: Keys, columns: Indices | None = None) -> Keys:
    """One key for each row, from the given columns or from all."""
    members = np.arange(keys.shape[1]) if columns is None else columns
    return combine(keys, members[None, :], np.zeros(1, np.uint64))[:, 0]


@kernel
def draws(indices: Indices, salt: int) -> Doubles:
    """A number in [0, 1) for each row index, the same however the rows are cut into chunks."""
    drawn = np.empty(len(indices))
    for row in range(len(indices)):
        drawn[row] = (mix(np.uint64(salt), np.uint64(indices[row])) >> np.uint64(11)) * 2.0**-53
    return drawn
