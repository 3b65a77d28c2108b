"""Columns that look like another outcome of the same event, and so are not known when a row is scored.

A like is no giveaway of a click by its AUC, since few rows have one. What marks an outcome is that one side of it all
but settles the label: with no click there is no purchase, and with a purchase there was a click.
"""

import re
from collections.abc import Iterator

import numpy as np

from adcast.core.arrays import Array
from adcast.core.errors import quoted
from adcast.core.keys import MISSING
from adcast.core.rows import Rows
from adcast.core.schema import Schema
from adcast.data.inference.infer import words_of
from adcast.metrics.scores import auc

_FEWEST_ROWS = 20  # that chance would have put on the side where next to none are
_MOST_STRAYS = 0.02  # of those
_LEAST_SHARE_RULED_OUT = 0.3  # of the rows without the outcome; a small slice with no clicks may well be honest
_LEAST_SHARE_ENSURED = 0.01  # of the rows with it

# A column that is named like an outcome needs less evidence, unless it is also named like a record of the past.
_OUTCOME_WORDS = re.compile(
    r"(click|convert|order|install|follow|comment|forward|view|watch|play)(ed)?|(purchase|subscribe|like|share|bounce)d?"
    r"|conversion|buy|bought|cart|signup|hate|favou?rite|dwell|stay|revenue|engaged"
)
_PAST_WORDS = re.compile(
    r"past|prev(ious)?|prior|last|first|hist(ory)?|ever|before|since|recent|avg|mean|rate|ratio|count|cnt|num|n|total"
    r"|sum|user|customer|ad|item|id|type|d|h|days?|hours|week|month"
)
_LEAST_LIFT, _LEAST_AUC = 3.0, 0.75


def later_outcomes(sample: Rows, schema: Schema) -> dict[str, str]:
    """The suspects among the schema's inputs, each with its evidence in words."""
    happened, label = sample.label != 0, quoted(schema.target.column)
    if min(happened.sum(), (~happened).sum()) < _FEWEST_ROWS:
        return {}
    found = {}
    for name in schema.inputs.names:
        sides = list(_sides(sample, name))
        if any(_rules_out(side, happened) for side in sides):
            found[name] = f"{label} next to never happens without it"
        elif any(_ensures(side, happened) for side in sides):
            found[name] = f"it next to never happens without {label}"
        elif _is_named_like_one(name) and not schema[name].side and _goes_with(sample, name, sides, happened):
            found[name] = f"it is named like one, and goes with {label}"
    return found


def _sides(sample: Rows, name: str) -> Iterator[Array]:
    """The rows on either side of what may mean that nothing happened: an empty cell, a zero, or one of two values."""
    values: Array
    if name in sample.layout.numbers:
        values = np.nan_to_num(sample.number_column(name))
        nothing = values == 0
    elif name in sample.layout.categories:
        values = sample.key_column(name)
        nothing = values == MISSING
    else:
        values = sample.lists.lengths[:, sample.layout.lists.index(name)]
        nothing = values == 0
    if not nothing.any() and len(np.unique(values)) == 2:
        nothing = values == values[0]
    yield from (nothing, ~nothing)


def _rules_out(side: Array, happened: Array) -> bool:
    by_chance = side[~happened].mean() * happened.sum()
    is_large = side[~happened].mean() >= _LEAST_SHARE_RULED_OUT and by_chance >= _FEWEST_ROWS
    return bool(is_large and happened[side].sum() <= _MOST_STRAYS * by_chance)


def _ensures(side: Array, happened: Array) -> bool:
    by_chance = side.sum() * (~happened).mean()
    is_large = side[happened].mean() >= _LEAST_SHARE_ENSURED and by_chance >= _FEWEST_ROWS
    return bool(is_large and (~happened[side]).sum() <= _MOST_STRAYS * by_chance)


def _is_named_like_one(name: str) -> bool:
    words = words_of(name)
    return any(map(_OUTCOME_WORDS.fullmatch, words)) and not any(map(_PAST_WORDS.fullmatch, words))


def _goes_with(sample: Rows, name: str, sides: list[Array], happened: Array) -> bool:
    """Whether one side of it is far more common with the label than without, or its size ranks the label well."""
    for side in sides:
        if happened[side].sum() >= _FEWEST_ROWS and side[happened].mean() >= _LEAST_LIFT * side[~happened].mean():
            return True
        if (~happened[side]).sum() >= _FEWEST_ROWS and side[~happened].mean() >= _LEAST_LIFT * side[happened].mean():
            return True
    return name in sample.layout.numbers and auc(np.nan_to_num(sample.number_column(name)), happened) >= _LEAST_AUC
