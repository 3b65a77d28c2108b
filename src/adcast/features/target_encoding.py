"""Target encoding: the smoothed rate of a label, for each value or cross."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
from pydantic import Field

from adcast.core.arrays import Array, Doubles, Floats, Keys
from adcast.core.compute.kernel import exact_kernel
from adcast.core.keys import salts_for
from adcast.core.options import Options
from adcast.core.rows import Rows
from adcast.core.saved import saved
from adcast.core.schema import Target
from adcast.core.stream import Stream
from adcast.features.base import Feature
from adcast.features.context import FeatureContext, Groups
from adcast.features.count_encoding import CountEncoding
from adcast.features.derived import Derived, Group, name_of
from adcast.features.frequent_values import FrequentValues
from adcast.features.out_of_fold import Entered, Values, earlier_rows, other_folds, other_rows_counted
from adcast.features.tally import Sums

_SMOOTHING_OF_AMOUNTS = 4.0  # in rows: what the rule for clicks gives at a rate of one half
_ROUNDING = 1e-4  # of a value's weight
_ALL_ROWS: Group = ()  # the cross of no columns has one value, whose totals give the prior
[_KEY_OF_ALL_ROWS] = salts_for([name_of(_ALL_ROWS)])


class RateOptions(Options):
    rates: Groups = Field((), examples=["ad,user*ad"])
    """Columns and crosses, as for `counts`, that get the smoothed mean of the label: a target encoding."""
    smoothing: float | None = Field(None, gt=0)
    """The prior's weight in a rate, in rows. By default 1 / (p (1 - p)), for a click rate p."""


@saved("rates")
@dataclass
class TargetEncoding(Sums):
    """A value's mean label, drawn toward the overall mean while the value has few rows.

        rate = (sum of weight x label + smoothing x prior) / (sum of weights + smoothing)

    The prior is the mean of all rows that may be seen. Against leakage, a training row's sums come from earlier rows,
    or without a time column are out-of-fold. A row counts only toward the labels that it has.

    Shapes: it adds (rows, groups x labels) numbers, from one table of (values, 1 + 2 x labels) totals.
    Source: Micci-Barreca, 2001, "A Preprocessing Scheme for High-Cardinality Categorical Attributes in Classification
    and Prediction Problems".
    """

    options_type = RateOptions

    smoothing: float | None = None  # by default the rows that hold about one click and one non-click
    targets: tuple[Target, ...] = (Target(),)
    with_counts: bool = False  # also give the counts that it keeps anyway
    overall: Doubles = field(default_factory=lambda: np.zeros((1, 3)))
    centre: float = 0.0  # it sums (label - centre) / spread, and so gives rates on that scale
    spread: float = 1.0

    @classmethod
    def requested(cls, options: RateOptions, context: FeatureContext) -> Sequence[Self]:
        """For the first label. Planning adds the others once it knows which rates the models read."""
        if not options.rates:
            options.refuse("smoothing", "rates names no column")
        if not (groups := context.groups(options.rates)):
            return []
        return [cls(groups, context.timing, context.min_count, smoothing=options.smoothing, targets=(context.target,))]

    def for_labels(self, targets: tuple[Target, ...]) -> Self:
        """Before it is fitted."""
        return replace(self, targets=targets, overall=np.zeros((1, 1 + 2 * len(targets))))

    @property
    def width(self) -> int:  # type: ignore[override]
        """Rows, and for each label their weights and their weighted labels."""
        return 1 + 2 * len(self.targets)

    @property
    def fold_bound(self) -> bool:
        return not (self.timing and self.timing.rolling)

    @property
    def derived(self) -> tuple[Derived, ...]:
        counts = self.columns_of("count") if self.with_counts else ()
        first, *further = map(self.of_label, range(len(self.targets)))
        return first + counts + sum(further, ())

    def of_label(self, place: int) -> tuple[Derived, ...]:
        """The label's rate for each group. Those of the first label do not name it."""
        if not place:
            return self.columns_of("rate")
        label = self.targets[place].column
        return tuple(
            Derived(f"rate({label} by {name_of(group)})", "rate", group, crossed=len(group) > 1)
            for group in self.groups
        )

    def keeps_the_same(self, counts: CountEncoding) -> bool:
        """Whether its table holds those counts too, given that both were fitted on the same rows."""
        alike = (self.groups, self.timing, self.min_count) == (counts.groups, counts.timing, counts.min_count)
        return alike and (self.min_counts, self.table.size) == (counts.min_counts, counts.table.size)

    def amounts_of(self, rows: Rows) -> Doubles:
        amounts = np.empty((len(rows), self.width))
        amounts[:, 0] = 1
        for place, labels in enumerate(rows.outcomes.T):
            amounts[:, 1 + 2 * place] = rows.weight * ~np.isnan(labels)
            amounts[:, 2 + 2 * place] = rows.weight * np.nan_to_num((labels - self.centre) / self.spread)
        return amounts

    def without(self, rows: Stream[Rows]) -> Self:
        amounts_of = self.without_tables().amounts_of
        overall = self.overall - sum(rows.results(lambda chunk: amounts_of(chunk).sum(axis=0)))
        return replace(super().without(rows), overall=overall * (overall[:, :1] > 0))

    def contradictions(self, rows: Stream[Rows]) -> int:
        """How many values' totals cannot hold these rows with their labels. None, if it has learned them."""
        left = self._totals_without(rows)
        counts, weights, labels = left[:, :3].T
        rounding = _ROUNDING * (1 + self.totals[:, 1])
        wrong = (counts < 0) | ((counts == 0) & (np.abs(labels) > rounding))
        if self.targets[0].objective == "binary":
            wrong |= (labels < -rounding) | (labels > weights + rounding)
        return int(wrong.sum())

    @property
    def entered_groups(self) -> tuple[Group, ...]:
        return (*self.groups, _ALL_ROWS)

    def with_own_values(self, values: FrequentValues, rows: Stream[Rows]) -> FrequentValues:
        own = np.array([_KEY_OF_ALL_ROWS]), np.array([len(self.groups)], np.int32), np.array([max(rows.count(), 1)])
        return FrequentValues.chain([values, FrequentValues(*own)])

    def totals_so_far(self, keys: Keys) -> Doubles:
        totals = super().totals_so_far(keys)
        totals[keys == _KEY_OF_ALL_ROWS] = self.overall
        return totals

    def keep(self, keys: Keys, totals: Doubles, frequent: Array) -> None:
        of_all = keys == _KEY_OF_ALL_ROWS
        self.overall = totals[of_all]
        super().keep(keys[~of_all], totals[~of_all], frequent[~of_all])

    def enter(self, rows: Stream[Rows], values: Values) -> Entered:
        amounts_of = self.without_tables().amounts_of
        if self.timing:
            return earlier_rows(rows, values, lambda block: amounts_of(block)[:, None], self.timing)
        rates = other_folds(rows, values, lambda block: amounts_of(block)[:, None])
        if not self.with_counts:
            return rates
        # A count shows no label, so it takes in the row's own fold too.
        counts = other_rows_counted(rows, replace(values, counts=(rates.totals - values.before)[:, 0].astype(np.int64)))

        def seen(block: Rows) -> Doubles:
            return np.concatenate((counts.seen(block), rates.seen(block)[..., 1:]), axis=2)

        return Entered(rates.totals, seen)

    def finish(self, seen: Doubles, rows: Rows) -> Array:
        return self._smoothed(seen, self.overall)

    def finish_training(self, seen: Doubles, rows: Rows) -> Array:
        return self._smoothed(np.ascontiguousarray(seen[:, :-1]), np.ascontiguousarray(seen[:, -1]))

    def _smoothed(self, seen: Doubles, overall: Doubles) -> Array:
        return _smoothed_rates(seen, overall, self.smoothing or 0.0, self._binary, self.with_counts)

    @cached_property
    def _binary(self) -> Array:
        return np.array([target.objective == "binary" for target in self.targets])


def with_timed_counts_merged(steps: Sequence[Feature]) -> list[Feature]:
    """Unfitted features, in which a target encoding also gives the counts of its groups if those were asked for.

    Without times, counts are made on all rows and rates on a fold's, so they share a table only once they are saved.
    """
    counts = next((step for step in steps if isinstance(step, CountEncoding)), None)
    rates = next((step for step in steps if isinstance(step, TargetEncoding)), None)
    if counts is None or rates is None or rates.timing is None or counts.groups != rates.groups:
        return list(steps)
    return [replace(rates, with_counts=True) if step is rates else step for step in steps if step is not counts]


@exact_kernel
def _smoothed_rates(
    seen: Doubles, overall: Doubles, given_smoothing: float, binary: Array, with_counts: bool
) -> Floats:
    """In the order of `TargetEncoding.derived`. `overall` has the totals of all rows: for each row, or once for all."""
    rows, groups, _ = seen.shape
    columns = np.empty((rows, (len(binary) + with_counts) * groups), np.float32)
    for row in range(rows):
        totals = overall[row if len(overall) > 1 else 0]
        for label in range(len(binary)):
            weights, sums = 1 + 2 * label, 2 + 2 * label
            prior = (totals[sums] + (0.5 if binary[label] else 0.0)) / (totals[weights] + 1)
            smoothing = given_smoothing or (1 / (prior * (1 - prior)) if binary[label] else _SMOOTHING_OF_AMOUNTS)
            first = (label + 1 if label and with_counts else label) * groups
            for group in range(groups):
                own = seen[row, group]
                columns[row, first + group] = (own[sums] + smoothing * prior) / (own[weights] + smoothing)
        for group in range(groups if with_counts else 0):
            columns[row, groups + group] = seen[row, group, 0]
    return columns
