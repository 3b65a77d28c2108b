"""Python, NumPy, pandas and Arrow objects as plain values: text, numbers, dates and times, or None."""

import sys
from collections.abc import Collection, Mapping
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from numbers import Integral, Real
from typing import Any

import numpy as np
import pyarrow as pa
from pydantic import BaseModel

from adcast.core.keys import canonical
from adcast.data.cells.per_cell import BadCell

NOT_ONE_VALUE = "it holds a list or a record where one value is expected"
TOO_NESTED = (
    "it holds records or nested lists, and the limit is a value or a flat list in a cell; "
    "flatten it, or train with --ignore COL"
)

_PLAIN = frozenset({str, int, float, bool, type(None), date, datetime, time})
_BINARY = bytes | bytearray | memoryview
_UUID_BYTES = 16


def plain_value(value: Any) -> Any:
    """An enum is its value, a duration its seconds, and any other object the text that it gives of itself."""
    if type(value) in _PLAIN:
        return value
    if isinstance(value, Enum):
        return plain_value(value.value)
    if isinstance(value, np.generic | np.ndarray) and not value.ndim:
        return _numpy_scalar(value)
    if getattr(value, "ndim", None) == 0 and hasattr(value, "item"):  # a scalar of some other library of arrays
        return plain_value(value.item())
    if isinstance(value, _BINARY):
        return text_of_bytes(bytes(value))
    if isinstance(value, pa.Scalar):
        return plain_value(value.as_py())
    if is_nested(value):
        raise BadCell(NOT_ONE_VALUE)
    return _other_object(value)


def text_of(value: Any) -> str:
    """`canonical`, for a value that may be a whole number too long for Python to write."""
    try:
        return canonical(value)
    except ValueError:
        raise BadCell(f"it holds a number of more than {sys.get_int_max_str_digits():,} digits") from None


def is_nested(value: Any) -> bool:
    """Whether a cell is a list or a record."""
    if isinstance(value, str | _BINARY | Enum | pa.BinaryScalar) or getattr(value, "ndim", None) == 0:
        return False
    return isinstance(value, Collection | BaseModel | pa.Array | pa.ChunkedArray | pa.ListScalar)


def is_list(value: Any) -> bool:
    if type(value) in _PLAIN:
        return False
    is_record = isinstance(value, Mapping | BaseModel | pa.MonthDayNano) or hasattr(value, "columns")
    return is_nested(value) and not is_record


def holds_records(value: Any) -> bool:
    """Whether a cell is a record, or a list of them."""
    items = value if isinstance(value, list | tuple) or getattr(value, "ndim", None) == 1 else [value]
    return any(isinstance(item, Mapping | BaseModel) for item in items)


def list_items(values: Any) -> list[Any]:
    """The values of a flat list. Those of a set are sorted, so that their order is the same in every process."""
    items = sorted(values, key=_written) if isinstance(values, set | frozenset) else list(values)
    if not _PLAIN.issuperset(map(type, items)) and any(map(is_nested, items)):
        raise BadCell(TOO_NESTED)
    return items


def text_of_bytes(raw: bytes) -> str:
    """The text that they encode, or else their hexadecimal digits, which is how a UUID is spelled."""
    try:
        text = raw.decode()
    except UnicodeDecodeError:
        return raw.hex()
    return raw.hex() if len(raw) == _UUID_BYTES and not text.rstrip("\0").isprintable() else text


def half_float(value: float) -> float:
    """The number that a float16 stands for: 0.99 rather than 0.990234375."""
    return value if value.is_integer() else float(str(np.float16(value)))


def _written(value: Any) -> str:
    return text_of(value) if type(value) is int else str(value)


def _numpy_scalar(value: Any) -> Any:
    if np.ma.is_masked(value):
        return None
    if isinstance(value, np.ndarray):
        return plain_value(value[()])
    if isinstance(value, np.floating):
        return half_float(float(value)) if isinstance(value, np.float16) else float(value)
    if isinstance(value, np.datetime64):
        return value.astype("datetime64[us]").item()
    if isinstance(value, np.timedelta64):
        if np.datetime_data(value.dtype)[0] in ("Y", "M"):
            raise BadCell("a duration in months or years has no length in seconds")
        return None if np.isnat(value) else float(value / np.timedelta64(1, "s"))
    return plain_value(complex(value) if isinstance(value, np.complexfloating) else value.item())


def _other_object(value: Any) -> Any:
    if isinstance(value, Decimal):
        return None if value.is_nan() else value
    if str(value == value) != "True":  # NaT differs from itself, and pandas' NA compares as itself
        return None
    if isinstance(value, timedelta):
        return value.total_seconds()
    if isinstance(value, datetime):
        return datetime.combine(value.date(), value.timetz())  # without pandas' nanoseconds
    if isinstance(value, date | time):
        return value
    if isinstance(value, Real):
        return int(value) if isinstance(value, Integral) else float(value)
    has_own_text = any("__str__" in vars(kind) for kind in type(value).__mro__[:-1])
    if isinstance(value, complex) or not has_own_text:
        raise BadCell(f"it holds a value of type {type(value).__name__}, which is not text, a number or a time")
    return str(value)
