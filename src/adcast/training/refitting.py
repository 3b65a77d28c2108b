"""Step seven: the members that are saved. So that held-out rows are not wasted, each member gets them somehow."""

import math
import time
from dataclasses import dataclass, replace

import numpy as np

from adcast.core.compute import threads
from adcast.core.errors import listing
from adcast.core.findings import warn
from adcast.core.io.progress import progress
from adcast.core.options import Options
from adcast.core.stream import sample_of
from adcast.data.dataset import Dataset
from adcast.features.views.view import View
from adcast.models.stopping import best_entry
from adcast.models.trees.base import TreeOptions
from adcast.scoring.plan import Plan
from adcast.scoring.scorer import Member, Scorer
from adcast.training.budget import REFIT_COST, is_refitted
from adcast.training.cross_validation import Fit, Trial, abreast, fit, in_words
from adcast.training.ensemble import Ensemble
from adcast.training.folds import Folds
from adcast.training.online import learn
from adcast.training.options.settings import Settings
from adcast.training.splitting import Holdout

_MORE_TREES = 1.2  # all rows bear more than a fold's share of them did


@dataclass(frozen=True)
class Fitted:
    """One label's ensemble, before it is calibrated."""

    plan: Plan
    folds: Folds
    ensemble: Ensemble
    scorer: Scorer


@progress("fitting on all rows")
def refit(ensemble: Ensemble, folds: Folds, settings: Settings, deadline: float) -> Scorer:
    """A member is fitted again on all rows, or keeps a copy for each fold, or is updated with the held-out rows."""
    views: list[View] = []
    members: list[Member] = []
    behind: list[Member] = []  # those that have not learned the held-out rows
    refitted = _all_fitted_again([trial for trial, _ in ensemble.chosen], folds, settings, deadline)
    for (trial, weight), again in zip(ensemble.chosen, refitted, strict=True):
        fits = [again] if again else trial.fits
        for number, one in enumerate(fits):
            fold = number if len(fits) > 1 else None
            members.append(
                Member(trial.candidate.name, one.model, _place_of(one.view, views), weight / len(fits), fold)
            )
        if not again and folds.holdout.count == 1:
            behind.append(members[-1])

    if behind and may_learn_held_out_rows(folds.holdout, settings, deadline):
        holdout = folds.holdout  # a cluster's workers are sent all that the next line names
        unlearned = folds.whole.train.where(lambda rows: ~holdout.trains(0, rows))
        for place in dict.fromkeys(member.view for member in behind):
            own = [member for member in behind if member.view == place]
            try:
                learn(own, views, unlearned, folds.sampling, folds.dataset.schema.target, settings.seed, resumes=True)
            except Exception as error:
                if settings.model != "auto" or len(own) == len(members):
                    raise
                names = listing(one.name for one in own)
                warn(f"{names} failed on the held-out rows, so auto goes on without: {in_words(error)}")
                members = _without(members, place)
    if settings.model == "auto" or settings.max_latency:
        for member in members:
            member.model.prepare()  # they were chosen for their speed, and would otherwise get it only when saved
    return Scorer(folds.features, views, members, folds.uncalibrated, _commonest_position(folds.dataset))


def _without(members: list[Member], view: int) -> list[Member]:
    """The members of the other views, with weights that sum to one again."""
    kept = [member for member in members if member.view != view]
    total = sum(member.weight for member in kept)
    return [replace(member, weight=member.weight / total) for member in kept]


def may_learn_held_out_rows(holdout: Holdout, settings: Settings, deadline: float) -> bool:
    """Whether members that were not fitted again get those rows as an update."""
    return holdout.count == 1 and not holdout.outside and settings.refit is not False and time.monotonic() < deadline


def _all_fitted_again(trials: list[Trial], folds: Folds, settings: Settings, deadline: float) -> list[Fit | None]:
    by_name = {trial.candidate.name: trial for trial in trials}
    fits: dict[str, Fit | None] = {}
    for group in abreast([trial.candidate for trial in trials], folds, deadline):
        dearest_first = [candidate.name for candidate in sorted(group, key=lambda candidate: -candidate.cost)]
        done = threads.each(lambda name: _fitted_again(by_name[name], folds, settings, deadline), dearest_first)
        fits.update(zip(dearest_first, done, strict=True))
    return [fits[name] for name in by_name]


def _fitted_again(trial: Trial, folds: Folds, settings: Settings, deadline: float) -> Fit | None:
    """On all rows, for as many epochs or trees as were best. None if that is not wanted, or cannot be done."""
    first = trial.fits[0]
    if not is_refitted(trial.candidate, folds, settings) or time.monotonic() + REFIT_COST * first.seconds >= deadline:
        return None
    candidate = replace(trial.candidate, options=_settled(trial, folds, settings))
    try:
        again = fit(candidate, folds.whole, settings.seed, deadline)
    except Exception as error:
        if settings.model != "auto":
            raise
        warn(f"{candidate.name} is kept as it was validated, since it failed on all rows: {in_words(error)}")
        return None
    return None if again.model.cut_short else again  # half of a model is not what was weighed and calibrated


def _settled(trial: Trial, folds: Folds, settings: Settings) -> Options:
    """The options of the fold whose best length was the middle one. Each fold's best is noisy."""
    by_length = sorted(trial.fits, key=lambda fit: best_entry(fit.model.history)["epoch"] if fit.model.history else 0)
    options = by_length[len(by_length) // 2].model.settled()
    left_out_a_fold = len(trial.fits) > 1 or (settings.model == "auto" and not folds.holdout.by_time)
    if isinstance(options, TreeOptions) and options.trees and left_out_a_fold:
        most = getattr(trial.candidate.options, "trees", None) or math.inf
        return options.but(trees=min(round(options.trees * _MORE_TREES), most))
    return options


def _place_of(view: View, views: list[View]) -> int:
    """Its place in `views`, to which it is added if no earlier member shares it."""
    if not any(known is view for known in views):
        views.append(view)
    return [known is view for known in views].index(True)


def _commonest_position(dataset: Dataset) -> dict[str, int]:
    """The key that the position column is scored with, if there is one."""
    position = dataset.schema.position
    if position is None or position not in dataset.schema.inputs.categories:
        return {}
    keys, counts = np.unique(sample_of(dataset.rows, len(dataset)).key_column(position), return_counts=True)
    return {position: int(keys[counts.argmax()])}
