"""The one object that is trained, saved and served."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, overload

import numpy as np
import polars as pl

from adcast.core.arrays import Doubles
from adcast.core.compute import workers
from adcast.core.errors import AdcastError, listing, note, quoted, warn
from adcast.core.io import storage
from adcast.core.io.locations import Location, located
from adcast.core.io.progress import progress
from adcast.core.rows import Rows, Scored
from adcast.core.saved import reduced, saved
from adcast.core.schema import Schema
from adcast.core.stream import sample_of
from adcast.data.chunk import Chunk
from adcast.data.dataset import Dataset, report_matches
from adcast.data.join import SideTable, joined, joins_of, refreshed
from adcast.data.labels.labelling import Reading, kept_column
from adcast.data.parse_chunk import parse_chunk
from adcast.data.parse_records import RecordParser
from adcast.data.source import Data, Source
from adcast.data.write import write_table
from adcast.metrics.summary import summarise
from adcast.pipeline import updating
from adcast.pipeline.encoding import write_encoded
from adcast.pipeline.explaining import Explainer
from adcast.pipeline.record import Record
from adcast.pipeline.reference import Reference
from adcast.pipeline.scaling import Scaling
from adcast.pipeline.scorer import Scorer
from adcast.pipeline.segments import segments
from adcast.scoring.plan import Plan

_IMPORTANCE_ROWS = 1000


@saved("pipeline")
@dataclass(repr=False)
class Pipeline:
    """A trained model with its schema, side tables and features. It scores raw rows."""

    schema: Schema
    format: str | None
    sides: list[SideTable]
    scorer: Scorer
    record: Record
    scaling: Scaling
    plan: Plan
    reference: Reference

    __reduce__ = reduced

    def __repr__(self) -> str:
        return f"<adcast {self.record.model} model, trained on {self.record.rows:,} rows>"

    @overload
    def predict(self, data: Mapping[str, Any]) -> float: ...
    @overload
    def predict(self, data: Data) -> Doubles: ...
    def predict(self, data: Data) -> Any:
        """A score for each row, in order. One dict gives one number."""
        if isinstance(data, dict | Mapping):
            return self.scorer(self.parse((data,))).item()
        if isinstance(data, list | tuple) and all(isinstance(item, dict | Mapping) for item in data):
            return self.scorer(self.parse(data)) if data else np.empty(0)
        return np.concatenate([*workers.current().stream(self.scorer, (rows for _, rows in self.rows_of(data)))])

    def rank(self, context: Mapping[str, Any], candidates: Sequence[Mapping[str, Any]]) -> Doubles:
        """A score for each candidate, in order, as if each were merged with `context`, which is read once."""
        return self.scorer(self.parse(candidates, context)) if len(candidates) else np.empty(0)

    def explain(self, data: Data) -> pl.DataFrame:
        """For each row and each input column, how much the column's value raises the score; for clicks, in log-odds."""
        parts = [self.explainer.effects(rows) for _, rows in self.rows_of([data] if isinstance(data, dict) else data)]
        return pl.DataFrame(np.concatenate(parts), self.explainer.names, orient="row")

    def write_scores(self, data: Data, output: Location, keep: Sequence[str] = (), explain: bool = False) -> None:
        """Write the columns in `keep`, `score`, and perhaps the three strongest reasons, for data of any size."""
        names = list(dict.fromkeys([keep] if isinstance(keep, str) else keep))

        def frame(part: tuple[dict[str, pl.Series], Rows]) -> pl.DataFrame:
            kept, rows = part
            own = {"score": self.scorer(rows)} | (self.explainer.reasons(rows, 3) if explain else {})
            if clash := own.keys() & names:
                raise AdcastError(f"cannot keep a column named {quoted(clash.pop())}, since the output has its own")
            return pl.DataFrame(kept | own)

        parts = (({name: kept_column(chunk, name) for name in names}, rows) for chunk, rows in self.rows_of(data))
        write_table(workers.current().stream(frame, parts), located(output))

    def encode(self, data: Data, output: Location, keep: Sequence[str] = ()) -> None:
        """Write the features that the members read: a table, or libffm text if `output` ends in .ffm or .libffm."""
        if any(step.fold_bound for step in self.scorer.features.steps):
            warn("counts and rates include the rows that the model learned from; train other tools on later rows only")
        names = [keep] if isinstance(keep, str) else keep
        write_encoded(self.scorer, self.schema, self.rows_of(data), located(output), names)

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
        dataset = self.read(data, Reading(clicks, since, until, (by,) if by else ()))
        metrics = self.measure(dataset, scored := self.scored(dataset))
        if report is not None:
            from adcast.report.evaluation import write_evaluation

            importance = self.explainer.importance(sample_of(dataset.rows, len(dataset), _IMPORTANCE_ROWS))
            write_evaluation(vars(self.record), importance, dataset, scored, metrics, located(report))
        return metrics

    def update(
        self, data: Data, *, force: bool = False, clicks: Any = None, since: Any = None, until: Any = None
    ) -> "Pipeline":
        """Learn from new rows, in place, and return this model. `inspect(model)["updates"]` has earlier scores."""
        dataset = self.read(data, Reading(clicks, since, until))
        fingerprints = dataset.fingerprints
        if not force and (known := fingerprints.keys() & self.record.fingerprints):
            names = listing(sorted(fingerprints[digest] for digest in known))
            raise AdcastError(f"the model has already learned from the rows of {names}; --force learns them again")
        latest = self.record.latest_time
        if latest is not None and not force and (older := int((dataset.times < latest).sum())):
            warn(f"{older:,} rows are older than the latest that the model has learned; if repeated, they count twice")
        self.learn(dataset, self.scored(dataset))
        self.record.fingerprints += fingerprints
        self.record.latest_time = max(filter(None, (latest, dataset.latest_time)), default=None)
        return self

    def learn(self, dataset: Dataset, before: Scored) -> None:
        members, record = self.scorer.members, self.record
        frozen = list(dict.fromkeys(member.name for member in members if not member.model.learns_online))
        updating.update(self.scorer, dataset, self.scaling, record.options.get("seed", 0) + 2 * len(record.updates))
        record.updates.append({"before": self.summarise(before), "frozen": frozen})
        record.rows += len(dataset)
        vars(self).pop("explainer", None)

    def measure(self, dataset: Dataset, scored: Scored) -> dict[str, Any]:
        metrics = self.summarise(scored)
        if metrics.get("auc", 0) is None:
            warn(f"{dataset.name} has one class only, so AUC is undefined")
        unseen: Counter[str] = Counter()
        for rows in dataset.rows:
            unseen.update(self.scorer.unseen(rows))
        metrics["unseen"] = {name: count / len(dataset) for name, count in unseen.most_common()}
        for cells in dataset.extras:
            metrics["by"] = {value: self.summarise(scored.take(rows)) for value, rows in segments(cells)}
        return metrics

    def join(self, tables: Any) -> "Pipeline":
        """Read side tables anew, in place, and return this model. `tables` is as `join` is in training."""
        self.sides = self.with_tables(tables).sides
        return self

    def with_tables(self, tables: Any) -> "Pipeline":
        return replace(self, sides=refreshed(self.sides, joins_of(tables), self.schema)) if tables else self

    def save(self, path: Location) -> None:
        """As one file, atomically."""
        storage.write(self, located(path))

    def source(self, data: Data) -> Source:
        return Source.of(data, self.format)

    def read(self, data: Data, reading: Reading | None = None) -> Dataset:
        return Dataset.read(self.source(data), self.schema, self.sides, reading or Reading())

    def scored(self, dataset: Dataset) -> Scored:
        return dataset.beside(np.concatenate([*workers.current().stream(self.scorer, dataset.rows)]))

    def summarise(self, scored: Scored) -> dict[str, Any]:
        return summarise(scored, self.schema.target)

    @cached_property
    def explainer(self) -> Explainer:
        return Explainer(self.scorer, self.schema, self.reference.rows)

    @cached_property
    def _parse(self) -> RecordParser:
        return RecordParser(self.schema)

    def parse(self, records: Sequence[Mapping[str, Any]], context: Mapping[str, Any] | None = None) -> Rows:
        rows = self._parse(records) if context is None else self._parse.merged(context, records)
        return joined(rows, self.sides) if self.sides else rows

    def rows_of(self, data: Data) -> Iterator[tuple[Chunk, Rows]]:
        """Unlabelled rows, parsed and joined, beside their raw cells."""
        source = self.source(data)
        count, matched, first = 0, np.zeros(len(self.sides), np.int64), None
        with progress(f"scoring {source.name}") as advance:
            for chunk in source:
                rows = joined(parse_chunk(chunk, self.schema), self.sides)
                matched += np.array([side.matched(rows) for side in self.sides], np.int64)
                count, first = count + len(rows), first or rows
                advance(len(rows))
                yield chunk, rows
        if source.empty_rows_skipped:
            warn(f"{source.name}: {source.empty_rows_skipped:,} empty rows got no score; line rows up with --keep")
        if first:
            for side, hits in zip(self.sides, matched.tolist(), strict=True):
                report_matches(side, hits, count)
            self._note_unseen(first)

    def _note_unseen(self, rows: Rows) -> None:
        worst = [(name, count) for name, count in Counter(self.scorer.unseen(rows)).most_common(3) if count]
        if worst:
            note("rare or unseen values: " + ", ".join(f"{name} {count / len(rows):.1%}" for name, count in worst))


def load(path: Location) -> Pipeline:
    """Open a saved model."""
    pipeline = storage.read(located(path))[0]
    if not isinstance(pipeline, Pipeline):
        raise AdcastError(f"{path} is an exposure model; use `adcast exposure forecast` or adcast.exposure.load")
    return pipeline


def opened(model: "Pipeline | Location") -> Pipeline:
    return model if isinstance(model, Pipeline) else load(model)
