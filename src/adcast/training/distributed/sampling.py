"""What the driver knows of rows that stay on the workers: samples of a fixed size, and a rule for holding rows out."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from adcast.core.arrays import Array
from adcast.core.keys import draws
from adcast.core.rows import Rows
from adcast.core.stream import sample_of
from adcast.data.dataset import Dataset
from adcast.training.distributed.reading import DistributedDataset
from adcast.training.distributed.summary import Summary
from adcast.training.options.settings import Settings
from adcast.training.splitting import MOST_HELD_OUT, NEVER_HELD_OUT, Holdout, split

SAMPLE_ROWS = 200_000  # as many as the search for crosses takes on one machine

_HOLDOUT_SALT, _JUDGING_SALT = -1000, -9  # keep these draws apart from others of the same rows

Rule = Callable[[Rows], Array]


@dataclass
class Sample(Dataset):
    """Some of the rows. What it says of their number, their files and their latest time is true of all."""

    summary: Summary = None  # type: ignore[assignment]
    numbers: Array = None  # type: ignore[assignment]  # of its rows, among all

    @classmethod
    def of(cls, dataset: DistributedDataset, summary: Summary, rows: Rows) -> "Sample":
        cache = rows.select(dataset.schema.layout).but(index=np.arange(len(rows)))
        sample = cls(dataset.name, dataset.schema, dataset.sides, cache, summary=summary, numbers=rows.index)
        return replace(sample, common_values=dataset.common_values)

    @classmethod
    def from_all_over(cls, dataset: DistributedDataset, summary: Summary) -> "Sample":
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
class Ruled(Holdout):
    """Its `folds` are those of a sample. `holds` tells of any rows which are held out, so no list of them is needed."""

    holds: Rule = lambda rows: np.zeros(len(rows), bool)

    def trains(self, fold: int, rows: Rows) -> Array:
        return ~self.holds(rows)


def split_by_rule(sample: Sample, settings: Settings) -> Ruled:
    """As `split`: the rows from a time on, which the sample tells, or a random share."""
    share = min(settings.valid_share, MOST_HELD_OUT / sample.total)
    holdout = split(sample, settings.but(valid_share=share, folds=1))
    if holdout.outside or not holdout.count:
        return Ruled(**vars(holdout))
    if holdout.by_time:
        time, start = str(sample.schema.time), sample.times[holdout.folds == 0].min()
        return Ruled(**vars(holdout), holds=lambda rows: rows.number_column(time) >= start)
    salt = _HOLDOUT_SALT - settings.seed
    folds = np.where(draws(sample.numbers, salt) < share, 0, NEVER_HELD_OUT)
    return Ruled(folds, 1, None, holds=lambda rows: draws(rows.index, salt) < share)


def judging(dataset: DistributedDataset, sample: Sample, holdout: Ruled) -> tuple[Sample, Ruled]:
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
    return Sample.of(dataset, sample.summary, rows), everyone
