"""Fitting candidates."""

from adcast.core.rows import Rows
from adcast.core.schema import Schema, Target
from adcast.core.stream import Stream
from adcast.pipeline.scaling import Scaling
from adcast.pipeline.workbench import Fitted, Workbench
from adcast.scoring.plan import Candidate


def fit_on_rows(candidate: Candidate, target: Target, train: Rows, valid: Rows | None, seed: int) -> Fitted:
    """Fit one candidate on rows that already have their features, with labels and weights as they are."""
    watched = Stream(valid.chunks) if valid is not None and len(valid) else None
    return Workbench(Schema((), target), Stream(train.chunks), watched, Scaling(0, 1, 1, 1)).fit(candidate, seed)
