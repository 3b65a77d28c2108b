"""Regression adjustment: what each user's earlier traits foretell of an outcome, whatever their arm.

To take that off each outcome leaves the difference between the arms as it is on average, and makes it less noisy.
It is CUPED, with the scores of cross-fitted models as the covariates.

Source: Deng et al., 2013, "Improving the Sensitivity of Online Controlled Experiments by Utilizing Pre-Experiment
Data". Guo et al., 2021, "Machine Learning for Variance Reduction in Online Experiments".
"""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import nnls

from adcast.core.arrays import Doubles, Indices
from adcast.incrementality.cross_fitting import CrossFit, CrossFitter
from adcast.incrementality.experiment import Experiment
from adcast.incrementality.outcomes import OutcomeColumn
from adcast.metrics.effects import ArmSummary, Difference

_FEWEST_USERS, _FEWEST_EVENTS = 100, 20  # to learn anything from
_LARGEST_SHARE = 0.99  # of the amounts that are not zero. Models learn larger ones as if they were that large


@dataclass(frozen=True)
class Adjusted:
    outcome: OutcomeColumn
    arms: Indices  # of each user
    expected: Doubles  # how far above the usual one each user's outcome would be, by their traits
    baselines: dict[str, CrossFit]  # the models of it, by the name of their base

    def difference(self, treatment: int, plain: bool = False) -> Difference:
        """For the arm at this place."""
        values, known = self.outcome.values, ~np.isnan(self.outcome.values)
        arms = (known & (self.arms == arm) for arm in (treatment, 0))
        treated, control = (ArmSummary.of(values[own], 0.0 if plain else self.expected[own]) for own in arms)
        return Difference(treated, control, self.outcome.is_binary)

    def scores(self, treatment: int) -> Doubles:
        """For each user, a very noisy but unbiased reading of their own effect: the doubly robust (AIPW) score."""
        known = ~np.isnan(self.outcome.values)
        adjusted = np.nan_to_num(self.outcome.values - self.expected)
        scores = np.zeros(len(known))
        for arm, sign in ((treatment, 1), (0, -1)):
            own = known & (self.arms == arm)
            mean = adjusted[own].mean()
            scores += sign * (mean + own * (adjusted - mean) / own.mean())
        return scores


def can_learn(values: Doubles) -> bool:
    known = values[~np.isnan(values)]
    return len(known) >= _FEWEST_USERS and int(np.count_nonzero(known != np.median(known))) >= _FEWEST_EVENTS


def capped(values: Doubles) -> Doubles:
    """So that one huge order does not decide what a model learns. Effects are measured on the true amounts."""
    largest = np.nanquantile(np.abs(values[values != 0]), _LARGEST_SHARE, method="lower")
    return np.clip(values, -largest, largest)


def adjusted(experiment: Experiment, outcome: OutcomeColumn, fitter: CrossFitter | None, keep: bool) -> Adjusted:
    """With `keep`, the models are also fitted on all users, for the uplift model."""
    arms, everyone = experiment.arms.of_users, np.ones(len(outcome.values))
    if not can_learn(outcome.values):
        return Adjusted(outcome, arms, 0 * everyone, {})
    labels, baselines, covariates = capped(outcome.values), {}, []
    if fitter:
        baselines = {base: fitter.fit(base, labels, everyone, outcome.is_binary, keep) for base in ("linear", "trees")}
        covariates = [fitter.centred(fit.held_out) for fit in baselines.values()]
    for earlier in filter(can_learn, experiment.earlier.values()):
        covariates += [capped(earlier), np.sign(earlier)]
    return Adjusted(outcome, arms, _foretold(covariates, labels, arms) if covariates else 0 * everyone, baselines)


def _foretold(covariates: list[Doubles], labels: Doubles, arms: Indices) -> Doubles:
    """By least squares within the arms, with no weight below zero: more of each covariate should mean more."""
    known = ~np.isnan(labels)
    columns, own = np.column_stack([*covariates, labels]), arms[known]
    means = np.column_stack([np.bincount(own, column) / np.bincount(own) for column in columns[known].T])
    within = np.asarray(np.linalg.qr(columns[known] - means[own], mode="r"))  # small, with the same least squares
    is_varied = columns[:, :-1].std(axis=0) > 1e-6 * labels[known].std()  # a model that found nothing has only rounding
    expected = columns[:, :-1] @ nnls(within[:, :-1] * is_varied, within[:, -1])[0]
    return np.asarray(expected - expected[known].mean())
