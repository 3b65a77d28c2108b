"""The limits on a table's shape.

The size of a row that is no line of a file is its text in UTF-8, and eight bytes for any other item of a list.
"""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from adcast.core.arrays import Indices
from adcast.core.errors import AdcastError, quoted
from adcast.data.cells.values import is_list

MAX_COLUMNS = 10_000
MAX_ROW_BYTES = 8 << 20
TOO_LARGE = f"it passes the limit on a row, {MAX_ROW_BYTES >> 20} MB"
_ITEM_BYTES = 8


def check_width(name: Path | str, columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise AdcastError(f"{name} has {columns:,} columns, and the limit is {MAX_COLUMNS:,}")


def check_record_widths(records: Sequence[Mapping[str, Any]]) -> None:
    if (widest := max(map(len, records))) > MAX_COLUMNS:
        raise AdcastError(f"a row has {widest:,} columns, and the limit is {MAX_COLUMNS:,}")


def check_record_sizes(records: Sequence[Mapping[str, Any]], context: Mapping[str, Any]) -> None:
    check_record_widths([context, *records])
    shared = {name: cell_bytes(cell) for name, cell in context.items()}
    for row, record in enumerate(records, 1):
        sizes = shared | {name: cell_bytes(cell) for name, cell in record.items()}
        if sum(sizes.values()) > MAX_ROW_BYTES:
            raise AdcastError(f"row {row}, column {quoted(max(sizes, key=sizes.__getitem__))}: {TOO_LARGE}")


def too_long(path: Path, place: str, hint: str = "") -> AdcastError:
    return AdcastError(f"{path}, {place}: {TOO_LARGE}{hint}")


def cell_bytes(cell: Any) -> int:
    if isinstance(cell, str | bytes):
        return _item_bytes(cell)
    if not is_list(cell):
        return 0
    return len(cell) * _ITEM_BYTES if len(cell) > MAX_ROW_BYTES else sum(map(_item_bytes, cell))


def largest_if_oversized(columns: Iterable[pl.Series]) -> tuple[str, int] | None:
    """The column and row of the largest cell in the first row that passes the limit."""
    sized = [cells for cells in columns if not (cells.dtype.is_numeric() or cells.dtype.is_temporal())]
    total = sum(_column_bytes(cells) for cells in sized)
    if not np.any(oversized := np.greater(total, MAX_ROW_BYTES)):
        return None
    row = int(oversized.argmax())
    return max(sized, key=lambda cells: _column_bytes(cells.slice(row, 1))[0]).name, row


def _item_bytes(item: Any) -> int:
    if isinstance(item, str):
        return len(item) if item.isascii() else len(item.encode(errors="replace"))
    return len(item) if isinstance(item, bytes) else _ITEM_BYTES


def _column_bytes(cells: pl.Series) -> Indices:
    if cells.dtype == pl.Object:
        return np.array([cell_bytes(cell) for cell in cells], np.int64)
    if isinstance(cells.dtype, pl.List | pl.Array):
        lists = cells.arr.to_list() if isinstance(cells.dtype, pl.Array) else cells
        ends = np.cumsum(lists.list.len().fill_null(0).to_numpy(), dtype=np.int64)
        items = lists.drop_nulls().explode(empty_as_null=False)
        before = np.concatenate(([0], np.cumsum(_column_bytes(items))))
        return np.diff(before[ends], prepend=0)
    if cells.dtype == pl.Binary:
        return cells.bin.size().fill_null(0).to_numpy().astype(np.int64)
    if cells.dtype in (pl.String, pl.Categorical, pl.Enum):
        return cells.cast(pl.String).str.len_bytes().fill_null(0).to_numpy().astype(np.int64)
    return np.full(len(cells), _ITEM_BYTES)
