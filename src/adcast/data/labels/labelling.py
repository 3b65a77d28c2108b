"""From a source to labelled rows: in the period, marked by their clicks, and one for each impression."""

import copy
import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl

from adcast.core.arrays import Array, Indices
from adcast.core.errors import AdcastError, listing, quoted, suggestion
from adcast.core.findings import note, warn
from adcast.core.io.progress import progress
from adcast.core.rows import CHUNK_ROWS, Rows
from adcast.core.schema import Column, Schema
from adcast.data.chunk import TOTAL, Chunk
from adcast.data.chunk_parser import number_column, parse_chunk
from adcast.data.declarations import Reading
from adcast.data.distributed import from_files
from adcast.data.labels.clicks import ClickLog
from adcast.data.period import Period
from adcast.data.source import Source

MOST_EXPANDED = 5_000_000  # past this many impressions, each row stands for several, by its weight


@dataclass(frozen=True)
class FileAccount:
    """What labelling one file on a worker has counted."""

    unlabelled: int
    too_recent: int
    clicks_met: Indices  # their places in the log of clicks
    click_states: Array


@dataclass
class Labelling:
    """Iterate once; then `parts` and `extras` describe the rows that came."""

    source: Source
    schema: Schema
    reading: Reading
    parts: list[tuple[str, int]] = field(default_factory=list)  # each chunk's file and rows
    extras: list[pl.DataFrame] = field(default_factory=list)
    unlabelled: int = 0
    too_recent: int = 0  # to have their label
    rows_of_counts: int = 0

    def __post_init__(self) -> None:
        schema, target = self.schema, self.schema.target
        if target.uplift_in:
            raise AdcastError(
                "this is a model of uplift, and no row shows its own uplift to learn from or to be judged by; "
                "run `adcast lift` on a new test"
            )
        if self.reading.clicks is not None and not target.click_keys:
            raise AdcastError(f"this model's label is the column {quoted(target.column)}, not a log of clicks")
        self.negatives_kept = self.reading.negatives_kept or schema.negatives_kept
        if self.negatives_kept < 1 and target.objective != "binary":
            raise AdcastError(f"negatives_kept needs a yes/no label, and {quoted(target.column)} is an amount")
        self.period = Period.under(schema, self.reading.since, self.reading.until)
        self.source = self.source.within(self.period, schema.conventions.timezone)
        self.clicks = ClickLog.read(self.reading.clicks, schema, self.reading.encoding) if target.click_keys else None
        self.last_labelled = math.inf
        if self.clicks and self.clicks.window:
            self.last_labelled = self.clicks.last_labelled(max(from_files(self.source, self._latest_times)))
        total = sum(np.nansum(self._trials(chunk)) for chunk in self.source) if target.trials else 0
        self.impressions_per_row = max(1.0, total / MOST_EXPANDED)

    def __iter__(self) -> Iterator[tuple[Chunk, Rows]]:
        yield from self.labelled()
        self.report(any(count for _, count in self.parts))

    def of_file(self, file: Source) -> "Labelling":
        """For one of the source's files. `add` takes in what it has counted."""
        own = copy.copy(self)
        own.source, own.parts, own.extras = file, [], []
        own.clicks = self.clicks and replace(self.clicks, states=np.zeros_like(self.clicks.states))
        return own

    @property
    def account(self) -> FileAccount:
        states = self.clicks.states if self.clicks else np.empty(0, np.int8)
        return FileAccount(self.unlabelled, self.too_recent, np.flatnonzero(states), states[states > 0])

    def add(self, file: FileAccount) -> None:
        self.unlabelled += file.unlabelled
        self.too_recent += file.too_recent
        if self.clicks:
            np.maximum.at(self.clicks.states, file.clicks_met, file.click_states)

    def labelled(self) -> Iterator[tuple[Chunk, Rows]]:
        with progress(f"reading {self.source.name}") as advance:
            for chunk in self.source:
                rows = parse_chunk(chunk, self.schema, self.schema.labelled, coded=True)
                wanted = rows.have_a_label if self.schema.labelled else np.ones(len(rows), bool)
                self.unlabelled += int((~wanted).sum())
                if self.schema.target.trials:
                    wanted &= ~self._totals(chunk)
                if self.period:
                    wanted &= self.period.holds(self._times(chunk))
                if self.clicks:
                    rows.label = rows.outcomes[:, 0] = self.clicks.labels(chunk, times := self._times(chunk))
                    self.too_recent += int((wanted & (times > self.last_labelled)).sum())
                    wanted &= ~(times > self.last_labelled)
                for places, part in self._parts(chunk, rows, wanted):
                    self.parts.append((chunk.origin.name, len(part)))
                    self.extras.append(
                        pl.DataFrame([kept_column(chunk, n).gather(places) for n in self.reading.extras])
                    )
                    yield chunk, self._unthinned(part)
                advance(len(chunk))

    def report(self, found_rows: bool) -> None:
        if self.clicks:
            self.clicks.report(self.too_recent, not self.period)
        if self.unlabelled and found_rows:
            labels = listing(target.column for target in self.schema.targets)
            warn(f"{self.source.name}: left out {self.unlabelled:,} rows with no label in {labels}")

    def _parts(self, chunk: Chunk, rows: Rows, wanted: Array) -> Iterator[tuple[Indices, Rows]]:
        places = np.flatnonzero(wanted)
        if not self.schema.target.trials:
            yield places, rows if wanted.all() else rows.take(places)
            return
        clicks = number_column(chunk, Column(self.schema.target.column, "number"), self.schema.conventions)
        trials = self._trials(chunk)
        if (wrong := wanted & ~((clicks >= 0) & (clicks <= trials))).any():
            row = int(wrong.argmax())
            raise chunk.error(self.schema.target.column, row, f"{clicks[row]:g} clicks in {trials[row]:g} impressions")
        counts = np.column_stack((clicks, trials - clicks))[places].ravel()
        copies = np.ceil(counts / self.impressions_per_row).astype(np.int64)
        outcomes = np.repeat(np.arange(len(counts)), copies)  # 2r for a click on row r, and 2r + 1 for none
        for some in np.split(outcomes, range(CHUNK_ROWS, len(outcomes), CHUNK_ROWS)):
            copied, unclicked = np.divmod(some, 2)
            part = rows.take(places[copied])
            weight = part.weight * counts[some] / copies[some]
            yield places[copied], part.labelled(1 - unclicked[:, None], weight).but(origin=self.rows_of_counts + copied)
        self.rows_of_counts += len(places)

    def _unthinned(self, rows: Rows) -> Rows:
        """In a thinned log, each row with no click stands for those that were dropped too."""
        if self.negatives_kept == 1 or not self.schema.labelled:
            return rows
        weights = np.where(rows.outcomes[:, 0] == 0, rows.weight / np.float32(self.negatives_kept), rows.weight)
        return rows.but(weight=weights)

    def _totals(self, chunk: Chunk) -> Array:
        """Rows that a report adds to sum up the others: named so, and as large as any."""
        named = pl.any_horizontal(pl.lit(False), pl.col(pl.String).str.contains(TOTAL)).fill_null(False)
        trials = self._trials(chunk)
        totals = chunk.frame.with_columns(total=named)["total"].to_numpy()
        totals = totals & (trials >= np.fmax.reduce(trials[~totals], initial=0))
        if totals.any():
            note(f"{chunk.origin.name}: left out {totals.sum():,} rows of totals")
        return totals

    def _latest_times(self, source: Source) -> Iterator[float]:
        return (np.fmax.reduce(self._times(chunk), initial=-math.inf) for chunk in source)

    def _times(self, chunk: Chunk) -> Array:
        if not self.schema.time:
            return np.full(len(chunk), np.nan)
        return number_column(chunk, self.schema[self.schema.time], self.schema.conventions)

    def _trials(self, chunk: Chunk) -> Array:
        return number_column(chunk, Column(str(self.schema.target.trials), "number"), self.schema.conventions)


def kept_column(chunk: Chunk, name: str) -> pl.Series:
    if (cells := chunk.find(name)) is None:
        raise AdcastError(f"{chunk.origin.name} has no column {quoted(name)}; {suggestion(name, chunk.frame.columns)}")
    return cells.alias(name)
