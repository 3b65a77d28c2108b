"""Step eight: a calibration for the members that are saved."""

from dataclasses import replace

from adcast.scoring.scorer import Scorer
from adcast.training.blending import Blend
from adcast.training.calibration.level import Level, level_of, level_rows
from adcast.training.folds import Folds


def calibrate(scorer: Scorer, blend: Blend, folds: Folds) -> Level:
    """A slope needs unseen rows, so it stays as `weigh` found it. The level is fitted anew if the members are new."""
    dataset = folds.dataset
    saved_as_validated = folds.holdout.outside is not None or len({member.fold for member in scorer.members}) > 1
    if saved_as_validated or dataset.schema.target.objective == "quantile":
        return Level(blend.calibration)
    rows = level_rows(folds.whole.train, dataset, scorer.features)
    return level_of(replace(scorer, calibration=blend.calibration), rows, dataset.schema)
