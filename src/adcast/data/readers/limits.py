"""The limits on a table's shape, which each reader checks before it does the work that they bound."""

from pathlib import Path

from adcast.core.errors import AdcastError

MAX_COLUMNS = 10_000
MAX_ROW_BYTES = 8 << 20


def check_width(name: Path | str, columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise AdcastError(f"{name} has {columns:,} columns, and the limit is {MAX_COLUMNS:,}")


def too_long(path: Path, place: str, hint: str = "") -> AdcastError:
    return AdcastError(f"{path}, {place}: this passes the limit on a row, {MAX_ROW_BYTES >> 20} MB{hint}")
