"""Models: each maps a Batch to raw scores."""
