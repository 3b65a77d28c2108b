"""The last step: the scorer, together with what the model remembers of its training."""

from dataclasses import replace
from typing import Any

from adcast.core.stream import sample_of
from adcast.metrics.summary import summarise
from adcast.scoring.model import TrainedModel
from adcast.scoring.plan import Plan
from adcast.scoring.record import Record
from adcast.scoring.reference import REFERENCE_ROWS, Reference
from adcast.scoring.scorer import Scorer
from adcast.training.blending import Blend
from adcast.training.folds import Folds
from adcast.training.options.settings import Settings


def assemble(scorer: Scorer, blend: Blend, folds: Folds, plan: Plan, settings: Settings) -> TrainedModel:
    dataset = folds.dataset
    chosen = [trial for trial, _ in blend.chosen]
    members_choices = [choice for trial in chosen for choice in trial.fits[0].model.choices]
    record = Record(
        model=settings.model,
        rows=len(dataset),
        held_out=folds.holdout.description,
        validation=summarise(blend.held_out, dataset.schema.target) if blend.held_out else {},
        members=[_account(blend, place, folds) for place in range(len(blend.trials))],
        choices=list(dict.fromkeys(plan.choices + blend.left_out + members_choices)),
        options=settings.lasting(),
        fingerprints=list(dataset.fingerprints),
        latest_time=dataset.latest_time,
    )
    scores = blend.held_out.scores if blend.held_out else scorer(sample_of(dataset.rows, len(dataset), REFERENCE_ROWS))
    return TrainedModel(
        schema=dataset.schema,
        format=settings.format,
        sides=dataset.sides,
        scorer=scorer,
        record=record,
        reference=Reference.of(dataset, scores, settings.seed),
        plan=replace(plan, candidates=[replace(trial.candidate, on_trial=False) for trial in chosen]),
        standardisation=folds.standardisation,
        sampling=folds.sampling,
    )


def _account(blend: Blend, place: int, folds: Folds) -> dict[str, Any]:
    """One candidate's line in the record, with the metrics that it had alone."""
    trial = blend.trials[place]
    account = {
        "name": trial.candidate.name,
        "weight": float(blend.weights[place]),
        "seconds": sum(fit.seconds for fit in trial.fits),
        "history": list(trial.fits[0].model.history),
    }
    if blend.held_out is None or blend.raw is None:
        return account
    alone = replace(blend.held_out, scores=folds.uncalibrated(blend.raw[:, place]))
    return account | summarise(alone, folds.dataset.schema.target)
