"""Step six: the ensemble weights, from out-of-fold scores, and set against what each member costs to score."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from adcast.core.arrays import Array, Doubles
from adcast.core.findings import warn
from adcast.core.rows import Scored
from adcast.metrics.ensemble_weights import ensemble_weights
from adcast.metrics.scores import mean_loss
from adcast.scoring.calibration import Calibration
from adcast.training.budget import price_of_scoring, refits
from adcast.training.calibration.line import SLOPE, SLOPE_IF_CUT_SHORT, fitted_line
from adcast.training.cross_validation import Fit, Trial
from adcast.training.folds import Folds
from adcast.training.options.settings import Settings
from adcast.training.scoring_cost import seconds_for_a_row
from adcast.training.thin_logs import best_constant, why_too_thin


@dataclass(frozen=True)
class Mix:
    """The best weights for some of the trials, and their held-out loss."""

    weights: Doubles
    loss: float

    @property
    def places(self) -> list[int]:
        return np.flatnonzero(self.weights).tolist()


@dataclass(frozen=True)
class Ensemble:
    trials: list[Trial]  # those that were fitted
    weights: Doubles  # one for each
    left_out: list[Trial]
    calibration: Calibration  # of the models that were validated
    held_out: Scored | None = None  # the blend's calibrated scores
    raw: Array | None = None  # (held-out rows, trials)
    ladder: Sequence[tuple[Mix, float]] = ()  # from the quickest mix to the best, with the seconds of each for one row
    too_thin: str | None = None  # why it gives every row the base rate, if it does

    @property
    def chosen(self) -> list[tuple[Trial, float]]:
        """The trials that earned a weight."""
        return [(trial, weight) for trial, weight in zip(self.trials, self.weights.tolist(), strict=True) if weight]


def weigh_members(trials: list[Trial], folds: Folds, settings: Settings) -> Ensemble:
    """With no held-out rows, weights are equal. Where rows are too few to learn from, every score is the base rate."""
    ensemble = _blended(trials, folds, settings)
    if not folds.holdout.needs_evidence or not (reason := why_too_thin(folds.dataset, ensemble.held_out)):
        return ensemble
    constant = replace(folds.uncalibrated, slope=0.0, shift=best_constant(folds.dataset) - folds.standardisation.offset)
    held_out = ensemble.held_out and replace(ensemble.held_out, scores=folds.final(constant)(ensemble.held_out.scores))
    return replace(ensemble, calibration=constant, held_out=held_out, too_thin=reason)


def _blended(trials: list[Trial], folds: Folds, settings: Settings) -> Ensemble:
    left_out = [trial for trial in trials if not trial.fits]
    trials = [trial for trial in trials if trial.fits]
    if not folds.holdout.count:
        return Ensemble(trials, np.full(len(trials), 1 / len(trials)), left_out, folds.uncalibrated)

    raw, truth = _held_out(trials, folds)
    target, standard = folds.dataset.schema.target, folds.standardisation
    labels = (truth.labels - standard.centre) / standard.spread
    row_weights = truth.weights / standard.usual_weights(truth.labels)

    def mix_of(places: Sequence[int]) -> Mix:
        weights = np.zeros(len(trials))
        weights[list(places)] = ensemble_weights(raw[:, places], labels, row_weights, target, settings.blend_spread)
        scores = raw @ weights + folds.sampling.correction
        return Mix(weights, mean_loss(target.objective, scores, labels, row_weights, target.quantile))

    everyone = range(len(trials))
    if settings.model == "auto" or settings.max_latency:
        subsets = (subset for size in everyone for subset in itertools.combinations(everyone, size + 1))
        weights, ladder = _worth_its_time([mix_of(subset) for subset in subsets], trials, folds, settings)
    else:
        weights, ladder = mix_of(everyone).weights, []
    cut_short = any(fit.model.cut_short for trial in trials for fit in trial.fits)
    blended = Scored(raw @ weights, truth.labels, row_weights)
    calibration = fitted_line(
        folds.uncalibrated, blended, SLOPE_IF_CUT_SHORT if cut_short else SLOPE, noise=standard.spread
    )
    held_out = replace(truth, scores=folds.final(calibration)(raw @ weights))
    return Ensemble(trials, weights, left_out, calibration, held_out, raw, ladder)


def _worth_its_time(
    mixes: list[Mix], trials: list[Trial], folds: Folds, settings: Settings
) -> tuple[Doubles, list[tuple[Mix, float]]]:
    """The weights of the best mix within `max_latency`, or without one, of the best for its cost. And the ladder."""
    fits = [trial.fits[0] for trial in trials]
    copies = 1 if refits(folds, settings) else folds.holdout.count
    ladder: list[tuple[Mix, float]] = []
    for mix in sorted({tuple(mix.places): mix for mix in mixes}.values(), key=lambda mix: mix.loss):
        seconds = seconds_for_a_row([trials[place] for place in mix.places], copies, folds)
        if not ladder or seconds < ladder[0][1]:
            ladder.insert(0, (mix, seconds))
    if not settings.max_latency:
        return min(mixes, key=lambda mix: mix.loss * penalty([fits[n] for n in mix.places], copies)).weights, ladder
    quickest, least = ladder[0]
    if least > settings.max_latency:
        warn(f"no member keeps max_latency; the fastest takes {least * 1e3:.2f} ms for a row")
    return [quickest, *(mix for mix, seconds in ladder if seconds <= settings.max_latency)][-1].weights, ladder


def _held_out(trials: list[Trial], folds: Folds) -> tuple[Array, Scored]:
    """(held-out rows, trials) raw scores, and those rows' labels. Rows keep their order."""
    dataset, holdout = folds.dataset, folds.holdout
    raw = np.column_stack([np.concatenate([fit.scores for fit in trial.fits]) for trial in trials])
    if holdout.outside:
        return raw, holdout.outside.beside(raw[:, 0])
    rows = np.concatenate([np.flatnonzero(holdout.folds == fold) for fold in range(holdout.count)])
    return raw[np.argsort(rows)], dataset.beside(dataset.labels).take(np.sort(rows))


def penalty(fits: Sequence[Fit], copies: int) -> float:
    """A factor on a blend's loss for its cost. That is reckoned, not timed, so that a seed repeats the choice."""
    return 1 + price_of_scoring(copies * sum(fit.microseconds for fit in fits))
