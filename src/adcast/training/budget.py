"""Keeping training within its time and its memory."""

from collections.abc import Sequence
from dataclasses import replace

from adcast.core.compute import memory
from adcast.core.options import IdEncoding, Options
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


def refits(folds: Folds, settings: Settings) -> bool:
    """Whether members are fitted again on all rows once they have been validated."""
    holdout = folds.holdout
    if not holdout.count or holdout.outside:
        return False
    if settings.refit is not None:
        return settings.refit
    needs_one_copy = holdout.count == 1 or settings.model == "auto" or bool(settings.max_latency)
    return needs_one_copy and folds.dataset.total <= _MOST_ROWS_TO_REFIT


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
