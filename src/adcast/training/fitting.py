"""Step five: fitting each candidate on each fold, within a time limit."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from adcast.core.arrays import Floats
from adcast.core.compute import threads
from adcast.core.io.progress import progress
from adcast.core.rows import Rows
from adcast.core.schema import Schema, Target
from adcast.core.stream import Stream
from adcast.features.views.view import View
from adcast.metrics.weights import blend_weights
from adcast.models.base import Model, Task
from adcast.models.registry import is_network, model_class
from adcast.scoring.plan import Candidate
from adcast.training.budget import share_for_validation, with_ids_capped
from adcast.training.folds import Fold, Folds
from adcast.training.options.settings import Settings

_SECONDS_TO_START_A_NETWORK = 4.0  # mostly the import of PyTorch
_WEIGHT_TO_STAY = 0.3  # on the first fold, for a candidate on trial


@dataclass(frozen=True)
class Fit:
    """One candidate, fitted on one fold."""

    model: Model
    view: View
    scores: Floats  # raw, of the fold's validation rows
    seconds: float


@dataclass(frozen=True)
class Trial:
    """One candidate with its fit on each fold, or with none and the reason."""

    candidate: Candidate
    fits: Sequence[Fit] = ()
    left_out: str | None = None
    lacked_time: bool = False


def fit(candidate: Candidate, fold: Fold, seed: int, deadline: float = math.inf) -> Fit:
    """Every model of every job is fitted here."""
    started = time.monotonic()
    rows = fold.encoded_for(candidate)
    checkpoints = fold.checkpoints.within(candidate, rows.view.space, len(rows.train), seed)
    model = checkpoints.load("finished")
    if model is None:
        target = fold.schema.target
        task = Task(
            rows.train, rows.watched, rows.space, target.objective, target.quantile, seed, deadline, checkpoints
        )
        model = model_class(candidate.model)(candidate.options)
        model.fit(task)
        if (ids := rows.view.ids) and ids.vocabulary.table.size == ids.options.max_ids:
            model.choices.append(f"the {ids.options.max_ids:,} most frequent values got ids; the rest are pooled")
        checkpoints.offer("finished", lambda: model, final=True)
    scores = (
        np.empty(0, np.float32) if rows.valid is None else np.concatenate([*map(model.predict, rows.valid.chunks())])
    )
    return Fit(model, rows.view, scores, time.monotonic() - started)


def fit_on_rows(candidate: Candidate, target: Target, train: Rows, valid: Rows | None, seed: int) -> Fit:
    """Fit on rows that already have their features, with labels and weights as they are."""
    watched = Stream(valid.chunks) if valid is not None and len(valid) else None
    return fit(candidate, Fold(Schema((), target), Stream(train.chunks), watched), seed)


def cross_fit(candidates: Sequence[Candidate], folds: Folds, settings: Settings, deadline: float) -> list[Trial]:
    """A trial for each candidate. They share the time by their costs, and auto leaves out those that get too little."""
    candidates = with_ids_capped(candidates, copies=max(folds.holdout.count, 1))
    now = time.monotonic()
    end = now + share_for_validation(folds, settings) * (deadline - now)
    trials: list[Trial] = []
    overrun = 0.0  # the most that a candidate has passed its allowance by: about what one costs at the least
    with progress("training", len(candidates), "models") as advance:
        for place, candidate in enumerate(candidates):
            started = time.monotonic()
            allowance = (end - started) * candidate.cost / sum(other.cost for other in candidates[place:])
            least_needed = 2 * overrun + (_SECONDS_TO_START_A_NETWORK if is_network(candidate.model) else 0)
            if trials and settings.model == "auto" and allowance < least_needed:
                trials.append(
                    Trial(candidate, left_out=f"{candidate.name} was left out for lack of time", lacked_time=True)
                )
            else:
                trials.append(_try_on_each_fold(candidate, folds, trials, settings.seed, started + allowance))
            overrun = max(overrun, time.monotonic() - started - allowance)
            advance(1)
    return trials


def _try_on_each_fold(candidate: Candidate, folds: Folds, earlier: list[Trial], seed: int, deadline: float) -> Trial:
    each = folds.validating or [folds.whole]
    # Folds run side by side, which uses cores better than one fit does. But PyTorch's threads are the process's.
    abreast = 1 if is_network(candidate.model) else min(threads.count(), len(each))

    def fit_fold(number: int) -> Fit:
        now = time.monotonic()
        rounds_left = math.ceil(len(each) / abreast) - number // abreast
        return fit(candidate, each[number], seed + number, now + (deadline - now) / rounds_left)

    fits = []
    rivals = [trial.fits[0] for trial in earlier if trial.fits]
    if candidate.on_trial and rivals and len(each) > 1:
        fits.append(fit_fold(0))
        weight = _weights_on_first_fold([*rivals, fits[0]], folds)[-1]
        if weight < _WEIGHT_TO_STAY:
            reason = f"{candidate.name} was left out: it earned a weight of {weight:.2f} on one fold"
            return Trial(candidate, left_out=reason)
    rest = range(len(fits), len(each))
    fits += threads.each(fit_fold, rest) if abreast > 1 else map(fit_fold, rest)
    return Trial(candidate, fits)


def _weights_on_first_fold(fits: list[Fit], folds: Folds) -> list[float]:
    rows = folds.standardisation.apply(folds.dataset.cache.take(np.flatnonzero(folds.holdout.folds == 0)))
    raw = np.column_stack([one.scores for one in fits])
    return blend_weights(raw, rows.label, rows.weight, folds.dataset.schema.target).tolist()
