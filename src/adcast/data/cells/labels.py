"""Labels to floats. NaN marks a row with no label."""

import math
from typing import Any

import numpy as np
import polars as pl

from adcast.core.arrays import Doubles
from adcast.core.errors import quoted
from adcast.core.keys import canonical
from adcast.core.schema import Target
from adcast.data.cells.categories import canonical_texts
from adcast.data.cells.leftovers import BadCell, mend
from adcast.data.cells.numbers import MISSING_WORDS, numbers_of

YES = frozenset({"1", "+1", "y", "yes", "true", "t"})
NO = frozenset({"0", "-1", "n", "no", "false", "f"})


def label_of(value: Any, positive: str | None) -> float:
    text = canonical(value).casefold()
    if positive is not None:
        return float(text == canonical(positive).casefold()) if text else math.nan
    if text in YES or text in NO:
        return float(text in YES)
    if text in MISSING_WORDS:
        return math.nan
    raise BadCell(
        f"{quoted(value)} is not a usual label (0/1, -1/1, Y/N, yes/no, true/false); "
        "name the positive one with --positive, or use --objective regression for amounts"
    )


def labels_of(cells: pl.Series, target: Target, decimal: str | None) -> Doubles:
    if target.objective != "binary" or target.trials:
        return numbers_of(cells, decimal)
    if target.above_zero:
        numbers = numbers_of(cells, decimal)
        return np.where(np.isnan(numbers), np.nan, numbers > 0)
    texts = canonical_texts(cells)
    blank = pl.repeat(None, len(texts), dtype=pl.Float64, eager=True)
    return mend(blank, texts, texts.is_not_null(), lambda text: label_of(text, target.positive)).to_numpy()
