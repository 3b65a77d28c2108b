"""From raw scores to probabilities or amounts: Platt scaling in `line`, and its shifts in `level` and `segments`."""
