"""Ensemble weights and calibration for each horizon, set on trials: forecasts that were made from earlier origins.

Every number starts from a prior, and moves as far as the trials give evidence. Impressions decide whether an ad is
shown at all, so they have a chance of zero, which the other measures share.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from adcast.core.arrays import Array, Doubles, Indices
from adcast.core.saved import saved
from adcast.exposure.forecasting.distribution import COVERAGE, SIZEABLE, Distribution, amount_interval
from adcast.exposure.forecasting.learners import ERROR_TO_SPREAD
from adcast.exposure.forecasting.rules import REPLAY, RULES, PlannedDays, prior_weights
from adcast.exposure.forecasting.terms import Regressors, amount_terms, spread_terms, zero_terms
from adcast.exposure.metrics import smape
from adcast.metrics.scores import sigmoid

Loss = Callable[[Doubles], tuple[float, Doubles]]  # from predictions, their loss and its gradient

# The first horizon of each band that has its own weights and width. One more band is for new ads.
HORIZONS = np.array([0, 1, 3, 7, 14, 28, 56])
_NEW = len(HORIZONS)
_BANDS = range(_NEW + 1)
THRESHOLD = 0.58  # the least chance of an impression at which the point is above zero
UNSEEN_PEAK = 3.0  # the factor on the upper bound of a day that may be a peak
_LEAST_CHANCE = 1e-4
_SPREAD_RANGE = (0.03, 3)
_PRIOR_WEIGHTS = {"trees": 0.3, "network": 0.3}  # the rules together have 0.4, as in the winner's blend
_TREES_IN_REPORTS = 0.3
_HALF_LIFE = 120  # days after which a forecast's error counts half
# How many independent weeks of an ad each prior counts as.
_WEIGHTS_PRIOR = 100  # many, since one event moves all the ads of an account
_ZERO_PRIOR, _ZERO_PRIOR_IN_LOGS = 0.3, 1000  # a log's trials are few at their ads' base bids
_SPREAD_PRIOR = 10
_WIDTH_PRIOR = 5
_SCALE_PRIOR = 200
_RESPONSE_PRIOR = 50
_STEADY = 0.2  # a mean relative error, below which an account has had no large jumps
# Errors below this many mean errors are squared. A little gives the loss a gradient; more suits rare events.
_SMOOTHING, _SMOOTHING_OF_AMOUNTS = 0.1, 1.0
_LARGEST_MISS = 2  # in logs, or in means; one wild day counts for no more
_SAME_SETTINGS = 0.2  # the largest shift, in logs, at which a trial says how often its ad gets nothing
_HELD_IN_TRIALS = COVERAGE + 0.02  # since these trials also chose the weights, and later days hold surprises
_WIDTHS = np.geomspace(0.3, 3, 13)
_SCALES_IN_REPORTS, _SCALES_IN_LOGS = (0.9, 1.05), (0.5, 2)  # a report's sum is set right by its account's forecast
_RESPONSE_SCALES = np.arange(0.4, 1.25, 0.1)
_SIZEABLE_EVENTS = 3  # a day; with fewer, an interval is too coarse to judge


@dataclass(frozen=True)
class Trials:
    """Past days of one measure, each as it looked from an earlier origin, and what came of it."""

    ads: Indices
    origins: Indices
    days: PlannedDays
    shift: Doubles  # the log of what the day's own bid and budget did
    actual: Doubles

    @property
    def dates(self) -> Indices:
        return self.origins + self.days.horizon

    def where(self, wanted: Array) -> "Trials":
        days = self.days.where(wanted)
        return Trials(self.ads[wanted], self.origins[wanted], days, self.shift[wanted], self.actual[wanted])

    @classmethod
    def chain(cls, parts: list["Trials"]) -> "Trials":
        ads, origins, shift, actual = (
            np.concatenate([getattr(part, name) for part in parts]) for name in ("ads", "origins", "shift", "actual")
        )
        return cls(ads, origins, PlannedDays.chain([part.days for part in parts]), shift, actual)

    def weights(self) -> Doubles:
        """They favour recent days, and all trials of one ad's week add up to one at most."""
        if not len(self.ads):
            return np.zeros(0)
        last = self.dates.max()
        _, week, size = np.unique(self.ads * (last + 1) + self.dates // 7, return_inverse=True, return_counts=True)
        return 0.5 ** ((last - self.dates) / _HALF_LIFE) / size[week]


@saved("exposure.volume_ensemble")
@dataclass(frozen=True)
class VolumeEnsemble:
    """Of impressions. Weights are (bands, members)."""

    members: list[str]
    median_weights: Doubles  # of logs
    zero: Doubles  # the log odds of no impression are linear in `zero_terms`
    spread: Doubles  # and the log of the spread in `spread_terms`
    widths: Doubles  # for each band, the factor on the spread at which intervals cover as they should
    scales: tuple[float, float] = (1.0, 1.0)  # of the mean, for old ads and for new ones
    new_response: float = 1.0  # the share of the bid response that holds for new ads, whose base bid is others'

    def distribution(self, days: PlannedDays, shift: Doubles) -> Distribution:
        level = np.exp((np.log(days.matrix) * self.median_weights[_bands(days)]).sum(axis=1))
        zero = sigmoid(zero_terms(days).values @ self.zero).clip(_LEAST_CHANCE, 1 - _LEAST_CHANCE)
        spread = np.exp(spread_terms(days).values @ self.spread).clip(*_SPREAD_RANGE)
        return Distribution(zero, np.maximum(level, 1), spread, shift * np.where(days.is_new, self.new_response, 1))

    def forecast(self, days: PlannedDays, found: Distribution) -> dict[str, Doubles]:
        """Each forecast of impressions, from the days' distribution."""
        bands = _bands(days)
        # A report's spreads are mostly of rare jumps, and a mean that followed them would be far above most days.
        mean = found.mean(follows_spread=days.plans is not None)
        counts = found.counts(THRESHOLD, self.widths[bands], mean * np.where(days.is_new, *self.scales[::-1]))
        return counts | {"high": counts["high"] * np.where(days.traits.get("unseen", False), UNSEEN_PEAK, 1)}

    @classmethod
    def fit(cls, trials: Trials, allowed: list[str], is_weighed: bool, credit: float) -> "VolumeEnsemble":
        """Only `allowed` members get a weight, and unless `is_weighed` it is the prior one.

        The trials' trees had fewer examples than the final ones, and were weeks old, so the trials underrate them.
        They get the share `credit` of the others' weight.
        """
        members = list(trials.days.members)
        shown = trials.where(trials.actual > 0)
        bands = _bands(shown.days)
        median_weights = np.zeros((len(_BANDS), len(members)))
        is_allowed = np.isin(members, allowed)
        for band in _BANDS:
            prior = _prior_weights(members, allowed, band, is_weighed)
            own = shown.where((bands == band) & is_weighed)
            logs = np.log(own.days.matrix), np.log(own.actual) - own.shift
            median_weights[band] = least_error(*logs, own.weights(), prior, is_allowed=is_allowed, steady=_STEADY)
        if "trees" in members and is_weighed:
            median_weights += credit * (np.isin(members, "trees") - median_weights)

        misses = np.log(shown.actual) - shown.shift - (np.log(shown.days.matrix) * median_weights[bands]).sum(axis=1)
        spread = _spread(spread_terms(shown.days), misses, shown.weights())
        zero = _zero(trials.where(np.abs(trials.shift) < _SAME_SETTINGS))
        plain = cls(members, median_weights, zero, spread, np.ones(len(_BANDS)))
        return replace(plain, new_response=plain._new_response(trials.where(trials.days.is_new)))._calibrated(trials)

    def _new_response(self, new: Trials) -> float:
        """Ads that bid more differ in other ways too, so across ads the bid may say less than within one."""
        if not new.shift.any():
            return 1.0
        found = self.distribution(new.days, new.shift)

        def error(scale: float) -> float:
            return smape(replace(found, shift=found.shift * scale).point(THRESHOLD), new.actual)

        evidence = new.weights().sum()
        return float(min(_RESPONSE_SCALES, key=error) ** (evidence / (evidence + _RESPONSE_PRIOR)))

    def _calibrated(self, trials: Trials) -> "VolumeEnsemble":
        expected = self.forecast(trials.days, self.distribution(trials.days, trials.shift))["expected"]
        bounds = _SCALES_IN_REPORTS if trials.days.plans is None else _SCALES_IN_LOGS
        old, new = (
            _scale(trials.where(kind), expected[kind], bounds) for kind in (~trials.days.is_new, trials.days.is_new)
        )
        sizeable = trials.where(expected >= SIZEABLE)
        found = self.distribution(sizeable.days, sizeable.shift)
        return replace(self, scales=(old, new), widths=_widths(sizeable, found.interval))


@saved("exposure.amount_ensemble")
@dataclass(frozen=True)
class AmountEnsemble:
    """Of clicks, spend, conversions or revenue. Its days have been through `given_volume`."""

    weights: Doubles  # (bands, RULES)
    spread: Doubles  # the log of the coefficient of variation is linear in `amount_terms`
    widths: Doubles

    def forecast(self, days: PlannedDays, shift: Doubles) -> tuple[Doubles, Doubles, Doubles]:
        """The mean, and the bounds of its interval."""
        if_shown = self._if_shown(days, shift)
        low, high = self._interval(days, if_shown)(self.widths[_bands(days)])
        mean = if_shown * (1 - days.traits["zero"])
        return mean, np.minimum(low, mean), np.maximum(high, mean) * np.where(days.traits["unseen"], UNSEEN_PEAK, 1)

    def _if_shown(self, days: PlannedDays, shift: Doubles) -> Doubles:
        return (days.matrix * self.weights[_bands(days)]).sum(axis=1) * np.exp(shift)

    def _interval(self, days: PlannedDays, mean: Doubles) -> Callable[[Array | float], tuple[Doubles, Doubles]]:
        spread = np.exp(amount_terms(days).values @ self.spread).clip(*_SPREAD_RANGE)
        return lambda width: amount_interval(mean, spread * width, days.traits["zero"])

    @classmethod
    def fit(cls, trials: Trials, was_shown: Array) -> "AmountEnsemble":
        is_known = np.isfinite(trials.actual + trials.days.log_rule)
        shown = trials.where(is_known & was_shown)
        bands = _bands(shown.days)
        members = list(RULES)
        weights = [_mean_weights(shown.where(bands == band), _prior_weights(members, members, band)) for band in _BANDS]
        plain = cls(np.array(weights), np.empty(0), np.ones(len(_BANDS)))
        misses = shown.actual / plain._if_shown(shown.days, shown.shift) - 1
        plain = replace(plain, spread=_spread(amount_terms(shown.days), misses, shown.weights()))
        events = np.exp(trials.days.log_rule) / trials.days.traits["event size"]
        sizeable = trials.where(is_known & (events >= _SIZEABLE_EVENTS))
        interval = plain._interval(sizeable.days, plain._if_shown(sizeable.days, sizeable.shift))
        return replace(plain, widths=_widths(sizeable, interval))


def given_volume(days: PlannedDays, volume: Distribution) -> PlannedDays:
    """The days of another measure, with what the forecast of impressions says of them."""
    return days.with_traits({"zero": volume.base_zero, "volume spread": np.log(volume.base_spread)})


def least_error(
    members: Doubles,
    actual: Doubles,
    weights: Doubles,
    prior: Doubles,
    smoothing: float = _SMOOTHING,
    is_allowed: Array | None = None,
    steady: float = 0.0,
) -> Doubles:
    """Ensemble weights of zero or more that add up to one, with the least absolute error, drawn toward a prior.

    Errors smaller than `steady` show that no event moved the ads together, so the prior then counts for less.
    """
    from scipy.optimize import minimize

    if not len(actual):
        return prior
    unit = np.average(np.abs(members @ prior - actual), weights=weights) + 1e-9
    errors = (members - actual[:, None]) / unit
    strength = _WEIGHTS_PRIOR * unit / max(unit, steady)
    total = weights.sum() + strength

    def loss(shares: Doubles) -> tuple[float, Doubles]:
        error = errors @ shares
        size = np.sqrt(error**2 + smoothing**2)
        stray = shares - prior
        gradient = (weights * error / size) @ errors + 2 * strength * stray
        return (weights @ size + strength * stray @ stray) / total, gradient / total

    bounds = [(0, int(is_allowed is None or is_allowed[place])) for place in range(len(prior))]
    to_one = {"type": "eq", "fun": lambda shares: shares.sum() - 1, "jac": np.ones_like}
    found = minimize(loss, prior, jac=True, method="SLSQP", bounds=bounds, constraints=to_one)
    return found.x if np.isclose(found.x.sum(), 1) else prior


def _bands(days: PlannedDays) -> Indices:
    return np.where(days.is_new, _NEW, np.searchsorted(HORIZONS, days.horizon, side="right") - 1)


def _prior_weights(members: list[str], allowed: list[str], band: int, is_weighed: bool = True) -> Doubles:
    """Unless they are to be weighed they are the winner's, who forecast new ads by trees alone."""
    if band == _NEW and "trees" in members and not is_weighed:
        return np.isin(members, "trees").astype(np.float64)
    if REPLAY in members:
        weights = _PRIOR_WEIGHTS | {REPLAY: 1 - sum(_PRIOR_WEIGHTS.values())}
    else:
        rules = prior_weights(HORIZONS[[min(band, _NEW - 1)]])[0] * (1 - _TREES_IN_REPORTS)
        weights = dict(zip(RULES, rules, strict=True)) | {"trees": _TREES_IN_REPORTS}
    prior = np.array([weights.get(name, 0) * (name in allowed) for name in members])
    return prior / prior.sum()


def _mean_weights(shown: Trials, prior: Doubles) -> Doubles:
    """Errors count by the root of an ad's size, or one large ad's few jumps would decide everything."""
    members = shown.days.matrix
    event = shown.days.traits["event size"]
    root = np.sqrt((members.mean(axis=1) + event) * event)
    actual, weights = shown.actual / np.exp(shown.shift) / root, shown.weights()
    steady = _STEADY * np.average(actual, weights=weights) if len(actual) else 0.0
    return least_error(members / root[:, None], actual, weights, prior, _SMOOTHING_OF_AMOUNTS, steady=steady)


def _zero(trials: Trials) -> Doubles:
    """A logistic regression for a day with no impression."""
    weights = trials.weights()
    is_zero = trials.actual == 0

    def loss(odds: Doubles) -> tuple[float, Doubles]:
        return weights @ (np.logaddexp(0, odds) - is_zero * odds), weights * (sigmoid(odds) - is_zero)

    return _regression(zero_terms(trials.days), loss, _ZERO_PRIOR if trials.days.plans is None else _ZERO_PRIOR_IN_LOGS)


def _spread(terms: Regressors, misses: Doubles, weights: Doubles) -> Doubles:
    """A gamma regression for the size of a miss."""
    sizes = ERROR_TO_SPREAD * np.minimum(np.abs(misses), _LARGEST_MISS)

    def loss(logs: Doubles) -> tuple[float, Doubles]:
        relative = np.maximum(sizes, _SPREAD_RANGE[0] / 10) * np.exp(-logs.clip(-20))
        return weights @ (logs + relative), weights * (1 - relative)

    return _regression(terms, loss, _SPREAD_PRIOR)


def _regression(terms: Regressors, loss: Loss, strength: float) -> Doubles:
    """The weights of `terms` with the least loss, under a normal prior."""
    from scipy.optimize import minimize

    def penalised(weights: Doubles) -> tuple[float, Doubles]:
        value, gradient = loss(terms.values @ weights)
        stray = weights - terms.priors
        return value + float(strength * stray @ stray) / 2, gradient @ terms.values + strength * stray

    return minimize(penalised, terms.priors, jac=True, method="L-BFGS-B", options={"ftol": 1e-6}).x


def _widths(trials: Trials, interval: Callable[[float], tuple[Doubles, Doubles]]) -> Doubles:
    """For each band, the width at which intervals cover as they should. One with few trials is like the one before."""
    is_held = np.array([(low <= trials.actual) & (trials.actual <= high) for low, high in map(interval, _WIDTHS)])
    bands = _bands(trials.days)
    widths = [1.0]
    for band in _BANDS:
        weights = trials.where(bands == band).weights()
        covered = is_held[:, bands == band] @ weights / max(weights.sum(), _LEAST_CHANCE)
        best = np.interp(_HELD_IN_TRIALS, np.maximum.accumulate(covered), _WIDTHS)
        trust = weights.sum() / (weights.sum() + _WIDTH_PRIOR)
        widths.append(best**trust * widths[1 if band == _NEW else -1] ** (1 - trust))
    return np.array(widths[1:])


def _scale(trials: Trials, expected: Doubles, bounds: tuple[float, float]) -> float:
    """Actual over expected impressions. In a report, where one ad's jump could decide it, large ads count for less."""
    evidence = trials.weights()
    weights = evidence / np.sqrt(expected + SIZEABLE) if trials.days.plans is None else evidence
    ratio = np.clip((trials.actual @ weights + 1) / (expected @ weights + 1), *bounds)
    return float(ratio ** (evidence.sum() / (evidence.sum() + _SCALE_PRIOR)))
