"""Which rows get a label, and where that label comes from."""
