"""From raw scores to what the user gets: probabilities, or amounts in the label's own unit."""

import math
from dataclasses import dataclass, replace

import numpy as np

from adcast.core.arrays import Array, Doubles
from adcast.core.compute.kernel import kernel
from adcast.core.saved import saved
from adcast.core.schema import Objective


@saved("calibration")
@dataclass(frozen=True)
class Calibration:
    """score = link(slope x raw + shift). The link is the sigmoid for clicks, and keeps amounts within `bounds`."""

    objective: Objective
    slope: float = 1.0  # zero in a model of the base rate
    shift: float = 0.0
    bounds: tuple[float, float] | None = None  # the least and the greatest amount among the labels that were learned

    def __call__(self, raw: Array) -> Doubles:
        return self._applied(raw, self.objective == "binary")

    def line(self, raw: Array) -> Doubles:
        """The scores, or for clicks their log-odds."""
        return self._applied(raw, False)

    def shifted(self, change: float) -> "Calibration":
        return replace(self, shift=self.shift + change)

    def widened(self, labels: Array) -> "Calibration":
        """With bounds that hold these further labels too."""
        if self.bounds is None:
            return self
        low, high = self.bounds
        return replace(self, bounds=(float(labels.min(initial=low)), float(labels.max(initial=high))))

    def _applied(self, raw: Array, sigmoid: bool) -> Doubles:
        low, high = self.bounds or (-math.inf, math.inf)
        raw = np.ascontiguousarray(raw, np.float64)
        return _calibrated(raw, float(self.slope), float(self.shift), float(low), float(high), sigmoid)


@kernel
def _calibrated(raw: Doubles, slope: float, shift: float, low: float, high: float, sigmoid: bool) -> Doubles:
    scores = np.empty(len(raw))
    for row in range(len(raw)):
        line = slope * raw[row] + shift
        scores[row] = 1 / (1 + np.exp(-line)) if sigmoid else min(max(line, low), high)
    return scores
