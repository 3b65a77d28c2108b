"""From raw scores to probabilities or amounts. Start at `step.calibrate`."""
