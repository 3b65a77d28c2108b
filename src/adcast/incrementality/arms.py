"""Which column holds the arms of a test, and which arm is the control."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from adcast.core.arrays import Indices
from adcast.core.errors import AdcastError, listing, quoted, suggestion
from adcast.core.findings import note
from adcast.core.names import words_of

MOST_ARMS = 20
NO_ARM = -1

_OF_A_HOLDOUT = re.compile(r"(is|in)?(holdout|heldout|control)(group|flag)?")  # a flag that is true for the control
_OF_AN_ARM = re.compile(
    r"(is|in|ab|abtest|test|exp|experiment|treatment)?(group|arm|variant|variation|treatment|treated|treat|test|cell)"
    r"(name|id|flag)?"
)
_A_CONTROL = re.compile(r"(control|ctrl|holdout|heldout|baseline|untreated|placebo|psa)(group)?|none")
_YES, _NO = {"1", "true", "yes", "y", "t"}, {"0", "false", "no", "n", "f"}


@dataclass(frozen=True)
class Arms:
    column: str
    names: list[str]  # the control's, and then the treatments' in the order of the alphabet
    of_users: Indices  # each user's place among the names

    @property
    def treatments(self) -> list[str]:
        return self.names[1:]

    @property
    def sizes(self) -> Indices:
        return np.bincount(self.of_users, minlength=len(self.names))

    def take(self, users: Indices) -> "Arms":
        return replace(self, of_users=self.of_users[users])


def is_named_as_an_arm(column: str) -> bool:
    return bool(_OF_AN_ARM.fullmatch(_joined(column)) or _OF_A_HOLDOUT.fullmatch(_joined(column)))


def column_of_arms(columns: Sequence[str], source: str) -> str:
    """For when the user names none. An audience's own `holdout` comes before any column that was kept beside it."""
    named = ["holdout"] if "holdout" in columns else list(filter(is_named_as_an_arm, columns))
    if len(named) != 1:
        raise AdcastError(f"name the column with each user's arm with --group; {source} has {listing(columns, 30)}")
    return named[0]


def arms_of(texts: pl.Series, control: str | None, source: str) -> Arms:
    """From each row's arm as text, in any letter case. An empty cell is NO_ARM, unless the control is named as ''."""
    column = texts.name
    if control == "":
        texts, control = texts.fill_null("(empty)"), "(empty)"
    folded = texts.str.to_lowercase()
    spellings = pl.DataFrame({"key": folded, "name": texts}).drop_nulls().unique("key", keep="first").sort("key")
    if len(spellings) > MOST_ARMS:
        raise AdcastError(
            f"column {quoted(column)} has {len(spellings):,} values, and the limit is {MOST_ARMS} arms; "
            "name the column with each user's arm with --group"
        )
    names: dict[str, str] = dict(spellings.iter_rows())
    if len(names) < 2:
        advice = "; if empty cells are the control, say --control ''" if texts.has_nulls() else ""
        raise AdcastError(
            f"column {quoted(column)} of {source} has {'one arm only' if names else 'no values'}, "
            f"and a test needs both a treated group and a control group{advice}"
        )
    first = _control_among(names, column, control)
    keys = [first, *(key for key in names if key != first)]
    places = folded.replace_strict(keys, range(len(keys)), default=NO_ARM, return_dtype=pl.Int64)
    is_a_holdout = _OF_A_HOLDOUT.fullmatch(_joined(column)) and first in _YES and len(keys) == 2
    shown = ["holdout", "treated"] if is_a_holdout else [names[key] for key in keys]
    return Arms(column, shown, places.fill_null(NO_ARM).to_numpy())


def _control_among(names: dict[str, str], column: str, given: str | None) -> str:
    """Its key among the names."""
    if given is not None:
        wanted = given.lower()
        alike = [key for flags in (_YES, _NO) if wanted in flags for key in names if key in flags]
        if wanted in names or len(alike) == 1:
            return wanted if wanted in names else alike[0]
        raise AdcastError(f"column {quoted(column)} has no arm {quoted(given)}; {suggestion(given, names.values())}")
    flags = _YES if _OF_A_HOLDOUT.fullmatch(_joined(column)) else _NO
    found = [key for key in names if _A_CONTROL.fullmatch(_joined(key)) or words_of(key)[:1] == ["no"]]
    if not found and names.keys() <= _YES | _NO:
        found = [key for key in names if key in flags]
    if len(found) != 1:
        raise AdcastError(f"name the arm that got nothing with --control; there are {listing(names.values())}")
    note(f"the control group is those whose {quoted(column)} is {quoted(names[found[0]])}")
    return found[0]


def _joined(name: str) -> str:
    return "".join(words_of(name))
