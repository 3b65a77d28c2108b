"""What a user saw before, set against the candidate: the item that the row itself is about."""
