"""Step five: fitting each candidate on each fold, within a time limit. Those on trial have to pass a race first."""

import itertools
import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from adcast.core.arrays import Floats
from adcast.core.compute import threads, workers
from adcast.core.errors import AdcastError, MissingLibraryError
from adcast.core.findings import warn
from adcast.core.io.progress import progress
from adcast.features.views.view import View
from adcast.models.base import Model, Task
from adcast.models.registry import is_multi_task, is_network, model_class
from adcast.models.stopping import DIVERGED
from adcast.scoring.plan import Candidate
from adcast.training.budget import share_for_validation, with_ids_capped
from adcast.training.folds import Fold, Folds
from adcast.training.options.settings import Settings
from adcast.training.race import Race, Showing, heats_of

_SECONDS_TO_START_A_NETWORK = 4.0  # mostly the import of PyTorch
_MOST_ROWS_ABREAST = 300_000  # past this, one fit keeps all threads busy, and several would need too much memory
_SHARE_FOR_A_HEAT = 0.25  # of the time that its candidates have left
_WILD = 1000  # a mean raw score, in log-odds or standard deviations, that only a model that has diverged gives


@dataclass(frozen=True)
class Fit:
    """One candidate, fitted on one fold."""

    model: Model
    view: View
    scores: Floats  # raw, of the fold's validation rows
    seconds: float

    @property
    def microseconds(self) -> float:
        """To score one row."""
        return self.model.microseconds(self.view.space)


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

    auto leaves out those that get too little, those that lose their race, and those that fail, unless all do.
    """
    candidates = with_ids_capped(candidates, max(folds.holdout.count, 1), settings)
    now = time.monotonic()
    end = now + share_for_validation(folds, settings) * (deadline - now)
    trials: list[Trial] = []
    overrun = 0.0  # the most that a candidate has passed its allowance by: about what one costs at the least
    with progress("trying", len(candidates), "models") as advance:
        for group in _in_turn(candidates, folds, deadline):
            started = time.monotonic()
            allowance = (end - started) * _cost(group) / (_cost(candidates) - _cost([one.candidate for one in trials]))
            least_needed = 2 * overrun + (_SECONDS_TO_START_A_NETWORK if is_network(group[0].model) else 0)
            members = [trial.fits[0] for trial in trials if trial.fits]
            if members and settings.model == "auto" and allowance < least_needed:
                trials += [_left_out(one, " for lack of time", lacked_time=True) for one in group]
            elif members and heats_of(group[0], folds):
                trials += _raced(group, members, folds, settings.seed, started + allowance)
            else:
                trials += _fully_fitted(group, folds, settings.seed, started + allowance)
            overrun = max(overrun, time.monotonic() - started - allowance)
            advance(len(group))
            errors = [trial.error for trial in trials if trial.error]
            if errors and (settings.model != "auto" or len(errors) == len(candidates)):
                raise errors[0]
    for trial in trials:
        if trial.error:
            warn(str(trial.left_out))
    return sorted(trials, key=lambda trial: candidates.index(trial.candidate))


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


def _in_turn(candidates: Sequence[Candidate], folds: Folds, deadline: float) -> list[list[Candidate]]:
    """First those with no race to run, so that the others are judged beside them. Those of one model race together."""
    raced = [one for one in candidates if heats_of(one, folds)]
    groups = abreast([one for one in candidates if one not in raced], folds, deadline)
    return groups + [list(alike) for _, alike in itertools.groupby(raced, lambda one: one.model)]


def _raced(group: list[Candidate], members: list[Fit], folds: Folds, seed: int, deadline: float) -> list[Trial]:
    """`members` are the first fold's fits of earlier candidates."""
    fold = folds.validating[0]
    race = Race(group, [Showing(one.scores, one.microseconds) for one in members], fold)
    for heats in zip(*(heats_of(one, folds) for one in group), strict=True):
        if entrants := [heat.candidate for heat in heats if heat.candidate.name in race.running]:
            now, heat = time.monotonic(), heats[0]
            tried = _on_each_fold(entrants, [heat.sample(fold)], seed, now + _SHARE_FOR_A_HEAT * (deadline - now))
            race.decide(_showings(tried), heat.share_of_work, heat.description)
    trials = _fully_fitted([one for one in group if one.name not in race.dropped], folds, seed, deadline)
    race.finish(_showings(trials))
    dropped = [_left_out(one, f": {race.dropped[one.name]}") for one in group if one.name in race.dropped]
    return dropped + [trial for trial in trials if trial.candidate.name not in race.dropped]


def _showings(trials: list[Trial]) -> dict[str, Showing]:
    firsts = {trial.candidate.name: trial.fits[0] for trial in trials if trial.fits}
    return {name: Showing(one.scores, one.microseconds) for name, one in firsts.items() if not one.model.cut_short}


def _fully_fitted(candidates: list[Candidate], folds: Folds, seed: int, deadline: float) -> list[Trial]:
    trials: list[Trial] = []
    for group in abreast(candidates, folds, deadline):
        now = time.monotonic()
        end = now + (deadline - now) * _cost(group) / _cost(candidates[len(trials) :])
        trials += _on_each_fold(group, folds.validating or [folds.whole], seed, end)
    return trials


def _cost(candidates: Sequence[Candidate]) -> float:
    return sum(candidate.cost for candidate in candidates)


def _left_out(candidate: Candidate, reason: str, lacked_time: bool = False) -> Trial:
    return Trial(candidate, left_out=f"{candidate.name} was left out{reason}", lacked_time=lacked_time)


def _on_each_fold(group: list[Candidate], each: list[Fold], seed: int, deadline: float) -> list[Trial]:
    numbers = range(len(each))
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
