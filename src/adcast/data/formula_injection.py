"""Against CSV injection: text that a spreadsheet would run is written with a `'` in front, which reading takes off."""

import polars as pl

# Negative numbers and ids such as -aB3 are left as they are. Text that already starts with ' gets one more.
_FORMULA = r"(?s)^'*\s*(?:=|[-+@].*[-+*/^&(|!])"
_EXPONENT = r"^'*[-+][0-9.]+[eE][-+][0-9]+$"
# It can call nothing, and ad platforms refuse it with a mark in front. One that has the mark still loses it when read.
_PHONE_NUMBER = r"^\+ ?\(?(?:[0-9][ ()./-]{0,3}){7,17}(?i:(?:x|ext\.?) ?[0-9]+)?$"


def guarded(cells: pl.Series) -> pl.Series:
    if cells.dtype not in (pl.String, pl.Categorical, pl.Enum):
        return cells
    texts = cells.cast(pl.String)
    return ("'" + texts).zip_with(_is_formula(texts), texts).alias(cells.name)


def unguarded(texts: pl.Series) -> pl.Series:
    if not texts.str.starts_with("'").any():
        return texts
    return texts.str.strip_prefix("'").zip_with(_is_formula(texts), texts)


def _is_formula(texts: pl.Series) -> pl.Series:
    return (texts.str.contains(_FORMULA) & ~texts.str.contains(f"{_EXPONENT}|{_PHONE_NUMBER}")).fill_null(False)
