"""Count encoding of a value or a cross, and its kin: recency and distinct counts. None of them reads a label."""

from dataclasses import dataclass, field

import numpy as np

from adcast.core.arrays import Array, Doubles, Indices
from adcast.core.compute import memory
from adcast.core.compute.disk import scratch
from adcast.core.key_table import ABSENT, KeyTable
from adcast.core.keys import composite
from adcast.core.rows import Rows, places
from adcast.core.saved import saved
from adcast.features.derived import Derived, name_of
from adcast.features.out_of_fold import Ledger
from adcast.features.tally import Sums, Tally

_DISTINCT_ROW_BYTES = 160  # a distinct count sorts its rows' keys in memory


@saved("counts")
@dataclass
class CountEncoding(Sums):
    """How many other rows have the value. A training row leaves itself out, as a new row is left out."""

    width = 1

    @property
    def derived(self) -> tuple[Derived, ...]:
        return self.columns_of("count")

    def amounts_of(self, rows: Rows) -> Doubles:
        return np.ones((len(rows), 1))

    def seen(self, ledger: Ledger, group: int, ids: Indices, totals: Doubles) -> Doubles:
        return (ledger.earlier if self.timing else ledger.other_rows)(ids, ledger.ones, totals)

    def finish(self, seen: Doubles, rows: Rows) -> Array:
        return seen[..., 0]


@saved("recency")
@dataclass
class Recency(Tally):
    """Seconds since the value was last seen, or missing if it never was. It needs a time column."""

    width = 2  # rows, and their latest time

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


@saved("distinct")
@dataclass
class DistinctCounts(Tally):
    """How many different values of another column the other rows with this value have."""

    width = 1

    counted: tuple[str, ...] = ()  # the other column of each group
    pairs: list[KeyTable] = field(default_factory=list)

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
