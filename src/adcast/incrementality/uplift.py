"""The uplift model: meta-learners weighed on held-out folds, and shrunk toward the average effect.

    uplift(x) = average effect + slope x sum_j weight_j x (learner_j(x) - its mean)

It is an ordinary `TrainedModel`, with an outcome for each treatment.
"""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from adcast.core.arrays import Doubles
from adcast.core.schema import Target
from adcast.core.stream import sample_of
from adcast.features.base import Features
from adcast.incrementality.adjustment import Adjusted
from adcast.incrementality.cross_fitting import CrossFitter
from adcast.incrementality.meta_learners import MetaLearner, MetaLearning, Residuals
from adcast.metrics.effects import Interval
from adcast.metrics.ensemble_weights import ensemble_weights
from adcast.metrics.scores import sigmoid
from adcast.metrics.uplift import uplift_area
from adcast.scoring.calibration import Calibration
from adcast.scoring.model import TrainedModel
from adcast.scoring.outcomes import Outcome, Record
from adcast.scoring.presentation import NegativeSampling, Standardisation
from adcast.scoring.reference import Reference
from adcast.scoring.scorer import Member, Scorer

# Users differ if the held-out scores foretell their effects by this many standard errors. It is far above the usual
# 1.64, since two users who are alike by chance each raise the other's score, and luck has several learners to try.
_EVIDENCE_NEEDED = 2.8
_EVEN_ODDS, _DOUBT = 2.0, 4.0  # the evidence at which the slope is halved, and how gradually that sets in
_SLOPES = (0.01, 2.5)  # the least keeps the order of users, for whoever must choose some anyway
_SPREAD = 0.5  # how far the learners' weights are expected to stray from equal
_USERS_TO_CENTRE = 50_000


@dataclass(frozen=True)
class TreatmentUplift:
    treatment: str
    effect: float  # the average
    differs: bool  # whether users were found to
    held_out: Doubles  # each user's uplift, by learners and weights that never saw them
    scores: Doubles  # each user's doubly robust score, which judges it
    area: Interval  # between the uplift curve and chance, for each user
    learners: list[dict[str, Any]]  # the name, weight and area of each


def learn_uplift(
    fitter: CrossFitter, adjusted: Adjusted, treatments: list[str]
) -> tuple[TrainedModel, list[TreatmentUplift]]:
    learning, users = MetaLearning(fitter, adjusted), fitter.users
    features = next(iter(adjusted.baselines.values())).scorer.features
    sample = sample_of(users.rows, len(users), _USERS_TO_CENTRE)
    found, outcomes = [], []
    for place, treatment in enumerate(treatments, 1):
        learners = list(learning.learners(place))
        raw = np.column_stack([fitter.centred(learner.held_out) for learner in learners])
        blend = _Blend.of(raw, learning.residuals(place), fitter.holdout.folds)
        effect, scores = adjusted.difference(place).effect, adjusted.scores(place)
        accounts = [
            {"name": learner.name, "weight": float(weight), "area": uplift_area(own, scores).estimate}
            for learner, weight, own in zip(learners, blend.weights, raw.T, strict=True)
        ]
        differs = blend.evidence > _EVIDENCE_NEEDED + math.log(len(treatments)) / _EVIDENCE_NEEDED
        area = uplift_area(blend.held_out, scores)
        found.append(
            TreatmentUplift(treatment, effect, differs, effect + blend.slope * blend.held_out, scores, area, accounts)
        )

        scorer = _scorer(features, learners, blend)
        bounds = (-1.0, 1.0) if adjusted.outcome.is_binary else None
        calibration = replace(scorer.calibration, shift=effect - float(scorer(sample).mean()), bounds=bounds)
        validation = {"rows": len(users), "mean_label": effect, "uplift_area": area.estimate, "users_differ": differs}
        record = Record("uplift", len(users), 0.0, fitter.holdout.description, validation, accounts)
        scorer = replace(scorer, calibration=calibration)
        outcomes.append(Outcome(scorer, record, fitter.plan, Standardisation(), NegativeSampling()))

    targets = tuple(Target(treatment, "regression", uplift_in=adjusted.outcome.name) for treatment in treatments)
    reference = Reference.of(users, outcomes[0].scorer(sample), fitter.settings.seed)
    return TrainedModel(replace(users.schema, targets=targets), None, users.sides, outcomes, reference), found


@dataclass(frozen=True)
class _Blend:
    weights: Doubles
    slope: float
    evidence: float  # in standard errors
    held_out: Doubles  # each fold's scores, blended with weights from the other folds

    @classmethod
    def of(cls, raw: Doubles, residuals: Residuals, folds: np.ndarray) -> "_Blend":
        """From (users, learners) held-out scores, each with a mean of zero."""
        counts = residuals.weights > 0
        weights = residuals.weights / residuals.weights[counts].mean()
        labels = residuals.labels - np.average(residuals.labels, weights=weights)
        noise = math.sqrt(np.average(labels**2, weights=weights)) or 1.0
        is_varied = raw.std(axis=0) > 1e-6 * noise  # trees that found no split would only water the others down

        def weights_on(users: np.ndarray) -> Doubles:
            shares = np.zeros(raw.shape[1])
            if is_varied.any():
                own = raw[users][:, is_varied] / noise
                target = Target(objective="regression")  # whose loss is twice the negative log-likelihood
                shares[is_varied] = ensemble_weights(own, labels[users] / noise, weights[users] / 2, target, _SPREAD)
            return shares

        held_out = np.zeros(len(raw))
        for fold in np.unique(folds):
            held_out[folds == fold] = raw[folds == fold] @ weights_on(counts & (folds != fold))
        products = weights * held_out * labels
        evidence = float(products.sum() / (np.linalg.norm(products) or 1))

        shares = weights_on(counts)
        blended = raw @ shares
        slope = (weights * blended) @ labels / ((weights * blended) @ blended or 1)
        belief = sigmoid(np.array((evidence * abs(evidence) - _EVEN_ODDS**2) / _DOUBT))
        return cls(shares, float(np.clip(slope * belief, *_SLOPES)), evidence, held_out)


def _scorer(features: Features, learners: list[MetaLearner], blend: _Blend) -> Scorer:
    """A scorer needs a member, so where no learner found anything, the first stays with a weight of zero."""
    chosen = [(learner, weight) for learner, weight in zip(learners, blend.weights.tolist(), strict=True) if weight]
    parts = [(one.name, part, weight) for one, weight in chosen or [(learners[0], 0.0)] for part in one.summands]
    members = [Member(name, part.model, view, weight * part.factor) for view, (name, part, weight) in enumerate(parts)]
    return Scorer(features, [part.view for _, part, _ in parts], members, Calibration("regression", blend.slope))
