"""The one training sequence. Every job trains through it, for one label or for several (multi-task learning).

Each step is a function of this package that returns a frozen value. Labels share their rows, folds and features, and
each has an ensemble and a calibration of its own. On a cluster the steps are the same, and the dataset's rows lie
elsewhere.
"""

import time
from collections.abc import Sequence

from adcast.core.errors import quoted
from adcast.core.io.progress import progress
from adcast.data.dataset import Dataset
from adcast.data.source import Data
from adcast.scoring.model import TrainedModel
from adcast.scoring.plan import Plan
from adcast.scoring.row_hashes import in_time_order
from adcast.training.assembling import assemble, calibrate, outcome_of
from adcast.training.cross_validation import cross_validate
from adcast.training.ensemble import weigh_members
from adcast.training.folds import Folds, prepare
from adcast.training.multi_task.folds import folds_by_label
from adcast.training.multi_task.funnel import in_funnel_order
from adcast.training.multi_task.networks import learn_held_out_rows, sharing_networks
from adcast.training.options.settings import Settings
from adcast.training.planning.plans import choose_plans
from adcast.training.reading import read
from adcast.training.refitting import Fitted, refit
from adcast.training.splitting import Holdout, split


def train(data: Data, settings: Settings, deadline: float) -> TrainedModel:
    dataset = read(data, settings, in_place=True)  # parse each row once, and leave out what must not be learned
    return train_on(dataset, settings, deadline)


def train_on(dataset: Dataset, settings: Settings, deadline: float) -> TrainedModel:
    """Where `compare` and `replay` come in, with rows that they have read and set apart."""
    dataset = in_time_order(dataset)
    holdout = split(dataset, settings)  # which rows validate
    plans = choose_plans(dataset, holdout, settings)  # which features, and each label's candidate models
    return fit_plans(dataset, holdout, plans, settings, deadline)


def fit_plans(
    dataset: Dataset, holdout: Holdout, plans: Sequence[Plan], settings: Settings, deadline: float
) -> TrainedModel:
    """Where jobs with a plan of their own come in, such as `lookalike` and `train --like`. Each label has one."""
    shared = prepare(dataset, holdout, plans[0], settings)  # each fold's rows, with out-of-fold features
    shared, labels = folds_by_label(shared, plans)
    labels = sharing_networks(labels, shared, plans)

    each = settings.but(max_latency=settings.max_latency and settings.max_latency / len(plans))
    fitted: list[Fitted] = []
    for folds, plan in zip(labels, plans, strict=True):
        now = time.monotonic()
        fitted.append(fit_ensemble(folds, plan, each, now + (deadline - now) / (len(plans) - len(fitted))))
    learn_held_out_rows(fitted, shared, settings, deadline)

    outcomes = [outcome_of(one, calibrate(one), settings) for one in fitted]
    outcomes = in_funnel_order(outcomes, shared.dataset, shared.whole.train)
    return assemble(outcomes, dataset, fitted[0].ensemble, settings)


def fit_ensemble(folds: Folds, plan: Plan, settings: Settings, deadline: float) -> Fitted:
    """One label's members, with their weights."""
    encoding = folds.unencoded()  # a copy, so that its encoded rows are freed before the next label's are made
    with progress(f"learning {quoted(folds.dataset.schema.target.column)}"):
        trials = cross_validate(plan.candidates, encoding, settings, deadline)  # each candidate on each fold
        ensemble = weigh_members(trials, encoding, settings)  # their weights, from out-of-fold scores
        scorer = refit(ensemble, encoding, settings, deadline)  # the members, now with the held-out rows too
    return Fitted(plan, folds, ensemble, scorer)
