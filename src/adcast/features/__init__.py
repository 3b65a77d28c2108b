"""Features add columns to Rows; views turn Rows into a Batch."""
