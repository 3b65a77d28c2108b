"""Click prediction: the calls that users make."""
