"""Categories: the one spelling of a value, whose hash is its key.

`Spelling.text` is the definition. Saved models hold keys, so `rules` says how to change it.
"""

import re
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any

import numpy as np
import polars as pl

from adcast.core.arrays import Keys
from adcast.core.key_table import KeyTable
from adcast.core.keys import MISSING, canonical, key_of_text
from adcast.core.schema import Bits
from adcast.data.cells.kernels import (
    MOST_WHOLE_DIGITS,
    UNREAD_KEY,
    UUID_DIGITS,
    blank_placeholders,
    own_spellings,
    quick_keys,
)
from adcast.data.cells.numbers import number_of
from adcast.data.cells.per_cell import BadCell, at_places, each_cell, mend
from adcast.data.cells.texts import LARGEST_EXACT_FLOAT, canonical_texts, hashed
from adcast.data.cells.typed import plain_cells
from adcast.data.cells.values import plain_value, text_of

_TRUTHS = {"true": "1", "false": "0"}
_UUID = re.compile(r"\{?[0-9a-fA-F]{8}(?:-?[0-9a-fA-F]{4}){3}-?[0-9a-fA-F]{12}\}?")
FRACTION = re.compile(rf"-?(?:0|[1-9][0-9]{{0,{MOST_WHOLE_DIGITS - 1}}})[.,][0-9]+")
_THOUSANDS = re.compile(r"-?[1-9][0-9]{0,2},[0-9]{3}")
_MOMENT = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2} [0-9]{2}:[0-9]{2}.*")
_CLOCK = re.compile(r"([0-9]{2}:[0-9]{2}:[0-9]{2})\.([0-9]+)")
_INTERVAL = re.compile(r"([(\[])([-+0-9.einf]+), ([-+0-9.einf]+)([)\]])")
_FEW_CELLS = 200  # for fewer, each call of Polars costs more than it saves, which adds up in a wide table
# No-break spaces, and the full-width letters, digits and marks that East Asian keyboards type.
_ASCII_TWINS = dict.fromkeys(map(ord, "\u00a0\u2007\u202f\u3000"), ord(" "))
_ASCII_TWINS |= {code + 0xFEE0: code for code in range(ord("!"), ord("~") + 1)}
_LARGEST_HALF = 65_504


@dataclass(frozen=True)
class Spelling:
    """How one column's values are spelled."""

    bits: Bits = 64
    numeric: bool = False  # its values are amounts too, so 1,200 is 1200, and NA is missing
    decimal: str | None = "."
    placeholders: frozenset[int] = frozenset()  # keys that are read as missing

    def text(self, value: Any) -> str:
        """A missing value is ""."""
        value = plain_value(value)
        if type(value) is str and not value.isascii():
            value = value.translate(_ASCII_TWINS)
        if self.numeric and type(value) is str and not value.strip().isdecimal():
            value = self._as_number(value)
        text = text_of(value)
        if len(text) >= UUID_DIGITS and _UUID.fullmatch(text):
            return text.strip("{}").replace("-", "").lower()
        if text.isalnum():
            return _TRUTHS.get(text.lower(), text)
        return self._punctuated(text)

    def key(self, value: Any) -> int:
        key = key_of_text(self.text(value))
        return MISSING if key in self.placeholders else key

    def texts(self, cells: pl.Series) -> pl.Series:
        """`text` of each cell, with null for a missing one."""
        if cells.dtype.is_integer():
            return canonical_texts(cells)
        cells = plain_cells(cells)
        if cells.dtype != pl.String:
            return replace(self, numeric=False).texts(canonical_texts(cells))
        unread = cells.is_not_null() & pl.Series(~own_spellings(cells, self.numeric))
        if not unread.any():
            return cells
        read = cells
        if (is_uuid := cells.str.contains(f"^{_UUID.pattern}$")).any():  # too many are distinct to take one by one
            read = cells.str.replace_all("[-{}]", "").str.to_lowercase().zip_with(is_uuid, cells)
        return mend(read, cells, unread & ~is_uuid, lambda text: self.text(text) or None)

    def keys(self, cells: pl.Series) -> Keys:
        """`key` of each cell."""
        if cells.dtype == pl.String:
            keys = quick_keys(cells, self.numeric)
            if len(unread := np.flatnonzero(keys == UNREAD_KEY)):
                keys[unread] = at_places(cells, unread, self._mended_keys)
        else:
            keys = hashed(self.texts(cells))
        if self.placeholders:
            blank_placeholders(keys, KeyTable.sparse(np.array(list(self.placeholders), np.uint64)).slots)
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
