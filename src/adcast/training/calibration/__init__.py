"""From raw scores to probabilities or amounts: Platt scaling in `line`, and its shift over time in `level`."""
