"""Count encoding of a value or a cross, and its kin: recency and distinct counts. None of them reads a label."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Self

import numpy as np
from pydantic import Field

from adcast.core.arrays import Array, Doubles, Keys
from adcast.core.compute import memory
from adcast.core.errors import AdcastError, quoted
from adcast.core.findings import note
from adcast.core.key_table import ABSENT, KeyTable
from adcast.core.keys import composite
from adcast.core.options import Names, Options
from adcast.core.rows import Rows, places
from adcast.core.saved import saved
from adcast.core.stream import Stream
from adcast.features.context import FeatureContext, Groups
from adcast.features.derived import Derived, name_of
from adcast.features.first_rows import FirstRows
from adcast.features.out_of_fold import Entered, Values, earlier_rows, one_each, other_rows, other_rows_counted, sums_of
from adcast.features.tally import Sums, Tally

_PAIR_BYTES = 160  # as pairs of values are sorted and merged
_SHARE_FOR_PAIRS = 1 / 2  # of the budget


class CountOptions(Options):
    counts: Groups = Field((), examples=["user,user*ad"])
    """Columns and crosses to count the rows of. `all` stands for every category column; `found` works too."""


@saved("counts")
@dataclass
class CountEncoding(Sums):
    """Count encoding: how common a value is. Trees can split on that, though they could never tell so many ids apart.

        count = the other rows that have the value; with a time column, the earlier ones

    A training row leaves itself out, as a new row is left out.

    Shapes: it adds (rows, groups) numbers.
    Source: Pargent et al., 2022, "Regularized target encoding outperforms traditional methods in supervised machine
    learning with high cardinality features", where it is called frequency encoding.
    """

    options_type = CountOptions
    width = 1

    @classmethod
    def requested(cls, options: CountOptions, context: FeatureContext) -> Sequence[Self]:
        groups = context.groups(options.counts)
        return [cls(groups, context.timing, context.min_count)] if groups else []

    @property
    def derived(self) -> tuple[Derived, ...]:
        return self.columns_of("count")

    def amounts_of(self, rows: Rows) -> Doubles:
        return np.ones((len(rows), 1))

    def enter(self, rows: Stream[Rows], values: Values) -> Entered:
        if self.timing:
            return earlier_rows(rows, values, one_each, self.timing)
        return other_rows_counted(rows, values)

    def finish(self, seen: Doubles, rows: Rows) -> Array:
        return seen[..., 0]


class RecencyOptions(Options):
    recency: Groups = Field((), examples=["user"])
    """Columns and crosses, as for `counts`, that get the time since the value was last seen."""


@saved("recency")
@dataclass
class Recency(Tally):
    """How long ago a value was last seen. A user who has just seen an ad acts unlike one who has been away.

        recency = the row's time - the latest time of an earlier row with the value,  or missing if there is none

    Shapes: it adds (rows, groups) numbers, in seconds.
    Source: common practice; it is the R of marketing's RFM (recency, frequency, monetary value).
    """

    options_type = RecencyOptions
    width = 2  # rows, and their latest time

    @classmethod
    def requested(cls, options: RecencyOptions, context: FeatureContext) -> Sequence[Self]:
        if options.recency and context.timing is None:
            raise AdcastError("recency needs a time column; name it with --time")
        groups = context.groups(options.recency)
        return [cls(groups, context.timing)] if groups else []

    @property
    def derived(self) -> tuple[Derived, ...]:
        return self.columns_of("recency")

    def enter(self, rows: Stream[Rows], values: Values) -> Entered:
        assert self.timing
        return earlier_rows(rows, values, one_each, self.timing, latest=True)

    def finish(self, seen: Doubles, rows: Rows) -> Array:
        assert self.timing
        return np.where(seen[..., 0] > 0, rows.number_column(self.timing.column)[:, None] - seen[..., 1], np.nan)

    def finish_training(self, seen: Doubles, rows: Rows) -> Array:
        """For a row that comes late, the table has only a sighting after it."""
        gaps = self.finish(seen, rows)
        return np.where(gaps >= 0, gaps, np.nan)


class DistinctOptions(Options):
    distinct: Names = Field((), examples=["ad per user"])
    """Distinct counts, such as `ad per user`."""


@saved("distinct")
@dataclass
class DistinctCounts(Tally):
    """How varied a value's rows are in another column, such as the number of different ads that a user has seen.

        distinct(b per a) = the different values of b in the other rows with this a, or in the earlier ones

    If all pairs of a and b do not fit in memory, a share of them is sampled by hash, and the counts are scaled up.

    Shapes: it adds (rows, groups) numbers.
    Source: common practice. Gibbons, 2001, "Distinct Sampling for Highly-Accurate Answers to Distinct Values Queries
    and Event Reports".
    """

    options_type = DistinctOptions
    width = 1

    counted: tuple[str, ...] = ()  # the other column of each group
    pairs: list[KeyTable] = field(default_factory=list)
    shares: tuple[float, ...] = ()  # for each group, of the pairs that are sampled. None given means all

    @classmethod
    def requested(cls, options: DistinctOptions, context: FeatureContext) -> Sequence[Self]:
        counted, groups = [], []
        for text in dict.fromkeys(options.distinct):
            parts = re.split(r"\s+per\s+", text, maxsplit=1)
            if len(parts) < 2:
                raise AdcastError(f"a distinct count is written `ad per user`, not {quoted(text)}")
            counted.append(context.category(parts[0]))
            groups.append(context.cross(parts[1]))
        return [cls(tuple(groups), context.timing, counted=tuple(counted))] if groups else []

    def narrowed(self, used: set[str]) -> Self | None:
        return None if used.isdisjoint(self.adds.names) else self

    @property
    def derived(self) -> tuple[Derived, ...]:
        return tuple(
            Derived(f"distinct({other} per {name_of(group)})", "distinct", (other, *group), crossed=len(group) > 1)
            for other, group in zip(self.counted, self.groups, strict=True)
        )

    @property
    def read_columns(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(self.columns + self.counted))

    def fit(self, rows: Stream[Rows]) -> Stream[Rows]:
        self.pairs, self.shares = [], ()
        return super().fit(rows)

    def without_tables(self) -> Self:
        return replace(super().without_tables(), pairs=[])

    def enter(self, rows: Stream[Rows], values: Values) -> Entered:
        new, own = self._new_pairs(rows), self.without_tables()

        def brought(block: Rows) -> Doubles:
            """Whether each row is the first to show its pair."""
            each = [firsts.are_first(own._pairs_of(group, block), block) for group, firsts in enumerate(new)]
            return (np.column_stack(each) / own.shares)[..., None]

        def alone(block: Rows) -> Doubles:
            """Whether only the row and its copies show it."""
            each = [firsts.are_of_one_row(own._pairs_of(group, block)) for group, firsts in enumerate(new)]
            return np.column_stack(each) / own.shares

        if self.timing:
            return earlier_rows(rows, values, brought, self.timing)
        return other_rows(values, sums_of(rows, values, brought)[:, 0], alone)

    def _pairs_of(self, group: int, rows: Rows) -> Keys:
        return composite(rows.keys, places((*self.groups[group], self.counted[group]), rows.layout.categories))

    def _new_pairs(self, rows: Stream[Rows]) -> list[FirstRows]:
        """For each group: the pairs that these rows are the first to show. They are now known."""
        self.pairs = self.pairs or [KeyTable() for _ in self.groups]
        most = int(_SHARE_FOR_PAIRS * memory.budget() / len(self.groups) / _PAIR_BYTES)
        time = self.timing.column if self.timing else None
        own, new = self.without_tables(), []
        for group, (known, share) in enumerate(zip(self.pairs, self.shares or [1.0] * len(self.pairs), strict=True)):
            firsts = FirstRows.among(rows, partial(own._pairs_of, group), time, most, share)
            if firsts.share < share:
                note(f"to keep the memory budget, {self.adds.numbers[group]} is estimated from a sample of its pairs")
            new.append(firsts.where(known.find(firsts.keys) == ABSENT))
            known.add(new[-1].keys)
        self.shares = tuple(firsts.share for firsts in new)
        return new

    def finish(self, seen: Doubles, rows: Rows) -> Array:
        return seen[..., 0]
