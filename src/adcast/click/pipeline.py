"""`adcast.Pipeline` and `adcast.load`"""

import threading
from collections.abc import Mapping, Sequence
from typing import Any, overload

import numpy as np
import polars as pl

from adcast.core.arrays import Doubles
from adcast.core.errors import warn
from adcast.core.io import storage
from adcast.core.io.locations import Location, located
from adcast.core.schema import Schema
from adcast.core.stream import sample_of
from adcast.data.labels.labelling import Reading
from adcast.data.source import Data
from adcast.scoring import batch, evaluation
from adcast.scoring.export import export_features
from adcast.scoring.model import TrainedModel, open_model
from adcast.scoring.record import Record
from adcast.scoring.scorer import Scorer

_IMPORTANCE_ROWS = 1000  # each is scored five times for every column


class Pipeline:
    """A trained model with its schema, side tables and features. It scores raw rows."""

    def __init__(self, trained: TrainedModel) -> None:
        # Each method reads this once, and a change replaces it whole, so no thread scores with half of a change.
        self.trained = trained
        self._changing = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return Pipeline, (self.trained,)

    def __repr__(self) -> str:
        return f"<adcast {self.record.model} model, trained on {self.record.rows:,} rows>"

    @overload
    def predict(self, data: Mapping[str, Any]) -> float: ...
    @overload
    def predict(self, data: Data) -> Doubles: ...
    def predict(self, data: Data) -> Any:
        """A score for each row, in order. One dict gives one number."""
        model = self.trained
        if isinstance(data, dict | Mapping):
            return model.scorer(model.parse((data,))).item()
        if isinstance(data, list | tuple) and all(isinstance(item, dict | Mapping) for item in data):
            return model.scorer(model.parse(data)) if data else np.empty(0)
        return batch.scores_of(model, data)

    def rank(self, context: Mapping[str, Any], candidates: Sequence[Mapping[str, Any]]) -> Doubles:
        """A score for each candidate, in order, as if each were merged with `context`, which is read once."""
        model = self.trained
        return model.scorer(model.parse(candidates, context)) if len(candidates) else np.empty(0)

    def explain(self, data: Data) -> pl.DataFrame:
        """For each row and each input column, how much the column's value raises the score; for clicks, in log-odds."""
        model = self.trained
        chunks = batch.rows_of(model, [data] if isinstance(data, dict) else data)
        effects = np.concatenate([model.explainer.effects(rows) for _, rows in chunks])
        return pl.DataFrame(effects, model.explainer.names, orient="row")

    def write_scores(self, data: Data, output: Location, keep: Sequence[str] = (), explain: bool = False) -> None:
        """Write the columns in `keep`, `score`, and perhaps the three strongest reasons, for data of any size."""
        batch.write_scores(self.trained, data, located(output), _names(keep), explain)

    def encode(self, data: Data, output: Location, keep: Sequence[str] = ()) -> None:
        """Write the features that the members read: a table, or libffm text if `output` ends in .ffm or .libffm."""
        export_features(self.trained, data, located(output), _names(keep))

    def evaluate(
        self,
        data: Data,
        *,
        by: str | None = None,
        report: Location | None = None,
        clicks: Any = None,
        since: Any = None,
        until: Any = None,
    ) -> dict[str, Any]:
        """Metrics on labelled rows, and with `by`, within each value of that column. An undefined one is None.

        `report` is an HTML file to write as well.
        """
        model = self.trained
        dataset = model.read(data, Reading(clicks, since, until, (by,) if by else ()))
        if reason := evaluation.flattery(model, dataset):
            warn(f"the model {reason}, which flatters it; evaluate on later ones")
        scores = evaluation.scored(model, dataset)
        metrics = evaluation.measure(model, dataset, scores)
        if report is not None:
            from adcast.report.evaluation import write_evaluation

            importance = model.explainer.importance(sample_of(dataset.rows, len(dataset), _IMPORTANCE_ROWS))
            write_evaluation(vars(model.record), importance, dataset, scores, metrics, located(report))
        return metrics

    def update(
        self, data: Data, *, force: bool = False, clicks: Any = None, since: Any = None, until: Any = None
    ) -> "Pipeline":
        """Learn from new rows, in place, and return this model. `inspect(model)["updates"]` has earlier scores."""
        from adcast.training.updating import check_new, updated  # a program that only scores never loads training

        with self._changing:
            dataset = self.trained.read(data, Reading(clicks, since, until))
            if not force:
                check_new(self.trained, dataset)
            self.trained = updated(self.trained, dataset)
        return self

    def join(self, tables: Any) -> "Pipeline":
        """Read side tables anew, in place, and return this model. `tables` is as `join` is in training."""
        with self._changing:
            self.trained = self.trained.with_tables(tables)
        return self

    def save(self, path: Location) -> None:
        """As one file, atomically."""
        storage.write(self.trained, located(path))

    @property
    def schema(self) -> Schema:
        return self.trained.schema

    @property
    def record(self) -> Record:
        return self.trained.record

    @property
    def scorer(self) -> Scorer:
        return self.trained.scorer


def load(path: Location) -> Pipeline:
    """Open a saved model."""
    return Pipeline(open_model(path))


def opened(model: Pipeline | Location) -> TrainedModel:
    """The model that an argument stands for: one in memory, or a path."""
    return model.trained if isinstance(model, Pipeline) else open_model(model)


def _names(keep: Sequence[str]) -> Sequence[str]:
    return [keep] if isinstance(keep, str) else keep
