"""Count encoding of a value or a cross, and its kin: recency and distinct counts. None of them reads a label."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np
from pydantic import Field

from adcast.core.arrays import Array, Doubles, Indices
from adcast.core.compute import memory
from adcast.core.compute.disk import scratch
from adcast.core.errors import AdcastError, quoted
from adcast.core.key_table import ABSENT, KeyTable
from adcast.core.keys import composite
from adcast.core.options import Names, Options
from adcast.core.rows import Rows, places
from adcast.core.saved import saved
from adcast.features.context import FeatureContext, Groups
from adcast.features.derived import Derived, name_of
from adcast.features.out_of_fold import Ledger
from adcast.features.tally import Sums, Tally

_DISTINCT_ROW_BYTES = 160  # a distinct count sorts its rows' keys in memory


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

    def seen(self, ledger: Ledger, group: int, ids: Indices, totals: Doubles) -> Doubles:
        return (ledger.earlier if self.timing else ledger.other_rows)(ids, ledger.ones, totals)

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

    def seen(self, ledger: Ledger, group: int, ids: Indices, totals: Doubles) -> Doubles:
        amounts = scratch((len(ids), 2))
        amounts[:, 0] = ~np.isnan(ledger.times)
        amounts[:, 1] = np.nan_to_num(ledger.times, nan=-np.inf)
        return ledger.earlier(ids, amounts, totals, keep_latest=True)

    def finish(self, seen: Doubles, rows: Rows) -> Array:
        assert self.timing
        return np.where(seen[..., 0] > 0, rows.number_column(self.timing.column)[:, None] - seen[..., 1], np.nan)

    def finish_training(self, seen: Doubles, ledger: Ledger, span: slice) -> Array:
        """For a row that comes late, the table has only a sighting after it."""
        gaps = super().finish_training(seen, ledger, span)
        return np.where(gaps >= 0, gaps, np.nan)


class DistinctOptions(Options):
    distinct: Names = Field((), examples=["ad per user"])
    """Distinct counts, such as `ad per user`."""


@saved("distinct")
@dataclass
class DistinctCounts(Tally):
    """How varied a value's rows are in another column, such as the number of different ads that a user has seen.

        distinct(b per a) = the different values of b in the other rows with this a, or in the earlier ones

    Shapes: it adds (rows, groups) numbers.
    Source: common practice.
    """

    options_type = DistinctOptions
    width = 1

    counted: tuple[str, ...] = ()  # the other column of each group
    pairs: list[KeyTable] = field(default_factory=list)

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

    def open(self, ledger: Ledger) -> Ledger:
        self.pairs = self.pairs or [KeyTable() for _ in self.groups]
        return ledger

    def seen(self, ledger: Ledger, group: int, ids: Indices, totals: Doubles) -> Doubles:
        memory.require(_DISTINCT_ROW_BYTES * len(ids), f"a distinct count over {len(ids):,} rows", "raise --memory")
        columns = places((*self.groups[group], self.counted[group]), ledger.rows.layout.categories)
        keys = composite(ledger.rows.keys, columns)[ledger.order]
        new = self.pairs[group].find(keys) == ABSENT
        _, firsts, pairs, repeats = np.unique(
            self.pairs[group].add(keys), return_index=True, return_inverse=True, return_counts=True
        )
        brings = np.zeros((len(ids), 1))  # whether the row is the first to show its pair of values
        brings[ledger.order[firsts], 0] = new[firsts]
        if self.timing:
            return ledger.earlier(ids, brings, totals)
        alone = np.zeros((len(ids), 1))  # whether only the row and its copies show it
        alone[ledger.order, 0] = new & (repeats[pairs] == ledger.copies[ledger.order])
        ledger.enter_all(ids, brings, totals)
        return totals[ids] - alone

    def finish(self, seen: Doubles, rows: Rows) -> Array:
        return seen[..., 0]
