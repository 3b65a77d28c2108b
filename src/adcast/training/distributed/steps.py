"""The steps of `training/steps.py`, with a sample in place of the dataset, and folds whose rows stay on the workers."""

import copy
from dataclasses import replace

from adcast.cluster.connection import DataParallel
from adcast.core.compute import workers
from adcast.core.findings import note
from adcast.data.join import joins_of
from adcast.data.source import Data, Source
from adcast.features.base import Features
from adcast.scoring.model import TrainedModel
from adcast.scoring.plan import Plan
from adcast.scoring.presentation import NegativeSampling, Standardisation
from adcast.scoring.scorer import Scorer
from adcast.training.assembling import assemble, outcome_of
from adcast.training.calibration.level import Level, level_of, weighted_sample
from adcast.training.checkpoints import checkpoints_for
from adcast.training.distributed.fallbacks import against_plan, against_reading, against_sampling
from adcast.training.distributed.reading import DistributedDataset, SharedSource
from adcast.training.distributed.sampling import DriverSample, RuleHoldout, judging, split_by_rule, summary_of
from adcast.training.ensemble import Ensemble
from adcast.training.folds import Fold, Folds
from adcast.training.leakage.screening import without_leaks
from adcast.training.options.settings import Settings, require_label
from adcast.training.planning.plans import choose_plan
from adcast.training.reading import check_learnable, checked, read, refuse_idle_options
from adcast.training.steps import fit_ensemble, train_on


def train_distributed(data: Data, settings: Settings, deadline: float) -> TrainedModel:
    require_label(settings)
    source = Source.of(data, settings.format, settings.encoding)
    if reason := against_reading(source, settings):
        note(f"this machine reads and keeps all rows, since {reason}")
        return train_on(read(data, settings), settings, deadline)
    dataset = DistributedDataset.infer(SharedSource.like(source), joins_of(settings.join, settings.encoding), settings)
    assert isinstance(dataset, DistributedDataset)
    refuse_idle_options(settings, dataset.schema)
    sample = DriverSample.from_all_over(dataset, summary_of(dataset))
    if (screened := without_leaks(dataset, settings.known, sample)) is not dataset:
        dataset, sample = screened, DriverSample.from_all_over(screened, summary_of(screened))
    if not (reason := against_sampling(sample, settings)):
        with workers.employing(DataParallel()):
            check_learnable(sample)
            holdout = split_by_rule(sample, settings)
            plan = choose_plan(sample, holdout, settings)
            if not (reason := against_plan(plan)):
                return _fit_plan(dataset, sample, holdout, plan, settings, deadline)
    note(f"the workers read the files, and this machine keeps all rows, since {reason}")
    return train_on(checked(dataset.gathered()), settings, deadline)


def _fit_plan(
    dataset: DistributedDataset,
    sample: DriverSample,
    holdout: RuleHoldout,
    plan: Plan,
    settings: Settings,
    deadline: float,
) -> TrainedModel:
    plan = replace(plan, choices=[*plan.choices, "the cluster's workers read, kept and learned the rows"])
    folds = _prepare(dataset, sample, holdout, plan, settings)
    fitted = fit_ensemble(folds, plan, settings, deadline)
    level = _calibrate(fitted.scorer, fitted.ensemble, folds, dataset, sample)
    reply = outcome_of(replace(fitted, folds=replace(folds, dataset=sample)), level, settings)
    model = assemble([reply], sample, fitted.ensemble, settings)
    return replace(model, learned=sample.summary.learned)


def _prepare(
    dataset: DistributedDataset, sample: DriverSample, holdout: RuleHoldout, plan: Plan, settings: Settings
) -> Folds:
    """None of these features reads labels, so one fit serves training and validation."""
    standardisation, sampling = Standardisation.of(sample), NegativeSampling(plan.negatives or 1.0)
    features = Features(copy.deepcopy(plan.features))
    rows = features.fit(dataset.rows.map(standardisation.apply))
    checkpoints = checkpoints_for(sample, holdout, settings)
    whole = Fold(dataset.schema, rows, None, features.derived, sampling, settings.early_stopping, checkpoints)
    judged, holdout = judging(dataset, sample, holdout)
    holds = holdout.holds
    valid = (holdout.outside or judged).rows.map(standardisation.apply).map(features.extend)
    validating = [replace(whole, train=rows.where(lambda chunk: ~holds(chunk)), valid=valid)] * holdout.count
    return Folds(judged, holdout, standardisation, sampling, validating, whole, features)


def _calibrate(
    scorer: Scorer, ensemble: Ensemble, folds: Folds, dataset: DistributedDataset, sample: DriverSample
) -> Level:
    if folds.holdout.outside or dataset.schema.target.objective == "quantile":
        return Level(ensemble.calibration)
    rows = weighted_sample(dataset.rows, lambda chunk: chunk.label, len(dataset), sample.summary.positives)
    rows = rows.but(weight=folds.standardisation.apply(rows).weight)
    return level_of(replace(scorer, calibration=ensemble.calibration), folds.features.extend(rows), dataset.schema)
