"""Tables that are already in memory, as Polars frames.

A column that no one type can hold keeps its Python objects. It is read, or refused by name, only if it is used.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import datetime, time
from itertools import chain
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa

from adcast.core.compute import forks
from adcast.core.errors import AdcastError, quoted_cell
from adcast.core.keys import canonical
from adcast.core.schema import plain_name
from adcast.data.cells.sizes import check_width

_UNCONVERTIBLE = (pa.ArrowException, pl.exceptions.PolarsError, OverflowError, TypeError, ValueError)
# Arrow mixes these safely, or refuses to. A float may be pandas' mark for a blank.
_FAMILIES = (str | float, int | float | np.int64 | np.int32 | np.float32, list | tuple | np.ndarray | float)
_CONTAINERS = frozenset({list, tuple, dict})
_DEEPEST = 32
_SAFE_AS_TEXT = frozenset({str, int, bool})
_UNNAMED_INDEX = "__index_level_"  # how Arrow names a pandas index that has no name


def is_frame(data: Any) -> bool:
    """Whether it is a table in memory with named columns."""
    if isinstance(data, np.ndarray):
        return data.dtype.names is not None and data.ndim == 1
    if is_pandas(data):
        return data.ndim == 2
    is_column = isinstance(data, pl.Series | pa.ChunkedArray)
    return isinstance(data, pl.LazyFrame) or (hasattr(data, "__arrow_c_stream__") and not is_column)


def is_pandas(data: Any) -> bool:
    return any(kind.__module__.partition(".")[0] == "pandas" for kind in type(data).__mro__) and hasattr(data, "ndim")


def frame_of(data: Any) -> pl.DataFrame:
    """From a Polars or pandas frame, an Arrow table or batch, a structured array, or dicts."""
    forks.check_polars()
    try:
        if isinstance(data, pl.DataFrame | pl.LazyFrame):
            check_width("the data", len(data.collect_schema()))
            return data.collect() if isinstance(data, pl.LazyFrame) else data
        return pl.DataFrame([series_of(str(name), values) for name, values in _columns(data)])
    except (pa.ArrowException, pl.exceptions.PolarsError) as error:
        raise AdcastError(f"cannot read the data: {str(error).strip().splitlines()[0]}") from error


def series_of(name: str, values: Any) -> pl.Series:
    """From a list, or a column of pandas, NumPy or Arrow."""
    is_arrow = isinstance(values, pa.Array | pa.ChunkedArray)
    holds_objects = not is_arrow and getattr(values, "dtype", np.dtype(object)) == np.dtype(object)
    if holds_objects and not isinstance(values, list):
        values = np.asarray(values)  # pandas is slow to iterate
    if not (holds_objects and (_is_mixed(values) or _is_too_deep(values))):
        try:
            return _from_arrow(name, values if is_arrow else pa.array(values, from_pandas=True))
        except _UNCONVERTIBLE:
            pass
    objects = values.to_pylist() if is_arrow else list(values)
    if all(type(value) in _SAFE_AS_TEXT or _is_blank(value) for value in objects):
        with suppress(ValueError):  # a whole number has too many digits
            texts = [canonical(value).encode(errors="replace").decode() or None for value in objects]
            return pl.Series(name, texts, pl.String)
    # Polars converts all objects as it would the first, so one that it leaves alone goes before them.
    return pl.Series(name, [object(), *(None if _is_blank(value) else value for value in objects)], pl.Object).slice(1)


def _columns(data: Any) -> list[tuple[Any, Any]]:
    if isinstance(data, list | tuple) and data and isinstance(data[0], Mapping):
        return _record_columns(data)
    if not is_frame(data):
        raise AdcastError(
            "data must be a path, a glob, a Polars or pandas frame, an Arrow table, a structured array, or dicts, "
            f"not {type(data).__name__}"
        )
    if isinstance(data, np.ndarray):
        check_width("the data", len(data.dtype.names or ()))
        return [(name, data[name] if data[name].ndim == 1 else list(data[name])) for name in data.dtype.names or ()]
    if is_pandas(data):
        check_width("the data", len(data.columns))
        return _named_levels(data) + list(data.items())
    table = data if isinstance(data, pa.Table | pa.RecordBatch) else pa.table(data)
    check_width("the data", table.num_columns)
    columns = zip(table.column_names, table.columns, strict=True)
    return [(name, column) for name, column in columns if not name.startswith(_UNNAMED_INDEX)]


def _named_levels(frame: Any) -> list[tuple[Any, Any]]:
    """The levels of a pandas index that have a name which no column has."""
    taken = {plain_name(str(name)) for name in frame.columns}
    named = [(level, name) for level, name in enumerate(frame.index.names) if name is not None]
    return [(name, frame.index.get_level_values(level)) for level, name in named if plain_name(str(name)) not in taken]


def _record_columns(records: Sequence[Any]) -> list[tuple[Any, Any]]:
    """Keys such as `x` and `X` are one column, unless some record has both."""
    for row, record in enumerate(records, 1):
        if not isinstance(record, dict | Mapping):
            raise AdcastError(f"row {row} must be a dict of values by column name, not {quoted_cell(record)}")
    alike: dict[str, list[Any]] = {}
    for key in dict.fromkeys(key for record in records for key in record):
        alike.setdefault(plain_name(str(key)), []).append(key)
    check_width("the data", len(alike))
    columns = []
    for keys in alike.values():
        if len(keys) == 1 or any(len(record.keys() & keys) > 1 for record in records):
            columns += [(key, [record.get(key) for record in records]) for key in keys]
        else:
            values = [next((record[key] for key in keys if key in record), None) for record in records]
            columns.append((keys[0], values))
    return columns


def _is_mixed(values: Any) -> bool:
    """Arrow would cast such objects to the type of the first, and so cut a time to its date, or change its zone."""
    kinds = set(map(type, values)) - {type(None)}
    if any(all(issubclass(kind, family) for kind in kinds) for family in _FAMILIES):
        return False
    forms = {
        (datetime if isinstance(value, datetime) else type(value), getattr(value, "tzinfo", None) is None)
        for value in values
        if not _is_blank(value)
    }
    return len(forms) > 1 or (time, False) in forms


def _is_too_deep(values: Any) -> bool:
    """Arrow follows nesting with no limit, until the stack overflows."""
    for _ in range(_DEEPEST):
        if _CONTAINERS.isdisjoint(map(type, values)):
            return False
        containers = {id(value): value for value in values if type(value) in _CONTAINERS}.values()
        values = list(chain.from_iterable(held.values() if type(held) is dict else held for held in containers))
    return True


def _is_blank(value: Any) -> bool:
    if isinstance(value, float):
        return value != value
    return value is None or type(value).__name__ in ("NAType", "NaTType")


def _from_arrow(name: str, column: Any) -> pl.Series:
    if "decimal256" in str(column.type):
        raise TypeError("Polars panics on a decimal of 256 bits")
    if pa.types.is_run_end_encoded(column.type):
        return series_of(name, column.to_pylist())
    try:
        return pl.Series(name, column)
    except pl.exceptions.ComputeError:
        if not pa.types.is_timestamp(column.type):
            raise
        return pl.Series(name, column.cast(pa.timestamp(column.type.unit, "UTC")))  # Polars has no zone +05:30
