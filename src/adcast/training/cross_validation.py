"""Step five: fitting each candidate on each fold, within a time limit."""

import itertools
import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from adcast.core.arrays import Doubles, Floats
from adcast.core.compute import threads, workers
from adcast.core.errors import AdcastError, MissingLibraryError
from adcast.core.findings import warn
from adcast.core.io.progress import progress
from adcast.features.views.view import View
from adcast.metrics.ensemble_weights import ensemble_weights
from adcast.models.base import Model, Task
from adcast.models.registry import is_multi_task, is_network, model_class
from adcast.models.stopping import DIVERGED
from adcast.scoring.plan import Candidate
from adcast.training.budget import share_for_validation, with_ids_capped
from adcast.training.folds import Fold, Folds
from adcast.training.options.settings import Settings

_SECONDS_TO_START_A_NETWORK = 4.0  # mostly the import of PyTorch
_MOST_ROWS_ABREAST = 300_000  # past this, one fit keeps all threads busy, and several would need too much memory
# On the first fold: the weight of models of ids for a network to be tried, and its own for it to stay.
_WEIGHT_TO_TRY, _WEIGHT_TO_STAY = 0.5, 0.3
_WILD = 1000  # a mean raw score, in log-odds or standard deviations, that only a model that has diverged gives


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
    error: Exception | None = None


def fit(candidate: Candidate, fold: Fold, seed: int, deadline: float = math.inf) -> Fit:
    """Every model of every job is fitted here."""
    if fold.fit_jointly and is_multi_task(candidate.model):
        return fold.fit_jointly(candidate, seed, deadline)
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
        workers.current().fit(model, task)
        if (ids := rows.view.ids) and ids.vocabulary.table.size == ids.options.max_ids:
            model.choices.append(f"the {ids.options.max_ids:,} most frequent values got ids; the rest are pooled")
        checkpoints.offer("finished", lambda: model, final=True)
    scores = (
        np.empty(0, np.float32) if rows.valid is None else np.concatenate([*map(model.predict, rows.valid.chunks())])
    )
    return Fit(model, rows.view, scores, time.monotonic() - started)


def cross_validate(candidates: Sequence[Candidate], folds: Folds, settings: Settings, deadline: float) -> list[Trial]:
    """A trial for each candidate. They share the time by their costs.

    auto leaves out those that get too little, and those that fail, unless all do.
    """
    candidates = with_ids_capped(candidates, copies=max(folds.holdout.count, 1))
    now = time.monotonic()
    end = now + share_for_validation(folds, settings) * (deadline - now)
    trials: list[Trial] = []
    overrun = 0.0  # the most that a candidate has passed its allowance by: about what one costs at the least
    with progress("trying", len(candidates), "models") as advance:
        for group in abreast(candidates, folds, deadline):
            started = time.monotonic()
            allowance = (end - started) * _cost(group) / _cost(candidates[len(trials) :])
            least_needed = 2 * overrun + (_SECONDS_TO_START_A_NETWORK if is_network(group[0].model) else 0)
            has_one = any(trial.fits for trial in trials)
            if has_one and settings.model == "auto" and allowance < least_needed:
                trials += [_left_out(one, " for lack of time", lacked_time=True) for one in group]
            elif group[0].on_trial and has_one:
                trials.append(_on_trial(group[0], folds, trials, settings.seed, started + allowance))
            else:
                trials += _on_each_fold(group, folds, settings.seed, started + allowance)
            overrun = max(overrun, time.monotonic() - started - allowance)
            advance(len(group))
            errors = [trial.error for trial in trials if trial.error]
            if errors and (settings.model != "auto" or len(errors) == len(candidates)):
                raise errors[0]
    for trial in trials:
        if trial.error:
            warn(str(trial.left_out))
    return trials


def in_words(error: Exception) -> str:
    """One line. What is not our own message needs its type to make sense."""
    message = str(error).partition("\n")[0]
    return message if isinstance(error, AdcastError) else f"{type(error).__name__}: {message}"


def abreast(candidates: Sequence[Candidate], folds: Folds, deadline: float) -> list[list[Candidate]]:
    """The candidates in order, with those that may be fitted at the same time in one group.

    On few rows, that uses cores better than the threads of one fit do, and no thread waits for another. But a time
    limit is shared out from one candidate to the next, and PyTorch's threads are the process's.
    """
    may_share = folds.dataset.total <= _MOST_ROWS_ABREAST and deadline == math.inf
    groups: list[list[Candidate]] = []
    for shares, run in itertools.groupby(candidates, lambda one: may_share and not is_network(one.model)):
        neighbours = list(run)
        groups += [neighbours] if shares else [[one] for one in neighbours]
    return groups


def _cost(candidates: Sequence[Candidate]) -> float:
    return sum(candidate.cost for candidate in candidates)


def _left_out(candidate: Candidate, reason: str, lacked_time: bool = False) -> Trial:
    return Trial(candidate, left_out=f"{candidate.name} was left out{reason}", lacked_time=lacked_time)


def _on_each_fold(
    group: list[Candidate], folds: Folds, seed: int, deadline: float, numbers: range | None = None
) -> list[Trial]:
    """With `numbers`, on only those folds."""
    each = folds.validating or [folds.whole]
    numbers = range(len(each)) if numbers is None else numbers
    dearest_first = sorted(range(len(group)), key=lambda place: -group[place].cost)  # so that threads end together
    work = list(itertools.product(dearest_first, numbers))
    at_once = 1 if is_network(group[0].model) else min(threads.count(), len(work))
    errors: dict[int, Exception] = {}  # by the candidate's place

    def fit_one(turn: int) -> Fit | None:
        place, number = work[turn]
        now = time.monotonic()
        rounds_left = math.ceil(len(work) / at_once) - turn // at_once
        if place in errors:
            return None
        try:
            return _checked(fit(group[place], each[number], seed + number, now + (deadline - now) / rounds_left))
        except MissingLibraryError:  # going on would give a worse model every time, until the install is mended
            raise
        except Exception as error:  # a library may raise anything, and `cross_validate` decides what that ends
            errors.setdefault(place, error)
            return None

    def trial_of(place: int, one: Candidate) -> Trial:
        if error := errors.get(place):
            return replace(_left_out(one, f", since it failed: {in_words(error)}"), error=error)
        return Trial(one, [done for number in numbers if (done := fits[place, number])])

    turns = range(len(work))
    fits = dict(zip(work, threads.each(fit_one, turns) if at_once > 1 else map(fit_one, turns), strict=True))
    return [trial_of(*each) for each in enumerate(group)]


def _checked(one: Fit) -> Fit:
    if len(one.scores) and not np.abs(one.scores).mean(dtype=np.float64) < _WILD:
        raise AdcastError(DIVERGED)
    return one


def _on_trial(candidate: Candidate, folds: Folds, earlier: list[Trial], seed: int, deadline: float) -> Trial:
    """A network is dear, so on few rows it is tried only where models of ids do well, and goes on only if it does."""
    count = folds.holdout.count
    if not count or folds.holdout.outside or folds.dataset.total > _MOST_ROWS_ABREAST:
        return _on_each_fold([candidate], folds, seed, deadline)[0]
    rivals = [trial.fits[0] for trial in earlier if trial.fits]
    of_ids = [rival.view.ids is not None for rival in rivals]
    if any(of_ids) and (weight := _weights_on_first_fold(rivals, folds)[of_ids].sum()) < _WEIGHT_TO_TRY:
        return _left_out(candidate, f": beside trees, a model of ids earned a weight of only {weight:.2f}")
    now = time.monotonic()
    [first] = _on_each_fold([candidate], folds, seed, now + (deadline - now) / count, range(1))
    if first.error:
        return first
    if count > 1 and (weight := _weights_on_first_fold([*rivals, *first.fits], folds)[-1]) < _WEIGHT_TO_STAY:
        return _left_out(candidate, f": it earned a weight of {weight:.2f} on one fold")
    [rest] = _on_each_fold([candidate], folds, seed, deadline, range(1, count))
    return rest if rest.error else Trial(candidate, [*first.fits, *rest.fits])


def _weights_on_first_fold(fits: list[Fit], folds: Folds) -> Doubles:
    rows = folds.standardisation.apply(folds.dataset.cache.take(np.flatnonzero(folds.holdout.folds == 0)))
    raw = np.column_stack([one.scores for one in fits])
    return ensemble_weights(raw, rows.label, rows.weight, folds.dataset.schema.target)
