"""What each of several labels holds: yes and no, or amounts."""

from collections.abc import Mapping
from typing import Any

import polars as pl

from adcast.core.errors import AdcastError
from adcast.core.schema import Objective
from adcast.data.cells.labels import NO, YES, NotYesOrNo, are_numbers
from adcast.data.cells.numbers import MISSING_WORDS
from adcast.data.cells.per_cell import BadCell
from adcast.data.cells.texts import canonical_texts
from adcast.data.cells.typed import plain_cells


def how_to_read(
    cells: pl.Series, is_first: bool, kind: str | None, objective: Objective, positive: str | None
) -> dict[str, Any]:
    """The `objective` and `positive` of one of several labels, from a sample of it and the `kind` declared for it.

    The user's `objective` is for the amounts. Their `positive` is for the first label, and for any of unusual words.
    """
    if is_first and positive is not None:
        return {"objective": "binary", "positive": positive}
    try:
        cells = plain_cells(cells)
        values = set(canonical_texts(cells).drop_nulls().str.to_lowercase().unique())
    except BadCell:
        return {}  # whoever reads the label says what is wrong with it
    are_usual = values <= {*YES, *NO, *MISSING_WORDS}
    if kind == "number" or (not are_usual and are_numbers(cells)):
        return {"objective": "regression" if objective == "binary" else objective, "positive": None}
    return {"objective": "binary", "positive": None if are_usual and not {"-1", "0"} <= values else positive}


def late_amount(error: AdcastError, kinds: Mapping[str, str]) -> str | None:
    """The label that caused this error by showing its first amount after a sample of zeros and ones, if one did."""
    cause = error.__cause__
    if isinstance(cause, NotYesOrNo) and cause.are_numbers and kinds.get(cause.column) != "number":
        return cause.column
    return None
