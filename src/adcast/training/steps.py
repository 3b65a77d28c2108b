"""The whole of training. Each step is a function in this package that returns a frozen value."""

from adcast.core.compute import workers
from adcast.core.io.progress import progress
from adcast.data.dataset import Dataset
from adcast.data.source import Data
from adcast.scoring.model import TrainedModel
from adcast.scoring.ordering import in_time_order
from adcast.scoring.plan import Plan
from adcast.training.assembling import assemble
from adcast.training.blending import weigh
from adcast.training.calibration.step import calibrate
from adcast.training.fitting import cross_fit
from adcast.training.folds import prepare
from adcast.training.options.settings import Settings
from adcast.training.outcomes.plans import choose_plans
from adcast.training.outcomes.steps import fit_plans
from adcast.training.planning.plans import choose_plan
from adcast.training.reading import read
from adcast.training.refitting import refit
from adcast.training.splitting import Holdout, split


@progress("training")
def train(data: Data, settings: Settings) -> TrainedModel:
    deadline = settings.deadline()
    if workers.current().remote:
        from adcast.training.spread.steps import train_spread  # it needs Ray

        return train_spread(data, settings, deadline)
    dataset = read(data, settings)  # parse every row once, and check that there is something to learn
    return train_on(dataset, settings, deadline)


def train_on(dataset: Dataset, settings: Settings, deadline: float) -> TrainedModel:
    """Where `compare` and `replay` come in, with rows that they have read and set apart."""
    dataset = in_time_order(dataset)
    holdout = split(dataset, settings)  # which rows validate
    if dataset.schema.others:
        return fit_plans(dataset, holdout, choose_plans(dataset, holdout, settings), settings, deadline)
    plan = choose_plan(dataset, holdout, settings)  # which features, and which candidate models
    return fit_plan(dataset, holdout, plan, settings, deadline)


def fit_plan(dataset: Dataset, holdout: Holdout, plan: Plan, settings: Settings, deadline: float) -> TrainedModel:
    """Where `lookalike` and `train --like` come in, with a plan of their own."""
    folds = prepare(dataset, holdout, plan, settings)  # each fold's rows, with features that do not leak
    trials = cross_fit(plan.candidates, folds, settings, deadline)  # each candidate on each fold
    blend = weigh(trials, folds, settings)  # their weights, from held-out scores
    scorer = refit(blend, folds, settings, deadline)  # the members, now with the held-out rows too
    level = calibrate(scorer, blend, folds)  # raw scores to probabilities or amounts
    return assemble(scorer, level, blend, folds, plan, settings)
