"""List cells: typed lists, or text such as `a|b`, `3 17 4` and `["a", "b"]`."""

import re
from typing import Any

import numpy as np
import polars as pl

from adcast.core.keys import canonical
from adcast.data.cells.leftovers import mend

SEPARATORS = "|;, "
_NEEDS_CARE = r"^\s*\[|[^ -~]|^ | $|  "


def items_of(value: Any, separators: str) -> list[Any]:
    if isinstance(value, list | tuple | np.ndarray):
        return list(value)
    text = value.strip() if isinstance(value, str) else canonical(value)
    if text.startswith("[") and text.endswith("]"):
        items = [item.strip().strip("'\"") for item in text[1:-1].split("," if "," in text else separators[:1] or ",")]
    else:
        items = re.split(f"[{re.escape(separators)}]", text) if separators else [text]
    return [item for item in items if item.strip()]


def lists_of(cells: pl.Series, separators: str) -> pl.Series:
    """A typed list for each cell, empty for a missing one."""
    if isinstance(cells.dtype, pl.Array):
        cells = cells.arr.to_list()
    if isinstance(cells.dtype, pl.List):
        return cells.fill_null([])
    texts = (cells.fill_nan(None) if cells.dtype.is_float() else cells).cast(pl.String).fill_null("")
    item = rf"[^{re.escape(separators)}]*[^{re.escape(separators)} ][^{re.escape(separators)}]*"
    read = texts.str.extract_all(item.replace("\\ ", " ") if separators else r"(?s).+")
    careful = texts.str.contains(_NEEDS_CARE)
    if not careful.any():
        return read
    # Polars cannot scatter lists, so the careful path rewrites its cells with a separator of its own.
    joined = mend(read.list.join("\x1f"), texts, careful, lambda text: "\x1f".join(items_of(text, separators)))
    return joined.str.extract_all("[^\x1f]+")


def flat(lists: pl.Series) -> pl.Series:
    return lists.explode(empty_as_null=False)
