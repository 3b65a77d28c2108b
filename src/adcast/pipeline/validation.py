"""Fitting each candidate on each fold, within a time limit."""

import copy
import math
import time
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from adcast.core.arrays import Array
from adcast.core.compute import threads
from adcast.core.io.progress import progress
from adcast.core.rows import Rows, Scored
from adcast.core.stream import Stream
from adcast.data.dataset import Dataset
from adcast.features.base import Features
from adcast.models.base import Checkpoints
from adcast.models.registry import is_network
from adcast.pipeline.blending import blend_weights
from adcast.pipeline.holdout import Holdout
from adcast.pipeline.scaling import Scaling
from adcast.pipeline.workbench import Fitted, Workbench
from adcast.scoring.plan import Candidate, Plan

_SECONDS_TO_START_A_NETWORK = 4.0
_WEIGHT_TO_STAY = 0.3


@dataclass
class Validation:
    data: Dataset
    holdout: Holdout
    plan: Plan
    early_stopping: bool
    checkpoints: Checkpoints = field(default_factory=Checkpoints)
    remarks: list[str] = field(default_factory=list)

    @cached_property
    def scaling(self) -> Scaling:
        return Scaling.of(self.data, self.plan.negatives)

    @cached_property
    def final_features(self) -> tuple[Features, Stream[Rows]]:
        """Fitted on all rows."""
        (shared, rows), rest = self._shared_features, self._fold_features()
        return Features([*shared.steps, *rest.steps]), rest.fit(rows)

    @cached_property
    def whole(self) -> Workbench:
        return Workbench(self.data.schema, self.final_features[1], None, self.scaling, checkpoints=self.checkpoints)

    @cached_property
    def folds(self) -> list[Workbench]:
        return [self._fold(fold) for fold in range(self.holdout.count)]

    def run(self, seed: int, deadline: float, skippable: bool) -> list[list[Fitted]]:
        """For each candidate that was not left out, its fit on each fold."""
        candidates, overrun = self.plan.candidates, 0.0
        fits: list[list[Fitted]] = []
        with progress("training", len(candidates), "models") as advance:
            for place, candidate in enumerate(candidates):
                started = time.monotonic()
                allowed = (deadline - started) * candidate.cost / sum(other.cost for other in candidates[place:])
                if (
                    fits
                    and skippable
                    and allowed < 2 * overrun + _SECONDS_TO_START_A_NETWORK * is_network(candidate.model)
                ):
                    self.remarks.append(f"{candidate.name} was left out for lack of time")
                elif own := self._fit_folds(candidate, fits, seed, started + allowed):
                    fits.append(own)
                overrun = max(overrun, time.monotonic() - started - allowed)
                advance(1)
        return fits

    def _fit_folds(self, candidate: Candidate, others: list[list[Fitted]], seed: int, deadline: float) -> list[Fitted]:
        """Folds run side by side, which uses cores better than one fit does. PyTorch's threads are the process's."""
        benches = self.folds or [self.whole]
        abreast = 1 if is_network(candidate.model) else min(threads.count(), len(benches))

        def fit(fold: int) -> Fitted:
            now, rounds_left = time.monotonic(), math.ceil(len(benches) / abreast) - fold // abreast
            return benches[fold].fit(candidate, seed + fold, now + (deadline - now) / rounds_left)

        own = []
        if candidate.on_trial and others and len(benches) > 1:
            own.append(fit(0))
            if (weight := self._first_fold_weight([*others, own])) < _WEIGHT_TO_STAY:
                self.remarks.append(f"{candidate.name} was left out: it earned a weight of {weight:.2f} on one fold")
                return []
        rest = range(len(own), len(benches))
        return own + (threads.each(fit, rest) if abreast > 1 else list(map(fit, rest)))

    def _first_fold_weight(self, fits: list[list[Fitted]]) -> float:
        rows = self.scaling.scaled(self.data.cache.take(np.flatnonzero(self.holdout.folds == 0)))
        raw = np.column_stack([own[0].scores for own in fits])
        return float(blend_weights(raw, rows.label, rows.weight, self.data.schema.target)[-1])

    def held_out(self, fits: list[list[Fitted]]) -> tuple[Array, Scored]:
        """(held-out rows, candidates) raw scores, and those rows' labels. Rows keep their order."""
        raw = np.column_stack([np.concatenate([fit.scores for fit in own]) for own in fits])
        if outside := self.holdout.outside:
            return raw, outside.beside(raw[:, 0])
        rows = np.concatenate([np.flatnonzero(self.holdout.folds == fold) for fold in range(self.holdout.count)])
        return raw[np.argsort(rows)], self.data.beside(self.data.labels).take(np.sort(rows))

    @cached_property
    def _shared_features(self) -> tuple[Features, Stream[Rows]]:
        """Those that can learn from held-out rows too, without showing their labels to training."""
        features = Features([copy.deepcopy(step) for step in self.plan.features if not step.fold_bound])
        return features, features.fit(self.data.rows.map(self.scaling.scaled))

    def _fold_features(self) -> Features:
        return Features([copy.deepcopy(step) for step in self.plan.features if step.fold_bound])

    def _fold(self, fold: int) -> Workbench:
        if outside := self.holdout.outside:
            features, train = self.final_features
            valid = outside.rows.map(self.scaling.scaled).map(features.extend)
        else:
            rows, features, folds = self._shared_features[1], self._fold_features(), self.holdout.folds
            train = features.fit(rows.where(lambda chunk: folds[chunk.index] != fold))
            valid = rows.where(lambda chunk: folds[chunk.index] == fold).map(features.extend)
        return Workbench(self.data.schema, train, valid, self.scaling, self.early_stopping, self.checkpoints)
