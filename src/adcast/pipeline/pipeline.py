"""The one object that is trained, saved and served."""

import os
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, overload

import numpy as np
import polars as pl

import adcast.models.registry  # noqa: F401  (it says where the saved models are defined)
from adcast.core.arrays import Doubles
from adcast.core.errors import AdcastError, note, quoted, suggestion, warn
from adcast.core.progress import progress
from adcast.core.rows import Rows, Scored
from adcast.core.saved import saved
from adcast.core.schema import Schema
from adcast.data.chunk import Chunk
from adcast.data.dataset import Dataset, report_matches
from adcast.data.join import SideTable, joined, joins_of, refreshed
from adcast.data.parse_chunk import parse_chunk
from adcast.data.parse_records import RecordParser
from adcast.data.source import Data, Source
from adcast.data.write import write_table
from adcast.metrics.summary import summarise
from adcast.pipeline import storage
from adcast.pipeline.record import Record
from adcast.pipeline.scorer import Scorer


@saved("pipeline")
@dataclass(repr=False)
class Pipeline:
    """A trained model with its schema, side tables and features. It scores raw rows."""

    schema: Schema
    format: str | None
    sides: list[SideTable]
    scorer: Scorer
    record: Record

    def __repr__(self) -> str:
        return f"<adcast {self.record.model} model, trained on {self.record.rows:,} rows>"

    @overload
    def predict(self, data: Mapping[str, Any]) -> float: ...
    @overload
    def predict(self, data: Data) -> Doubles: ...
    def predict(self, data: Data) -> Any:
        """A score for each row, in order. One dict gives one number."""
        if isinstance(data, dict | Mapping):
            return self._score_records((data,)).item()
        if isinstance(data, list | tuple) and all(isinstance(item, dict | Mapping) for item in data):
            return self._score_records(data) if data else np.empty(0)
        return np.concatenate([scores for _, scores in self._score_source(self.source(data))])

    def write_scores(self, data: Data, output: str | os.PathLike[str], keep: Sequence[str] = ()) -> None:
        """Write the columns in `keep` and then `score`, for data of any size."""
        names = list(dict.fromkeys([keep] if isinstance(keep, str) else keep))
        if "score" in names:
            raise AdcastError("cannot keep a column named 'score', since the output has its own")
        frames = (
            pl.DataFrame([*(_kept(chunk, name) for name in names), pl.Series("score", scores)])
            for chunk, scores in self._score_source(self.source(data))
        )
        write_table(frames, Path(output))

    def evaluate(self, data: Data) -> dict[str, Any]:
        """Metrics on labelled rows. One that the rows leave undefined is None."""
        dataset = self.read(data)
        metrics = self.summarise(self.scored(dataset))
        if metrics.get("auc", 0) is None:
            warn(f"{dataset.name} has one class only, so AUC is undefined")
        unseen: Counter[str] = Counter()
        for rows in dataset.rows:
            unseen.update(self.scorer.unseen(rows))
        return metrics | {"unseen": {name: count / len(dataset) for name, count in unseen.most_common()}}

    def join(self, tables: Any) -> "Pipeline":
        """This model with side tables read anew. `tables` is as `join` is in training."""
        return replace(self, sides=refreshed(self.sides, joins_of(tables), self.schema)) if tables else self

    def save(self, path: str | os.PathLike[str]) -> None:
        storage.write(self, Path(path))

    def source(self, data: Data) -> Source:
        return Source.of(data, self.format)

    def read(self, data: Data) -> Dataset:
        return Dataset.read(self.source(data), self.schema, self.sides)

    def scored(self, dataset: Dataset) -> Scored:
        return dataset.beside(dataset.rows.column(self.scorer))

    def summarise(self, scored: Scored) -> dict[str, Any]:
        return summarise(scored, self.schema.target)

    @cached_property
    def _parse(self) -> RecordParser:
        return RecordParser(self.schema)

    def _score_records(self, records: Sequence[Mapping[str, Any]]) -> Doubles:
        rows = self._parse(records)
        return self.scorer(joined(rows, self.sides) if self.sides else rows)

    def _score_source(self, source: Source) -> Iterator[tuple[Chunk, Doubles]]:
        count, matched, first = 0, np.zeros(len(self.sides), np.int64), None
        with progress(f"scoring {source.name}") as advance:
            for chunk in source:
                rows = joined(parse_chunk(chunk, self.schema), self.sides)
                matched += np.array([side.matched(rows) for side in self.sides], np.int64)
                count, first = count + len(rows), first or rows
                advance(len(rows))
                yield chunk, self.scorer(rows)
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


def load(path: str | os.PathLike[str]) -> Pipeline:
    """Open a saved model."""
    pipeline: Pipeline = storage.read(Path(path))[0]
    return pipeline


def _kept(chunk: Chunk, name: str) -> pl.Series:
    if (cells := chunk.find(name)) is None:
        raise AdcastError(f"{chunk.origin.name} has no column {quoted(name)}; {suggestion(name, chunk.frame.columns)}")
    return cells.alias(name)
