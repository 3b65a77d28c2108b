"""How rows are presented to models: standardised amounts, weights near one, and a share of the negatives."""

import math
from dataclasses import dataclass, replace

import numpy as np

from adcast.core.arrays import Array
from adcast.core.keys import draws
from adcast.core.rows import Rows
from adcast.core.saved import saved
from adcast.core.schema import Schema
from adcast.data.dataset import Dataset
from adcast.metrics.scores import mean
from adcast.pipeline.calibration import Calibration


@saved("scaling")
@dataclass(frozen=True)
class Scaling:
    centre: float
    spread: float
    mean_weight: float
    negatives: float

    @classmethod
    def of(cls, data: Dataset, negatives: float | None = None) -> "Scaling":
        if data.schema.target.objective == "binary":
            return cls(0.0, 1.0, mean(data.weights), negatives or 1.0)
        centre = mean(data.labels, data.weights)
        spread = math.sqrt(mean((data.labels.astype(np.float64) - centre) ** 2, data.weights))
        return cls(centre, spread or 1.0, mean(data.weights), 1.0)

    def undone(self, schema: Schema) -> Calibration:
        return Calibration(schema.target.objective, self.spread, self.centre + math.log(self.negatives))

    def scaled(self, rows: Rows) -> Rows:
        label = (rows.label - np.float32(self.centre)) / np.float32(self.spread)
        return replace(rows, label=label, weight=rows.weight / np.float32(self.mean_weight))

    def kept(self, rows: Rows) -> Array:
        return (rows.weight > 0) & ((rows.label > 0) | (draws(rows.index, -2) < self.negatives))
