"""Fitting a calibration's slope and shift to scores and labels.

Both are usually nearly right already, so few rows should move them little. But now and then one is far off: the click
rate has stepped, or training was cut short. It is then fitted under a narrow prior and under a wide one, and the rows
decide between the two.
"""

import itertools
import math
from dataclasses import dataclass, replace

import numpy as np

from adcast.core.arrays import Array, Doubles
from adcast.core.rows import Scored
from adcast.metrics.scores import losses, mean
from adcast.scoring.calibration import Calibration
from adcast.training.thin_logs import beats_chance

# How far each may stray: the slope as a share of itself, and the shift in log-odds, or as a share of a typical amount.
Spreads = tuple[float, ...]
SLOPE: Spreads = (0.1,)
SLOPE_IF_CUT_SHORT: Spreads = (0.1, 10.0)  # a few trees give the right order, but scores far too close together
SHIFT: Spreads = (0.05, 2.0)
FIXED: Spreads = (1e-9,)
FREE: Spreads = (100.0,)

_LEAST_STRETCH = 0.05  # so that the ranking is never turned over
_LEAST_CURVATURE = 1e-12  # a model that has diverged gives only zeros and ones
_BINS = 4096  # rows with nearly equal scores are pooled, so that the fits cost the same for any number of rows
_MOST_STEPS, _MOST_HALVINGS = 50, 30
_CONVERGED = 1e-6  # nats


def fitted_line(
    start: Calibration, raw: Scored, slope: Spreads = SLOPE, shift: Spreads = SHIFT, noise: float = 0.0
) -> Calibration:
    """Platt scaling, or for amounts least squares, drawn toward `start`. Quantiles stay as they are.

    Weights should average one. For amounts, `noise` is the least standard deviation to assume of a label: a few skewed
    amounts often show far less than there is.
    """
    if start.objective == "quantile" or not raw.weights.any() or not np.isfinite(raw.scores).all():
        return start
    if raw.labels.min() == raw.labels.max():  # more likely labels that are missing than a rate of none or all
        slope, shift = slope[:1], shift[:1]
    problem = _Problem.of(start, raw, noise)
    fits = (problem.solved(np.array([a, b * problem.unit])) for a, b in itertools.product(slope, shift))
    _, change = max(fits, key=lambda fit: fit[0])
    if not np.isfinite(change).all():
        return start
    stretch = max(1 + change[0], _LEAST_STRETCH)
    new_shift = problem.pivot + stretch * (start.shift - problem.pivot) + change[1]
    return replace(start, slope=float(start.slope * stretch), shift=float(new_shift))


def with_fitted_slope(start: Calibration, raw: Scored, noise: float) -> Calibration:
    """`start` with the slope that `fitted_line` finds, and with the mean score of these rows as it was.

    A model of the base rate has no slope, and gets one once the rows show that its members have learned something.
    """
    sloped = start
    if not start.slope and beats_chance(raw):
        sloped = replace(start, slope=noise, shift=start.shift - noise * mean(raw.scores, raw.weights))
    sloped = fitted_line(sloped, raw, noise=noise)
    return fitted_line(sloped, replace(raw, labels=start(raw.scores)), FIXED, FREE)


def curvatures(calibration: Calibration, scores: Doubles) -> Doubles:
    """How fast each calibrated score moves with the shift."""
    return scores * (1 - scores) if calibration.objective == "binary" else np.ones(len(scores))


@dataclass(frozen=True)
class _Problem:
    """line + change[0] x (line - pivot) + change[1]. About the pivot, the two changes hardly affect each other."""

    link: Calibration
    line: Doubles
    pivot: float
    labels: Array
    weights: Doubles  # for amounts, over the variance of a label, so that losses are in nats
    unit: float  # of a shift

    @classmethod
    def of(cls, start: Calibration, raw: Scored, noise: float) -> "_Problem":
        all_lines = start.slope * raw.scores.astype(np.float64) + start.shift
        line, labels, weights = _pooled(all_lines, raw.labels, raw.weights)
        link = Calibration(start.objective, bounds=start.bounds)
        pivot = mean(line, weights * np.maximum(curvatures(link, link(line)), _LEAST_CURVATURE))
        if start.objective == "binary":
            return cls(link, line, pivot, labels, weights, 1.0)
        deviation = max(math.sqrt(mean((raw.labels - all_lines) ** 2, raw.weights)), noise) or 1.0
        typical_amount = max(mean(np.abs(raw.labels), raw.weights), abs(pivot))
        return cls(link, line, pivot, labels, weights / deviation**2, min(deviation, typical_amount) or deviation)

    def solved(self, spreads: Doubles) -> tuple[float, Doubles]:
        """The log of the evidence for this prior, by Laplace's method, and the best change under it, by Newton's."""
        inputs = np.column_stack((self.line - self.pivot, np.ones(len(self.line)))) * spreads

        def cost(change: Doubles) -> float:
            return float(self.weights @ self._losses(self.line + inputs @ change) + change @ change / 2)

        change = np.zeros(2)  # in units of the spreads
        least = cost(change)
        for _ in range(_MOST_STEPS):
            line = self.line + inputs @ change
            scores = self.link(line)
            moves = curvatures(self.link, scores) * (self.link.line(line) == line)  # a score at a bound stays there
            gradient = inputs.T @ (self.weights * (scores - self.labels)) + change
            hessian = (inputs.T * (self.weights * moves)) @ inputs + np.eye(2)
            step = np.linalg.solve(hessian, gradient)
            if not step @ gradient > _CONVERGED:
                break
            shorter = (change - step / 2**halvings for halvings in range(_MOST_HALVINGS))
            change = next((tried for tried in shorter if cost(tried) < least), change)
            least = cost(change)
        return -least - np.linalg.slogdet(hessian)[1] / 2, change * spreads

    def _losses(self, line: Doubles) -> Array:
        """Their slope is score - label, bounds or none. So at the best shift, the mean score is the mean label."""
        each = losses(self.link.objective, line, self.labels)
        return each if self.link.objective == "binary" else (each - (line - self.link(line)) ** 2) / 2


def _pooled(line: Doubles, labels: Array, weights: Array) -> tuple[Array, Array, Array]:
    """The mean line, the mean label and the weight of each bin of the line that holds any."""
    bins = ((line - line.min()) * (_BINS / (np.ptp(line) or 1))).astype(np.int64)
    totals = np.bincount(bins, weights)
    used = totals > 0
    mean_line, mean_label = (np.bincount(bins, weights * part)[used] / totals[used] for part in (line, labels))
    return mean_line, mean_label, totals[used]
