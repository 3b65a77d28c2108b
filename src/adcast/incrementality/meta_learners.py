"""Meta-learners, which make a model of each user's effect out of ordinary models. None is the best on every test.

With y the outcome, w whether a user was treated, p the share that was, and m(x) what their traits foretell of y:

    S   one model of y, in which the arm shifts the log-odds or scales the amount: those who buy more gain more
    T   a model of y for each arm, and their difference
    R   a model of (y - m(x)) / (w - p), with each user weighed by (w - p)^2
    DR  a model of the doubly robust score

Source: Künzel et al., 2019, "Metalearners for Estimating Heterogeneous Treatment Effects Using Machine Learning".
Nie and Wager, 2021, "Quasi-Oracle Estimation of Heterogeneous Treatment Effects".
Kennedy, 2023, "Towards Optimal Doubly Robust Estimation of Heterogeneous Causal Effects".
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from adcast.core.arrays import Doubles
from adcast.features.views.view import View
from adcast.incrementality.adjustment import Adjusted, can_learn, capped
from adcast.incrementality.cross_fitting import CrossFit, CrossFitter
from adcast.metrics.scores import logit
from adcast.models.base import Model
from adcast.models.uplift.contrast import Contrast


@dataclass(frozen=True)
class Summand:
    model: Model
    view: View
    factor: float  # on its raw score


@dataclass(frozen=True)
class MetaLearner:
    """The sum of its summands is each user's effect, but for a constant."""

    name: str
    summands: list[Summand]
    held_out: Doubles  # that sum for each user, from the other folds


@dataclass(frozen=True)
class Residuals:
    """The R-learner's labels and weights. Its loss also judges the others, since it is the least noisy."""

    labels: Doubles
    weights: Doubles  # zero for the users of other treatments


@dataclass(frozen=True)
class MetaLearning:
    fitter: CrossFitter
    adjusted: Adjusted

    def residuals(self, treatment: int) -> Residuals:
        arms, left = self.adjusted.arms, self._labels - self.adjusted.expected
        pair = np.isin(arms, (0, treatment)) & ~np.isnan(left)
        treated = (arms == treatment) - np.mean(arms[pair] == treatment)
        return Residuals(np.where(pair, (left - left[pair].mean()) / treated, 0), pair * treated**2)

    def learners(self, treatment: int) -> Iterator[MetaLearner]:
        residuals = self.residuals(treatment)
        yield from self._s_learner(treatment)
        if (treated := self._of_arm(treatment)) and self._of_control:
            yield _sum("T-learner, linear", [_response(treated, [1.0]), _response(self._of_control, [-1.0])])
        for base in ("linear", "steps"):
            fit = self.fitter.fit(base, residuals.labels, residuals.weights)
            yield _sum(f"R-learner, {base}", [_response(fit, [1.0])])
        scores = replace(self.adjusted, outcome=replace(self.adjusted.outcome, values=self._labels)).scores(treatment)
        yield _sum("DR-learner, trees", [_response(self.fitter.fit("smooth", scores, residuals.weights > 0), [1.0])])

    @cached_property
    def _labels(self) -> Doubles:
        return capped(self.adjusted.outcome.values)

    @cached_property
    def _of_control(self) -> CrossFit | None:
        return self._of_arm(0)

    def _of_arm(self, arm: int) -> CrossFit | None:
        own = self.adjusted.arms == arm
        if not can_learn(self._labels[own]):
            return None
        return self.fitter.fit("linear", self._labels, own, self.adjusted.outcome.is_binary)

    def _s_learner(self, treatment: int) -> Iterator[MetaLearner]:
        """An amount that may be below zero has no scale, and a shift would give everyone the same."""
        difference, baselines = self.adjusted.difference(treatment), self.adjusted.baselines.values()
        usual, share = float(np.nanmean(self._labels)), 1 / len(baselines)
        if self.adjusted.outcome.is_binary:
            shifts = logit(np.array([difference.treated.mean, difference.control.mean]).clip(usual / 20)) - logit(usual)
            yield _sum("S-learner", [_response(fit, [share, -share], shifts) for fit in baselines])
        elif np.nanmean(self._labels < 0) < 0.05 and usual > 0:
            yield _sum("S-learner", [_response(fit, [share * difference.effect / usual]) for fit in baselines])


def _response(fit: CrossFit, signs: list[float], shifts: Doubles | float = 0.0) -> tuple[Summand, Doubles]:
    """A sum of a model's chances or amounts, as a summand and as held-out scores."""
    [member], [view], calibration = fit.scorer.members, fit.scorer.views, fit.scorer.calibration
    if calibration.objective != "binary":
        factor = sum(signs) * calibration.slope
        return Summand(member.model, view, factor), factor * fit.raw
    shifts = np.zeros(len(signs)) + shifts + calibration.shift
    contrast = Contrast(member.model.options, model=member.model, signs=np.array(signs), shifts=shifts)
    return Summand(contrast, view, 1.0), contrast.of_log_odds(fit.raw)


def _sum(name: str, parts: list[tuple[Summand, Doubles]]) -> MetaLearner:
    return MetaLearner(name, [summand for summand, _ in parts], np.sum([scores for _, scores in parts], axis=0))
