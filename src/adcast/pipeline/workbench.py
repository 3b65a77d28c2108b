"""Training rows and validation rows with their features, on which candidates are fitted."""

import math
import time
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from adcast.core.arrays import Floats
from adcast.core.options import DenseEncoding, IdEncoding
from adcast.core.rows import Batch, Rows, Space
from adcast.core.schema import Schema
from adcast.core.stream import Stream
from adcast.data.inference.sides import user_and_ad_columns
from adcast.features.views.view import View
from adcast.models.base import Checkpoints, Model, Task
from adcast.models.registry import model_class
from adcast.pipeline.scaling import Scaling
from adcast.scoring.plan import Candidate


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
    checkpoints: Checkpoints = field(default_factory=Checkpoints)
    _views: dict[object, tuple[View, Batch, Batch | None]] = field(default_factory=dict)

    def fit(self, candidate: Candidate, seed: int, deadline: float = math.inf) -> Fitted:
        started, target = time.monotonic(), self.schema.target
        view, train, valid = self._encoded(candidate)
        watched = self._watched(valid) if valid is not None and self.early_stopping else None
        checkpoints = self.checkpoints.within(candidate, view.space, len(train), seed)
        if (model := checkpoints.load("finished")) is None:
            model, space = model_class(candidate.model)(candidate.options), self._space(view)
            model.fit(Task(train, watched, space, target.objective, target.quantile, seed, deadline, checkpoints))
            if view.ids and view.vocabulary.table.size == view.ids.options.max_ids:
                model.choices.append(
                    f"the {view.ids.options.max_ids:,} most frequent values got ids; the rest are pooled"
                )
            checkpoints.offer("finished", lambda: model, final=True)
        scores = np.empty(0, np.float32) if valid is None else np.concatenate([*map(model.predict, valid.chunks())])
        return Fitted(candidate, model, view, scores, time.monotonic() - started)

    def _space(self, view: View) -> Space:
        user_side, ad_side = user_and_ad_columns(self.schema)
        crosses = tuple(name for name in view.space.fields if "*" in name and name not in self.schema.inputs.names)
        return replace(view.space, user_side=user_side, ad_side=ad_side, crosses=crosses)

    @cached_property
    def _kept(self) -> tuple[Stream[Rows], int]:
        rows = self.train.where(self.scaling.kept)
        rows = rows.cached() if self.scaling.negatives < 1 else rows
        return rows, sum(map(len, rows))

    def _watched(self, valid: Batch) -> Batch:
        """Early stopping has to see the same share of negatives as training does."""
        if self.valid is None or self.scaling.negatives == 1:
            return valid
        return valid.take(np.flatnonzero(self.valid.column(self.scaling.kept)))

    def _encoded(self, candidate: Candidate) -> tuple[View, Batch, Batch | None]:
        ids, dense = candidate.options.only(IdEncoding), candidate.options.only(DenseEncoding)
        key = ids and (candidate.id_columns, ids), dense and (candidate.dense_columns, dense)
        if key not in self._views:
            view, train = View.fit(*self._kept, self.schema.inputs, *key)
            self._views[key] = view, train, self.valid.spread(view.encode).spool() if self.valid else None
        return self._views[key]
