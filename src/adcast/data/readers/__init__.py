"""Files to frames of raw cells."""
