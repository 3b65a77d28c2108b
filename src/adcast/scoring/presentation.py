"""How rows are presented to models: standardised amounts, weights near one, and a share of the negatives."""

import math
from dataclasses import dataclass

import numpy as np

from adcast.core.arrays import Array
from adcast.core.keys import draws
from adcast.core.rows import Rows
from adcast.core.saved import saved
from adcast.data.dataset import Dataset
from adcast.metrics.scores import mean

_SAMPLING_SALT = -2  # keeps these draws apart from others of the same rows


@saved("standardisation")
@dataclass(frozen=True)
class Standardisation:
    """Models learn (label - centre) / spread, with weights that average one. Labels of 0 and 1 stay as they are."""

    centre: float = 0.0
    spread: float = 1.0
    mean_weight: float = 1.0

    @classmethod
    def of(cls, data: Dataset) -> "Standardisation":
        if data.schema.target.objective == "binary":
            return cls(mean_weight=mean(data.weights))
        centre = mean(data.labels, data.weights)
        spread = math.sqrt(mean((data.labels.astype(np.float64) - centre) ** 2, data.weights))
        return cls(centre, spread or 1.0, mean(data.weights))

    def apply(self, rows: Rows) -> Rows:
        label = (rows.label - np.float32(self.centre)) / np.float32(self.spread)
        return rows.but(label=label, weight=rows.weight / np.float32(self.mean_weight))


@saved("negative_sampling")
@dataclass(frozen=True)
class NegativeSampling:
    """Models learn from every positive row, and from this share of the others."""

    share: float = 1.0

    @property
    def correction(self) -> float:
        """What to add to a model's log-odds to get those of all rows."""
        return math.log(self.share)

    def keeps(self, rows: Rows) -> Array:
        return (rows.weight > 0) & ((rows.label > 0) | (draws(rows.index, _SAMPLING_SALT) < self.share))
