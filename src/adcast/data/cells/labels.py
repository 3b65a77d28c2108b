"""Labels to floats. NaN marks a row with no label."""

import math
from typing import Any

import numpy as np
import polars as pl

from adcast.core.arrays import Doubles
from adcast.core.errors import quoted_cell
from adcast.core.schema import Target
from adcast.data.cells.numbers import MISSING_WORDS, decimal_shown, numbers_of
from adcast.data.cells.per_cell import BadCell, each_distinct
from adcast.data.cells.spelling import Spelling
from adcast.data.cells.texts import canonical_texts

YES = frozenset({"1", "+1", "y", "yes", "true", "t"})
NO = frozenset({"0", "-1", "n", "no", "false", "f"})
_SPELLING = Spelling()


class NotYesOrNo(BadCell):
    column = ""
    are_numbers = False  # all the cells that were read with it


def label_of(value: Any, positive: str | None) -> float:
    text = _SPELLING.text(value).casefold()
    if positive is not None:
        return float(text == _SPELLING.text(positive).casefold()) if text else math.nan
    if text in YES or text in NO:
        return float(text in YES)
    if text in MISSING_WORDS:
        return math.nan
    raise NotYesOrNo(
        f"{quoted_cell(value)} is not a usual label (0/1, -1/1, Y/N, yes/no, true/false); "
        "name the positive one with --positive, or use --objective regression for amounts"
    )


def are_numbers(cells: pl.Series) -> bool:
    try:
        numbers_of(cells, decimal_shown(cells) or ".")
    except BadCell:
        return False
    return True


def labels_of(cells: pl.Series, target: Target, decimal: str | None) -> Doubles:
    if target.objective != "binary" or target.trials:
        return numbers_of(cells, decimal)
    if target.above_zero:
        numbers = numbers_of(cells, decimal)
        return np.where(np.isnan(numbers), np.nan, numbers > 0)
    try:
        labels = each_distinct(canonical_texts(cells), lambda text: label_of(text, target.positive), pl.Float64)
    except NotYesOrNo as error:
        error.column, error.are_numbers = target.column, are_numbers(cells)
        raise
    return labels.to_numpy()
