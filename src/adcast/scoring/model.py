"""A trained model: the one object that is saved and served."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from adcast.core.arrays import Array, Doubles
from adcast.core.errors import AdcastError, quoted, suggestion
from adcast.core.findings import Finding, warn
from adcast.core.io import storage
from adcast.core.io.locations import Location, located
from adcast.core.rows import Rows
from adcast.core.saved import reduced, saved
from adcast.core.schema import Schema, find_name
from adcast.data.binding import Tell
from adcast.data.dataset import Dataset
from adcast.data.declarations import Reading
from adcast.data.events.recipe import EventRecipe, event_files
from adcast.data.events.user_rows import parse_users
from adcast.data.join import SideTable, joined, joins_of, refreshed
from adcast.data.record_parser import RecordParser
from adcast.data.source import Data, Source
from adcast.scoring.explaining import Explainer
from adcast.scoring.learned import LearnedRows, Overlap
from adcast.scoring.mismatch import Expectations
from adcast.scoring.outcomes import Outcome, Record, Scorers, linked
from adcast.scoring.presentation import NegativeSampling
from adcast.scoring.ranking import Ranking
from adcast.scoring.reference import Reference
from adcast.scoring.requests import RequestScorer
from adcast.scoring.row_hashes import RowHashes
from adcast.scoring.scorer import Scorer


@saved("pipeline")
@dataclass(frozen=True, repr=False)
class TrainedModel:
    """It never changes. An update, or a newer side table, makes another."""

    schema: Schema
    format: str | None
    sides: list[SideTable]
    outcomes: list[Outcome]  # one for each of the schema's targets
    reference: Reference
    learned: LearnedRows = field(default_factory=LearnedRows)
    events: EventRecipe | None = None  # of an audience model whose rows are summaries of events
    ranking: Ranking | None = None  # of an audience model: how all its users scored

    __reduce__ = reduced

    @cached_property
    def labels(self) -> list[str]:
        return [target.column for target in self.schema.targets]

    @cached_property
    def scorer(self) -> Scorer:
        """That of the first label, which `score` is for."""
        return self.outcomes[0].scorer

    @property
    def record(self) -> Record:
        """That of the first label. What it says of the rows and the options holds for all."""
        return self.outcomes[0].record

    def with_outcomes(self, outcomes: Sequence[Outcome]) -> "TrainedModel":
        return replace(self, outcomes=linked(outcomes))

    def recording(self, **facts: Any) -> "TrainedModel":
        """With these fields set in every label's record."""
        return self.with_outcomes([replace(one, record=replace(one.record, **facts)) for one in self.outcomes])

    def with_findings(self, findings: Sequence[Finding]) -> "TrainedModel":
        """With these, which are of the whole training, ahead of each label's own."""
        records = (replace(one.record, findings=[*findings, *one.record.findings]) for one in self.outcomes)
        return self.with_outcomes([replace(one, record=own) for one, own in zip(self.outcomes, records, strict=True)])

    def standardised(self, rows: Rows) -> Rows:
        """Labelled rows as the features learn from them, which is with the first label's weights."""
        return self.outcomes[0].standardisation.apply(rows)

    @cached_property
    def scorers(self) -> Scorers:
        """Scores all labels at once."""
        return Scorers([outcome.scorer for outcome in self.outcomes])

    @cached_property
    def by_label(self) -> dict[str, "TrainedModel"]:
        """For each label, a model of it alone, which shares all its parts with this one."""
        return {
            target.column: replace(self, outcomes=[outcome], schema=replace(self.schema, targets=(target,)))
            for target, outcome in zip(self.schema.targets, self.outcomes, strict=True)
        }

    def for_label(self, label: str) -> "TrainedModel":
        if (name := find_name(str(label), self.labels)) is None:
            raise AdcastError(f"the model has no label {quoted(label)}; {suggestion(str(label), self.labels)}")
        return self.by_label[name]

    def named_scores(self, scores: Doubles) -> dict[str, Doubles]:
        """From (rows, labels): `score`, and where there are several labels, `score_LABEL` for each."""
        columns = np.ascontiguousarray(scores.T)
        each = {f"score_{label}": column for label, column in zip(self.labels, columns, strict=True)}
        return {"score": columns[0]} | (each if self.schema.is_multi_task else {})

    def parse(self, records: Data, context: Mapping[str, Any] | None = None, tell: Tell = warn) -> Rows:
        """Dicts or a frame as rows, joined to the side tables. With a `context`, each is laid over it.

        `tell` gets the warnings about misspelt names.
        """
        return joined(self.unjoined(records, context, tell), self.sides)

    def unjoined(self, records: Data, context: Mapping[str, Any] | None = None, tell: Tell = warn) -> Rows:
        """As `parse`, but with nothing from the side tables yet. These are the rows that `score` takes."""
        if self.events:
            return parse_users(self.events, self.schema, records, context, tell)
        return self._parser(records, tell) if context is None else self._parser.merged(context, records, tell)

    @cached_property
    def score(self) -> RequestScorer:
        """From a request's `unjoined` rows to (rows, labels)."""
        return RequestScorer(self.scorers, self.sides)

    @cached_property
    def score_first(self) -> RequestScorer:
        """As `score`, for the first label alone."""
        return RequestScorer(Scorers([self.scorer]), self.sides) if len(self.outcomes) > 1 else self.score

    def cells_read(self, record: Mapping[str, Any]) -> Mapping[str, Any]:
        """The values that `parse` reads from a dict, under the schema's own names."""
        return self._parser.cells_read(record)

    def source(self, data: Data, encoding: str | None = None, events: Any = None, keep: Sequence[str] = ()) -> Source:
        """A model of events reads them as a row for each user, which also has the columns in `keep`."""
        main, files = Source.of(data, self.format, encoding), event_files(events, encoding)
        if files and not self.events:
            raise AdcastError("this model did not learn from tables of events, so it takes none")
        return self.events.source(main, files, keep) if self.events else main

    def read(self, data: Data, reading: Reading | None = None) -> Dataset:
        """Labelled rows, read as those of training were."""
        reading = reading or Reading()
        return Dataset.read(self.source(data, reading.encoding), self.schema, self.sides, reading)

    def with_tables(self, tables: Any, encoding: str | None = None) -> "TrainedModel":
        """With newer copies of some side tables. `tables` is as `join` is in training."""
        if not tables:
            return self
        joins = joins_of(tables, encoding)
        events, joins = self.events.with_tables(joins) if self.events else (None, joins)
        sides = refreshed(self.sides, joins, self.schema)
        features = self.scorer.features.with_tables(sides)
        outcomes = [replace(one, scorer=replace(one.scorer, features=features)) for one in self.outcomes]
        return replace(self.with_outcomes(outcomes), sides=sides, events=events)

    def overlap(self, dataset: Dataset) -> Overlap:
        """Which of these rows the model has learned from."""
        learned, in_known_files = self.learned, self._in_known_files(dataset)
        if in_known_files.all():
            return Overlap(in_known_files)
        latest_time = self.record.latest_time
        found = learned.overlap(RowHashes.of(dataset), np.nan if latest_time is None else latest_time)
        unknowable = learned.blind_until and np.mean((dataset.times < learned.blind_until) & ~in_known_files)
        return Overlap(dataset.for_copies(found.rows) | in_known_files, max(found.in_doubt, float(unknowable or 0)))

    def _in_known_files(self, dataset: Dataset) -> Array:
        files = {name for digest, name in dataset.fingerprints.items() if digest in self.record.fingerprints}
        return np.repeat([name in files for name, _ in dataset.parts], [count for _, count in dataset.parts])

    def share_learned(self, dataset: Dataset) -> float:
        """About what share of these rows the model has learned from. Zero unless it surely has some."""
        return max(float(self._in_known_files(dataset).mean()), self.learned.share_of(dataset))

    def corrected_for(self, share_of_negatives: float) -> "TrainedModel":
        """For a model of one label, whose data held only this share of the negative rows: as if it had held all."""
        sampling = NegativeSampling(share_of_negatives)
        [outcome] = self.outcomes
        scorer = replace(outcome.scorer, calibration=outcome.scorer.calibration.shifted(sampling.correction))
        return self.with_outcomes([replace(outcome, scorer=scorer, sampling=sampling)])

    @cached_property
    def explainer(self) -> Explainer:
        campaign = self.ranking.campaign_column if self.ranking else None
        return Explainer(self.scorer, self.schema, self.reference.rows, given=campaign, sides=self.sides)

    @cached_property
    def expectations(self) -> Expectations:
        return Expectations(self.scorer, self.schema, self.reference.rows)

    @cached_property
    def _parser(self) -> RecordParser:
        return RecordParser(self.schema)


def open_model(path: Location) -> tuple[TrainedModel, str]:
    """The model, and its file's checksum."""
    model, checksum = storage.read(located(path))
    return model_of_scores(model, path), checksum


def model_of_scores(opened: Any, path: Location) -> TrainedModel:
    """What was opened from `path`, if it is a model that scores rows. The error says what else it is."""
    if isinstance(opened, TrainedModel):
        return opened
    if kind := getattr(opened, "kind", None):
        raise AdcastError(
            f"{path} holds a model of the kind {quoted(kind)}, and this needs one of clicks or an audience"
        )
    raise AdcastError(f"{path} is an exposure model; use `adcast exposure forecast` or adcast.exposure.load")
