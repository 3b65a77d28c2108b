"""Many rows in little room. Start at `rows.compacted`."""
