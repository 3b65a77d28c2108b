"""The last steps: each label's calibration, and the model with what it remembers of its training."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from adcast.core.findings import Finding, warn
from adcast.core.stream import sample_of
from adcast.data.dataset import Dataset
from adcast.metrics.summary import summarise
from adcast.scoring.learned import LearnedRows
from adcast.scoring.model import TrainedModel
from adcast.scoring.outcomes import Outcome, Record, linked
from adcast.scoring.reference import REFERENCE_ROWS, Reference
from adcast.scoring.scorer import Scorer
from adcast.training.budget import is_refitted
from adcast.training.calibration.level import Level, level_of, level_rows
from adcast.training.calibration.segments import with_segments
from adcast.training.ensemble import Ensemble
from adcast.training.folds import Folds
from adcast.training.options.settings import Settings
from adcast.training.refitting import Fitted
from adcast.training.scoring_cost import features_read


def calibrate(fitted: Fitted) -> Level:
    """A slope needs unseen rows, so it stays as the ensemble has it. The level is fitted anew for new members."""
    scorer, ensemble, folds = fitted.scorer, fitted.ensemble, fitted.folds
    dataset = folds.dataset
    saved_as_validated = folds.holdout.outside is not None or len({member.fold for member in scorer.members}) > 1
    keeps_its_level = saved_as_validated or dataset.schema.target.objective == "quantile"
    level, scorer = Level(ensemble.calibration), replace(scorer, calibration=ensemble.calibration)
    if keeps_its_level and not dataset.schema.calibrate_by:
        return level
    rows = level_rows(dataset.in_cache(folds.whole.train), dataset, scorer.features)
    level = level if keeps_its_level else level_of(scorer, rows, dataset.schema)
    return with_segments(level, scorer, rows, dataset.schema)


def outcome_of(fitted: Fitted, level: Level, settings: Settings) -> Outcome:
    """What the model keeps for one label."""
    plan, folds, ensemble, scorer = fitted.plan, fitted.folds, fitted.ensemble, fitted.scorer
    dataset = folds.dataset
    scorer = replace(level.given_to(scorer), offset=folds.standardisation.offset)
    chosen = [trial for trial, _ in ensemble.chosen]
    members_choices = [choice for trial in chosen for choice in trial.fits[0].model.choices]
    left_out = [str(trial.left_out) for trial in ensemble.left_out]
    choices = plan.choices + left_out + members_choices
    if level.share < 1:
        choices.append(f"the label's level changed, so scores follow the latest {level.share:.0%} of the rows")
    if ensemble.too_thin:
        choices.append(ensemble.too_thin)
        warn(ensemble.too_thin)
    shortfalls = _shortfalls(ensemble, scorer, folds, settings)
    if shortfalls:
        warn(f"the time limit cut training short: {'; '.join(shortfalls)}")
    record = Record(
        model=settings.model,
        rows=dataset.total,
        held_out=folds.holdout.description,
        validation=summarise(ensemble.held_out, dataset.schema.target) if ensemble.held_out else {},
        members=[_account(ensemble, place, folds) for place in range(len(ensemble.trials))],
        findings=[Finding("choice", choice) for choice in dict.fromkeys(choices + shortfalls)],
        options=settings.lasting(),
        tradeoff=_tradeoff(ensemble, folds),
        fingerprints=list(dataset.fingerprints),
        latest_time=dataset.latest_time,
    )
    plan = replace(plan, candidates=[replace(trial.candidate, on_trial=False) for trial in chosen])
    return Outcome(scorer, record, plan, folds.standardisation, folds.sampling)


def assemble(outcomes: Sequence[Outcome], dataset: Dataset, ensemble: Ensemble, settings: Settings) -> TrainedModel:
    """`ensemble` is that of the first label."""
    members = [candidate for outcome in outcomes for candidate in outcome.plan.candidates]
    features = features_read(outcomes[0].scorer.features, members)
    outcomes = linked([replace(one, scorer=replace(one.scorer, features=features)) for one in outcomes])
    if ensemble.held_out:
        scores, weights = ensemble.held_out.scores, ensemble.held_out.weights
    else:
        sample = sample_of(dataset.rows, len(dataset), REFERENCE_ROWS)
        scores, weights = outcomes[0].scorer(sample), sample.weight
    if len(weights) and np.ptp(weights):  # a thinned log stands for the whole
        chances = weights / weights.sum(dtype=np.float64)
        scores = np.random.default_rng(settings.seed).choice(scores, REFERENCE_ROWS, p=chances)
    return TrainedModel(
        schema=dataset.schema,
        format=settings.format,
        sides=dataset.sides,
        outcomes=outcomes,
        reference=Reference.of(dataset, scores, settings.seed),
        learned=LearnedRows().with_more(dataset),
    )


def _shortfalls(ensemble: Ensemble, scorer: Scorer, folds: Folds, settings: Settings) -> list[str]:
    """What was not done for lack of time, in words."""
    shortfalls = []
    for trial in ensemble.trials:
        name = trial.candidate.name
        if how_far := next((fit.model.cut_short for fit in trial.fits if fit.model.cut_short), None):
            shortfalls.append(f"{name} was stopped after {how_far}")
        as_validated = any(member.model is trial.fits[0].model for member in scorer.members)
        if settings.time_limit and is_refitted(trial.candidate, folds, settings) and as_validated:
            shortfalls.append(f"{name} was not fitted again with the held-out rows")
    return shortfalls + [str(trial.left_out) for trial in ensemble.left_out if trial.lacked_time]


def _tradeoff(ensemble: Ensemble, folds: Folds) -> list[dict[str, Any]]:
    """Each rung of the blend's ladder: its members, its time for one row, and its held-out metrics."""
    if ensemble.held_out is None or ensemble.raw is None:
        return []
    lines = []
    for mix, seconds in ensemble.ladder:
        scores = replace(ensemble.held_out, scores=folds.final(ensemble.calibration)(ensemble.raw @ mix.weights))
        names = [ensemble.trials[place].candidate.name for place in mix.places]
        lines.append(
            {"members": names, "microseconds": round(seconds * 1e6)} | summarise(scores, folds.dataset.schema.target)
        )
    return lines


def _account(ensemble: Ensemble, place: int, folds: Folds) -> dict[str, Any]:
    """One candidate's line in the record, with the metrics that it had alone."""
    trial = ensemble.trials[place]
    account = {
        "name": trial.candidate.name,
        "weight": float(ensemble.weights[place]),
        "seconds": sum(fit.seconds for fit in trial.fits),
        "history": list(trial.fits[0].model.history),
    }
    if ensemble.held_out is None or ensemble.raw is None:
        return account
    alone = replace(ensemble.held_out, scores=folds.final(folds.uncalibrated)(ensemble.raw[:, place]))
    return account | summarise(alone, folds.dataset.schema.target)
