"""The saved model of a daily report: how to blend the rules and the trees, and how sure to be."""

from dataclasses import dataclass, replace

import numpy as np

from adcast.core.arrays import Array, Doubles, Indices
from adcast.core.saved import saved
from adcast.exposure.averages import known_mean
from adcast.exposure.forecasting.distribution import Distribution
from adcast.exposure.forecasting.origins import PlansAsOf
from adcast.exposure.history import IDLE_DAYS
from adcast.exposure.learning.learners import Learner, rows_of
from adcast.exposure.outlook.rules import Described, Past
from adcast.exposure.outlook.terms import spread_terms, zero_terms
from adcast.metrics.scores import sigmoid

HORIZONS = np.array([0, 1, 3, 7, 14])  # the first day ahead of each span that has its own weights and width
_LEAST_CHANCE = 1e-4
_SPREAD_RANGE = (0.03, 3)
_THRESHOLD = 0.58  # the least chance of an impression at which the point is above zero
_NEW_AD_ZERO = 0.05
_LEAST_NEW_AD_SPREAD = 0.8  # in logs
_RESTART_AHEAD = 14  # an ad that is turned on again is as uncertain as a running one this many days ahead


@saved("exposure.blend")
@dataclass(frozen=True)
class Blend:
    """Weights are (HORIZONS, members): the rules, and then the trees if they take part."""

    median_weights: Doubles  # of logs
    mean_weights: Doubles
    zero: Doubles  # the log odds of no impression are linear in `zero_terms`
    spread: Doubles  # and the log of the spread in `spread_terms`
    widths: Doubles  # for each horizon, the factor on the spread at which intervals cover as they should
    mean_scale: float = 1.0

    def distribution(self, described: Described, members: Doubles, shift: Doubles) -> Distribution:
        horizon = horizon_of(described.ahead)
        level = np.exp((np.log(members) * self.median_weights[horizon]).sum(axis=1))
        zero = sigmoid(zero_terms(described).values @ self.zero).clip(_LEAST_CHANCE, 1 - _LEAST_CHANCE)
        spread = np.exp(spread_terms(described).values @ self.spread).clip(*_SPREAD_RANGE)
        return Distribution(zero, np.maximum(level, 1), spread, shift)

    def counts(self, described: Described, members: Doubles, shift: Doubles) -> dict[str, Doubles]:
        """Each forecast of impressions."""
        horizon = horizon_of(described.ahead)
        found = self.distribution(described, members, shift)
        mean = (members * self.mean_weights[horizon]).sum(axis=1) * (1 - found.usual_zero) * np.exp(shift)
        return found.counts(_THRESHOLD, self.widths[horizon], mean * self.mean_scale)


@saved("exposure.outlook")
@dataclass(frozen=True)
class Outlook:
    blend: Blend
    trees: Learner | None
    horizon: int  # the most days ahead that it was calibrated on
    country: str | None = None

    def counts(self, past: Past, known: PlansAsOf, shift: Doubles) -> dict[str, Doubles]:
        """Each forecast of impressions, at the ads' last budgets. One that is off carries on from when it last ran."""
        exposure = past.history.daily["exposure"]
        ads, places = np.unique(known.ads, return_inverse=True)
        shown = (exposure[ads] > 0) & (ads >= 0)[:, None]
        after_shown = _after_last(shown)[places]
        after_known = _after_last(~np.isnan(exposure[ads]))[places]
        restarted = ~past.history.ads.frame["live"].to_numpy()[known.ads] | (after_known - after_shown >= IDLE_DAYS)
        origins = np.where(restarted, after_shown, after_known)
        has_run = shown.sum(axis=1)[places] > 0

        counts = _of_new_ads(known, shift) if not has_run.all() else {}
        if has_run.any():
            days = known.plans["day"].to_numpy()[has_run]
            described = past.describe(known.ads[has_run], origins[has_run], days)
            ahead = np.where(restarted[has_run], days - known.origin + _RESTART_AHEAD, described.ahead)
            described = replace(described, traits=described.traits | {"ahead": ahead})
            since = past.shift(known.ads[has_run], origins[has_run], np.full(len(days), known.origin - 1))
            own = self.blend.counts(described, members_of(described, self.trees), shift[has_run] + since)
            for name, values in own.items():
                counts.setdefault(name, np.zeros(len(shift)))[has_run] = values
        return counts


def members_of(described: Described, trees: Learner | None) -> Doubles:
    """(days, members): each one's impressions, if there are any."""
    if trees is None:
        return described.rules
    corrected = np.exp(described.log_rule + trees(rows_of(described.traits)))
    return np.column_stack((described.rules, np.maximum(corrected, 1)))


def horizon_of(ahead: Indices) -> Indices:
    return np.searchsorted(HORIZONS, ahead, side="right") - 1


def _after_last(marks: Array) -> Indices:
    """The day after each row's last mark."""
    return marks.shape[1] - marks[:, ::-1].argmax(axis=1)


@np.errstate(divide="ignore")
def _of_new_ads(known: PlansAsOf, shift: Doubles) -> dict[str, Doubles]:
    """What running ads with the same attributes get, as widely spread as those differ."""
    levels = np.log(known_mean(known.recent.past("exposure", 7), axis=1))
    # Pools differ in what their exposure counts, so an ad is set against the others of its own.
    pools, ran = known.recent.pools, np.isfinite(levels)
    count = known.history.pools.max() + 1
    usual = np.bincount(pools[ran], levels[ran], count) / np.maximum(np.bincount(pools[ran], minlength=count), 1)
    levels = levels - usual[pools]
    unexplained = (levels - known.recent.peers.estimate(levels))[np.isfinite(levels)] if len(levels) else levels
    spread = max(float(unexplained.std()) if len(unexplained) else 0, _LEAST_NEW_AD_SPREAD)
    level = np.maximum(np.exp(usual[known.pools] + known.peers.estimate(levels)), 1)
    found = Distribution(np.full(len(shift), _NEW_AD_ZERO), level, np.full(len(shift), spread), shift)
    return found.counts(_THRESHOLD, 1.0, found.mean)
