"""The simple rules that every ensemble starts from, and the traits of an ad's past that say how far to trust them."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import polars as pl

from adcast.core.arrays import Array, Doubles, Indices
from adcast.exposure.averages import fading_mean, jumping_mean, known_mean, known_median


class Rule(NamedTuple):
    near: float  # its prior weight for the next day
    far: float  # and for two weeks ahead or more
    days: int  # that it averages; a median of rare events is no better than one day of them


RULES = {
    "last day": Rule(0.4, 0.15, 1),
    "last few days": Rule(0.12, 0.15, 5),
    "since the last jump": Rule(0.35, 0.35, 1),
    "7-day mean": Rule(0.03, 0.06, 7),
    "7-day median": Rule(0.06, 0.1, 1),
    "28-day mean": Rule(0.01, 0.04, 28),
    "56-day median": Rule(0.03, 0.15, 1),
}
REPLAY = "rule"  # the member that a log adds: the winner's weighted history, at the plan's replayed reach
BY_WEEKDAY = ("weekday zeros", "weekday gap")  # traits with a column for each of the last seven days' weekdays
FEW_DAYS = 2  # a half-life
_FAR = 14  # days ahead
_PRIOR_NOISE = 0.3  # in logs; it counts as one day of an ad's own
_DAYS_OF_A_SCHEDULE = 21
_SAY_OF_A_SCHEDULE = 6
_LEAST_NOISE = 0.02


@dataclass(frozen=True)
class PlannedDays:
    """Days to forecast, each as it looks from its forecast origin, at its ad's last bid and budget."""

    members: dict[str, Doubles]  # each one's forecast, given that the ad is shown at all
    traits: dict[str, Array]
    log_rule: Doubles  # the log of the rules' blend under their prior weights, which trees and network correct
    is_new: Array  # whether the ad has no past
    plans: pl.DataFrame | None = None  # of a log, with their origins

    @property
    def horizon(self) -> Indices:
        """How many days lie between the origin and the day."""
        return self.traits["horizon"]

    @property
    def matrix(self) -> Doubles:
        """(days, members)"""
        return np.column_stack(list(self.members.values()))

    def where(self, wanted: Array) -> "PlannedDays":
        return self.taken(np.flatnonzero(wanted))

    def taken(self, wanted: Indices) -> "PlannedDays":
        members, traits = ({name: own[wanted] for name, own in part.items()} for part in (self.members, self.traits))
        plans = None if self.plans is None else self.plans[wanted]
        return PlannedDays(members, traits, self.log_rule[wanted], self.is_new[wanted], plans)

    def with_traits(self, traits: dict[str, Array]) -> "PlannedDays":
        return replace(self, traits=self.traits | traits)

    @classmethod
    def chain(cls, parts: list["PlannedDays"]) -> "PlannedDays":
        return cls(
            chained([part.members for part in parts]),
            chained([part.traits for part in parts]),
            np.concatenate([part.log_rule for part in parts]),
            np.concatenate([part.is_new for part in parts]),
            None if parts[0].plans is None else pl.concat(part.plans for part in parts if part.plans is not None),
        )


def chained(parts: list[dict[str, Array]]) -> dict[str, Array]:
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def prior_weights(horizon: Indices) -> Doubles:
    """(days, RULES). The latest days count for less, the further ahead a day is."""
    near, far, _ = np.array(list(RULES.values())).T
    distance = np.minimum(np.log1p(horizon) / np.log(_FAR), 1)
    return near + distance[:, None] * (far - near)


def known_first(values: Doubles) -> Doubles:
    """Each row with its gaps closed."""
    return np.take_along_axis(values, np.argsort(np.isnan(values), axis=1, kind="stable"), axis=1)


def levels(days: Doubles, offset: Doubles | float = 0.0) -> dict[str, Doubles]:
    """Each of RULES, for rows of days that are latest first and have no gaps. An `offset` gives zero a logarithm."""
    jumped = np.exp(jumping_mean(np.log(days + np.reshape(offset, (-1, 1))))) - offset
    found = (
        days[:, 0],
        fading_mean(days, FEW_DAYS),
        np.maximum(jumped, 0),
        known_mean(days[:, :7], axis=1),
        known_median(days[:, :7]),
        known_mean(days[:, :28], axis=1),
        known_median(days),
    )
    return dict(zip(RULES, found, strict=True))


def rules_and_traits(counts: Doubles, plain: Doubles) -> tuple[dict[str, Doubles], dict[str, Array]]:
    """From whole weeks of impressions, latest first. `plain` has them as on a like day, and NaN for none."""
    shown = known_first(plain)
    rules = levels(shown)
    logs = np.log(shown)
    level = fading_mean(logs, FEW_DAYS)
    zeros = np.where(np.isnan(counts), np.nan, counts == 0)
    idle = np.where((counts > 0).any(axis=1), (counts > 0).argmax(axis=1), np.isfinite(counts).sum(axis=1))

    def by_weekday(values: Doubles) -> Doubles:
        return known_mean(values.reshape(len(values), values.shape[1] // 7, 7), axis=1)

    traits = {f"{name} gap": np.log(values) - level for name, values in rules.items()}
    traits |= {f"gap of {half_life}": fading_mean(logs, half_life) - level for half_life in (1, 5, 14)}
    traits |= {f"zeros of {half_life}": fading_mean(zeros, half_life) for half_life in (1, 4, 20)}
    return rules, traits | {
        "level": level,
        "days shown": np.isfinite(shown).sum(axis=1),
        "days idle": idle,
        "zeros before": known_mean(np.where(np.arange(counts.shape[1]) < idle[:, None], np.nan, zeros), axis=1),
        "roughness": noise(np.diff(logs, axis=1), half_life=7),
        "drift": noise(logs[:, 7:] - logs[:, :-7], half_life=20),
        "unrest": noise(logs - level[:, None], half_life=7),
        "least": np.fmin.reduce(logs[:, :14], axis=1) - level,
        "most": np.fmax.reduce(logs[:, :14], axis=1) - level,
        "weekday zeros": _with_schedules(by_weekday(zeros), np.isfinite(counts).sum(axis=1)),
        "weekday gap": by_weekday(np.log(plain)) - known_mean(logs, axis=1)[:, None],
    }


def _with_schedules(zeros: Doubles, days_known: Indices) -> Doubles:
    """Shares of zeros by weekday. Those of an ad that always rests on some, and on no others, are drawn apart."""
    is_scheduled = np.isin(zeros, (0, 1)).all(axis=1) & zeros.any(axis=1) & (days_known >= _DAYS_OF_A_SCHEDULE)
    return np.where(is_scheduled[:, None], (zeros - 0.5) * _SAY_OF_A_SCHEDULE, zeros)


def noise(changes: Doubles, half_life: float) -> Doubles:
    """The log of the typical size of the changes, drawn toward its prior if they are few."""
    count = np.isfinite(changes).sum(axis=1)
    size = np.nan_to_num(fading_mean(np.abs(changes), half_life))
    return np.log((count * size + _PRIOR_NOISE) / (count + 1) + _LEAST_NOISE)
