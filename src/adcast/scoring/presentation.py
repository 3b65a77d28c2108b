"""How rows are presented to models: standardised amounts, weights near one, and a share of the negatives."""

import math
from dataclasses import dataclass

import numpy as np

from adcast.core.arrays import Array, Floats
from adcast.core.keys import draws
from adcast.core.rows import Rows
from adcast.core.saved import saved
from adcast.data.dataset import Dataset
from adcast.metrics.scores import mean

_SAMPLING_SALT = -2  # keeps these draws apart from others of the same rows


@saved("standardisation")
@dataclass(frozen=True)
class Standardisation:
    """Models learn (label - centre) / spread, with weights that average one. Labels of 0 and 1 stay as they are.

    Their weights average one in each class. Where non-clicks were thinned and weighted up, clicks would otherwise weigh
    next to nothing beside every penalty and prior. That changes all odds by one factor, which `offset` undoes.
    """

    centre: float = 0.0
    spread: float = 1.0
    mean_weight: float = 1.0  # for labels of 0 and 1, that of the zeros
    offset: float = 0.0  # the log of how many times more the ones weigh

    @classmethod
    def of(cls, data: Dataset) -> "Standardisation":
        """For its first label."""
        data = data.for_label(0)
        if data.schema.target.objective == "binary":
            negative, positive = (_mean_weight(data.weights[data.labels == label]) for label in (0, 1))
            both = negative > 0 and positive > 0
            return cls(mean_weight=negative or positive or 1.0, offset=math.log(positive / negative) if both else 0.0)
        centre = mean(data.labels, data.weights)
        spread = math.sqrt(mean((data.labels.astype(np.float64) - centre) ** 2, data.weights))
        return cls(centre, spread or 1.0, _mean_weight(data.weights) or 1.0)

    def apply(self, rows: Rows) -> Rows:
        label = (rows.label - np.float32(self.centre)) / np.float32(self.spread)
        return rows.but(label=label, weight=rows.weight / self.usual_weights(rows.label))

    def usual_weights(self, labels: Array) -> Floats:
        """For each label as it was read, the weight that models get as one."""
        return np.where(labels > 0, np.float32(self.mean_weight * math.exp(self.offset)), np.float32(self.mean_weight))


def _mean_weight(weights: Array) -> float:
    """A row with no weight counts as absent. Zero if all are."""
    return float(weights.sum(dtype=np.float64)) / max(int(np.count_nonzero(weights)), 1)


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
