"""What each user did: outcomes from the test's own columns, as yes or no, counts or amounts."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from adcast.core.arrays import Doubles, Indices
from adcast.core.errors import AdcastError, quoted
from adcast.core.findings import note, warn
from adcast.core.names import words_of
from adcast.core.schema import Column, Conventions, Target
from adcast.data.cells.labels import NO, are_numbers, labels_of
from adcast.data.cells.numbers import currencies_in
from adcast.data.cells.texts import canonical_texts
from adcast.data.cells.typed import plain_cells
from adcast.data.chunk import Chunk
from adcast.data.chunk_parser import number_column
from adcast.data.labels.labelling import kept_column

MONEY_WORDS = ("revenue", "total", "sales", "spend", "spent", "amount", "value", "price", "gmv", "profit", "margin")
_LARGEST_USUAL_COUNT = 10  # whole numbers that are mostly above this are money
_EVENTS_TO_EXPECT = 20  # in a control group that has none, which chance cannot then explain
_UNWANTED = re.compile(
    r"(is|has|was|did|n|num)?"
    r"(churn(ed)?|attrition|lapsed|unsub(scribe[ds]?)?|opt(ed)?outs?|cancel(s|l?ed|lations?)?|uninstall(s|ed)?"
    r"|complain(ts?|ed)|refund(s|ed)?|bounce[ds]?)"
    r"(flag|count|amount|\d+(d|days)?)?"
)


@dataclass(frozen=True)
class OutcomeColumn:
    name: str
    values: Doubles  # for each user; NaN where it is not known
    kind: Literal["binary", "count", "money"]
    direction: int = 1  # -1 where fewer are better, as with churn

    @classmethod
    def of(cls, name: str, values: Doubles) -> "OutcomeColumn":
        done = values[~np.isnan(values) & (values != 0)]
        if (done == 1).all():
            return cls(name, values, "binary")
        is_a_count = not (done % 1).any() and np.median(done) <= _LARGEST_USUAL_COUNT
        return cls(name, values, "count" if is_a_count and not _is_named_as_money(name) else "money")

    @property
    def is_binary(self) -> bool:
        return self.kind == "binary"

    def by_user(self, users: Indices, firsts: Indices) -> "OutcomeColumn":
        """From rows to their `users`: whether they ever did it, or their sum. `firsts` has each user's first row."""
        known = ~np.isnan(self.values)
        if np.array_equal(self.values, self.values[firsts][users], equal_nan=True):  # a copy on each of their rows
            return replace(self, values=self.values[firsts])
        totals = np.bincount(users[known], self.values[known], len(firsts))
        totals = np.minimum(totals, 1) if self.is_binary else totals
        return replace(self, values=np.where(np.bincount(users, known) > 0, totals, np.nan))


class OutcomeReader:
    """Reads one column, a chunk at a time, with every digit."""

    def __init__(self, name: str, conventions: Conventions, positive: str | None = None) -> None:
        self.name, self.conventions, self.positive = name, conventions, positive
        self.parts: list[Doubles] = []
        self.currencies: set[str] = set()

    def read(self, chunk: Chunk) -> None:
        with chunk.reading(self.name):
            cells = plain_cells(kept_column(chunk, self.name))
            texts = canonical_texts(cells.unique())
            has_digits = texts.str.contains(r"\d").any()
            if self.positive is None and (has_digits or are_numbers(cells)):
                self.currencies |= currencies_in(texts)
                self.parts.append(number_column(chunk, Column(self.name, "number"), self.conventions))
            else:
                self.parts.append(labels_of(cells, Target(self.name, positive=self.positive), None))

    def values(self) -> Doubles:
        if len(self.currencies) > 1:
            raise AdcastError(f"column {quoted(self.name)} is in several currencies; convert it to one")
        values = np.concatenate(self.parts).astype(np.float64)
        if (is_endless := np.isinf(values)).any():
            raise AdcastError(f"column {quoted(self.name)} has an infinite value, in row {is_endless.argmax() + 1}")
        return values

    def outcome(self, blank: str) -> OutcomeColumn:
        """`blank` is as the option."""
        values = self.values()
        if np.array_equal(np.unique(values[~np.isnan(values)]), [-1, 1]):
            values = np.maximum(values, 0)
        return OutcomeColumn.of(self.name, _with_blanks_read(self.name, values, blank))


def with_directions(outcomes: Sequence[OutcomeColumn], better: str, positive: str | None) -> list[OutcomeColumn]:
    """`better` and `positive` are as the options, and are for the first outcome."""
    are_unwanted = [bool(_UNWANTED.fullmatch("".join(words_of(one.name)))) for one in outcomes]
    if better != "auto":
        are_unwanted[0] = better == "fewer"
    elif positive is not None and positive.casefold() in NO:  # those who did not churn
        are_unwanted[0] = False
    elif are_unwanted[0]:
        note(f"fewer of {quoted(outcomes[0].name)} is taken to be better; if not, say --set better=more")
    return [replace(one, direction=-1) if fewer else one for one, fewer in zip(outcomes, are_unwanted, strict=True)]


def _is_named_as_money(name: str) -> bool:
    return not set(words_of(name)).isdisjoint(MONEY_WORDS)


def _with_blanks_read(name: str, values: Doubles, blank: str) -> Doubles:
    """An export of spend is often empty for all who spent nothing. To leave those out would compare buyers alone."""
    empty = np.isnan(values)
    if not empty.any() or empty.all():
        return values
    count, has_zeros = f"{empty.sum():,} empty cells", bool((values == 0).any())
    is_of_buyers = _is_named_as_money(name) or empty.mean() > 0.5 or (values[~empty] == 1).all()
    if blank == "auto" and not has_zeros and is_of_buyers:
        note(f"column {quoted(name)} is never zero, so its {count} count as zero; if not, say --set blank=missing")
        blank = "zero"
    if blank == "auto":
        warn(f"the {count} of {quoted(name)} are left out of its effect; if they mean zero, say --set blank=zero")
    return np.nan_to_num(values) if blank == "zero" else values


def check_outcomes(outcomes: Sequence[OutcomeColumn], arms: Indices, names: Sequence[str]) -> None:
    for outcome in outcomes:
        known = ~np.isnan(outcome.values)
        counts = np.bincount(arms[known], minlength=len(names))
        if counts.min() < 2:
            arm = quoted(names[int(counts.argmin())])
            raise AdcastError(f"arm {arm} has fewer than two users with a value of {quoted(outcome.name)}")
        if not np.ptp(outcome.values[known]):
            raise AdcastError(f"{quoted(outcome.name)} is the same for every user, so there is nothing to compare")
        events = np.bincount(arms[known], outcome.values[known] != 0, len(names))
        if not events[0] and events.sum() * counts[0] / counts.sum() >= _EVENTS_TO_EXPECT:
            warn(
                f"nobody in the control group has {quoted(outcome.name)}. If only what was credited to the ads is "
                "counted, this is no lift: count all that the users of every arm did"
            )
