"""Step four: each fold's training rows and validation rows, with features that never saw the latter's labels."""

import copy
import threading
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from adcast.core.compact.rows import kept
from adcast.core.findings import note
from adcast.core.io.progress import progress
from adcast.core.options import DenseEncoding, IdEncoding
from adcast.core.rows import Batch, Rows, Space
from adcast.core.schema import Schema
from adcast.core.stream import Stream
from adcast.data.dataset import Dataset
from adcast.data.inference.names import user_and_ad_columns
from adcast.features.base import Features
from adcast.features.derived import Derived
from adcast.features.views.view import View
from adcast.models.base import Checkpoints
from adcast.scoring.calibration import Calibration
from adcast.scoring.plan import Candidate, Plan
from adcast.scoring.presentation import NegativeSampling, Standardisation
from adcast.scoring.row_weights import tempered
from adcast.training.checkpoints import checkpoints_for
from adcast.training.options.settings import Settings
from adcast.training.splitting import Holdout


@dataclass(frozen=True)
class Encoded:
    """A fold's rows as one view shows them."""

    view: View
    space: Space
    train: Batch
    valid: Batch | None
    watched: Batch | None  # what early stopping looks at


@dataclass(frozen=True)
class Fold:
    """Rows with their features, on which candidates are fitted."""

    schema: Schema
    train: Stream[Rows]
    valid: Stream[Rows] | None = None  # always on this machine
    derived: tuple[Derived, ...] = ()
    sampling: NegativeSampling = field(default_factory=NegativeSampling)
    early_stopping: bool = True
    checkpoints: Checkpoints = field(default_factory=Checkpoints)
    fit_jointly: Callable[..., Any] | None = None  # for one of several labels: fits a network that they share
    most_watched: int | None = None  # of the validation rows, by early stopping
    _encoded: dict[object, Encoded] = field(default_factory=dict, init=False)
    _locks: dict[object, threading.Lock] = field(default_factory=dict, init=False)  # candidates are fitted abreast

    def encoded_for(self, candidate: Candidate) -> Encoded:
        """Each view is built once, for all candidates that read the same columns in the same way."""
        id_options, dense_options = candidate.options.only(IdEncoding), candidate.options.only(DenseEncoding)
        ids = (candidate.id_columns, id_options) if id_options else None
        dense = (candidate.dense_columns, dense_options) if dense_options else None
        with self._locks.setdefault((ids, dense), threading.Lock()):
            if (ids, dense) not in self._encoded:
                rows, count = self._sampled
                view, train = View.fit(rows, count, self.schema.inputs, self.derived, ids, dense)
                valid = self.valid.map_on_threads(view.encode).spool() if self.valid else None
                self._encoded[ids, dense] = Encoded(view, self._space(view), train, valid, self._watched(valid))
        return self._encoded[ids, dense]

    @cached_property
    def _sampled(self) -> tuple[Stream[Rows], int]:
        rows = self.train.where(self.sampling.keeps)
        if self.sampling.share < 1:
            rows = kept(rows)
        return rows, rows.count()

    def _watched(self, valid: Batch | None) -> Batch | None:
        """Early stopping has to see the same share of negatives as training does."""
        if valid is None or self.valid is None or not self.early_stopping:
            return None
        if self.sampling.share < 1:
            valid = valid.take(np.flatnonzero(self.valid.column(self.sampling.keeps)))
        stride = len(valid) // self.most_watched if self.most_watched else 1
        return valid.take(np.arange(0, len(valid), stride)) if stride > 1 else valid

    def _space(self, view: View) -> Space:
        user_side, ad_side = user_and_ad_columns(self.schema)
        crossed = {column.name for column in self.derived if column.crossed}
        crosses = tuple(name for name in view.space.fields if name in crossed)
        return replace(view.space, user_side=user_side, ad_side=ad_side, crosses=crosses)


@dataclass(frozen=True)
class Folds:
    dataset: Dataset
    holdout: Holdout
    standardisation: Standardisation
    sampling: NegativeSampling
    validating: list[Fold]  # one for each fold of the holdout
    whole: Fold  # all rows, with none to validate on
    features: Features  # fitted on all rows, as the saved model has them

    @property
    def uncalibrated(self) -> Calibration:
        """It only undoes the standardisation of amounts and the sampling, and keeps to the range of the amounts."""
        shift = self.standardisation.centre + self.sampling.correction
        objective, bounds = self.dataset.schema.target.objective, None
        if objective != "binary":
            labels = self.dataset.labels[self.dataset.weights > 0]
            bounds = float(labels.min()), float(labels.max())
        return Calibration(objective, self.standardisation.spread, shift, bounds)

    def final(self, calibration: Calibration) -> Calibration:
        """From one that is fitted to weights as models get them, one for weights as they were read."""
        return calibration.shifted(self.standardisation.offset)

    def unencoded(self) -> "Folds":
        """The same rows and features, without the views that have been built on them."""
        return replace(self, validating=[replace(fold) for fold in self.validating], whole=replace(self.whole))


@progress("making features")
def prepare(dataset: Dataset, holdout: Holdout, plan: Plan, settings: Settings) -> Folds:
    as_read, dataset = dataset, tempered(dataset)
    if dataset is not as_read:
        note("the weights are very uneven and follow no column, so they are evened out within each class")
        holdout = replace(holdout, outside=holdout.outside and tempered(holdout.outside))
    standardisation = Standardisation.of(dataset)
    sampling = NegativeSampling(plan.negatives or 1.0)
    plan = replace(plan, features=[step.with_tables(dataset.sides) for step in plan.features])

    # Features that cannot show held-out labels to training are fitted once, for all folds.
    shared = _unfitted(plan, fold_bound=False)
    rows = shared.fit(dataset.all_rows.map(standardisation.apply))
    bound = _unfitted(plan, fold_bound=True)
    features = Features([*shared.steps, *bound.steps])
    checkpoints = checkpoints_for(dataset, holdout, settings)
    extended = bound.fit(rows, shared.steps)
    whole = Fold(dataset.schema, extended, None, features.derived, sampling, settings.early_stopping, checkpoints)

    def validating(fold: int) -> Fold:
        if holdout.outside:
            return replace(whole, valid=holdout.outside.rows.map(standardisation.apply).map(features.extend))
        own = _unfitted(plan, fold_bound=True)
        train = own.fit(rows.where(lambda chunk: holdout.trains(fold, chunk)), features.steps)
        valid = dataset.in_cache(rows.where(lambda chunk: holdout.fold_of(chunk) == fold)).map(own.extend)
        return replace(whole, train=train, valid=valid)

    folds = [validating(fold) for fold in range(holdout.count)]
    return Folds(dataset, holdout, standardisation, sampling, folds, whole, features)


def _unfitted(plan: Plan, fold_bound: bool) -> Features:
    return Features([copy.deepcopy(step) for step in plan.features if step.fold_bound == fold_bound])
