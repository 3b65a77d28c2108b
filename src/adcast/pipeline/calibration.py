"""From raw scores to what the user gets: probabilities, or amounts in the label's own unit."""

from dataclasses import dataclass, replace

import numpy as np

from adcast.core.arrays import Array, Doubles
from adcast.core.saved import saved
from adcast.core.schema import Objective
from adcast.metrics.scores import mean, sigmoid

# How far the slope and the shift are expected to stray. A small validation set then moves them little.
_SLOPE_SPREAD, _SHIFT_SPREAD = 0.1, 0.05


@saved("calibration")
@dataclass(frozen=True)
class Calibration:
    """score = link(slope x raw + shift)"""

    objective: Objective
    slope: float = 1.0
    shift: float = 0.0

    def __call__(self, raw: Array) -> Doubles:
        line = np.multiply(raw, self.slope, dtype=np.float64) + self.shift
        return sigmoid(line) if self.objective == "binary" else line

    def fitted(self, raw: Array, labels: Array, weights: Array, shift_spread: float = _SHIFT_SPREAD) -> "Calibration":
        """Platt scaling on held-out rows, drawn toward the present values. Amounts stay as they are."""
        if self.objective != "binary":
            return self
        logits = self.slope * raw.astype(np.float64) + self.shift
        pivot = mean(logits, weights * self(raw) * (1 - self(raw)))
        inputs = np.stack((logits - pivot, np.ones(len(raw))), axis=1)
        stiffness, change = np.diag([_SLOPE_SPREAD**-2, shift_spread**-2]), np.zeros(2)
        for _ in range(25):
            scores = sigmoid(logits + inputs @ change)
            gradient = inputs.T @ (weights * (scores - labels)) + stiffness @ change
            step = np.linalg.solve((inputs.T * (weights * scores * (1 - scores))) @ inputs + stiffness, gradient)
            change -= np.clip(step, -0.5, 0.5)
            if np.abs(step).max() < 1e-6:
                break
        if not np.isfinite(change).all():
            return self
        stretch = max(1 + change[0], 0.05)  # never turns the ranking over
        return replace(self, slope=self.slope * stretch, shift=pivot + stretch * (self.shift - pivot) + change[1])
