"""The difference between the means of two arms of a test, with intervals that hold for rare and heavy-tailed outcomes.

The textbook interval, the difference give or take 1.96 standard errors, fails where the control group is small and few
people buy: an arm that happens to miss its large orders looks both low and certain. Two changes mend that.

- An arm's variance is its mean times its *dispersion*, and an arm with few events borrows the dispersion of both.
- A true difference d is ruled out by the variance that it would have, and not by the one that was seen. That is a
  score interval, as Wilson's is for one rate: (difference - d)^2 = z^2 (variance + slope x (d - difference)).

Source: Wilson, 1927, "Probable Inference, the Law of Succession, and Statistical Inference".
Miettinen and Nurminen, 1985, "Comparative Analysis of Two Rates".
"""

import math
from dataclasses import dataclass
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from adcast.core.arrays import Doubles

Z_95 = NormalDist().inv_cdf(0.975)
_Z_POWER = NormalDist().inv_cdf(0.8)  # a test "can detect" what it would show four times in five
_BORROWED_EVENTS = 60  # an arm with this many users who did something takes half of its dispersion from both arms


class Interval(NamedTuple):
    estimate: float  # the best guess
    low: float  # the lower end of its 95% interval
    high: float  # the upper end

    def times(self, factor: float) -> "Interval":
        return Interval(self.estimate * factor, *sorted((self.low * factor, self.high * factor)))


def mean_interval(values: Doubles) -> Interval:
    mean, reach = float(values.mean()), Z_95 * float(values.std()) / math.sqrt(len(values))
    return Interval(mean, mean - reach, mean + reach)


@dataclass(frozen=True)
class ArmSummary:
    users: int
    mean: float
    variance: float  # of one user's outcome
    size: float  # the mean of the outcome without its sign
    events: int  # users whose outcome is not zero

    @classmethod
    def of(cls, outcomes: Doubles, expected: Doubles | float = 0.0) -> "ArmSummary":
        """`expected` is how far above the usual one each user's outcome would be by their earlier traits alone."""
        adjusted = outcomes - expected
        variance = float(adjusted.var(ddof=1)) if len(outcomes) > 1 else 0.0
        size, events = float(np.abs(outcomes).mean()), int(np.count_nonzero(outcomes))
        return cls(len(outcomes), float(adjusted.mean()), variance, size, events)


@dataclass(frozen=True)
class Difference:
    """The treated arm's mean less the control's."""

    treated: ArmSummary
    control: ArmSummary
    is_binary: bool

    @property
    def effect(self) -> float:
        return self.treated.mean - self.control.mean

    @property
    def textbook_error(self) -> float:
        """Neyman's standard error, as in Welch's t-test."""
        return math.sqrt(sum(arm.variance / arm.users for arm in (self.treated, self.control)))

    def interval(self, z: float = Z_95) -> Interval:
        shift = z**2 * self._slope / 2
        reach = math.sqrt(shift**2 + z**2 * self._variance)
        low, high = self.effect + shift - reach, self.effect + shift + reach
        return Interval(self.effect, *((max(low, -1.0), min(high, 1.0)) if self.is_binary else (low, high)))

    def relative(self) -> Interval | None:
        """The effect as a share of the control's mean, if that is above zero. It rules out zero when `interval` does.

        The limits are the ratios r at which (treated - r x control)^2 = z^2 x r x the variance with no effect.
        """
        treated, control = self.treated.mean, self.control.mean
        if not (control > 0 and self.control.events and treated >= 0):
            return None
        middle = treated * control + Z_95**2 * max(self._variance - self._slope * self.effect, 0) / 2
        reach = math.sqrt(max(middle**2 - (treated * control) ** 2, 0))
        return Interval(treated / control - 1, (middle - reach) / control**2 - 1, (middle + reach) / control**2 - 1)

    def detectable(self) -> float:
        """The least rise that a test of this size shows four times in five: the minimum detectable effect."""
        treated, control = self.treated.users, self.control.users
        usual = (treated * self.treated.size + control * self.control.size) / (treated + control)
        variance = self._shared_dispersion * usual * (1 / treated + 1 / control) or self._variance
        growth = max(self._growth(self._shared_dispersion, usual), 0)
        effect = 0.0
        for _ in range(50):  # a rise adds variance, which calls for a larger rise
            with_no_effect, with_it = variance + growth * effect / control, variance + growth * effect / treated
            effect = Z_95 * math.sqrt(with_no_effect) + _Z_POWER * math.sqrt(with_it)
        return effect

    @property
    def _shared_dispersion(self) -> float:
        arms = self.treated, self.control
        total = sum(arm.users * arm.size for arm in arms)
        return sum(arm.users * arm.variance for arm in arms) / total if total else float(self.is_binary)

    def _dispersion(self, arm: ArmSummary) -> float:
        own = arm.variance / arm.size if arm.size else 0.0
        return (arm.events * own + _BORROWED_EVENTS * self._shared_dispersion) / (arm.events + _BORROWED_EVENTS)

    def _growth(self, dispersion: float, size: float) -> float:
        """How fast one user's variance grows with the mean. For a rate p, that is 1 - 2p."""
        if self.is_binary:
            return dispersion * (1 - 2 * size) / (1 - size) if size < 1 else -1.0
        return math.copysign(max(dispersion - size, 0), self.treated.mean + self.control.mean)

    @property
    def _variance(self) -> float:
        arms = self.treated, self.control
        variance = sum(self._dispersion(arm) * arm.size / arm.users for arm in arms)
        # Arms in which everyone did the same are no proof that nobody could do otherwise.
        return variance or self.is_binary * sum(1 / arm.users**2 for arm in arms)

    @property
    def _slope(self) -> float:
        """Of the variance, by the true difference. Another truth mostly moves the smaller arm's mean."""
        treated, control = self.treated.users, self.control.users
        of_treated, of_control = (self._growth(self._dispersion(arm), arm.size) for arm in (self.treated, self.control))
        return (of_treated * control / treated - of_control * treated / control) / (treated + control)


def detectable_lift(rate: float, treated: int, control: int) -> float:
    """The least rise of a rate, as a share of it, that arms of these sizes show four times in five."""
    arms = (ArmSummary(users, rate, rate * (1 - rate), rate, round(rate * users)) for users in (treated, control))
    return Difference(next(arms), next(arms), is_binary=True).detectable() / rate
