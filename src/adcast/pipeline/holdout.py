"""Which rows validate a model."""

from dataclasses import dataclass

import numpy as np

from adcast.core.arrays import Array
from adcast.core.errors import quoted, warn
from adcast.core.rows import Rows
from adcast.data.dataset import Dataset
from adcast.data.labels.splits import latest, random_folds, random_share
from adcast.pipeline.settings import Settings

_FEWEST_ROWS, _FEWEST_OF_A_CLASS = 20, 2
_MOST_HELD_OUT = 2_000_000


@dataclass
class Holdout:
    """Row i validates fold `folds[i]`, or none if that is negative."""

    folds: Array
    count: int
    description: str | None
    outside: Dataset | None = None  # the user's own validation data
    by_time: bool = False

    @classmethod
    def of(cls, data: Dataset, valid: Dataset | None, settings: Settings, folds: int = 1) -> "Holdout":
        nowhere, labels = np.full(len(data), -1, np.int16), data.labels
        if valid is not None:
            return cls(nowhere, 1, f"the {len(valid):,} rows of {valid.name}", valid)
        if not settings.early_stopping or len(data) < _FEWEST_ROWS or not _learnable(labels, data):
            return cls(nowhere, 0, None)
        share = min(settings.valid_share, _MOST_HELD_OUT / len(data))
        if data.schema.time:
            held = latest(data.times, share)
            if held is not None and _learnable(labels[~held], data):
                return cls(held.astype(np.int16) - 1, 1, f"the latest {held.sum():,} rows", by_time=True)
            warn(f"column {quoted(data.schema.time)} cannot part earlier rows from later, so random rows validate")
        if (count := settings.folds or folds) > 1:
            return cls(random_folds(labels, count, settings.seed), count, f"all rows, in {count} folds")
        held = random_share(labels, share, settings.seed)
        return cls(held.astype(np.int16) - 1, 1, f"{held.sum():,} random rows")

    def teaches(self, rows: Rows) -> Array:
        """The rows on which features may be chosen. With several folds every row is held out once, so all are."""
        return (self.folds[rows.index] < 0) | (self.count > 1)

    def staleness(self, data: Dataset) -> float:
        """How old the training rows are, on average, when a validation row is scored."""
        if self.outside:
            learned, scored = data.times, self.outside.times
        elif self.by_time:
            learned, scored = data.times[self.folds < 0], data.times[self.folds >= 0]
        else:
            return 0.0
        gaps = scored - np.fmax.reduce(learned)
        return float(gaps[gaps > 0].mean()) if (gaps > 0).any() else 0.0


def _learnable(labels: Array, data: Dataset) -> bool:
    positives = int(np.count_nonzero(labels))
    return data.schema.target.objective != "binary" or min(positives, len(labels) - positives) >= _FEWEST_OF_A_CLASS
