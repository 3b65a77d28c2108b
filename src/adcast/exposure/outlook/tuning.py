"""Setting a blend on forecasts that were made from earlier mornings. Few of them leave it near its usual values."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from adcast.core.arrays import Array, Doubles, Indices
from adcast.exposure.forecasting.distribution import COVERAGE, Distribution
from adcast.exposure.learning.calibrating import SIZEABLE
from adcast.exposure.outlook.outlook import HORIZONS, Blend, horizon_of
from adcast.exposure.outlook.rules import RULES, Described, usual_weights
from adcast.exposure.outlook.terms import Terms, spread_terms, zero_terms
from adcast.metrics.scores import sigmoid

Loss = Callable[[Doubles], tuple[float, Doubles]]  # from predictions, their loss and its gradient

_HALF_LIFE = 120  # days after which a forecast's error counts half
_USUAL_TREES = 0.3  # the trees' weight while the history has had no say
# How many independent weeks of an ad the usual values count as.
_WEIGHTS_PRIOR = 20
_ZERO_PRIOR = 0.3
_SPREAD_PRIOR = 10
_WIDTH_PRIOR = 5
_SCALE_PRIOR = 200
_SMOOTHING = 0.1  # of the mean error; smaller errors are squared, so that the loss has a gradient
_LARGEST_MISS = 2  # in logs; one wild day counts for no more
_ERROR_TO_SPREAD = 1.3  # from a logistic variable's mean absolute value to its standard deviation
_HELD_IN_TRIALS = COVERAGE + 0.02  # since these trials also chose the blend, and later days hold surprises
_WIDTHS = np.geomspace(0.3, 3, 25)
_MEAN_SCALE_RANGE = (0.9, 1.05)  # a few seasonal peaks in the history must not inflate every ordinary day


@dataclass
class Trials:
    """Past days, each as it looked from an earlier morning, and what came of it."""

    ads: Indices
    origins: Indices
    described: Described
    members: Doubles
    shift: Doubles
    actual: Doubles

    @property
    def days(self) -> Indices:
        return self.origins + self.described.ahead

    def where(self, wanted: Array) -> "Trials":
        described = self.described.where(wanted)
        members, shift, actual = self.members[wanted], self.shift[wanted], self.actual[wanted]
        return Trials(self.ads[wanted], self.origins[wanted], described, members, shift, actual)

    def evidence(self) -> Doubles:
        """Weights that favour recent days, and under which all trials of one ad's week add up to one at most."""
        if not len(self.ads):
            return np.zeros(0)
        last = self.days.max()
        _, week, size = np.unique(self.ads * (last + 1) + self.days // 7, return_inverse=True, return_counts=True)
        return 0.5 ** ((last - self.days) / _HALF_LIFE) / size[week]


def tune(trials: Trials) -> Blend:
    """Weigh the members and calibrate the intervals, for each horizon."""
    shown = trials.where(trials.actual > 0)
    horizons = horizon_of(shown.described.ahead)
    weighed = [_weights(shown.where(horizons == place), first) for place, first in enumerate(HORIZONS)]
    median_weights, mean_weights = np.array(weighed).transpose(1, 0, 2)
    misses = np.log(shown.actual) - shown.shift - (np.log(shown.members) * median_weights[horizons]).sum(axis=1)
    blend = Blend(median_weights, mean_weights, _zero(trials), _spread(shown, misses), np.ones(len(HORIZONS)))
    expected = blend.counts(trials.described, trials.members, trials.shift)["expected"]
    sizeable = trials.where(expected >= SIZEABLE)
    return replace(blend, widths=_widths(blend, sizeable), mean_scale=_mean_scale(trials, expected))


def _weights(shown: Trials, ahead: int) -> tuple[Doubles, Doubles]:
    """The members' weights for the median, where all ads count alike, and for the mean, where large ones count more."""
    usual = usual_weights(np.array([ahead]))[0]
    if shown.members.shape[1] > len(RULES):
        usual = np.append(usual * (1 - _USUAL_TREES), _USUAL_TREES)
    if not len(shown.actual):
        return usual, usual
    actual = shown.actual / np.exp(shown.shift)
    evidence = shown.evidence()
    # Errors count by the root of an ad's size, or one large ad's few jumps would decide everything.
    root = np.sqrt(shown.members.mean(axis=1))
    for_median = _least_error(np.log(shown.members), np.log(actual), evidence, usual)
    for_mean = _least_error(shown.members / root[:, None], actual / root, evidence, usual)
    return for_median, for_mean


def _least_error(members: Doubles, actual: Doubles, evidence: Doubles, usual: Doubles) -> Doubles:
    """Weights of zero or more that add up to one, with the least absolute error."""
    from scipy.optimize import minimize

    unit = np.average(np.abs(members @ usual - actual), weights=evidence) + 1e-9
    errors = (members - actual[:, None]) / unit
    total = evidence.sum() + _WEIGHTS_PRIOR

    def loss(weights: Doubles) -> tuple[float, Doubles]:
        error = errors @ weights
        size = np.sqrt(error**2 + _SMOOTHING**2)
        stray = weights - usual
        gradient = (evidence * error / size) @ errors + 2 * _WEIGHTS_PRIOR * stray
        return (evidence @ size + _WEIGHTS_PRIOR * stray @ stray) / total, gradient / total

    to_one = {"type": "eq", "fun": lambda weights: weights.sum() - 1, "jac": np.ones_like}
    return minimize(loss, usual, jac=True, method="SLSQP", bounds=[(0, 1)] * len(usual), constraints=to_one).x


def _zero(trials: Trials) -> Doubles:
    """A logistic regression for a day with no impression."""
    evidence = trials.evidence()
    is_zero = trials.actual == 0

    def loss(odds: Doubles) -> tuple[float, Doubles]:
        return evidence @ (np.logaddexp(0, odds) - is_zero * odds), evidence * (sigmoid(odds) - is_zero)

    return _regression(zero_terms(trials.described), loss, _ZERO_PRIOR)


def _spread(shown: Trials, misses: Doubles) -> Doubles:
    """A gamma regression for the size of a miss."""
    evidence = shown.evidence()
    sizes = _ERROR_TO_SPREAD * np.minimum(np.abs(misses), _LARGEST_MISS)

    def loss(logs: Doubles) -> tuple[float, Doubles]:
        relative = sizes * np.exp(-logs.clip(-20))
        return evidence @ (logs + relative), evidence * (1 - relative)

    return _regression(spread_terms(shown.described), loss, _SPREAD_PRIOR)


def _regression(terms: Terms, loss: Loss, prior: float) -> Doubles:
    """The weights of `terms` with the least loss, under a normal prior around the usual ones."""
    from scipy.optimize import minimize

    def penalised(weights: Doubles) -> tuple[float, Doubles]:
        value, gradient = loss(terms.values @ weights)
        stray = weights - terms.usual
        return value + float(prior * stray @ stray) / 2, gradient @ terms.values + prior * stray

    return minimize(penalised, terms.usual, jac=True, method="L-BFGS-B", options={"ftol": 1e-6}).x


def _widths(blend: Blend, trials: Trials) -> Doubles:
    """A horizon with few trials has about the width of the one before it."""
    widths = [1.0]
    for place in range(len(HORIZONS)):
        own = trials.where(horizon_of(trials.described.ahead) == place)
        evidence = own.evidence()
        found = blend.distribution(own.described, own.members, own.shift)
        best = _covering_width(found, own.actual, evidence) if len(evidence) else widths[-1]
        trust = evidence.sum() / (evidence.sum() + _WIDTH_PRIOR)
        widths.append(best**trust * widths[-1] ** (1 - trust))
    return np.array(widths[1:])


def _covering_width(found: Distribution, actual: Doubles, evidence: Doubles) -> float:
    intervals = (found.interval(width) for width in _WIDTHS)
    covered = [np.average((low <= actual) & (actual <= high), weights=evidence) for low, high in intervals]
    return float(np.interp(_HELD_IN_TRIALS, np.maximum.accumulate(covered), _WIDTHS))


def _mean_scale(trials: Trials, expected: Doubles) -> float:
    """Actual over expected impressions, in which large ads count for less than their size."""
    evidence = trials.evidence()
    weights = evidence / np.sqrt(expected + SIZEABLE)
    ratio = np.clip((trials.actual @ weights + 1) / (expected @ weights + 1), *_MEAN_SCALE_RANGE)
    return float(ratio ** (evidence.sum() / (evidence.sum() + _SCALE_PRIOR)))
