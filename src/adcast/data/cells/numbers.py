"""Numbers, as people and spreadsheets write them."""

import math
import re
import unicodedata
from collections import Counter
from typing import Any

import numpy as np
import polars as pl

from adcast.core.arrays import Doubles
from adcast.core.errors import AdcastError, quoted, quoted_cell
from adcast.core.schema import DecimalMark
from adcast.data.cells.kernels import UNREAD_NUMBER, quick_numbers
from adcast.data.cells.per_cell import BadCell, at_places, mend
from adcast.data.cells.texts import canonical_texts
from adcast.data.cells.values import plain_value, text_of

MISSING_WORDS = frozenset(
    {"", "na", "n/a", "nan", "nat", "none", "null", "\\n", "?", "-", "--", "<na>"}
    | {"#n/a", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"}
)

EITHER_WAY = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_POINT_STYLE = re.compile(r"[-+]?(\d*|[1-9]\d{0,2}(,\d{3})+)(\.\d*)?([eE][-+]?\d+)?")
_COMMA_STYLE = re.compile(r"[-+]?(\d*|[1-9]\d{0,2}(\.\d{3})+)(,\d+)?([eE][-+]?\d+)?")
_BARE = re.compile(r"[-+0-9.,]+")
_SPACED_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}([ '\u2019]\d{3})+([.,]\d+)?")
_PLAIN_MARKS = str.maketrans({"\u2212": "-", "\u00a0": None, "\u202f": None})
_TAKEN_AS_IS = frozenset({str, int, float, type(None)})
_TRUTHS = {"true": 1.0, "false": 0.0}

_SIGNS = "$€£¥₹₩₽₺₪₫₱₴₦฿"
# Any three capitals could as well start a product's code, so only these count.
_CODES = (
    "AED|ARS|AUD|BRL|CAD|CHF|CLP|CNY|COP|CZK|DKK|EGP|EUR|GBP|HKD|HUF|IDR|ILS|INR|JPY|KRW|MXN|MYR|NGN|NOK|NZD|PEN|PHP"
    "|PKR|PLN|RON|RUB|SAR|SEK|SGD|THB|TRY|TWD|UAH|USD|VND|ZAR"
)
CURRENCY = rf"(?:[A-Z]{{0,3}}[{_SIGNS}]|{_CODES}|kr\.?|zł|Kč|Rp|Rs\.?|円|元)"
_CODE_OF = {"€": "EUR", "£": "GBP", "₹": "INR", "₩": "KRW", "円": "JPY", "US$": "USD", "CA$": "CAD", "R$": "BRL"}
_MONEY = re.compile(rf"^([-+]?){CURRENCY}\s*(-?\.?[0-9].*)$|^(.*[0-9])\s*{CURRENCY}$")
_DEBT = re.compile(rf"\((.*[{_SIGNS}].*|[\d,]+\.\d\d)\)")  # as accountants write it
_BID_NOTE = re.compile(r"(?i)^auto:\s*|\s*\((?:auto|enhanced|portfolio)\)$")  # as ad platforms report bids
_DRESSING = re.compile(f"[\u00a0\u202f%]|{CURRENCY}")
# What shows a number to be an amount, and no id.
UNIT = rf"%|{CURRENCY}|^(?i:auto):|^-?P|day"

# As pandas, Python and ISO 8601 write a duration.
_CLOCK_DURATION = re.compile(r"(?:(-?\d+) days?,? \+?)?(\d+):(\d\d):(\d\d(?:\.\d+)?)|(-?\d+) days?")
_ISO_DURATION = re.compile(r"(-?)P(?=.*\d)(?:(\d+)D)?(?:T(?:(\d+)H)?(?:(\d+)M)?(?:(\d+(?:\.\d+)?)S)?)?")
_SECONDS_IN = (86_400, 3600, 60, 1)


class NotANumber(BadCell):
    """No spelling would make it one, so its column may be of another kind."""


def number_of(value: Any, decimal: str | None = ".") -> float:
    """NaN if missing. `decimal` settles 1,234 and 1.234, which are errors without it.

    $5 is 5, 5% is 0.05, true is 1, and a duration is its seconds.
    """
    if type(value) is str and value.isdecimal():
        return float(value)
    if type(value) not in _TAKEN_AS_IS:
        value = plain_value(value)
    if type(value) is not str:
        try:
            return math.nan if value is None else float(value)
        except (TypeError, ValueError, OverflowError):
            value = text_of(value) if type(value) is int else str(value)
    text = unicodedata.normalize("NFKC", value.strip().translate(_PLAIN_MARKS))
    if text.lower() in MISSING_WORDS:
        return math.nan
    try:
        return _plain_number(text, decimal) if _BARE.fullmatch(text) else _dressed_number(text, decimal)
    except BadCell as error:
        raise BadCell(f"{quoted_cell(value)} {error}") from None
    except ValueError:
        raise NotANumber(f"{quoted_cell(value)} is not a number") from None


def number_or_nan(value: Any, decimal: str | None = ".") -> float:
    try:
        return number_of(value, decimal)
    except BadCell:
        return math.nan


def typed_number(given: str | float) -> float:
    """A flag or an option. It is read as a cell is, and may also be 35_000 or 35k. NaN for anything else."""
    text = re.sub(r"_(?=\d{3})", "", str(given).strip())
    number = number_or_nan(text[:-1]) * 1000 if text.endswith(("k", "K")) else number_or_nan(text)
    return number if math.isfinite(number) else math.nan


def typed_amount(given: str | float) -> float:
    """A typed sum of money or count. Unlike a share, it may have thousands, which much of the world writes 35.000."""
    as_thousands, as_decimal = number_or_nan(given, ","), number_or_nan(given, ".")
    if as_thousands > as_decimal > 0 and "%" not in str(given):
        plain = EITHER_WAY.sub(r"\g<0>0", f"{as_decimal:g}")  # 1.125 would be refused again
        raise AdcastError(f"{quoted(given)} can be read in two ways; write {as_thousands:.0f} or {plain}")
    return typed_number(given)


def _dressed_number(text: str, decimal: str | None) -> float:
    """A number with a unit, a note, or spaces between its thousands."""
    if text.lower() in _TRUTHS:
        return _TRUTHS[text.lower()]
    if (seconds := _duration(text)) is not None:
        return seconds
    if debt := _DEBT.fullmatch(text):
        text = f"-{debt[1]}"
    text = _MONEY.sub(r"\1\2\3", _BID_NOTE.sub("", text))
    whole = 100 if text.endswith("%") else 1
    text = text.removesuffix("%").rstrip()
    if _SPACED_THOUSANDS.fullmatch(text):
        return float(re.sub("[ '\u2019]", "", text).replace(",", ".")) / whole
    return _plain_number(text, decimal) / whole


def _duration(text: str) -> float | None:
    if clock := _CLOCK_DURATION.fullmatch(text):
        sign, parts = 1, (clock[1] or clock[5], *clock.groups()[1:4])
    elif iso := _ISO_DURATION.fullmatch(text):
        sign, parts = -1 if iso[1] else 1, iso.groups()[1:]
    else:
        return None
    return sign * sum(float(part or 0) * seconds for part, seconds in zip(parts, _SECONDS_IN, strict=True))


def _plain_number(text: str, decimal: str | None) -> float:
    if EITHER_WAY.fullmatch(text):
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
        raise BadCell(f"it holds {cells.dtype} where numbers are expected", cells.is_not_null().arg_max() or 0)
    if cells.dtype.is_numeric() or cells.dtype == pl.Boolean:
        return cells.cast(pl.Float64).to_numpy()
    texts = canonical_texts(cells) if cells.dtype == pl.Object else cells.cast(pl.String)
    numbers = quick_numbers(texts, has_points=decimal == ".")
    unread = np.flatnonzero(numbers == UNREAD_NUMBER)
    if len(unread):
        numbers[unread] = at_places(texts, unread, lambda rest: _mended_numbers(rest, decimal))
    return numbers


def _mended_numbers(texts: pl.Series, decimal: str | None) -> Doubles:
    read = texts.cast(pl.Float64, strict=False)
    if decimal == "." and read.null_count() == texts.null_count():
        return read.to_numpy()
    unread = read.is_null() & texts.is_not_null()
    if decimal != ".":
        unread |= texts.str.contains(f"^{EITHER_WAY.pattern}$")
    return mend(read, texts, unread, lambda text: number_of(text, decimal)).to_numpy()


def currencies_in(texts: pl.Series) -> set[str]:
    """Those that surely differ. A bare $ may be any dollar."""
    marks = {_CODE_OF.get(mark, mark) for mark in texts.str.extract(f"({CURRENCY})").drop_nulls().unique()}
    plain = {mark for mark in marks if re.fullmatch(_CODES, mark)}
    return plain | ({"$"} if "$" in marks and not any(code.endswith("D") or code == "MXN" for code in plain) else set())


def unambiguous(texts: pl.Series) -> pl.Series:
    """For typed numbers that were turned to text: 1.125 becomes 1.1250, which has no thousands mark."""
    return texts.str.replace(r"^(-?[1-9]\d{0,2}\.\d{3})$", "${1}0")


def decimal_shown(cells: pl.Series) -> DecimalMark | None:
    """The decimal mark, if some cell can be read in only one way."""
    if cells.dtype != pl.String:
        return None
    marked = cells.filter(cells.str.contains("[.,]")).to_list()
    if not any("," in text for text in marked):
        return "." if any(_mark_shown(text) == "." for text in marked) else None
    votes = Counter(map(_mark_shown, marked))
    return None if votes["."] == votes[","] else "." if votes["."] > votes[","] else ","


def _mark_shown(text: str) -> DecimalMark | None:
    bare = text if _BARE.fullmatch(text) else _DRESSING.sub("", _BID_NOTE.sub("", text)).strip()
    is_point_style, is_comma_style = _POINT_STYLE.fullmatch(bare), _COMMA_STYLE.fullmatch(bare)
    if bool(is_point_style) == bool(is_comma_style):
        return None
    return "." if is_point_style else ","
