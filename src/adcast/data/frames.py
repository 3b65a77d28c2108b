"""Tables that are already in memory, as Polars frames."""

from typing import Any

import polars as pl
import pyarrow as pa

from adcast.core.errors import AdcastError
from adcast.core.keys import canonical


def frame_of(data: Any) -> pl.DataFrame:
    try:
        if isinstance(data, pl.LazyFrame):
            return data.collect()
        if isinstance(data, pl.DataFrame):
            return data
        if isinstance(data, list) and data and isinstance(data[0], dict):
            names = dict.fromkeys(name for record in data for name in record)
            return pl.DataFrame([_series(name, [record.get(name) for record in data]) for name in names])
        if type(data).__module__.partition(".")[0] == "pandas" and data.ndim == 2:
            return pl.DataFrame([_series(name, column) for name, column in data.items()])
    except (pa.ArrowException, pl.exceptions.PolarsError) as error:
        raise AdcastError(f"cannot read the data: {str(error).strip().splitlines()[0]}") from error
    raise AdcastError(f"data must be a path, a glob, a Polars or pandas frame, or dicts, not {type(data).__name__}")


def _series(name: object, values: Any) -> pl.Series:
    try:
        return pl.Series(str(name), pa.array(values, from_pandas=True))
    except (pa.ArrowInvalid, pa.ArrowTypeError, OverflowError):  # mixed types
        return pl.Series(str(name), [canonical(value) or None for value in values], pl.String)
