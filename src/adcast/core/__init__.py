"""The types and small mechanisms that every other layer shares."""
