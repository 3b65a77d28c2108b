"""Feature engineering. Features add columns to Rows; views turn Rows into a Batch."""

from adcast.features import registry as registry  # tells a file's reader where each feature is defined
