"""From a plan to a pipeline: validate each candidate, weigh them, calibrate, and use all rows."""

import math
import time
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from adcast.core.arrays import Array, Doubles
from adcast.core.rows import Scored
from adcast.core.stream import sample_of
from adcast.data.dataset import Dataset
from adcast.metrics.scores import mean_loss
from adcast.metrics.summary import summarise
from adcast.models.base import Checkpoints
from adcast.pipeline.blending import blend_weights
from adcast.pipeline.checkpoints import CheckpointFolder
from adcast.pipeline.holdout import Holdout
from adcast.pipeline.latency import affordable
from adcast.pipeline.pipeline import Pipeline
from adcast.pipeline.record import Record
from adcast.pipeline.reference import Reference
from adcast.pipeline.scorer import Scorer
from adcast.pipeline.settings import Settings
from adcast.pipeline.updating import learn
from adcast.pipeline.validation import Validation
from adcast.pipeline.workbench import Fitted
from adcast.scoring.plan import Plan

_MOST_ROWS_TO_REFIT = 500_000
_REFIT_COST = 1.25  # against the first fit


@dataclass
class Fitting:
    data: Dataset
    holdout: Holdout
    plan: Plan
    settings: Settings
    deadline: float = math.inf
    held_out: Scored | None = None  # afterwards: the held-out rows' scores, from models that did not learn them

    def run(self) -> Pipeline:
        data, validation, settings = self.data, self.validation, self.settings
        record = Record(settings.model, len(data), held_out=self.holdout.description, options=settings.lasting())
        fits = validation.run(settings.seed, self._validation_deadline(), skippable=settings.model == "auto")
        scorer = Scorer(validation.final_features[0], [], [], validation.scaling.undone(data.schema), self._fixed())
        shares = self._weigh(fits, scorer, record)
        chosen = [(own, share) for own, share in zip(fits, shares.tolist(), strict=True) if share]
        members_choices = [choice for own, _ in chosen for choice in own[0].model.choices]
        record.choices = list(dict.fromkeys(self.plan.choices + validation.remarks + members_choices))
        self._add_members(chosen, scorer)
        record.fingerprints, record.latest_time = list(data.fingerprints), data.latest_time
        scores = self.held_out.scores if self.held_out else scorer(sample_of(data.rows, len(data), 3000))
        reference = Reference.of(data, scores, settings.seed)
        plan = replace(self.plan, candidates=[replace(own[0].candidate, on_trial=False) for own, _ in chosen])
        return Pipeline(data.schema, settings.format, data.sides, scorer, record, validation.scaling, plan, reference)

    @cached_property
    def validation(self) -> Validation:
        return Validation(self.data, self.holdout, self.plan, self.settings.early_stopping, self._checkpoints())

    def _checkpoints(self) -> Checkpoints:
        if not self.settings.checkpoints:
            return Checkpoints()
        sides = [
            part for side in self.data.sides for part in (side.rows.keys, side.rows.numbers, side.rows.lists.values)
        ]
        outside = list(self.holdout.outside.fingerprints) if self.holdout.outside else []
        asked = self.settings.but(time_limit=None).lasting()
        return CheckpointFolder.of(self.settings, list(self.data.fingerprints), outside, sides, repr(asked))

    @property
    def _refits(self) -> bool:
        wanted, needs_one_copy = self.settings.refit, self.holdout.count == 1 or bool(self.settings.max_latency)
        if wanted is None:
            wanted = needs_one_copy and len(self.data) <= _MOST_ROWS_TO_REFIT
        return wanted and bool(self.holdout.count) and not self.holdout.outside

    def _validation_deadline(self) -> float:
        now, folds = time.monotonic(), max(self.holdout.count, 1)
        return now + 0.85 * (self.deadline - now) * folds / (folds + _REFIT_COST * self._refits)

    def _fixed(self) -> dict[str, int]:
        position = self.data.schema.position
        if position not in self.data.schema.inputs.categories or position is None:
            return {}
        keys, counts = np.unique(sample_of(self.data.rows, len(self.data)).key_column(position), return_counts=True)
        return {position: int(keys[counts.argmax()])}

    def _weigh(self, fits: list[list[Fitted]], scorer: Scorer, record: Record) -> Doubles:
        """Each candidate's weight. It also sets the calibration and the validation scores."""
        if not self.holdout.count:
            record.members = [_account(own, 1 / len(fits)) for own in fits]
            return np.full(len(fits), 1 / len(fits))
        (raw, truth), scaling, target = self.validation.held_out(fits), self.validation.scaling, self.data.schema.target
        labels, weights = (truth.labels - scaling.centre) / scaling.spread, truth.weights / scaling.mean_weight

        def blend(chosen: list[int]) -> tuple[Doubles, float]:
            shares = np.zeros(len(fits))
            shares[chosen] = blend_weights(raw[:, chosen], labels, weights, target)
            scores: Array = raw @ shares + math.log(scaling.negatives)
            return shares, mean_loss(target.objective, scores, labels, weights, target.quantile)

        if limit := self.settings.max_latency:
            row, limit = next(iter(self.data.rows)).take(slice(1)), limit / (1 if self._refits else self.holdout.count)
            shares = affordable([own[0] for own in fits], scorer.features, row, limit, blend)
        else:
            shares = blend(list(range(len(fits))))[0]
        for own, share, scores in zip(fits, shares, raw.T, strict=True):
            alone = summarise(replace(truth, scores=scorer.calibration(scores)), target)
            record.members.append(_account(own, share) | alone)
        scorer.calibration = scorer.calibration.fitted(raw @ shares, truth.labels, weights)
        self.held_out = replace(truth, scores=scorer.calibration(raw @ shares))
        record.validation = summarise(self.held_out, target)
        return shares

    def _add_members(self, chosen: list[tuple[list[Fitted], float]], scorer: Scorer) -> None:
        """So that held-out rows are not wasted, members are fitted again, or kept for all folds, or updated."""
        behind = replace(scorer, views=[], members=[])
        for own, share in chosen:
            first = own[0]
            if self._refits and time.monotonic() + _REFIT_COST * first.seconds < self.deadline:
                settled = replace(first.candidate, options=first.model.settled())
                own = [self.validation.whole.fit(settled, self.settings.seed, self.deadline)]
            elif self.holdout.count == 1:
                behind.add(first.candidate.name, first.model, first.view, share)
            for fit in own:
                scorer.add(fit.candidate.name, fit.model, fit.view, share / len(own))
        may_learn = not self.holdout.outside and self.settings.refit is not False
        if behind.members and may_learn and time.monotonic() < self.deadline:
            bench = self.validation.folds[0]
            assert bench.valid
            learn(behind, bench.valid, bench.scaling, self.data.schema.target, self.settings.seed)


def _account(folds: list[Fitted], share: float) -> dict[str, Any]:
    first, seconds = folds[0], sum(fit.seconds for fit in folds)
    return {
        "name": first.candidate.name,
        "weight": float(share),
        "seconds": seconds,
        "history": list(first.model.history),
    }
