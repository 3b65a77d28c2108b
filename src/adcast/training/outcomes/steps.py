"""The steps of training, for several labels. Each label takes those that one label takes, on shared features."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

from adcast.core.io.progress import progress
from adcast.data.dataset import Dataset
from adcast.models.joint import Output
from adcast.scoring.model import TrainedModel
from adcast.scoring.plan import Plan
from adcast.scoring.scorer import Scorer
from adcast.training.assembling import model_of, outcome_of
from adcast.training.blending import Blend, weigh
from adcast.training.calibration.step import calibrate
from adcast.training.fitting import cross_fit
from adcast.training.folds import Folds, prepare
from adcast.training.options.settings import Settings
from adcast.training.outcomes.folds import folds_for_label, with_rows_made_once
from adcast.training.outcomes.funnel import in_funnel_order
from adcast.training.outcomes.joint import AllLabels, learn_jointly, networks_of, sharing_networks
from adcast.training.refitting import features_read, refit
from adcast.training.splitting import Holdout


@dataclass(frozen=True)
class _Fitted:
    """One label's members, before they are calibrated."""

    folds: Folds
    blend: Blend
    scorer: Scorer


def fit_plans(
    dataset: Dataset, holdout: Holdout, plans: Sequence[Plan], settings: Settings, deadline: float
) -> TrainedModel:
    """There is a plan for each label, and all have the same features."""
    shared = with_rows_made_once(prepare(dataset, holdout, plans[0], settings))
    labels = sharing_networks([folds_for_label(shared, place, plan) for place, plan in enumerate(plans)], shared)
    each = settings.but(max_latency=settings.max_latency and settings.max_latency / len(plans))
    fitted: list[_Fitted] = []
    with progress("learning", len(plans), "labels") as advance:
        for folds, plan in zip(labels, plans, strict=True):
            now = time.monotonic()
            fitted.append(_fit_label(folds, plan, each, now + (deadline - now) / (len(plans) - len(fitted))))
            advance(1)
    if not holdout.outside and holdout.count == 1 and settings.refit is not False and time.monotonic() < deadline:
        _learn_held_out_rows(fitted, shared, settings.seed)

    features = features_read(shared.features, [trial.candidate for one in fitted for trial, _ in one.blend.chosen])
    outcomes = []
    for place, (one, plan) in enumerate(zip(fitted, plans, strict=True)):
        scorer = replace(one.scorer, features=features)
        plan = replace(plan, choices=[*plan.choices, *_blanks_in_words(dataset, place)])
        outcomes.append(
            outcome_of(scorer, calibrate(scorer, one.blend, one.folds), one.blend, one.folds, plan, settings)
        )
    return model_of(in_funnel_order(outcomes, shared.dataset, shared.whole.train), dataset, fitted[0].blend, settings)


def _fit_label(folds: Folds, plan: Plan, settings: Settings, deadline: float) -> _Fitted:
    encoding = folds.unencoded()  # a copy, so that its encoded rows are freed before the next label's are made
    blend = weigh(cross_fit(plan.candidates, encoding, settings, deadline), encoding, settings)
    return _Fitted(folds, blend, refit(blend, encoding, settings, deadline))


def _learn_held_out_rows(fitted: Sequence[_Fitted], shared: Folds, seed: int) -> None:
    """For joint networks that were not fitted again. They had to wait until every label had weighed them."""
    fits = (trial.fits[0] for one in fitted if one.folds.holdout.count for trial in one.blend.trials)
    validated = {id(fit.model.network) for fit in fits if isinstance(fit.model, Output)}
    networks = networks_of([one.scorer for one in fitted])
    behind = [(member, view) for member, view in networks if id(member.model) in validated]
    unlearned = shared.whole.train.where(lambda rows: ~shared.holdout.trains(0, rows))
    learn_jointly(behind, unlearned, AllLabels.of([one.folds for one in fitted]), seed)


def _blanks_in_words(dataset: Dataset, place: int) -> list[str]:
    known = int(dataset.known(place).sum())
    if known == len(dataset):
        return []
    return [f"learned from the {known:,} rows that have this label, so its score is for a row that has it"]
