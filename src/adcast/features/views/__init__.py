"""Rows to a Batch. Views never look at labels."""
