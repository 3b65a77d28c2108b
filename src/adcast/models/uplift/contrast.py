"""A difference of chances, from a model of log-odds. S- and T-learners of a yes/no outcome are sums of these.

    score = sum_j sign_j x sigmoid(model(x) + shift_j)

Shapes: `signs` and `shifts` are (terms,).
Source: Künzel et al., 2019, "Metalearners for Estimating Heterogeneous Treatment Effects Using Machine Learning".
"""

from dataclasses import dataclass, field

import numpy as np

from adcast.core.arrays import Array, Doubles, Floats
from adcast.core.options import Options
from adcast.core.rows import Batch, Space
from adcast.core.saved import saved
from adcast.metrics.scores import sigmoid
from adcast.models.base import Model, Task


@saved("contrast")
@dataclass
class Contrast(Model):
    model: Model = field(kw_only=True)
    signs: Doubles = field(kw_only=True)
    shifts: Doubles = field(kw_only=True)

    def fit(self, task: Task) -> None:
        self.model.fit(task)

    def predict(self, batch: Batch) -> Floats:
        return self.of_log_odds(self.model.predict(batch)).astype(np.float32)

    def of_log_odds(self, log_odds: Array) -> Doubles:
        return sigmoid(log_odds[:, None] + self.shifts) @ self.signs

    def prepare(self) -> None:
        self.model.prepare()

    def microseconds(self, space: Space) -> float:
        return self.model.microseconds(space)

    def settled(self) -> Options:
        return self.model.settled()
