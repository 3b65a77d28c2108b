"""From raw scores to what the user gets: probabilities, or amounts in the label's own unit."""

from dataclasses import dataclass, replace

import numpy as np

from adcast.core.arrays import Array, Doubles
from adcast.core.saved import saved
from adcast.core.schema import Objective
from adcast.metrics.scores import sigmoid


@saved("calibration")
@dataclass(frozen=True)
class Calibration:
    """score = link(slope x raw + shift), where the link is the sigmoid for clicks, and nothing for amounts."""

    objective: Objective
    slope: float = 1.0
    shift: float = 0.0

    def __call__(self, raw: Array) -> Doubles:
        line = np.multiply(raw, self.slope, dtype=np.float64) + self.shift
        return sigmoid(line) if self.objective == "binary" else line

    def shifted(self, change: float) -> "Calibration":
        return replace(self, shift=self.shift + change)
