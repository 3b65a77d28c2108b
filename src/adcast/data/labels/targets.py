"""What each of several labels holds: yes and no, or amounts."""

from collections.abc import Sequence
from typing import Any

import polars as pl

from adcast.core.errors import AdcastError, quoted
from adcast.core.schema import Objective, plain_name
from adcast.data.cells.categories import canonical_texts
from adcast.data.cells.labels import NO, YES
from adcast.data.cells.leftovers import BadCell
from adcast.data.cells.numbers import MISSING_WORDS, decimal_shown, numbers_of
from adcast.data.cells.typed import plain_cells

Labels = str | Sequence[str] | None
MOST_LABELS = 32


def label_names(given: Any) -> Any:
    """The option `label`, with a list of one as that name. Text is never split, since a name may hold a comma."""
    if not isinstance(given, list | tuple) or not all(isinstance(name, str) for name in given):
        return given
    if len(given) > MOST_LABELS:
        raise ValueError(f"the limit is {MOST_LABELS} labels")
    return tuple(given) if len(given) > 1 else next(iter(given), None)


def check_distinct(labels: Sequence[str]) -> None:
    plain = [plain_name(name) for name in labels]
    for name in labels:
        if plain.count(plain_name(name)) > 1:
            raise AdcastError(f"the label {quoted(name)} is named twice")


def how_to_read(
    cells: pl.Series, is_first: bool, kind: str | None, objective: Objective, positive: str | None
) -> dict[str, Any]:
    """The `objective` and `positive` of one of several labels, from a sample of it and the `kind` declared for it.

    The user's `objective` is for the amounts. Their `positive` is for the first label, and for any of unusual words.
    """
    if is_first and positive is not None:
        return {"objective": "binary", "positive": positive}
    if kind == "number" or (not _are_yes_or_no(cells) and _are_numbers(cells)):
        return {"objective": "regression" if objective == "binary" else objective, "positive": None}
    return {"objective": "binary", "positive": None if _are_yes_or_no(cells) else positive}


def _are_yes_or_no(cells: pl.Series) -> bool:
    try:
        texts = canonical_texts(plain_cells(cells))
    except BadCell:
        return False
    return set(texts.drop_nulls().str.to_lowercase().unique()) <= {*YES, *NO, *MISSING_WORDS}


def _are_numbers(cells: pl.Series) -> bool:
    try:
        cells = plain_cells(cells)
        numbers_of(cells, decimal_shown(cells) or ".")
    except BadCell:
        return False
    return True
