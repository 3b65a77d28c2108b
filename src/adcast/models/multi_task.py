"""Multi-task learning: one label's output of a network that has learned several, as a model of that label alone."""

from dataclasses import dataclass

import numpy as np

from adcast.core.arrays import Floats
from adcast.core.options import Options
from adcast.core.rows import Batch, Space
from adcast.core.saved import saved
from adcast.models.base import Model, Task


@saved("output")
@dataclass(kw_only=True)
class TaskOutput(Model):
    """It learns nothing by itself. The network does that once, for all its labels."""

    network: Model
    place: int  # among the network's labels
    shift: float = 0.0  # to the log-odds among the rows that this label's other members were sampled from

    def fit(self, task: Task) -> None:
        raise NotImplementedError

    def predict(self, batch: Batch) -> Floats:
        return self.among(self.network.predict(batch))

    def among(self, scores: Floats) -> Floats:
        """Its own scores, from the network's (rows, labels)."""
        return scores[:, self.place] + np.float32(self.shift)

    def prepare(self) -> None:
        self.network.prepare()

    def microseconds(self, space: Space) -> float:
        """Its share, since one pass serves every label."""
        return self.network.microseconds(space) / len(self.network.space.heads)  # type: ignore[attr-defined]

    def settled(self) -> Options:
        return self.network.settled()
