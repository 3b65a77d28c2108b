"""Fitting a calibration to scores and labels."""

from dataclasses import replace

import numpy as np

from adcast.core.arrays import Array
from adcast.metrics.scores import mean, sigmoid
from adcast.scoring.calibration import Calibration

# How far the slope and the shift are expected to stray. A small validation set then moves them little.
_SLOPE_SPREAD, _SHIFT_SPREAD = 0.1, 0.05


def fitted_line(
    start: Calibration, raw: Array, labels: Array, weights: Array, shift_spread: float = _SHIFT_SPREAD
) -> Calibration:
    """Platt scaling on held-out rows, drawn toward the present values. Amounts stay as they are."""
    if start.objective != "binary":
        return start
    logits = start.slope * raw.astype(np.float64) + start.shift
    pivot = mean(logits, weights * start(raw) * (1 - start(raw)))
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
        return start
    stretch = max(1 + change[0], 0.05)  # never turns the ranking over
    return replace(start, slope=start.slope * stretch, shift=pivot + stretch * (start.shift - pivot) + change[1])
