"""Step eight: from the members' raw scores to probabilities or amounts."""

from dataclasses import replace

from adcast.scoring.scorer import Scorer
from adcast.training.blending import Blend
from adcast.training.folds import Folds


def calibrate(scorer: Scorer, blend: Blend, folds: Folds) -> Scorer:
    return replace(scorer, calibration=blend.calibration)
