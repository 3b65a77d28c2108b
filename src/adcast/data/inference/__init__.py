"""Working out the schema of data that has none yet."""
