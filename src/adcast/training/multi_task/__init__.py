"""Multi-task learning: features are planned and fitted once, and then each label gets its own ensemble."""
