"""What kind of column a sample of cells comes from."""

import re
from dataclasses import replace
from typing import cast, get_args

import numpy as np
import polars as pl

from adcast.core.arrays import Doubles
from adcast.core.errors import AdcastError, quoted
from adcast.core.findings import note
from adcast.core.names import words_of
from adcast.core.personal import are_identifiers, may_be_identifiers
from adcast.core.schema import Bits, Column, Conventions, Kind
from adcast.data.cells.lists import SEPARATORS, flat, is_too_nested, lists_of
from adcast.data.cells.numbers import MISSING_WORDS, UNIT, decimal_shown, number_or_nan, numbers_of
from adcast.data.cells.per_cell import BadCell
from adcast.data.cells.spelling import FRACTION, Spelling
from adcast.data.cells.texts import LARGEST_EXACT_FLOAT, canonical_texts
from adcast.data.cells.times import STEPS, instant_of, is_packed_to_the_minute, unit_of
from adcast.data.cells.typed import plain_cells
from adcast.data.cells.values import holds_records
from adcast.data.cells.zones import UnknownZone

RECORDS = "nested records"  # why a column is left out

_ID_WORDS = {"id", "ids", "uid", "aid", "uuid", "key", "code", "zip", "zipcode", "hash", "sku", "userid", "adid"}
_TIME_WORDS = {"time", "timestamp", "ts", "date", "datetime", "dt", "ds", "day", "hour", "at", "epoch"}
_TIME_WORDS |= {"when", "created", "updated", "logged", "occurred", "utc", "unix", "t", "datum", "zeit", "fecha"}
_RUN_TOGETHER = re.compile(r"(event|click|log|creat|req|imp|visit|start|end|reg|bid|view)\w*(time|date)|\w*stamp")
_PROBES = 2000  # distinct values that are parsed one by one
_MOSTLY = 0.9
_LONGEST_TIME = 80  # characters
_LARGEST_EXACT: dict[type, int] = {pl.Float16: 2**11, pl.Float32: 2**24, pl.Float64: LARGEST_EXACT_FLOAT}
_FIRST_PACKED_MINUTE = 1990_01_01_00_00
_LONGEST_AMOUNT = 10**15  # a whole number with more digits is an id
# A column of numbers may hold these, but they alone do not make it one.
_NO_AMOUNT = re.compile(r"(?i)true|false|\d+:\d\d:\d\d.*|P\d+D|(?-i:[A-Z][A-Za-z]{1,2})\d+")
_ROUNDED_BY_A_SPREADSHEET = r"^[1-9][.,][0-9]{1,5}E\+(?:1[1-9]|2[0-9])$"
_NO_QUANTITY = r"^0\d|^\d{16}"
_THOUSANDS_POINTS = r"^-?[0-9]{1,3}(?:\.[0-9]{3})*$"
_PLAIN_NUMBER = r"^-?(?:0|[1-9][0-9]{0,14})(?:\.[0-9]+)?$"


def infer_column(name: str, cells: pl.Series, declared: str | None = None) -> Column:
    if declared and declared not in get_args(Kind):
        kinds = ", ".join(get_args(Kind))
        raise AdcastError(
            f"column {quoted(name)} cannot be of type {quoted(declared)}; use {kinds}, vector or weights:COL"
        )
    column = _of_any_type(name, cells, cast(Kind | None, declared))
    return replace(column, has_nevers=column.kind == "time" and column.unit != STEPS)


def has_lost_digits(cells: pl.Series) -> bool:
    """Whether whole numbers are too long for the floats that hold them, or a spreadsheet saved them as 1.23E+17."""
    if cells.dtype == pl.String:
        return bool(cells.str.contains(_ROUNDED_BY_A_SPREADSHEET).any())
    return cells.dtype.is_float() and bool((cells.fill_nan(None).abs() > _LARGEST_EXACT[type(cells.dtype)]).any())


def with_thousands_points(column: Column, cells: pl.Series, conventions: Conventions) -> Column:
    """Numbers such as 1.096 looked like fractions, but are whole if the file turns out to have decimal commas."""
    if column.kind != "number" or (column.decimal or conventions.decimal) != "," or cells.dtype != pl.String:
        return column
    if not (cells.str.contains(_THOUSANDS_POINTS).all() and cells.str.contains(".", literal=True).any()):
        return column
    return replace(column, kind="both", bits=_bits_of_numbers(numbers_of(cells, ",")))


def _of_any_type(name: str, cells: pl.Series, declared: Kind | None) -> Column:
    if declared is None and _holds_records(cells):
        return Column(name, "category", dropped=RECORDS)
    try:
        plain = plain_cells(cells, separators=SEPARATORS[0])
        if not is_too_nested(plain.dtype):
            return _inferred(name, plain, cells.dtype, declared)
    except BadCell:
        pass
    # Parsing names the row and the cause, if the column is used.
    return Column(name, "list")


def _holds_records(cells: pl.Series) -> bool:
    """Whether it is a column of structs or maps, or of lists of them."""
    if cells.dtype == pl.Object:
        return any(map(holds_records, cells))
    innermost = cells.dtype.inner if isinstance(cells.dtype, pl.List | pl.Array) else cells.dtype
    return innermost.is_nested() and not isinstance(innermost, pl.List | pl.Array | pl.BaseExtension)


def _inferred(name: str, cells: pl.Series, dtype: pl.DataType, declared: Kind | None) -> Column:
    """`cells` are plain, and `dtype` is the type that they came in."""
    if cells.dtype.is_nested():
        return _list(name, cells, None)
    if cells.dtype.is_temporal() and declared in (None, "time"):
        return Column(name, "time") if cells.dtype != pl.Time or declared else Column(name, "category", bits=32)
    if declared is None and dtype == pl.Duration:
        declared = "number"
    may_be_amounts = declared in ("number", "both") or (declared is None and not _named_as_time(name))
    if may_be_amounts and (numbers := _plain_numbers(cells)) is not None:
        if declared is None and numbers.max() >= _FIRST_PACKED_MINUTE and _holds_packed_times(name, cells):
            return Column(name, "time", unit=unit_of(cells))
        kind = declared or _kind_of_amounts(name, numbers)
        if kind != "category":
            is_narrow = dtype == pl.Float16 or _may_name_people(name, numbers, declared)
            return Column(name, kind, bits=16 if is_narrow else _bits_of_numbers(numbers))
    texts = canonical_texts(cells).drop_nulls()
    separator = _list_separator(texts.unique()) if declared in (None, "list") else None
    kind = declared or _kind(name, texts, separator is not None)
    if kind == "list":
        return _list(name, cells, separator or next((c for c in SEPARATORS if _share_with(texts, c)), None))
    if kind == "time":
        return Column(name, kind, unit=unit_of(texts))
    if dtype == pl.Float16:
        return Column(name, kind, bits=16)
    if kind == "category":
        return Column(name, kind, bits=_bits_of_categories(texts))
    decimal = decimal_shown(texts) or "."
    numbers = np.array([number_or_nan(text, decimal) for text in texts.unique().sort().head(_PROBES)])
    has_words = declared is None and kind == "both" and any(_is_a_word(text, decimal) for text in texts.unique())
    bits = 16 if _may_name_people(name, numbers, declared) else _bits_of_numbers(numbers)
    return Column(name, kind, bits=bits, has_words=has_words)


def _may_name_people(name: str, numbers: Doubles, declared: Kind | None) -> bool:
    """A model keeps some numbers as they are, so of those that may be phone numbers it reads only three digits."""
    return declared is None and may_be_identifiers(name, numbers)


def _is_a_word(text: str, decimal: str) -> bool:
    return text.lower() not in MISSING_WORDS and bool(np.isnan(number_or_nan(text, decimal)))


def _plain_numbers(cells: pl.Series) -> Doubles | None:
    """The values, if all are numbers that are typed or plainly written, and could be amounts."""
    if cells.dtype == pl.String:
        if not cells.str.contains(_PLAIN_NUMBER).all():
            return None
    elif not cells.dtype.is_numeric():
        return None
    numbers = cells.cast(pl.Float64).to_numpy()
    numbers = numbers[np.isfinite(numbers)]
    return numbers if len(numbers) and np.abs(numbers).max() < _LONGEST_AMOUNT else None


def _bits_of_numbers(numbers: Doubles) -> Bits:
    """32, unless that would merge whole numbers, or half of the fractions."""
    distinct = np.unique(numbers[np.abs(numbers) <= np.finfo(np.float32).max])
    left = len(np.unique(distinct.astype(np.float32)))
    is_enough = left > len(distinct) / 2 if (distinct % 1).any() else left == len(distinct)
    return 32 if is_enough else 64


def _bits_of_categories(texts: pl.Series) -> Bits:
    """32, unless that would merge values such as the versions 1.1 and 1.10."""
    fractions = texts.filter(texts.str.contains(f"^{FRACTION.pattern}$"))
    if fractions.is_empty():
        return 32
    written, rounded = (Spelling(bits=bits).texts(fractions).n_unique() for bits in (64, 32))
    return 32 if rounded == written else 64


def _kind(name: str, texts: pl.Series, splits: bool) -> Kind:
    if not texts.str.contains(r"\d").any():
        return "list" if splits else "category"
    texts = texts.filter(~texts.str.to_lowercase().is_in(MISSING_WORDS))
    counts = texts.rename("text").value_counts().sort("count", "text", descending=[True, False])
    if counts.is_empty():
        return "category"
    distinct = counts["text"]
    probes = distinct.gather_every(-(-len(distinct) // _PROBES)).to_list()
    decimal = decimal_shown(distinct) or "."
    numbers = np.array([np.nan if _NO_AMOUNT.fullmatch(text) else number_or_nan(text, decimal) for text in probes])
    is_number = ~np.isnan(numbers)
    # 101,205,317 could be either, but thousands marks would also follow one or two digits.
    if is_number.all() and (not splits or decimal == "," or distinct.str.contains(rf"^-?\d{{1,2}},|{UNIT}").any()):
        return _kind_of_numbers(name, distinct, numbers)
    # Files that were put together may write some of their times as numbers, and others as 0 or 0000-00-00.
    are_times = [_is_time(text, _named_as_time(name)) for text in probes[:50]]
    if np.mean(are_times) >= _MOSTLY and not is_number.all():
        return "time"
    if splits:
        return "list"
    if is_number.mean() >= _MOSTLY and not _named_as_id(name):
        if (numbers[is_number] % 1).any():
            return "number"  # parsing will name the row that is not
        if not distinct.str.contains(_NO_QUANTITY).any() and _kind_of_amounts(name, numbers[is_number]) == "both":
            return "both"  # such as ages with "65+"
    return "category"


def _kind_of_numbers(name: str, texts: pl.Series, numbers: np.ndarray) -> Kind:
    if texts.str.contains(UNIT).any():
        return "number"
    finite = numbers[np.isfinite(numbers)]
    if _holds_packed_times(name, texts):
        return "time"
    if _named_as_time(name) and unit_of(texts) not in (None, STEPS):
        times = finite[finite > 0]
        # Durations and counts can fall in the range of spreadsheet dates, so those must lie close together.
        if len(times) and (
            times.min() > 1e7 or (np.ptp(times) < 4000 and (len(times) == len(finite) or len(times) > 2))
        ):
            return "time"
    if texts.str.contains(_NO_QUANTITY).any():
        return "number" if texts.str.contains("[.,]").any() else "category"
    return _kind_of_amounts(name, finite)


def _kind_of_amounts(name: str, finite: Doubles) -> Kind:
    if (finite % 1).any():
        return "number"
    if _named_as_id(name):
        return "category"
    if are_identifiers(name, finite):  # a model keeps numbers as they are, but only the hashes of categories
        note(f"column {quoted(name)} is read as ids; if it holds amounts, say --type COL=number")
        return "category"
    return "both"


def _named_as_time(name: str) -> bool:
    words = words_of(name)
    is_named = _TIME_WORDS.intersection(words) or any(map(_RUN_TOGETHER.fullmatch, words))
    return bool(is_named) and not _named_as_id(name)


def _holds_packed_times(name: str, cells: pl.Series) -> bool:
    """Such as 20131022135101295, whatever the column is called, unless it is an id that was made from a time."""
    return not _named_as_id(name) and is_packed_to_the_minute(unit_of(cells.head(_PROBES)))


def _named_as_id(name: str) -> bool:
    return bool(_ID_WORDS.intersection(words_of(name)[-1:] + words_of(name)[:1]))


def _is_time(text: str, numbers_too: bool) -> bool:
    if not re.search(r"\d{4}|\d[./-]\w+[./-]\d\d|^(0|-1)$", text) or len(text) > _LONGEST_TIME:
        return False
    if text.isalnum() and not (numbers_too and text.isdecimal()) and not re.fullmatch(r"\d{8}T\d{4,6}Z?", text):
        return False
    for day_first in (True, False):
        try:
            return np.isfinite(instant_of(text, None, day_first, "UTC", strict=numbers_too)).item()
        except UnknownZone:
            return True  # parsing will ask for it
        except BadCell:
            continue
    return False


def _share_with(texts: pl.Series, character: str) -> float:
    return int(texts.str.contains(character, literal=True).sum()) / max(len(texts), 1)


def _list_separator(distinct: pl.Series) -> str | None:
    """The character that cuts values into parts which recombine, as tags do and as names do not."""
    if not distinct.str.contains(f"[\\[{SEPARATORS}]").any():
        return None
    if _share_with(distinct, "[") > _MOSTLY and distinct.str.contains(r"^\[.*\]$").all():
        return "," if _share_with(distinct, ",") else " "
    for separator in SEPARATORS:
        if _share_with(distinct, separator) < 0.1:
            continue
        lists = lists_of(distinct, separator, quotes=False)  # only the separator is on trial
        lengths, items = lists.list.len().to_numpy(), flat(lists)
        reuse = len(items) / max(items.n_unique(), 1)
        all_ids = items.str.contains(r"^\s*-?\d+$").all()
        if separator == "|" or (all_ids and (separator == " " or lengths.max() > 2)) or lengths.max() >= 12:
            return separator
        if reuse >= (3 if separator == " " else 1.5) and (np.ptp(lengths) > 0 or reuse >= 8):
            return separator
    return None


def _list(name: str, cells: pl.Series, separator: str | None) -> Column:
    """With no separator to go by, text may later use any that is not inside a value."""
    items = canonical_texts(plain_cells(flat(lists_of(cells, separator or ""))))
    separators = separator or "".join(c for c in SEPARATORS if not _share_with(items, c))
    return Column(name, "list", separators=separators, bits=_bits_of_categories(items))
