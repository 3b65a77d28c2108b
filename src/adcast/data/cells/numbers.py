"""Numbers, as people and spreadsheets write them."""

import math
import re
import unicodedata
from typing import Any

import polars as pl

from adcast.core.arrays import Doubles
from adcast.core.errors import quoted
from adcast.data.cells.leftovers import BadCell, mend

MISSING_WORDS = frozenset(
    {"", "na", "n/a", "nan", "nat", "none", "null", "\\n", "?", "-", "<na>"}
    | {"#n/a", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"}
)

_EITHER_WAY = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_POINT_STYLE = re.compile(r"[-+]?(\d*|[1-9]\d{0,2}(,\d{3})+)(\.\d*)?([eE][-+]?\d+)?")
_COMMA_STYLE = re.compile(r"[-+]?(\d*|[1-9]\d{0,2}(\.\d{3})+)(,\d+)?([eE][-+]?\d+)?")
_SIGNS = "$€£¥₹"
UNITS = f"{_SIGNS}%"
_CURRENCY = re.compile(rf"^([-+]?)[{_SIGNS}]\s*(-?\.?[0-9].*)$|^(.*[0-9])\s*[{_SIGNS}]$")
_PLAIN_MARKS = str.maketrans({"\u2212": "-", "\u00a0": None, "\u202f": None})


class NotANumber(BadCell):
    """No spelling would make it one, so its column may be of another kind."""


def number_of(value: Any, decimal: str | None = ".") -> float:
    """NaN if missing. `decimal` settles 1,234 and 1.234, which are errors without it. $5 is 5, and 5% is 0.05."""
    if type(value) is not str:
        try:
            return math.nan if value is None else float(value)
        except (TypeError, ValueError, OverflowError):
            value = str(value)
    if value.isdecimal():
        return float(value)
    text = unicodedata.normalize("NFKC", value.strip().translate(_PLAIN_MARKS))
    if text.lower() in MISSING_WORDS:
        return math.nan
    text = _CURRENCY.sub(r"\1\2\3", text)
    try:
        return _plain_number(text[:-1].rstrip(), decimal) / 100 if text.endswith("%") else _plain_number(text, decimal)
    except BadCell as error:
        raise BadCell(f"{quoted(value)} {error}") from None
    except ValueError:
        raise NotANumber(f"{quoted(value)} is not a number") from None


def _plain_number(text: str, decimal: str | None) -> float:
    if _EITHER_WAY.fullmatch(text):
        if decimal is None:
            raise BadCell("could have a decimal mark or a thousands mark; set decimal to . or ,")
        comma_style = decimal == ","
    else:
        comma_style = not _POINT_STYLE.fullmatch(text) and bool(_COMMA_STYLE.fullmatch(text))
    if comma_style:
        return float(text.replace(".", "").replace(",", "."))
    if "_" in text:
        raise ValueError  # Python alone reads 320_50 as a number
    return float(text.replace(",", "") if _POINT_STYLE.fullmatch(text) else text)


def numbers_of(cells: pl.Series, decimal: str | None = ".") -> Doubles:
    if cells.dtype.is_nested() or cells.dtype.is_temporal():
        raise BadCell(f"it holds {cells.dtype} where numbers are expected")
    if cells.dtype.is_numeric() or cells.dtype == pl.Boolean:
        return cells.cast(pl.Float64).to_numpy()
    texts = cells.cast(pl.String)
    read = texts.cast(pl.Float64, strict=False)
    unread = read.is_null() & texts.is_not_null()
    if decimal != ".":
        unread |= texts.str.contains(f"^{_EITHER_WAY.pattern}$")
    return mend(read, texts, unread, lambda text: number_of(text, decimal)).to_numpy()


def decimal_shown(cells: pl.Series) -> str | None:
    """The decimal mark, if some cell can be read in only one way."""
    if cells.dtype != pl.String:
        return None
    marked = cells.filter(cells.str.contains("[.,]")).str.replace_all(f"[\u00a0\u202f{UNITS}]", "").str.strip_chars()
    plain = marked.filter(~marked.str.contains(f"^{_EITHER_WAY.pattern}$"))
    points = plain.str.contains(f"^{_POINT_STYLE.pattern}$").sum()
    commas = plain.str.contains(f"^{_COMMA_STYLE.pattern}$").sum()
    return None if points == commas else "." if points > commas else ","
