"""Each label's folds, as views of rows whose features were made once."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from adcast.core.compact.rows import kept
from adcast.core.errors import quoted
from adcast.core.findings import warn
from adcast.core.rows import Rows
from adcast.core.stream import Stream
from adcast.scoring.plan import Plan
from adcast.scoring.presentation import NegativeSampling, Standardisation
from adcast.training.folds import Fold, Folds
from adcast.training.splitting import NEVER_HELD_OUT, NOT_YET_LABELLED, Holdout


def folds_by_label(shared: Folds, plans: Sequence[Plan]) -> tuple[Folds, list[Folds]]:
    """The shared folds, kept for all labels to read, and each label's view of them."""
    if len(plans) > 1:
        shared = _with_rows_made_once(shared)
    return shared, [_folds_for_label(shared, place, plan) for place, plan in enumerate(plans)]


def _with_rows_made_once(folds: Folds) -> Folds:
    """Kept on disk, since a stream would join the rows and make their features again on each pass."""
    whole = replace(folds.whole, train=kept(folds.whole.train))
    validating = [
        replace(
            fold,
            train=whole.train if folds.holdout.outside else kept(fold.train),
            valid=kept(fold.valid) if fold.valid else None,
        )
        for fold in folds.validating
    ]
    return replace(folds, whole=whole, validating=validating)


def rows_for_label(rows: Stream[Rows], place: int, own: Standardisation, first: Standardisation) -> Stream[Rows]:
    """From rows as the first label's models get them, those that have the label at this place, as its models do."""

    def relabelled(chunk: Rows) -> Rows:
        as_read = chunk.weight * first.usual_weights(chunk.outcomes[:, 0])
        return own.apply(chunk.but(label=chunk.outcomes[:, place].copy(), weight=as_read))

    known = rows.where(lambda chunk: ~np.isnan(chunk.outcomes[:, place]))
    return known.map(relabelled) if place else known


def _folds_for_label(shared: Folds, place: int, plan: Plan) -> Folds:
    dataset = shared.dataset.for_label(place)
    standardisation = Standardisation.of(dataset)
    sampling = NegativeSampling(plan.negatives or 1.0)

    def own(fold: Fold) -> Fold:
        return replace(
            fold,
            schema=dataset.schema,
            train=rows_for_label(fold.train, place, standardisation, shared.standardisation),
            valid=rows_for_label(fold.valid, place, standardisation, shared.standardisation) if fold.valid else None,
            sampling=sampling,
            checkpoints=fold.checkpoints.within(place),
        )

    holdout = _holdout_for_label(shared, place)
    validating = [own(fold) for fold in shared.validating[: holdout.count]]
    return Folds(dataset, holdout, standardisation, sampling, validating, own(shared.whole), shared.features)


def _holdout_for_label(shared: Folds, place: int) -> Holdout:
    """Only rows that have the label validate it. The folds were dealt for the first label, and may not suit this."""
    holdout, dataset, known = shared.holdout, shared.dataset, shared.dataset.known(place)
    if holdout.count and not (holdout.outside or dataset).known(place).all():
        holdout = replace(holdout, description=f"{holdout.description}, where they have this label")
    if outside := holdout.outside:
        if outside.known(place).any():
            return replace(holdout, outside=outside.having(place))
    else:
        labels = dataset.cache.outcomes[:, place]

        def suits(fold: int) -> bool:
            learned = labels[known & (holdout.folds != fold) & (holdout.folds != NOT_YET_LABELLED)]
            return bool(known[holdout.folds == fold].any() and len(learned) and learned.min() < learned.max())

        if all(map(suits, range(holdout.count))):
            return replace(holdout, folds=np.where(known, holdout.folds, np.int16(NEVER_HELD_OUT)))
    name = quoted(dataset.schema.targets[place].column)
    warn(f"label {name} is trained with no validation, since the held-out rows have none of it, or all that varies")
    return Holdout(np.full(len(dataset), NEVER_HELD_OUT, np.int16), 0, None, needs_evidence=holdout.needs_evidence)
