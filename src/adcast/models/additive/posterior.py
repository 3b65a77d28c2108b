"""Logistic regression under a ceiling, in which each group of columns learns how far its weights may stray from zero.

Only some customers are seeds. So the chance of being a seed is that of being a customer, times a ceiling.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, logit

from adcast.core.arrays import Doubles, Floats
from adcast.models.additive.design import Design

_ROUNDS = 3  # of fitting the weights and then choosing the spreads
_STEPS_IN_A_ROUND, _LAST_STEPS = 25, 60
_MULTIPLES = np.geomspace(1 / 16, 16, 25)  # of a group's usual spread, among which its own is chosen
_DOUBT = 0.7  # the standard deviation of the logarithm of that multiple, before any seed is seen
_USUAL_CEILING = 2.5  # in log-odds above the seeds' share of the rows,
_CEILING_DOUBT = 1.0  # and its standard deviation


@dataclass(frozen=True)
class Posterior:
    weights: Doubles
    bias: float
    ceiling: float  # in log-odds


def most_likely(design: Design, labels: Floats, row_weights: Floats, out_of_time: Callable[[], bool]) -> Posterior:
    """The most probable weights, under the spreads that explain the labels best."""
    share = np.clip(np.average(labels, weights=row_weights), 1e-6, 1 - 1e-6)
    problem = _Problem(design, labels.astype(np.float64), row_weights, logit(share) + _USUAL_CEILING)
    bias = logit(share / expit(problem.usual_ceiling))
    found = Posterior(np.zeros(len(design.spreads)), bias, problem.usual_ceiling)
    squares = design.squared()
    spreads = design.spreads
    for _ in range(_ROUNDS):
        if out_of_time():
            break
        found = problem.improved(found, spreads, squares.sums(problem.information(found)), _STEPS_IN_A_ROUND)
        spreads = _best_spreads(design, found.weights, spreads, squares.sums(problem.information(found)))
    return problem.improved(found, spreads, squares.sums(problem.information(found)), _LAST_STEPS)


@dataclass(frozen=True)
class _Problem:
    design: Design
    labels: Doubles
    row_weights: Floats
    usual_ceiling: float

    def information(self, at: Posterior) -> Doubles:
        """Fisher's, that each row holds about its sum."""
        customer = expit(self.design.times(at.weights) + at.bias)
        seed = expit(at.ceiling) * customer
        return self.row_weights * seed * (1 - customer) ** 2 / (1 - seed)

    def _loss(self, at: Posterior) -> tuple[float, Doubles, float]:
        """The log loss, and its slopes with respect to each row's sum and to the ceiling."""
        customer = expit(self.design.times(at.weights) + at.bias)
        ceiling = expit(at.ceiling)
        seed = np.clip(ceiling * customer, 1e-12, 1 - 1e-12)
        loss = -self.row_weights @ np.log(np.where(self.labels > 0, seed, 1 - seed))
        errors = self.row_weights * (seed - self.labels) / (1 - seed)
        return loss, errors * (1 - customer), errors.sum() * (1 - ceiling)

    def improved(self, start: Posterior, spreads: Doubles, information: Doubles, steps: int) -> Posterior:
        """By L-BFGS, with each value in units of about its own standard error, so that few steps are needed."""
        of_level = 1 + self.row_weights @ self.labels
        units = np.append(information + spreads**-2, [of_level, of_level]) ** -0.5

        def posterior(values: Doubles) -> Posterior:
            scaled = values * units
            return Posterior(scaled[:-2], float(scaled[-2]), float(scaled[-1]))

        def objective(values: Doubles) -> tuple[float, Doubles]:
            at = posterior(values)
            loss, slopes, ceiling_slope = self._loss(at)
            strays = at.weights / spreads
            ceiling_stray = (at.ceiling - self.usual_ceiling) / _CEILING_DOUBT
            of_weights = self.design.sums(slopes) + strays / spreads
            gradient = np.append(of_weights, [slopes.sum(), ceiling_slope + ceiling_stray / _CEILING_DOUBT])
            return loss + float(strays @ strays + ceiling_stray**2) / 2, gradient * units

        values = np.append(start.weights, [start.bias, start.ceiling]) / units
        limits = {"maxiter": steps, "ftol": 1e-6}
        return posterior(minimize(objective, values, jac=True, method="L-BFGS-B", options=limits).x)


def _best_spreads(design: Design, weights: Doubles, spreads: Doubles, information: Doubles) -> Doubles:
    """For each group, the multiple with the most evidence. Each weight is judged with all others held still."""
    pulls = weights * (information + spreads**-2)  # the likelihood's slope, were this weight zero
    evidence = []
    for multiple in _MULTIPLES:
        variances = (multiple * design.spreads) ** 2
        of_columns = pulls**2 * variances / (1 + information * variances) - np.log1p(information * variances)
        evidence.append(np.bincount(design.groups, of_columns) - (np.log(multiple) / _DOUBT) ** 2)
    return design.spreads * _MULTIPLES[np.argmax(evidence, axis=0)][design.groups]
