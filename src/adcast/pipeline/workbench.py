"""Training rows and validation rows with their features, on which candidates are fitted."""

import math
import time
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from adcast.core.arrays import Array, Floats
from adcast.core.keys import draws
from adcast.core.options import DenseEncoding, IdEncoding
from adcast.core.rows import Batch, Rows
from adcast.core.saved import saved
from adcast.core.schema import Schema
from adcast.core.stream import Stream
from adcast.data.dataset import Dataset
from adcast.data.sides import user_and_ad_columns
from adcast.features.views.view import View
from adcast.metrics.scores import mean
from adcast.models.base import Model, Task
from adcast.pipeline.calibration import Calibration
from adcast.pipeline.plan import Candidate


@saved("scaling")
@dataclass(frozen=True)
class Scaling:
    """How rows are presented to models: standardised amounts, weights near one, and a share of the negatives."""

    centre: float
    spread: float
    mean_weight: float
    negatives: float

    @classmethod
    def of(cls, data: Dataset, negatives: float | None) -> "Scaling":
        if data.schema.target.objective == "binary":
            return cls(0.0, 1.0, mean(data.weights), negatives or 1.0)
        centre = mean(data.labels, data.weights)
        spread = math.sqrt(mean((data.labels.astype(np.float64) - centre) ** 2, data.weights))
        return cls(centre, spread or 1.0, mean(data.weights), 1.0)

    def undone(self, schema: Schema) -> Calibration:
        return Calibration(schema.target.objective, self.spread, self.centre + math.log(self.negatives))

    def scaled(self, rows: Rows) -> Rows:
        label = (rows.label - np.float32(self.centre)) / np.float32(self.spread)
        return replace(rows, label=label, weight=rows.weight / np.float32(self.mean_weight))

    def kept(self, rows: Rows) -> Array:
        return (rows.weight > 0) & ((rows.label > 0) | (draws(rows.index, -2) < self.negatives))


@dataclass
class Fitted:
    candidate: Candidate
    model: Model
    view: View
    scores: Floats  # raw, of the validation rows
    seconds: float


@dataclass
class Workbench:
    """Each view is built once, for all candidates that read the same columns in the same way."""

    schema: Schema
    train: Stream[Rows]
    valid: Stream[Rows] | None
    scaling: Scaling
    early_stopping: bool = True
    _views: dict[object, tuple[View, Batch, Batch | None]] = field(default_factory=dict)

    def fit(self, candidate: Candidate, seed: int, deadline: float = math.inf) -> Fitted:
        started, target = time.monotonic(), self.schema.target
        view, train, valid = self._encoded(candidate)
        watched = self._watched(valid) if valid is not None and self.early_stopping else None
        model = candidate.kind(candidate.options)
        user_side, ad_side = user_and_ad_columns(self.schema)
        space = replace(view.space, user_side=user_side, ad_side=ad_side)
        model.fit(Task(train, watched, space, target.objective, target.quantile, seed, deadline))
        scores = np.empty(0, np.float32) if valid is None else np.concatenate([*map(model.predict, valid.chunks())])
        return Fitted(candidate, model, view, scores, time.monotonic() - started)

    @cached_property
    def _kept(self) -> tuple[Stream[Rows], int]:
        rows = self.train.where(self.scaling.kept)
        return rows, sum(map(len, rows))

    def _watched(self, valid: Batch) -> Batch:
        """Early stopping has to see the same share of negatives as training does."""
        if self.valid is None or self.scaling.negatives == 1:
            return valid
        return valid.take(np.flatnonzero(self.valid.column(self.scaling.kept)))

    def _encoded(self, candidate: Candidate) -> tuple[View, Batch, Batch | None]:
        ids, dense = candidate.options.only(IdEncoding), candidate.options.only(DenseEncoding)
        key = candidate.columns, ids, dense
        if key not in self._views:
            view, train = View.fit(*self._kept, candidate.columns, self.schema.inputs, ids, dense)
            self._views[key] = view, train, self.valid.map(view.encode).spool() if self.valid else None
        return self._views[key]
