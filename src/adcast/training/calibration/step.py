"""Step eight: a calibration for the members that are saved."""

from dataclasses import replace

from adcast.scoring.scorer import Scorer
from adcast.training.blending import Blend
from adcast.training.calibration.level import levelled, sample_scores
from adcast.training.folds import Folds


def calibrate(scorer: Scorer, blend: Blend, folds: Folds) -> Scorer:
    """A slope needs unseen rows, so it is that of the validated models. The level is the scorer's own."""
    dataset, holdout = folds.dataset, folds.holdout
    saved_as_validated = holdout.outside is not None or len({member.fold for member in scorer.members}) > 1
    if saved_as_validated or dataset.schema.target.objective == "quantile":
        return replace(scorer, calibration=blend.calibration)
    sample = sample_scores(scorer, folds.whole.train, dataset, folds.standardisation.mean_weight)
    return replace(scorer, calibration=levelled(blend.calibration, sample))
