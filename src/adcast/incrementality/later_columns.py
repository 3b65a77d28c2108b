"""Columns that were measured after the users were put in arms. They are no traits.

To adjust for one would take away part of the effect itself, while to leave out a true trait costs only some precision.
So a doubtful column is left out.
"""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

import numpy as np

from adcast.core.arrays import Array
from adcast.core.errors import AdcastError, quoted, suggestion
from adcast.core.findings import note
from adcast.core.keys import MISSING, keys_of_values
from adcast.core.names import words_of
from adcast.core.rows import Rows
from adcast.core.schema import Target, find_name
from adcast.core.stream import sample_of
from adcast.data.dataset import Dataset
from adcast.data.inference.redundancy import decides
from adcast.incrementality.arms import Arms, is_named_as_an_arm
from adcast.incrementality.outcomes import OutcomeColumn
from adcast.training.leakage import names
from adcast.training.leakage.screening import LEAKS, leaks_in

_RESPONSE = re.compile(
    r"(is|has|was|did|n|num|total|ads?|emails?|mail|coupon)?"
    r"(expos(ed|ures?)|impressions?|reached|delivered|received|sent|shown|seen|saw|open(s|ed)?|redeemed|redemptions?"
    r"|respon(se|ded)|unsubscribed?|churn(ed)?|retained|retention\d*|outcome|sales|profit"
    r"|(click|conversion|purchase|order|visit|install|signup|session|transaction)s|order(value|total|amount|date|id))"
    r"(ad|count|flag)?"
)
_AFTERWARDS = {"post", "after", "during", "followup"}
_BEFOREHAND = {"pre", "before", "baseline", "earlier"}
_OF_A_TREATMENT = {"campaign", "creative", "offer", "message", "discount", "version", "bucket", "cost", "experiment"}
_NOTHING = np.append(keys_of_values(["0", "n", "N", "no", "No", "NO", "f", "F"]), np.uint64(MISSING))
_FEWEST_USERS = 20  # with a value, and among them that would lack the outcome by chance
_MOST_STRAYS = 0.02  # of those


def without_later_columns(
    users: Dataset, arms: Arms, outcomes: Sequence[OutcomeColumn], known: Collection[str]
) -> Dataset:
    """`known` are columns that the user vouches for."""
    columns = [column.name for column in users.schema.columns]
    if strangers := [name for name in known if name != "all" and not find_name(name, columns)]:
        raise AdcastError(f"known names {quoted(strangers[0])}, which is no trait; {suggestion(strangers[0], columns)}")
    if "all" in known or not users.schema.inputs.names:
        return users
    sample = sample_of(users.rows, len(users))
    reasons: dict[str, str] = {}
    for name, reason in _suspects(users, sample, arms, outcomes):
        if not find_name(name, known):
            reasons.setdefault(name, reason)
    for name, reason in reasons.items():
        note(f"{quoted(name)} is no trait, since {reason}; if it came before the test, pass --known {quoted(name)}")
    judged = (replace(one, dropped=LEAKS) if one.name in reasons else one for one in users.schema.columns)
    schema = replace(users.schema, columns=tuple(judged))
    common = {name: values for name, values in users.common_values.items() if name not in reasons}
    return replace(users, schema=schema, sides=[side.narrowed(schema) for side in users.sides], common_values=common)


def _suspects(users: Dataset, sample: Rows, arms: Arms, outcomes: Sequence[OutcomeColumn]) -> Iterator[tuple[str, str]]:
    of_sample = arms.of_users[sample.index].astype(np.uint64)
    for name in users.schema.inputs.names:
        may_be_an_arm = is_named_as_an_arm(name) or _OF_A_TREATMENT.intersection(words_of(name))
        if may_be_an_arm and name not in sample.layout.lists and decides(of_sample, _keys(sample, name)):
            yield name, "it only tells the arm again"
        if _is_named_as_later(name):
            yield name, "it is named like an outcome"
        for outcome in outcomes:
            if _implies(_is_filled(sample, name), outcome.values[sample.index]):
                yield name, f"only users with {quoted(outcome.name)} have one"
    for outcome in outcomes:
        for name, leak in leaks_in(_labelled(users, outcome), ()).items():
            if _BEFOREHAND.isdisjoint(words_of(name)):
                yield name, leak.evidence


def _is_named_as_later(name: str) -> bool:
    words = words_of(name)
    if _BEFOREHAND.intersection(words):
        return False
    is_a_response = _RESPONSE.fullmatch("".join(words)) or names.may_be_an_outcome(name)
    is_afterwards = _AFTERWARDS.intersection(words) and "code" not in words
    return bool(is_a_response or is_afterwards or names.later_by_name(name, in_report=False))


def _keys(rows: Rows, name: str) -> Array:
    return rows.key_column(name) if name in rows.layout.categories else rows.number_column(name).view(np.uint64)


def _is_filled(rows: Rows, name: str) -> Array:
    """With something other than zero or no."""
    if name in rows.layout.lists:
        return rows.list_column(name).lengths.ravel() > 0
    if name in rows.layout.numbers:
        return np.asarray(np.nan_to_num(rows.number_column(name)) != 0)
    return ~np.isin(rows.key_column(name), _NOTHING)


def _implies(is_filled: Array, outcomes: Array) -> bool:
    """Whether next to all users who have a value have the outcome too, as those with a date of purchase do."""
    lacks = outcomes == 0
    by_chance = is_filled.sum() * lacks.mean()
    return bool(by_chance >= _FEWEST_USERS and (is_filled & lacks).sum() <= _MOST_STRAYS * by_chance)


def _labelled(users: Dataset, outcome: OutcomeColumn) -> Dataset:
    """An amount that is mostly zero leaks through whatever tells who bought."""
    values = outcome.values
    as_binary = outcome.is_binary or np.mean(values == 0) > 0.5
    labels = np.nan_to_num(values) != 0 if as_binary else np.nan_to_num(values)
    schema = replace(users.schema, targets=(Target(outcome.name, "binary" if as_binary else "regression"),))
    return replace(users, schema=schema, cache=users.cache.labelled(labels[:, None], ~np.isnan(values)))
