"""Several labels: features are planned and fitted once, and then each label gets its own members."""
