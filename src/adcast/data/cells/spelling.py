"""The one spelling of a category's value, whose hash is its key.

Saved models hold keys, so a reading may never change its results. A new rule needs a new reading.
"""

import re
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any

import numpy as np
import polars as pl
from xxhash import xxh3_64_intdigest

from adcast.core.arrays import Keys
from adcast.core.keys import MAY_CHANGE, MISSING, canonical
from adcast.core.schema import FIRST_READING, LATEST_READING, Bits, Column, Conventions
from adcast.data.cells.kernels import UNREAD_KEY, quick_keys
from adcast.data.cells.numbers import number_of
from adcast.data.cells.per_cell import BadCell, at_places, each_cell, mend
from adcast.data.cells.texts import LARGEST_EXACT_FLOAT, canonical_texts, hashed
from adcast.data.cells.typed import plain_cells
from adcast.data.cells.values import NOT_ONE_VALUE, is_nested, plain_value, text_of

_TRUTHS = {"true": "1", "false": "0"}
_UUID = re.compile(r"\{?[0-9a-fA-F]{8}(?:-?[0-9a-fA-F]{4}){3}-?[0-9a-fA-F]{12}\}?")
_UUID_DIGITS = 32
# With more than seven digits before its mark, it is an id such as 1234567890.1698765432.
FRACTION = re.compile(r"-?(?:0|[1-9][0-9]{0,6})[.,][0-9]+")
_THOUSANDS = re.compile(r"-?[1-9][0-9]{0,2},[0-9]{3}")
_MOMENT = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2} [0-9]{2}:[0-9]{2}.*")
_CLOCK = re.compile(r"([0-9]{2}:[0-9]{2}:[0-9]{2})\.([0-9]+)")
_INTERVAL = re.compile(r"([(\[])([-+0-9.einf]+), ([-+0-9.einf]+)([)\]])")
_FEW_CELLS = 200  # for fewer, each call of Polars costs more than it saves, which adds up in a wide table
# No-break spaces, and the full-width letters, digits and marks that East Asian keyboards type.
_ASCII_TWINS = dict.fromkeys(map(ord, "\u00a0\u2007\u202f\u3000"), ord(" "))
_ASCII_TWINS |= {code + 0xFEE0: code for code in range(ord("!"), ord("~") + 1)}
_LARGEST_HALF = 65_504

# All text that `Spelling.text` would change matches one of these, so columns skip the call for the rest.
_MAY_CHANGE = "|".join(
    [MAY_CHANGE, "^$", "^(?i:true|false)$"]
    + [f"^(?:{form.pattern})$" for form in (_UUID, FRACTION, _MOMENT, _CLOCK, _INTERVAL)]
)
_MAY_CHANGE_AS_NUMBER = "[^0-9]|^$"


@dataclass(frozen=True)
class Spelling:
    """How one column's values are spelled."""

    reading: int = LATEST_READING
    bits: Bits = 64
    numeric: bool = False  # its values are amounts too, so 1,200 is 1200, and NA is missing
    decimal: str | None = "."
    placeholders: frozenset[int] = frozenset()  # keys that are read as missing

    @classmethod
    def of(cls, column: Column, conventions: Conventions) -> "Spelling":
        decimal = column.decimal or conventions.decimal or "."
        is_numeric = column.kind in ("both", "number")
        return cls(column.reading, column.bits, is_numeric, decimal, frozenset(column.placeholders))

    def text(self, value: Any) -> str:
        """A missing value is ""."""
        if self.reading == FIRST_READING:
            if type(value) is not str and is_nested(value):
                raise BadCell(NOT_ONE_VALUE)
            return text_of(value)
        value = plain_value(value)
        if type(value) is str and not value.isascii():
            value = value.translate(_ASCII_TWINS)
        if self.numeric and type(value) is str and not value.strip().isdecimal():
            value = self._as_number(value)
        text = text_of(value)
        if len(text) >= _UUID_DIGITS and _UUID.fullmatch(text):
            return text.strip("{}").replace("-", "").lower()
        if text.isalnum():
            return _TRUTHS.get(text.lower(), text)
        return self._punctuated(text)

    def key(self, value: Any) -> int:
        text = self.text(value)
        key = xxh3_64_intdigest(text.encode(errors="replace")) if text else MISSING
        return MISSING if key in self.placeholders else key

    def texts(self, cells: pl.Series) -> pl.Series:
        """`text` of each cell, with null for a missing one."""
        if self.reading == FIRST_READING or cells.dtype.is_integer():
            return canonical_texts(cells)
        cells = plain_cells(cells)
        if cells.dtype != pl.String:
            return replace(self, numeric=False).texts(canonical_texts(cells))
        unread = cells.str.contains(_MAY_CHANGE_AS_NUMBER if self.numeric else _MAY_CHANGE)
        if not unread.any():
            return cells
        read = cells
        if (is_uuid := cells.str.contains(f"^{_UUID.pattern}$")).any():  # too many are distinct to take one by one
            read = cells.str.replace_all("[-{}]", "").str.to_lowercase().zip_with(is_uuid, cells)
        return mend(read, cells, unread & ~is_uuid, lambda text: self.text(text) or None)

    def keys(self, cells: pl.Series) -> Keys:
        return self.without_placeholders(self._keys(cells))

    def without_placeholders(self, keys: Keys) -> Keys:
        """Makes them MISSING, in place."""
        if not self.placeholders:
            return keys
        if len(keys) <= _FEW_CELLS:
            if not self.placeholders.isdisjoint(keys.tolist()):
                keys[[key in self.placeholders for key in keys.tolist()]] = MISSING
        else:
            keys[pl.Series(keys).is_in(pl.Series(list(self.placeholders), dtype=pl.UInt64).implode()).to_numpy()] = (
                MISSING
            )
        return keys

    def _keys(self, cells: pl.Series) -> Keys:
        if cells.dtype.is_integer():
            return quick_keys(cells.cast(pl.String), numeric=False)
        if cells.dtype != pl.String:
            return hashed(self.texts(cells))
        keys = quick_keys(cells, self.numeric)
        unread = np.flatnonzero(keys == UNREAD_KEY)
        if len(unread):
            keys[unread] = at_places(cells, unread, self._mended_keys)
        return keys

    def _mended_keys(self, texts: pl.Series) -> Keys:
        if len(texts) > _FEW_CELLS:
            return hashed(self.texts(texts))
        return np.array(each_cell(texts.to_list(), self.key), np.uint64)

    def _as_number(self, text: str) -> float | str:
        """The text itself if it is no number, or is too long for a float to hold."""
        try:
            number = number_of(text, self.decimal)
        except BadCell:
            return text
        return text if abs(number) >= LARGEST_EXACT_FLOAT else number

    def _punctuated(self, text: str) -> str:
        if FRACTION.fullmatch(text):
            return self._fraction(text)
        if _MOMENT.fullmatch(text):
            with suppress(ValueError, OverflowError):
                moment = datetime.fromisoformat(text.replace(" UTC", "Z"))
                return canonical(moment.astimezone(UTC).replace(tzinfo=None) if moment.tzinfo else moment)
        if clock := _CLOCK.fullmatch(text):
            return f"{clock[1]}.{clock[2]}".rstrip("0").rstrip(".")
        if interval := _INTERVAL.fullmatch(text):
            return f"{interval[1]}{canonical(interval[2])}, {canonical(interval[3])}{interval[4]}"
        return text

    def _fraction(self, text: str) -> str:
        """The shortest that gives the same float. At 64 bits it stays as written, unless it is a widened float32."""
        number = float(text.replace(",", "."))
        if _THOUSANDS.fullmatch(text) and self.decimal != ",":
            return text
        if self.bits == 64 and (text != canonical(number) or float(np.float32(number)) != number):
            return text
        narrow = np.float16 if self.bits == 16 and abs(number) <= _LARGEST_HALF else np.float32
        return canonical(narrow(number))


def as_first_written(cells: pl.Series) -> pl.Series:
    """Texts to group by and to show: all cells of one value get the text of the first. A missing one is null."""
    written = canonical_texts(cells if cells.dtype == pl.Float32 else plain_cells(cells))
    frame = pl.DataFrame({"written": written, "value": Spelling().texts(written)})
    return frame.select(pl.col("written").first().over("value").alias(cells.name)).to_series()
