"""From raw scores to what the user gets: probabilities, or amounts in the label's own unit."""

from dataclasses import dataclass, replace

import numpy as np

from adcast.core.arrays import Array, Doubles
from adcast.core.compute.kernel import kernel
from adcast.core.saved import saved
from adcast.core.schema import Objective


@saved("calibration")
@dataclass(frozen=True)
class Calibration:
    """score = link(slope x raw + shift), where the link is the sigmoid for clicks, and nothing for amounts."""

    objective: Objective
    slope: float = 1.0
    shift: float = 0.0

    def __call__(self, raw: Array) -> Doubles:
        return _calibrated(
            np.ascontiguousarray(raw, np.float64), float(self.slope), float(self.shift), self.objective == "binary"
        )

    def shifted(self, change: float) -> "Calibration":
        return replace(self, shift=self.shift + change)


@kernel
def _calibrated(raw: Doubles, slope: float, shift: float, binary: bool) -> Doubles:
    scores = np.empty(len(raw))
    for row in range(len(raw)):
        line = slope * raw[row] + shift
        scores[row] = 1 / (1 + np.exp(-line)) if binary else line
    return scores
