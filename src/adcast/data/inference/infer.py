"""What kind of column a sample of cells comes from."""

import re
from dataclasses import replace
from typing import cast, get_args

import numpy as np
import polars as pl

from adcast.core.errors import AdcastError, quoted, warn
from adcast.core.schema import Column, Kind
from adcast.data.cells.categories import LARGEST_EXACT_FLOAT, canonical_texts
from adcast.data.cells.leftovers import BadCell
from adcast.data.cells.lists import SEPARATORS, flat, lists_of
from adcast.data.cells.numbers import MISSING_WORDS, UNITS, decimal_shown, number_of
from adcast.data.cells.times import STEPS, instant_of, unit_of

_ID_WORDS = {"id", "ids", "uid", "aid", "uuid", "key", "code", "zip", "zipcode", "hash", "sku", "userid", "adid"}
_TIME_WORDS = {"time", "timestamp", "ts", "date", "datetime", "dt", "ds", "day", "hour", "at", "epoch"}
_PROBES = 2000  # distinct values that are parsed one by one
_MOSTLY = 0.9


def words_of(name: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)]


def infer_column(name: str, cells: pl.Series, declared: str | None = None) -> Column:
    if declared and declared not in get_args(Kind):
        kinds = ", ".join(get_args(Kind))
        raise AdcastError(f"column {quoted(name)} cannot be of type {quoted(declared)}; use {kinds} or weights:COL")
    if cells.dtype.is_nested() or cells.dtype == pl.Object:
        inner = getattr(cells.dtype, "inner", None)
        if inner is None or inner.is_nested():
            return Column(name, "category", dropped="nested records")
        return _list(name, cells, None)
    if cells.dtype.is_temporal() and not declared:
        return Column(name, "time" if cells.dtype in (pl.Date, pl.Datetime) else "category")
    texts = canonical_texts(cells).drop_nulls()
    separator = _list_separator(texts.unique()) if declared in (None, "list") else None
    kind = cast(Kind, declared or _kind(name, texts, separator is not None))
    if kind == "list":
        return _list(name, cells, separator or next((c for c in SEPARATORS if _share_with(texts, c)), None))
    if kind == "category" and cells.dtype.is_float() and (cells.abs() > LARGEST_EXACT_FLOAT).any():
        warn(f"column {quoted(name)} holds long ids as floats, which have lost digits; load it as text")
    return Column(name, kind, unit=unit_of(texts) if kind == "time" else None)


def _kind(name: str, texts: pl.Series, splits: bool) -> Kind:
    texts = texts.filter(~texts.str.to_lowercase().is_in(MISSING_WORDS))
    counts = texts.rename("text").value_counts().sort("count", "text", descending=[True, False])
    if counts.is_empty():
        return "category"
    probes = counts.gather_every(-(-len(counts) // _PROBES))
    decimal = decimal_shown(counts["text"]) or "."
    numbers = np.array([_number_or_nan(text, decimal) for text in probes["text"]])
    is_number = ~np.isnan(numbers)
    # 101,205,317 could be either, but thousands marks would also follow one or two digits.
    marks_thousands = counts["text"].str.contains(rf"^-?\d{{1,2}},|[{UNITS}]").any()
    if is_number.all() and (not splits or decimal == "," or marks_thousands):
        return _kind_of_numbers(name, counts["text"], numbers)
    if probes["text"].head(50).map_elements(_is_time, pl.Boolean).mean() >= _MOSTLY:  # type: ignore[operator]
        return "time"
    if splits:
        return "list"
    if is_number.mean() >= _MOSTLY and not _named_as_id(name):
        if (numbers[is_number] % 1).any():
            return "number"  # parsing will name the row that is not
        odd = probes["text"][int(is_number.argmin())]
        warn(f"column {quoted(name)} is mostly numbers, but {quoted(odd)} is not, so it is read as a category")
    return "category"


def _kind_of_numbers(name: str, texts: pl.Series, numbers: np.ndarray) -> Kind:
    if texts.str.contains(f"[{UNITS}]").any():
        return "number"
    finite = numbers[np.isfinite(numbers)]
    if _TIME_WORDS.intersection(words_of(name)) and not _named_as_id(name):
        unit = unit_of(texts)
        # Durations and counts can fall in the range of spreadsheet dates, so those need a plainer name.
        if unit not in (None, STEPS) and (finite.min() > 1e7 or np.ptp(finite) < 4000):
            return "time"
    if texts.str.contains(r"^0\d|^\d{16}").any():
        return "number" if texts.str.contains("[.,]").any() else "category"
    if (finite % 1).any():
        return "number"
    return "category" if _named_as_id(name) else "both"


def _named_as_id(name: str) -> bool:
    return bool(_ID_WORDS.intersection(words_of(name)[-1:] + words_of(name)[:1]))


def _number_or_nan(text: str, decimal: str) -> float:
    try:
        return number_of(text, decimal)
    except BadCell:
        return np.nan


def _is_time(text: str) -> bool:
    if not re.search(r"\d{4}|\d[./-]\w+[./-]\d\d", text) or len(text) > 40:
        return False
    for day_first in (True, False):
        try:
            return not text.isalnum() and np.isfinite(instant_of(text, None, day_first, "UTC")).item()
        except BadCell:
            continue
    return False


def _share_with(texts: pl.Series, character: str) -> float:
    return int(texts.str.contains(character, literal=True).sum()) / max(len(texts), 1)


def _list_separator(distinct: pl.Series) -> str | None:
    """The character that cuts values into parts which recombine, as tags do and as names do not."""
    if _share_with(distinct, "[") > _MOSTLY and distinct.str.contains(r"^\[.*\]$").all():
        return "," if _share_with(distinct, ",") else " "
    for separator in SEPARATORS:
        if _share_with(distinct, separator) < 0.1:
            continue
        lists = lists_of(distinct, separator)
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
    column = Column(name, "list", separators=separator or "")
    if separator:
        return column
    items = canonical_texts(flat(lists_of(cells, "")))
    return replace(column, separators="".join(c for c in SEPARATORS if not _share_with(items, c)))
