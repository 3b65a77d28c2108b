"""Step six: each candidate's weight, from the scores that it gave to rows it had not learned."""

from dataclasses import dataclass, replace

import numpy as np

from adcast.core.arrays import Array, Doubles
from adcast.core.rows import Scored
from adcast.metrics.scores import mean_loss
from adcast.metrics.weights import blend_weights
from adcast.scoring.calibration import Calibration
from adcast.training.budget import quick_enough
from adcast.training.calibration.line import SLOPE, SLOPE_IF_CUT_SHORT, fitted_line
from adcast.training.fitting import Trial
from adcast.training.folds import Folds
from adcast.training.options.settings import Settings


@dataclass(frozen=True)
class Blend:
    trials: list[Trial]  # those that were fitted
    weights: Doubles  # one for each
    left_out: list[Trial]
    calibration: Calibration  # of the models that were validated
    held_out: Scored | None = None  # the blend's calibrated scores
    raw: Array | None = None  # (held-out rows, trials)

    @property
    def chosen(self) -> list[tuple[Trial, float]]:
        """The trials that earned a weight."""
        return [(trial, weight) for trial, weight in zip(self.trials, self.weights.tolist(), strict=True) if weight]


def weigh(trials: list[Trial], folds: Folds, settings: Settings) -> Blend:
    """With no held-out rows, weights are equal."""
    left_out = [trial for trial in trials if not trial.fits]
    trials = [trial for trial in trials if trial.fits]
    if not folds.holdout.count:
        return Blend(trials, np.full(len(trials), 1 / len(trials)), left_out, folds.uncalibrated)

    raw, truth = _held_out(trials, folds)
    target, standard = folds.dataset.schema.target, folds.standardisation
    labels = (truth.labels - standard.centre) / standard.spread
    row_weights = truth.weights / standard.mean_weight

    def weights_among(places: list[int]) -> Doubles:
        weights = np.zeros(len(trials))
        weights[places] = blend_weights(raw[:, places], labels, row_weights, target)
        return weights

    def loss(weights: Doubles) -> float:
        scores = raw @ weights + folds.sampling.correction
        return mean_loss(target.objective, scores, labels, row_weights, target.quantile)

    allowed = [list(range(len(trials)))]
    if settings.max_latency:
        allowed = quick_enough([(trial.fits[0].model, trial.fits[0].view) for trial in trials], folds, settings)
    weights = min(map(weights_among, allowed), key=loss)
    cut_short = any(fit.model.cut_short for trial in trials for fit in trial.fits)
    blended = Scored(raw @ weights, truth.labels, row_weights)
    calibration = fitted_line(
        folds.uncalibrated, blended, SLOPE_IF_CUT_SHORT if cut_short else SLOPE, noise=standard.spread
    )
    return Blend(trials, weights, left_out, calibration, replace(truth, scores=calibration(raw @ weights)), raw)


def _held_out(trials: list[Trial], folds: Folds) -> tuple[Array, Scored]:
    """(held-out rows, trials) raw scores, and those rows' labels. Rows keep their order."""
    dataset, holdout = folds.dataset, folds.holdout
    raw = np.column_stack([np.concatenate([fit.scores for fit in trial.fits]) for trial in trials])
    if holdout.outside:
        return raw, holdout.outside.beside(raw[:, 0])
    rows = np.concatenate([np.flatnonzero(holdout.folds == fold) for fold in range(holdout.count)])
    return raw[np.argsort(rows)], dataset.beside(dataset.labels).take(np.sort(rows))
