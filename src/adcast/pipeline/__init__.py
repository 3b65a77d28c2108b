"""Schema, features and models as one object: how it is fitted, scored and saved."""
