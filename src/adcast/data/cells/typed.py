"""Columns of any Polars type as plain ones. Each cell becomes what `plain_value` makes of it."""

import json
from typing import Any

import polars as pl

from adcast.core.keys import canonical
from adcast.data.cells.lists import items_of
from adcast.data.cells.numbers import unambiguous
from adcast.data.cells.per_cell import BadCell, each_cell, each_distinct
from adcast.data.cells.values import TOO_NESTED, half_float, is_list, is_nested, plain_value, text_of, text_of_bytes


def plain_cells(cells: pl.Series, separators: str | None = None) -> pl.Series:
    """`separators` is for a column of lists, where some cells may be text. A list's items are left as they are."""
    dtype = cells.dtype
    if isinstance(dtype, pl.BaseExtension):
        return plain_cells(_without_extension(cells, dtype))
    if dtype == pl.Object:
        return _objects(cells.to_list(), separators).alias(cells.name)
    if dtype in (pl.Categorical, pl.Enum):
        return cells.cast(pl.String)
    if dtype == pl.Binary:
        return each_distinct(cells, text_of_bytes, pl.String)
    if dtype == pl.Duration:
        return pl.Series(cells.name, cells.dt.total_microseconds().to_numpy() / 1e6, nan_to_null=True)
    if dtype == pl.Float16:
        return each_distinct(cells.cast(pl.Float64).fill_nan(None), half_float, pl.Float64)
    return cells.cast(pl.Float64) if dtype == pl.Float32 else cells


def written_cells(cells: pl.Series) -> pl.Series:
    """The cells that are text, which alone can show a decimal mark or the order of day and month."""
    if cells.dtype == pl.Object:
        return pl.Series([canonical(cell) for cell in cells if isinstance(cell, str)], dtype=pl.String)
    return plain_cells(cells) if cells.dtype in (pl.Categorical, pl.Enum) else cells


def _objects(cells: list[Any], separators: str | None) -> pl.Series:
    if separators is not None and any(map(is_list, cells)):
        return pl.Series(each_cell(cells, lambda cell: _item_texts(cell, separators)), dtype=pl.List(pl.String))
    values = each_cell(cells, _one_value)
    texts = pl.Series(each_cell(values, _text), dtype=pl.String)
    is_text = pl.Series([type(value) is str for value in values], dtype=pl.Boolean)
    return texts.zip_with(is_text, unambiguous(texts))


def _item_texts(cell: Any, separators: str) -> list[str | None]:
    return [_text(plain_value(item)) for item in items_of(cell, separators)]


def _one_value(cell: Any) -> Any:
    if is_nested(cell) and not is_list(cell):
        raise BadCell(TOO_NESTED)
    return plain_value(cell)


def _text(value: Any) -> str | None:
    return value.encode(errors="replace").decode() if type(value) is str else text_of(value) or None


def _without_extension(cells: pl.Series, dtype: pl.BaseExtension) -> pl.Series:
    """pandas' periods and intervals are the text that it writes for them. Other extensions are what they store."""
    stored = cells.ext.storage()
    if dtype.ext_name() == "pandas.period":
        return _periods(stored, json.loads(dtype.ext_metadata() or "")["freq"])
    if dtype.ext_name() == "pandas.interval":
        closed = json.loads(dtype.ext_metadata() or "")["closed"]
        opening = "[" if closed in ("left", "both") else "("
        closing = "]" if closed in ("right", "both") else ")"
        left, right = (each_distinct(end, str, pl.String) for end in stored.struct.unnest())
        return (opening + left + ", " + right + closing).alias(cells.name)
    return stored != 0 if dtype.ext_name() == "arrow.bool8" else stored


def _periods(ordinals: pl.Series, frequency: str) -> pl.Series:
    try:
        import pandas  # type: ignore[import-untyped]
    except ModuleNotFoundError:
        raise BadCell("it holds pandas periods, which only pandas can read; install it") from None
    return each_distinct(ordinals, lambda ordinal: str(pandas.Period(ordinal=ordinal, freq=frequency)), pl.String)
