"""A day's exposure as a distribution that moves up, and only up, with the bid.

Learners describe it at the ad's usual bid, which they are given whatever the plan's: the chance of no
impression, the median if there is any, and the spread. The bid response then scales its rate.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import logit

from adcast.core.arrays import Array, Doubles

_LOGISTIC_SCALE = 3**0.5 / np.pi  # for a variance of one
_WIDEST = 1.3  # a spread's effect on the mean is capped here, as a few wild days would otherwise decide it


@dataclass
class Distribution:
    usual_zero: Doubles
    usual_level: Doubles  # one or more
    usual_spread: Doubles  # the standard deviation of the logarithm
    shift: Doubles  # the response's log ratio, from the usual bid to the plan's

    @cached_property
    def _usual_rate(self) -> Doubles:
        """The rate that the level implies, or more if zeros are too rare for that."""
        return np.maximum(self.usual_level - 1, 2 * (self.usual_zero**-0.5 - 1))

    @cached_property
    def _awake(self) -> Doubles:
        """Zeros that the rate cannot explain are days on which no bid would help."""
        return np.minimum((1 - self.usual_zero) / _any(self._usual_rate), 1)

    @cached_property
    def shown(self) -> Doubles:
        """The chance of at least one impression."""
        return self._awake * _any(self._usual_rate * np.exp(self.shift))

    @cached_property
    def level(self) -> Doubles:
        """The median, if there is any impression."""
        return (
            self.usual_level * np.exp(self.shift) * _any(self._usual_rate) / _any(self._usual_rate * np.exp(self.shift))
        )

    @property
    def mean(self) -> Doubles:
        return (
            (1 - self.usual_zero)
            * self.usual_level
            * np.exp(self.shift + np.minimum(self.usual_spread, _WIDEST) ** 2 / 2)
        )

    def point(self, threshold: float) -> Doubles:
        """SMAPE is symmetric in logs, so the median does best; but any forecast above a true zero costs the most."""
        return np.where(self.shown < threshold, 0, np.maximum(self.level.round(), 1))

    @property
    def rising(self) -> Doubles:
        """The best point among those that rise strictly with the bid, as the contest wants."""
        return self.level * self.shown**0.1

    def quantile(self, share: float, width: Array | float) -> Doubles:
        within = np.clip(1 - (1 - share) / self.shown, 0, 1)
        own = np.maximum(self.usual_spread**2 - 0.5 / (self.usual_level + 1), 0.003)
        spread = np.sqrt(own * width**2 + 0.5 / (self.level + 1))  # counting noise falls as the level rises
        return np.where(
            within > 0,
            np.maximum(self.level * np.exp(spread * _LOGISTIC_SCALE * logit(within.clip(0.01))), 1).round(),
            0,
        )


def _any(rate: Doubles) -> Doubles:
    """P(count > 0) for a negative binomial of shape two."""
    return np.maximum(-np.expm1(-2 * np.log1p(rate / 2)), 1e-300)
