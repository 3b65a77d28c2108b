"""The past rates of several labels, from one table."""

from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from adcast.core.arrays import Array, Doubles
from adcast.core.compute.disk import scratch
from adcast.core.rows import Rows
from adcast.core.saved import saved
from adcast.core.schema import Target
from adcast.features.derived import Derived, Group, name_of
from adcast.features.statistics import Rates, smoothed_rates


@saved("outcome_rates")
@dataclass
class OutcomeRates(Rates):
    """As `Rates`, for each label, from the same rows. A row counts only toward the labels that it has."""

    targets: tuple[Target, ...] = ()

    @classmethod
    def like(cls, rates: Rates, targets: tuple[Target, ...]) -> Self:
        """For the groups of rates that are not fitted yet."""
        own = {field.name: getattr(rates, field.name) for field in fields(Rates) if field.name != "overall"}
        return cls(**own, overall=np.zeros((1, 1 + 2 * len(targets))), targets=targets)

    @property
    def width(self) -> int:  # type: ignore[override]
        """Rows, and for each label their weights and their weighted labels."""
        return 1 + 2 * len(self.targets)

    @property
    def derived(self) -> tuple[Derived, ...]:
        further = (_rate_of(target, group) for target in self.targets[1:] for group in self.groups)
        return (*super().derived, *further)

    def beside(self, names: tuple[str, ...]) -> tuple[str, ...]:
        """The columns of the further labels, for each group whose first rate is among these."""
        groups = [group for group in self.groups if Derived.of("rate", *group).name in names]
        return tuple(_rate_of(target, group).name for target in self.targets[1:] for group in groups)

    def of_other_labels(self, place: int) -> list[Derived]:
        """The rates of every label but this one."""
        first = [Derived.of("rate", *group) for group in self.groups]
        each = [first, *([_rate_of(target, group) for group in self.groups] for target in self.targets[1:])]
        return [column for other, columns in enumerate(each) if other != place for column in columns]

    def amounts_of(self, rows: Rows) -> Doubles:
        amounts = scratch((len(rows), self.width))
        amounts[:, 0] = 1
        for place, labels in enumerate(rows.outcomes.T):
            amounts[:, 1 + 2 * place] = rows.weight * ~np.isnan(labels)
            amounts[:, 2 + 2 * place] = rows.weight * np.nan_to_num(labels)
        return amounts

    def _smoothed(self, seen: Doubles, overall: Doubles) -> Array:
        def of_label(place: int) -> Array:
            own = (0, 1 + 2 * place, 2 + 2 * place)
            binary, with_counts = self.targets[place].objective == "binary", self.with_counts and not place
            return smoothed_rates(seen.take(own, 2), overall.take(own, 1), self.smoothing or 0.0, binary, with_counts)

        return np.concatenate([of_label(place) for place in range(len(self.targets))], axis=1)


def _rate_of(target: Target, group: Group) -> Derived:
    return Derived(f"rate({target.column} by {name_of(group)})", "rate", group, crossed=len(group) > 1)
