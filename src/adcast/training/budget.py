"""What training and scoring cost, and keeping training within its time and its memory."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from adcast.core.compute import memory
from adcast.core.options import IdEncoding, Options
from adcast.data.dataset import Dataset
from adcast.models.neural.options import NetworkOptions
from adcast.models.registry import model_class
from adcast.scoring.plan import Candidate
from adcast.training.folds import Folds
from adcast.training.options.settings import Settings

REFIT_COST = 1.25  # against the first fit, which had fewer rows
_MOST_ROWS_TO_REFIT = 500_000  # past this, an update with the held-out rows is far cheaper, and nearly as good
_SHARE_FOR_FITS = 0.85  # of the time; the rest is for blending, calibrating and saving

_SHARE_FOR_WEIGHTS = 0.5  # of the memory budget
_FEWEST_IDS = 1000  # a model with fewer is of no use, so past this the work is refused instead
_SIZE_OPTIONS = ("max_ids", "hash_bits")

# auto takes a blend that is twice as slow only if its loss is this much lower: about 0.001 of AUC.
_LOSS_FOR_A_DOUBLING = 0.001
_SHARED_MICROSECONDS = 60  # parsing, features and views, on the machine that `Model.microseconds` stands for


def price_of_scoring(microseconds: float) -> float:
    """The share of the loss that members have to save, if together they take this long for a row."""
    return _LOSS_FOR_A_DOUBLING * math.log2(1 + microseconds / _SHARED_MICROSECONDS)


def sampled_rows(dataset: Dataset, negatives: float) -> tuple[float, float]:
    """How many rows models learn from, with this share of the negatives. And how many of those are events.

    An event is a row of the rarer class, or an amount other than zero.
    """
    nonzero = np.count_nonzero(dataset.labels) * dataset.total / len(dataset)
    zeros = (dataset.total - nonzero) * negatives
    return nonzero + zeros, min(nonzero, zeros) if dataset.schema.target.objective == "binary" else nonzero


def refits(folds: Folds, settings: Settings) -> bool:
    """Whether members are fitted again on all rows once they have been validated."""
    holdout = folds.holdout
    if not holdout.count or holdout.outside:
        return False
    if settings.refit is not None:
        return settings.refit
    needs_one_copy = holdout.count == 1 or settings.model == "auto" or bool(settings.max_latency)
    return needs_one_copy and folds.dataset.total <= _MOST_ROWS_TO_REFIT


def is_refitted(candidate: Candidate, folds: Folds, settings: Settings) -> bool:
    """A network whose epochs auto has had to limit is too dear for that. It gets the held-out rows as an update."""
    is_dear = settings.model == "auto" and isinstance(candidate.options, NetworkOptions) and candidate.options.epochs
    return refits(folds, settings) and not (is_dear and settings.refit is None and folds.holdout.count == 1)


def share_for_validation(folds: Folds, settings: Settings) -> float:
    """How much of the time that is left may go to the fits on the folds."""
    fits = max(folds.holdout.count, 1)
    refit = REFIT_COST if refits(folds, settings) else 0
    return _SHARE_FOR_FITS * fits / (fits + refit)


def with_ids_capped(candidates: Sequence[Candidate], copies: int, settings: Settings) -> list[Candidate]:
    """With no more ids than fit in memory, unless the user has said how many to keep."""
    usual = IdEncoding()
    sizes = _SIZE_OPTIONS if settings.model == "auto" else ("min_count", *_SIZE_OPTIONS)  # auto may have set that one

    def is_free(options: Options) -> bool:
        return isinstance(options, IdEncoding) and all(getattr(options, name) == getattr(usual, name) for name in sizes)

    free = [one for one in candidates if is_free(one.options)]
    bytes_per_id = sum(model_class(one.model)(one.options).bytes_per_id(len(one.id_columns.names)) for one in free)
    room = int(_SHARE_FOR_WEIGHTS * memory.budget() / max(copies * bytes_per_id, 1))
    most = min(max(room, _FEWEST_IDS), usual.max_ids)
    return [replace(one, options=one.options.but(max_ids=most)) if one in free else one for one in candidates]
