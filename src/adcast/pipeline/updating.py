"""Learning from further rows."""

from dataclasses import replace

import numpy as np

from adcast.core.rows import Rows
from adcast.core.schema import Target
from adcast.core.stream import Stream
from adcast.data.dataset import Dataset
from adcast.data.labels.splits import latest, random_folds
from adcast.models.base import Task
from adcast.pipeline.scaling import Scaling
from adcast.pipeline.scorer import Scorer

_CALIBRATION_SHARE, _FEWEST_TO_CALIBRATE = 0.2, 100
_SHIFT_SPREAD = 0.2  # base rates move further over time than between a training set and its validation rows


def update(scorer: Scorer, data: Dataset, scaling: Scaling, seed: int) -> None:
    """Learn from most rows, calibrate on the latest, which are still unseen, and then learn from those."""
    rows, last = data.rows.map(scaling.scaled), _calibration_rows(scorer, data, seed)
    if not last.all():
        learn(scorer, scorer.features.update(rows.where(lambda c: ~last[c.index])), scaling, data.schema.target, seed)
    if last.any():
        rest = rows.where(lambda chunk: last[chunk.index])
        raw = rest.column(lambda chunk: scorer.raw(scorer.features.extend(chunk)))
        weights = data.weights[last] / scaling.mean_weight
        scorer.calibration = scorer.calibration.fitted(raw, data.labels[last], weights, _SHIFT_SPREAD)
        learn(scorer, scorer.features.update(rest), scaling, data.schema.target, seed + 1)


def learn(scorer: Scorer, extended: Stream[Rows], scaling: Scaling, target: Target, seed: int) -> None:
    """One pass for each member that can take it, over rows that already have their features."""
    kept = extended.where(scaling.kept).cached()
    for place, view in enumerate(scorer.views):
        models = [member.model for member in scorer.members if member.view == place and member.model.learns_online]
        if models and any(map(len, kept)):
            origins = view.grow(kept)
            task = Task(kept.map(view.encode).spool(), None, view.space, target.objective, target.quantile)
            for number, model in enumerate(models):
                model.update(replace(task, seed=seed + number), origins)


def _calibration_rows(scorer: Scorer, data: Dataset, seed: int) -> np.ndarray:
    if len(data) < _FEWEST_TO_CALIBRATE or not any(member.model.learns_online for member in scorer.members):
        return np.full(len(data), len(data) >= _FEWEST_TO_CALIBRATE)
    held = latest(data.times, _CALIBRATION_SHARE) if data.schema.time else None
    return random_folds(data.labels, round(1 / _CALIBRATION_SHARE), seed) == 0 if held is None else held
