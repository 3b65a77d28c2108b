"""List cells: typed lists, or text such as `a|b`, `3 17 4` and `["a", "b"]`."""

import json
import re
from typing import Any

import numpy as np
import polars as pl

from adcast.core.keys import MISSING, canonical
from adcast.core.ragged import Ragged
from adcast.core.schema import Padding
from adcast.data.cells.per_cell import BadCell, mend
from adcast.data.cells.values import TOO_NESTED, is_list, list_items, plain_value, text_of

SEPARATORS = "|;, "
_NEEDS_CARE = r"^\s*\[|[^ -~]|^ | $|  "
_QUOTED_ITEM = re.compile("'([^']*)'" + '|"([^"]*)"')
_NUMPY_LIST = re.compile(r"\[[-+0-9.e\s]+\]")
_QUOTED_LIST = re.compile(rf"\[\s*(?:(?:{_QUOTED_ITEM.pattern}|None)[,\s]*)+\]")


def items_of(value: Any, separators: str, quotes: bool = True) -> list[Any]:
    """The values in a cell. With `quotes`, text in brackets is read as JSON or Python wrote it."""
    if type(value) is not str and is_list(value):
        return list_items(value)
    text = value.strip() if isinstance(value, str) else text_of(plain_value(value))
    if text.startswith("[") and text.endswith("]"):
        if quotes and (written := _written_items(text)) is not None:
            return [item for item in written if item.strip()]
        items = [item.strip().strip("'\"") for item in text[1:-1].split("," if "," in text else separators[:1] or ",")]
    else:
        items = re.split(f"[{re.escape(separators)}]", text) if separators else [text]
    return [item for item in items if item.strip()]


def _written_items(text: str) -> list[str] | None:
    if text[1:].lstrip().startswith(("[", "{")) and text[:-1].rstrip().endswith(("]", "}")):
        raise BadCell(TOO_NESTED)
    try:
        items = json.loads(text, parse_int=str, parse_float=str)  # as text, long ids keep their digits
    except RecursionError:
        raise BadCell(TOO_NESTED) from None
    except ValueError:
        if _QUOTED_LIST.fullmatch(text):
            return [single or double for single, double in _QUOTED_ITEM.findall(text)]
        return text[1:-1].split() if _NUMPY_LIST.fullmatch(text) else None
    return [canonical(item) for item in list_items(items)]


def is_too_nested(dtype: pl.DataType) -> bool:
    """Whether a cell of this type is more than a value or a flat list."""
    if isinstance(dtype, pl.List | pl.Array):
        return not isinstance(dtype.inner, pl.BaseExtension) and dtype.inner.is_nested()
    return dtype.is_nested()


def lists_of(cells: pl.Series, separators: str, quotes: bool = True) -> pl.Series:
    """A typed list for each cell, empty for a missing one."""
    if is_too_nested(cells.dtype):
        filled = cells.list.len() > 0 if cells.dtype == pl.List else cells.is_not_null()
        raise BadCell(TOO_NESTED, filled.arg_max() or 0)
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
    joined = read.list.join("\x1f")
    joined = mend(joined, texts, careful, lambda text: "\x1f".join(items_of(text, separators, quotes)))
    return joined.str.extract_all("[^\x1f]+")


def unpadded(keys: list[int], padding: Padding) -> slice:
    """The part of one list that lies between the runs of the padding."""
    items = [place for place, key in enumerate(keys) if key != padding.key]
    if not items:
        return slice(0)
    return slice(items[0] if padding.left else None, items[-1] + 1 if padding.right else None)


def without_padding(lists: Ragged, padding: Padding | None) -> Ragged:
    """One column of lists, without missing items, and without the runs of the padding at its ends."""
    wanted = lists.values != MISSING
    if padding:
        items_before = np.concatenate(([0], np.cumsum(wanted & (lists.values != padding.key))))
        cells = lists.cells
        if padding.left:
            wanted &= items_before[1:] > items_before[lists.offsets[cells]]
        if padding.right:
            wanted &= items_before[:-1] < items_before[lists.offsets[cells + 1]]
    return lists if wanted.all() else lists.keep(wanted)


def flat(lists: pl.Series) -> pl.Series:
    return lists.explode(empty_as_null=False)
