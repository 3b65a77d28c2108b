"""Models: each maps a Batch to raw scores."""

from adcast.models import registry as registry  # tells a file's reader where each model is defined
