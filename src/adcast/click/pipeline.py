"""`adcast.Pipeline` and `adcast.load`"""

import threading
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, overload

import numpy as np
import polars as pl

from adcast.core.arrays import Doubles
from adcast.core.findings import collected, warn
from adcast.core.io import storage
from adcast.core.io.locations import Location, full_name, located
from adcast.core.schema import Schema
from adcast.data.declarations import Reading
from adcast.data.join import joined
from adcast.data.source import Data
from adcast.scoring import batch, evaluation
from adcast.scoring.export import export_features
from adcast.scoring.mismatch import spread_sample
from adcast.scoring.model import TrainedModel, model_of_scores, open_model
from adcast.scoring.outcomes import Record
from adcast.scoring.scorer import Scorer
from adcast.scoring.thinning import refuse_unthinned
from adcast.scoring.value import expected_values


class Pipeline:
    """A trained model with its schema, side tables and features. It scores raw rows."""

    def __init__(self, trained: TrainedModel, files: Mapping[str, str] | None = None) -> None:
        # Each method reads this once, and a change replaces it whole, so no thread scores with half of a change.
        self.trained = trained
        self._files = dict(files or {})  # those that it was opened from or saved to, each with its checksum then
        self._changing, self._saving = threading.Lock(), threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return Pipeline, (self.trained, self._files)

    def __repr__(self) -> str:
        return f"<adcast {self.record.model} model, trained on {self.record.rows:,} rows>"

    @overload
    def predict(self, data: Mapping[str, Any], *, label: str | None = None, encoding: str | None = None) -> float: ...
    @overload
    def predict(
        self, data: Data, *, label: str | None = None, encoding: str | None = None, events: Any = None
    ) -> Doubles: ...
    def predict(self, data: Data, *, label: str | None = None, encoding: str | None = None, events: Any = None) -> Any:
        """A score for each row, in order, for the first label or the one named. One dict gives one number.

        `events` is as it is in `lookalike`. A table of events gets a score for each user, as they first appear.
        A model of the uplift of several treatments gives a frame with a column for each, or for one dict a dict.
        """
        model = self.trained if label is None else self.trained.for_label(label)
        if model.schema.is_multi_task and model.schema.target.uplift_in and events is None:
            if isinstance(data, dict | Mapping):
                return dict(zip(model.labels, model.scorers(model.parse((data,)))[0].tolist(), strict=True))
            return pl.DataFrame(_scores(model, data, encoding), model.labels, orient="row")
        if model.events or events is not None:
            source = model.source([data] if isinstance(data, dict) else data, encoding, events)
            scores = batch.scores_of(model, source)[:, 0]
            return scores.item() if isinstance(data, dict) else scores
        if isinstance(data, dict | Mapping):
            return model.score_first(model.unjoined((data,))).item()
        return _scores(model.by_label[model.labels[0]] if model.schema.is_multi_task else model, data, encoding)[:, 0]

    @overload
    def scores(self, data: Mapping[str, Any], *, encoding: str | None = None) -> dict[str, float]: ...
    @overload
    def scores(self, data: Data, *, encoding: str | None = None) -> pl.DataFrame: ...
    def scores(self, data: Data, *, encoding: str | None = None) -> Any:
        """A frame of `score`, and where there are several labels, `score_LABEL` for each. One dict gives a dict."""
        model = self.trained
        if isinstance(data, dict | Mapping):
            scores = model.named_scores(model.score(model.unjoined((data,))))
            return {name: column.item() for name, column in scores.items()}
        return pl.DataFrame(model.named_scores(_scores(model, data, encoding)))

    def rank(self, context: Mapping[str, Any], candidates: Data, *, value: str | None = None) -> Doubles:
        """A score for each dict or row of a frame, in order, as if merged with `context`, which is read once.

        With a `value`, such as `bid * score` or `score_purchase * score_amount`, it gives that for each instead.
        """
        model = self.trained
        if isinstance(candidates, Iterator):  # a value reads them a second time
            candidates = list(candidates)
        rows = model.unjoined(candidates, context)
        if not len(rows):
            return np.empty(0)
        if value is None:
            return model.score_first(rows).ravel()
        return expected_values(value, model, model.score(rows), joined(rows, model.sides), candidates, context)

    def explain(
        self, data: Data, *, label: str | None = None, encoding: str | None = None, events: Any = None
    ) -> pl.DataFrame:
        """For each row and each input column, how much the column's value raises the score; for clicks, in log-odds.

        The score is that of the first label, or of the one named.
        """
        model = self.trained if label is None else self.trained.for_label(label)
        chunks = batch.rows_of(model, model.source([data] if isinstance(data, dict) else data, encoding, events))
        effects = np.concatenate([model.explainer.effects(rows) for _, rows in chunks])
        return pl.DataFrame(effects, model.explainer.names, orient="row")

    def write_scores(
        self,
        data: Data,
        output: Location,
        keep: Sequence[str] = (),
        explain: bool = False,
        *,
        encoding: str | None = None,
        events: Any = None,
    ) -> None:
        """Write the columns in `keep`, the scores, and perhaps the three strongest reasons, for data of any size."""
        model = self.trained
        keep = model.events.kept(_names(keep)) if model.events else _names(keep)
        batch.write_scores(model, model.source(data, encoding, events, keep), located(output), keep, explain)

    def encode(
        self, data: Data, output: Location, keep: Sequence[str] = (), *, clicks: Any = None, encoding: str | None = None
    ) -> None:
        """Write the features that the members read: a table, or libffm text if `output` ends in .ffm or .libffm."""
        model = self.trained
        export_features(
            model,
            model.source(data, encoding, keep=_names(keep)),
            located(output),
            _names(keep),
            Reading(clicks, encoding=encoding),
        )

    def evaluate(
        self,
        data: Data,
        *,
        by: str | None = None,
        weight: str | None = None,
        negatives_kept: float | None = None,
        report: Location | None = None,
        clicks: Any = None,
        since: Any = None,
        until: Any = None,
        encoding: str | None = None,
    ) -> dict[str, Any]:
        """Metrics on labelled rows, and with `by`, within each value of that column. An undefined one is None.

        They are those of the first label; where there are several, `labels` has each one's.
        `weight` is a column of row weights, and `negatives_kept` the share of non-clicks that the data holds, in place
        of those from training. `report` is an HTML file to write too.
        """
        model = self.trained
        with collected() as findings:
            dataset = model.read(
                data, Reading(clicks, since, until, (by,) if by else (), encoding, weight, negatives_kept)
            )
            if negatives_kept is None:
                refuse_unthinned(model, dataset)
            if reason := evaluation.flattery(model, dataset):
                warn(f"the model {reason}, which flatters it; evaluate on later ones")
            batch.warn_of_mismatches(model, dataset.name, list(map(spread_sample, dataset.rows)))
            each = evaluation.tested(model, dataset)
            metrics = evaluation.measure(model, dataset, each)
        if report is not None:
            from adcast.click.reporting import write_report

            write_report(model, dataset, each, metrics, findings, located(report))
        return metrics

    def update(
        self,
        data: Data,
        *,
        force: bool = False,
        weight: str | None = None,
        negatives_kept: float | None = None,
        clicks: Any = None,
        since: Any = None,
        until: Any = None,
        encoding: str | None = None,
    ) -> "Pipeline":
        """Learn from new rows, in place, and return this model. `inspect(model)["updates"]` has earlier scores.

        Rows that it has learned are left out, unless `force` is set.
        """
        from adcast.training.reading import read_like  # a program that only scores never loads training
        from adcast.training.updating import rows_to_learn, updated

        with self._changing, collected() as findings:
            dataset = read_like(self.trained, data, Reading(clicks, since, until, (), encoding, weight, negatives_kept))
            if negatives_kept is None:
                refuse_unthinned(self.trained, dataset)
            self.trained = updated(self.trained, dataset if force else rows_to_learn(self.trained, dataset), findings)
        return self

    def join(self, tables: Any, *, encoding: str | None = None) -> "Pipeline":
        """Read side tables anew, in place, and return this model. `tables` is as `join` is in training."""
        with self._changing:
            self.trained = self.trained.with_tables(tables, encoding)
        return self

    def save(self, path: Location, *, overwrite: bool = False) -> None:
        """As one file, atomically.

        If this model came from that file, and another has been saved there since, it refuses unless `overwrite` is set.
        """
        target = located(path)
        with self._saving:
            earlier = None if overwrite else self._files.get(full_name(target))
            self._files[full_name(target)] = storage.write(self.trained, target, in_place_of=earlier)

    @property
    def labels(self) -> list[str]:
        """The columns that it predicts. `score` is for the first."""
        return list(self.trained.labels)

    @property
    def schema(self) -> Schema:
        return self.trained.schema

    @property
    def record(self) -> Record:
        return self.trained.record

    @property
    def scorer(self) -> Scorer:
        return self.trained.scorer


def load(path: Location) -> Any:
    """Open a saved model. One of clicks or of an audience is a `Pipeline`, and any other what its job returned."""
    model, checksum = storage.read(located(path))
    files = {full_name(located(path)): checksum}
    if hasattr(model, "opened_from"):  # it is its own handle, as a market is
        return model.opened_from(files)
    return Pipeline(model_of_scores(model, path), files)


def opened(model: Pipeline | Location) -> TrainedModel:
    """The model that an argument stands for: one in memory, or a path."""
    return model.trained if isinstance(model, Pipeline) else open_model(model)[0]


def _scores(model: TrainedModel, data: Data, encoding: str | None) -> Doubles:
    """(rows, labels)"""
    if model.events or not (isinstance(data, list | tuple) and all(isinstance(item, dict | Mapping) for item in data)):
        return batch.scores_of(model, model.source(data, encoding))
    if not data:
        return np.empty((0, len(model.labels)))
    rows = model.parse(data)
    batch.warn_of_mismatches(model, "the data", [spread_sample(rows)])
    return model.scorers(rows)


def _names(keep: Sequence[str]) -> Sequence[str]:
    return [keep] if isinstance(keep, str) else keep
