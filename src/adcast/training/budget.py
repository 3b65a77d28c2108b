"""Keeping training within its time, its memory, and the time that scoring one row may take."""

import itertools
import statistics
import timeit
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from adcast.core.compute import memory
from adcast.core.errors import warn
from adcast.core.options import IdEncoding, Options
from adcast.core.rows import Rows
from adcast.features.views.view import View
from adcast.models.base import Model
from adcast.models.registry import model_class
from adcast.scoring.plan import Candidate
from adcast.training.folds import Folds
from adcast.training.options.settings import Settings

REFIT_COST = 1.25  # against the first fit, which had fewer rows
_MOST_ROWS_TO_REFIT = 500_000  # past this, an update with the held-out rows is far cheaper, and nearly as good
_SHARE_FOR_FITS = 0.85  # of the time; the rest is for blending, calibrating and saving

_SHARE_FOR_WEIGHTS = 0.5  # of the memory budget
_FEWEST_IDS = 1000  # a model with fewer is of no use, so past this the work is refused instead
_SIZE_OPTIONS = ("min_count", "max_ids", "hash_bits")

_SECONDS_TO_PARSE_A_COLUMN = 1.5e-6  # of a dict
_HEADROOM = 0.6  # members run slower in turn than alone, since they push each other out of the cache
_TIMINGS = 31


def refits(folds: Folds, settings: Settings) -> bool:
    """Whether members are fitted again on all rows once they have been validated."""
    holdout = folds.holdout
    if not holdout.count or holdout.outside:
        return False
    if settings.refit is not None:
        return settings.refit
    needs_one_copy = holdout.count == 1 or bool(settings.max_latency)
    return needs_one_copy and len(folds.dataset) <= _MOST_ROWS_TO_REFIT


def share_for_validation(folds: Folds, settings: Settings) -> float:
    """How much of the time that is left may go to the fits on the folds."""
    fits = max(folds.holdout.count, 1)
    refit = REFIT_COST if refits(folds, settings) else 0
    return _SHARE_FOR_FITS * fits / (fits + refit)


def with_ids_capped(candidates: Sequence[Candidate], copies: int) -> list[Candidate]:
    """With no more ids than fit in memory, unless the user has said how many to keep."""
    usual = IdEncoding()

    def is_free(options: Options) -> bool:
        return isinstance(options, IdEncoding) and all(getattr(options, n) == getattr(usual, n) for n in _SIZE_OPTIONS)

    free = [one for one in candidates if is_free(one.options)]
    bytes_per_id = sum(model_class(one.model)(one.options).bytes_per_id(len(one.id_columns.names)) for one in free)
    room = int(_SHARE_FOR_WEIGHTS * memory.budget() / max(copies * bytes_per_id, 1))
    most = min(max(room, _FEWEST_IDS), usual.max_ids)
    return [replace(one, options=one.options.but(max_ids=most)) if one in free else one for one in candidates]


def quick_enough(members: Sequence[tuple[Model, View]], folds: Folds, settings: Settings) -> list[list[int]]:
    """Each set of members, by their places, that keeps `max_latency` on this machine. Failing that, the fastest."""
    assert settings.max_latency
    limit = settings.max_latency / (1 if refits(folds, settings) else folds.holdout.count)
    row = next(iter(folds.dataset.rows)).take(slice(1))
    shared = _seconds(lambda: folds.features.extend(row)) + _SECONDS_TO_PARSE_A_COLUMN * len(row.layout.names)
    costs = np.array([_seconds_to_score(model, view, folds.features.extend(row)) for model, view in members])
    places = range(len(members))
    subsets = (list(subset) for size in places for subset in itertools.combinations(places, size + 1))
    quick = [subset for subset in subsets if shared + costs[subset].sum() <= _HEADROOM * limit]
    if not quick and shared + costs.min() > limit:
        warn(f"no member keeps max_latency; the fastest takes {(shared + costs.min()) * 1e3:.2f} ms for a row")
    return quick or [[int(costs.argmin())]]


def _seconds_to_score(model: Model, view: View, row: Rows) -> float:
    return _seconds(lambda: model.predict(view.encode(row)))


def _seconds(work: Callable[[], object]) -> float:
    return statistics.median(timeit.repeat(work, number=1, repeat=_TIMINGS))
