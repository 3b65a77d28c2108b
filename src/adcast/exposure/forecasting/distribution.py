"""A day's exposure as a distribution that moves up, and only up, with the bid.

An ensemble describes it at the ad's base bid, whatever the plan's: the chance of no
impression, the median if there is any, and the spread. The bid response then scales its rate.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import logit, ndtri

from adcast.core.arrays import Array, Doubles

COVERAGE = 0.8  # the share of days that an interval should hold
DECILE = 1.2816  # of a standard normal variable
SIZEABLE = 10  # expected impressions; below it, an interval of whole numbers is too coarse to judge

_LOGISTIC_SCALE = 3**0.5 / np.pi  # for a variance of one
_WIDEST = 1.3  # a spread's effect on the mean is capped here, as a few wild days would otherwise decide it
_MOST_VARIANCE = 4  # of an amount, over its squared mean; the approximation of its quantiles fails beyond
_RISING_POWER = 0.1  # the power of the chance of an impression that discounts a rising point
_LEAST_VARIANCE = 0.003  # of the logarithm, once counting noise is taken out
_RESPONSE_ERROR = 0.2  # the share by which the effect of another bid may be off
_LOWEST_SHARE = 0.01  # the logistic tail is followed no further down
_LEAST_CHANCE = 1e-300  # so that a chance can be divided by


@dataclass
class Distribution:
    base_zero: Doubles
    base_level: Doubles  # one or more
    base_spread: Doubles  # the standard deviation of the logarithm
    shift: Doubles  # the response's log ratio, from the base bid to the plan's

    @cached_property
    def _base_rate(self) -> Doubles:
        """The rate that the level implies, or more if zeros are too rare for that."""
        return np.maximum(self.base_level - 1, 2 * (self.base_zero**-0.5 - 1))

    @cached_property
    def _chance_awake(self) -> Doubles:
        """Zeros that the rate cannot explain are days on which no bid would help."""
        return np.minimum((1 - self.base_zero) / _chance_of_any(self._base_rate), 1)

    @cached_property
    def chance_shown(self) -> Doubles:
        """The chance of at least one impression."""
        return self._chance_awake * _chance_of_any(self._base_rate * np.exp(self.shift))

    @cached_property
    def level(self) -> Doubles:
        """The median, if there is any impression."""
        growth = np.exp(self.shift)
        return self.base_level * growth * _chance_of_any(self._base_rate) / _chance_of_any(self._base_rate * growth)

    def mean(self, follows_spread: bool = True) -> Doubles:
        median_to_mean = np.minimum(self.base_spread, _WIDEST) ** 2 / 2 * follows_spread  # as for a log-normal variable
        return (1 - self.base_zero) * self.base_level * np.exp(self.shift + median_to_mean)

    def point(self, threshold: float) -> Doubles:
        """SMAPE is symmetric in logs, so the median does best; but any forecast above a true zero costs the most."""
        return np.where(self.chance_shown < threshold, 0, np.maximum(self.level.round(), 1))

    @property
    def rising(self) -> Doubles:
        """The best point among those that rise strictly with the bid, as the contest wants."""
        return self.level * self.chance_shown**_RISING_POWER

    def quantile(self, share: float, width: Array | float) -> Doubles:
        """The count that `share` of days stay at or below, with the spread scaled by `width`."""
        share_of_shown = np.clip(1 - (1 - share) / self.chance_shown, 0, 1)
        own_variance = np.maximum(self.base_spread**2 - _counting_variance(self.base_level), _LEAST_VARIANCE)
        spread = np.sqrt(own_variance * width**2 + _counting_variance(self.level) + (_RESPONSE_ERROR * self.shift) ** 2)
        count = self.level * np.exp(spread * _LOGISTIC_SCALE * logit(share_of_shown.clip(_LOWEST_SHARE)))
        return np.where(share_of_shown > 0, np.maximum(count, 1).round(), 0)

    def interval(self, width: Array | float) -> tuple[Doubles, Doubles]:
        """The bounds of the middle `COVERAGE` of days."""
        return self.quantile(0.5 - COVERAGE / 2, width), self.quantile(0.5 + COVERAGE / 2, width)

    def counts(self, threshold: float, width: Array | float, mean: Doubles) -> dict[str, Doubles]:
        """Each forecast of impressions. The interval always holds the point."""
        point = self.point(threshold)
        low, high = self.interval(width)
        bounds = {"low": np.minimum(low, point), "high": np.maximum(high, point)}
        return {"exposure": point, "expected": mean} | bounds | {"rising": self.rising}


def amount_interval(mean: Doubles, spread: Doubles, zero: Doubles) -> tuple[Doubles, Doubles]:
    """The 80% interval of spend or another amount: zero by the chance `zero`, and else a gamma variable.

    `mean` is that of the gamma, and `spread` its coefficient of variation. Quantiles are Wilson and Hilferty's.
    """
    ninth = np.minimum(spread**2, _MOST_VARIANCE) / 9

    def quantile(share: float) -> Doubles:
        share_of_shown = np.clip(1 - (1 - share) / (1 - zero), 0, 1)
        root = 1 - ninth + np.sqrt(ninth) * ndtri(share_of_shown.clip(_LOWEST_SHARE))
        return np.where(share_of_shown > 0, mean * root.clip(0) ** 3, 0)

    return quantile(0.5 - COVERAGE / 2), quantile(0.5 + COVERAGE / 2)


def _counting_variance(level: Doubles) -> Doubles:
    """What counting alone adds to the variance of the logarithm. It falls as the level rises."""
    return 0.5 / (level + 1)


def _chance_of_any(rate: Doubles) -> Doubles:
    """P(count > 0) for a negative binomial of shape two."""
    return np.maximum(-np.expm1(-2 * np.log1p(rate / 2)), _LEAST_CHANCE)
