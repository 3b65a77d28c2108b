"""From a plan to a pipeline: validate each candidate, weigh them, calibrate, and use all rows."""

import copy
import math
import time
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from adcast.core.arrays import Array, Doubles
from adcast.core.progress import progress
from adcast.core.rows import Rows, Scored
from adcast.core.stream import Stream
from adcast.data.dataset import Dataset
from adcast.features.base import Features
from adcast.metrics.summary import summarise
from adcast.pipeline.blending import blend_weights
from adcast.pipeline.holdout import Holdout
from adcast.pipeline.pipeline import Pipeline
from adcast.pipeline.plan import Plan
from adcast.pipeline.record import Record
from adcast.pipeline.scaling import Scaling
from adcast.pipeline.scorer import Member, Scorer
from adcast.pipeline.settings import Settings
from adcast.pipeline.workbench import Fitted, Workbench

_MOST_ROWS_TO_REFIT = 1_000_000


@dataclass
class Fitting:
    data: Dataset
    holdout: Holdout
    plan: Plan
    settings: Settings
    deadline: float = math.inf

    def run(self) -> Pipeline:
        record = Record(self.settings.model, len(self.data), held_out=self.holdout.description)
        record.choices, calibration = list(self.plan.choices), self.scaling.undone(self.data.schema)
        if self.holdout.count:
            fits = self._validate()
            raw, truth = self._held_out(fits)
            labels = (truth.labels - self.scaling.centre) / self.scaling.spread
            weights = truth.weights / self.scaling.mean_weight
            shares = blend_weights(raw, labels, weights, self.data.schema.target)
            record.members = [self._account(*part, truth) for part in zip(fits, shares, raw.T, strict=True)]
            calibration = calibration.fitted(raw @ shares, truth.labels, weights)
            self.validation = replace(truth, scores=calibration(raw @ shares))
            record.validation = summarise(self.validation, self.data.schema.target)
            fits = self._refitted(fits, shares)
        else:
            fits = [
                [self.whole.fit(candidate, self.settings.seed, self.deadline)] for candidate in self.plan.candidates
            ]
            shares = np.full(len(fits), 1 / len(fits))
            record.members = [self._account(*part) for part in zip(fits, shares, strict=True)]
        scorer = Scorer(self.final_features[0], [], [], calibration)
        for folds, share in zip(fits, shares.tolist(), strict=True):
            for fit in folds if share else ():
                if not any(view is fit.view for view in scorer.views):
                    scorer.views.append(fit.view)
                place = [view is fit.view for view in scorer.views].index(True)
                scorer.members.append(Member(fit.candidate.name, fit.model, place, share / len(folds)))
        record.choices += dict.fromkeys(choice for member in scorer.members for choice in member.model.choices)
        return Pipeline(self.data.schema, self.settings.format, self.data.sides, scorer, record)

    @cached_property
    def scaling(self) -> Scaling:
        return Scaling.of(self.data, self.plan.negatives)

    @cached_property
    def shared_features(self) -> tuple[Features, Stream[Rows]]:
        """Those that can learn from held-out rows too, without showing their labels to training."""
        features = Features([step for step in self.plan.features if not step.fold_bound])
        return features, features.fit(self.data.rows.map(self.scaling.scaled))

    @cached_property
    def final_features(self) -> tuple[Features, Stream[Rows]]:
        (shared, rows), rest = self.shared_features, self._label_features()
        return Features([*shared.steps, *rest.steps]), rest.fit(rows)

    @cached_property
    def whole(self) -> Workbench:
        return Workbench(self.data.schema, self.final_features[1], None, self.scaling)

    def workbench(self, fold: int) -> Workbench:
        if outside := self.holdout.outside:
            features, train = self.final_features
            valid = outside.rows.map(self.scaling.scaled).map(features.extend)
        else:
            rows, features, folds = self.shared_features[1], self._label_features(), self.holdout.folds
            train = features.fit(rows.where(lambda chunk: folds[chunk.index] != fold))
            valid = rows.where(lambda chunk: folds[chunk.index] == fold).map(features.extend)
        return Workbench(self.data.schema, train, valid, self.scaling, self.settings.early_stopping)

    def _label_features(self) -> Features:
        return Features([copy.deepcopy(step) for step in self.plan.features if step.fold_bound])

    @property
    def _refits(self) -> bool:
        wanted = self.settings.refit
        if wanted is None:
            wanted = self.holdout.count == 1 and len(self.data) <= _MOST_ROWS_TO_REFIT
        return wanted and not self.holdout.outside

    def _validate(self) -> list[list[Fitted]]:
        """For each candidate, its fit on each fold."""
        candidates, count = self.plan.candidates, self.holdout.count
        fits: list[list[Fitted]] = [[] for _ in candidates]
        left = len(candidates) * (count + 1.25 * self._refits)
        with progress("training", len(candidates) * count, "models") as advance:
            for fold in range(count):
                workbench = self.workbench(fold)
                for candidate, own in zip(candidates, fits, strict=True):
                    now = time.monotonic()
                    own.append(workbench.fit(candidate, self.settings.seed + fold, now + (self.deadline - now) / left))
                    left -= 1
                    advance(1)
        return fits

    def _held_out(self, fits: list[list[Fitted]]) -> tuple[Array, Scored]:
        """(held-out rows, candidates) raw scores, and those rows' labels."""
        raw = np.column_stack([np.concatenate([fit.scores for fit in own]) for own in fits])
        if outside := self.holdout.outside:
            return raw, outside.beside(raw[:, 0])
        rows = np.concatenate([np.flatnonzero(self.holdout.folds == fold) for fold in range(self.holdout.count)])
        return raw, self.data.beside(self.data.labels).take(rows)

    def _refitted(self, fits: list[list[Fitted]], shares: Doubles) -> list[list[Fitted]]:
        if not self._refits:
            return fits
        final = []
        for own, share in zip(fits, shares, strict=True):
            first = own[0]
            if share and time.monotonic() + 1.25 * first.seconds < self.deadline:
                own = [self.whole.fit(replace(first.candidate, options=first.model.settled()), self.settings.seed)]
            final.append(own)
        return final

    def _account(
        self, folds: list[Fitted], share: float, raw: Array | None = None, truth: Scored | None = None
    ) -> dict[str, Any]:
        seconds = sum(fit.seconds for fit in folds)
        account = {"name": folds[0].candidate.name, "weight": float(share), "seconds": seconds}
        if raw is not None and truth is not None:
            scores = self.scaling.undone(self.data.schema)(raw)
            account |= summarise(replace(truth, scores=scores), self.data.schema.target)
        return account | {"history": folds[0].model.history}
