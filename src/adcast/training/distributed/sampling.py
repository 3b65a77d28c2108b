"""What the driver knows of rows that stay on the workers.

It has a summary of all rows, merged from those of each file; samples of a fixed size; and a rule for holding rows out.
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from adcast.core.arrays import Array
from adcast.core.compact.rows import compacted
from adcast.core.keys import draws
from adcast.core.rows import Rows
from adcast.core.stream import Stream, sample_of
from adcast.data.dataset import Dataset
from adcast.scoring.learned import LearnedRows
from adcast.training.distributed.reading import DistributedDataset
from adcast.training.options.settings import Settings
from adcast.training.splitting import MOST_HELD_OUT, NEVER_HELD_OUT, Holdout, split

SAMPLE_ROWS = 200_000  # as many as the search for crosses takes on one machine

_HOLDOUT_SALT, _JUDGING_SALT = -1000, -9  # keep these draws apart from others of the same rows

Rule = Callable[[Rows], Array]


@dataclass(frozen=True)
class Summary:
    rows: int
    positives: int  # rows whose label is not zero
    fingerprints: dict[str, str]
    latest_time: float | None
    learned: LearnedRows
    files_overlap: bool = False


def summary_of(dataset: DistributedDataset) -> Summary:
    schema, sides, parts = dataset.schema, dataset.sides, dataset.parts
    ends = np.cumsum([count for _, count in parts])

    def of_file(chunks: Stream[Rows]) -> Summary:
        rows = compacted(chunks)
        if not len(rows):
            return Summary(0, 0, {}, None, LearnedRows())
        part = parts[np.searchsorted(ends, rows.index[0], side="right")]
        file = Dataset(part[0], schema, sides, rows.but(index=np.arange(len(rows))), parts=[part])
        positives = int(np.count_nonzero(file.labels))
        return Summary(len(file), positives, file.fingerprints, file.latest_time, LearnedRows().with_more(file))

    return dataset.unjoined.combined(of_file, lambda parts: functools.reduce(_both, parts), lambda summary: summary)


def _both(first: Summary, second: Summary) -> Summary:
    times = [time for time in (first.latest_time, second.latest_time) if time is not None]
    return Summary(
        first.rows + second.rows,
        first.positives + second.positives,
        first.fingerprints | second.fingerprints,
        max(times, default=None),
        first.learned.merged(second.learned),
        first.files_overlap or second.files_overlap or first.learned.overlaps(second.learned),
    )


@dataclass
class DriverSample(Dataset):
    """Some of the rows. What it says of their number, their files and their latest time is true of all."""

    summary: Summary = None  # type: ignore[assignment]
    numbers: Array = None  # type: ignore[assignment]  # of its rows, among all

    @classmethod
    def of(cls, dataset: DistributedDataset, summary: Summary, rows: Rows) -> "DriverSample":
        cache = rows.select(dataset.schema.layout).but(index=np.arange(len(rows)))
        sample = cls(dataset.name, dataset.schema, dataset.sides, cache, summary=summary, numbers=rows.index)
        return replace(sample, common_values=dataset.common_values)

    @classmethod
    def from_all_over(cls, dataset: DistributedDataset, summary: Summary) -> "DriverSample":
        return cls.of(dataset, summary, sample_of(dataset.unjoined, len(dataset), SAMPLE_ROWS))

    @property
    def total(self) -> int:
        return self.summary.rows

    @property
    def fingerprints(self) -> dict[str, str]:
        return self.summary.fingerprints

    @property
    def latest_time(self) -> float | None:
        return self.summary.latest_time


@dataclass(frozen=True)
class RuleHoldout(Holdout):
    """Its `folds` are those of a sample. `holds` tells of any rows which are held out, so no list of them is needed."""

    holds: Rule = lambda rows: np.zeros(len(rows), bool)

    def trains(self, fold: int, rows: Rows) -> Array:
        return ~self.holds(rows)


def split_by_rule(sample: DriverSample, settings: Settings) -> RuleHoldout:
    """As `split`: the rows from a time on, which the sample tells, or a random share."""
    share = min(settings.valid_share, MOST_HELD_OUT / sample.total)
    holdout = split(sample, settings.but(valid_share=share, folds=1))
    if holdout.outside or not holdout.count:
        return RuleHoldout(**vars(holdout))
    if holdout.by_time:
        time, start = str(sample.schema.time), sample.times[holdout.folds == 0].min()
        return RuleHoldout(**vars(holdout), holds=lambda rows: rows.number_column(time) >= start)
    salt = _HOLDOUT_SALT - settings.seed
    folds = np.where(draws(sample.numbers, salt) < share, 0, NEVER_HELD_OUT)
    return RuleHoldout(folds, 1, None, holds=lambda rows: draws(rows.index, salt) < share)


def judging(
    dataset: DistributedDataset, sample: DriverSample, holdout: RuleHoldout
) -> tuple[DriverSample, RuleHoldout]:
    """The held-out rows on which models are stopped, weighed and measured, and a holdout that holds out all those."""
    if holdout.outside or not holdout.count:
        return sample, holdout
    held = dataset.rows.where(holdout.holds)
    count = held.count()
    rows = held.where(lambda chunk: draws(chunk.index, _JUDGING_SALT) < SAMPLE_ROWS / count).spool()
    description = f"the latest {count:,} rows" if holdout.by_time else f"{count:,} random rows"
    if len(rows) < count:
        description = f"{len(rows):,} of {description}"
    everyone = replace(holdout, folds=np.zeros(len(rows), np.int16), description=description)
    return DriverSample.of(dataset, sample.summary, rows), everyone
