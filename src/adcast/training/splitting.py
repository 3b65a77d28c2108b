"""Step two: which rows validate a model."""

import math
from dataclasses import dataclass, replace

import numpy as np

from adcast.core.arrays import Array
from adcast.core.errors import quoted
from adcast.core.findings import warn
from adcast.core.rows import Rows
from adcast.data.dataset import Dataset
from adcast.data.distributed import Rule
from adcast.data.splits import latest, random_folds, random_share
from adcast.training.options.settings import Settings
from adcast.training.reading import read_valid

NEVER_HELD_OUT = -1
NOT_YET_LABELLED = -2  # when the validation rows begin, so only the final model learns it

_FEWEST_ROWS = 20  # with fewer, none can be spared
_FEWEST_OF_A_CLASS = 2  # one to learn from, and one to hold out
_MOST_OF_A_SAMPLE = 0.5  # that is held out, since features are chosen on the rest
MOST_HELD_OUT = 2_000_000  # more would cost time, and make no choice surer
_LEAST_SHARE_LEFT = 0.05  # of the rows, after leaving out those whose window was open
_AUTO_FOLDS = 5
_MOST_ROWS_FOR_FOLDS = 200_000  # past this, one held-out share is steady enough for auto
_ENOUGH_ROWS, _ENOUGH_OF_A_CLASS = 5000, 600  # held out, for auto to settle its members' lengths and weights
_OPTIMISTIC = " (optimistic, since they were shown before the training rows' windows had closed)"


@dataclass(frozen=True)
class Holdout:
    """Row i of the dataset's cache validates fold `folds[i]`, unless that is one of the negative numbers above."""

    folds: Array
    count: int
    description: str | None
    outside: Dataset | None = None  # the user's own validation data
    by_time: bool = False
    needs_evidence: bool = False  # a thin log then gets a model of its base rate; an audience has its own verdict
    rule: Rule | None = None  # gives the fold of any of the dataset's rows, where its cache is only a sample

    def fold_of(self, rows: Rows) -> Array:
        """For chunks of `Dataset.all_rows`."""
        return self.rule(rows) if self.rule else self.folds[rows.index]

    def trains(self, fold: int, rows: Rows) -> Array:
        """Which rows the fold's models learn from."""
        folds = self.fold_of(rows)
        return (folds != fold) & (folds != NOT_YET_LABELLED)

    def chooses_features(self, rows: Rows) -> Array:
        """The rows on which features may be chosen. With several folds, too few would be left, so all are."""
        return (self.folds[rows.index] == NEVER_HELD_OUT) | (self.count > 1)

    def staleness(self, data: Dataset) -> float:
        """How old the training rows are, on average, when a validation row is scored."""
        if self.outside:
            learned, scored = data.times, self.outside.times
        elif self.by_time:
            learned, scored = data.times[self.folds == NEVER_HELD_OUT], data.times[self.folds >= 0]
        else:
            return 0.0
        gaps = scored - np.fmax.reduce(learned)
        return float(gaps[gaps > 0].mean()) if (gaps > 0).any() else 0.0


def split(dataset: Dataset, settings: Settings) -> Holdout:
    holdout = replace(_chosen(dataset, settings), needs_evidence=True)
    if not dataset.remote:
        return holdout
    if holdout.count and not holdout.outside and len(dataset) < dataset.total:
        holdout = replace(holdout, description=f"{holdout.description}, of a sample of {len(dataset):,}")
    return replace(holdout, rule=dataset.rule(holdout.folds, NEVER_HELD_OUT, holdout.by_time))


def _chosen(dataset: Dataset, settings: Settings) -> Holdout:
    if settings.valid is not None:
        valid = read_valid(dataset, settings)
        valid = valid.subset(after_windows_closed(valid, dataset))
        if _first_learnable(valid):
            description = f"the {len(valid):,} rows of {valid.name}"
            too_soon = not _shown_after_windows(valid, dataset).all()
            return Holdout(_none_held(dataset), 1, description + (_OPTIMISTIC if too_soon else ""), valid)
        warn(f"{valid.name} has next to no rows of one class, so training rows validate in its place")
    if not settings.early_stopping:
        return Holdout(_none_held(dataset), 0, None)
    if (
        settings.folds
        or settings.is_set("valid_share")
        or settings.model != "auto"
        or dataset.total > _MOST_ROWS_FOR_FOLDS
    ):
        return hold_out(dataset, settings.valid_share, settings.folds or 1, settings.seed)
    holdout = hold_out(dataset, settings.valid_share, _AUTO_FOLDS, settings.seed)
    return holdout if settings.refit is False else _with_enough_folds(holdout, dataset)


def _with_enough_folds(holdout: Holdout, dataset: Dataset) -> Holdout:
    """Where the members are fitted again on all rows, further folds would only take time."""
    rarest = min(_rarer_rows(dataset, place) for place in range(len(dataset.schema.targets)))
    share_needed = max(_ENOUGH_ROWS / int(dataset.first_copies.sum()), _ENOUGH_OF_A_CLASS / max(rarest, 1))
    count = math.ceil(share_needed * holdout.count)
    if count >= holdout.count:
        return holdout
    folds = np.where(holdout.folds < count, holdout.folds, np.int16(NEVER_HELD_OUT))
    description = f"{np.sum(folds >= 0):,} random rows" + (f", in {count} folds" if count > 1 else "")
    return replace(holdout, folds=folds, count=count, description=description)


def _rarer_rows(dataset: Dataset, place: int) -> int:
    """How many rows the rarer class of this label has. Amounts, too, are often zero in most rows."""
    labels = dataset.for_label(place).labels[dataset.first_copies & dataset.known(place)]
    nonzero = int(np.count_nonzero(labels))
    return min(nonzero, len(labels) - nonzero) if dataset.schema.targets[place].objective == "binary" else nonzero


def hold_out(dataset: Dataset, share: float, folds: int, seed: int) -> Holdout:
    """The latest `share` of the rows. Without times: each of `folds` in turn, or with one fold, a random share."""
    leading = _first_learnable(dataset)
    if dataset.first_copies.sum() < _FEWEST_ROWS or leading is None:
        return Holdout(_none_held(dataset), 0, None)
    dataset = leading
    share = min(share, MOST_HELD_OUT / len(dataset))
    if dataset.schema.time:
        held = latest(dataset.times, share)
        if held is not None and _learnable(dataset.labels[~held], dataset):
            return _by_time(dataset, held)
        warn(f"column {quoted(dataset.schema.time)} cannot part earlier rows from later, so random rows validate")
    if folds > 1:
        return Holdout(
            dataset.dealt(lambda labels: random_folds(labels, folds, seed)), folds, f"all rows, in {folds} folds"
        )
    share = min(share * dataset.total / len(dataset), max(share, _MOST_OF_A_SAMPLE))
    held = dataset.dealt(lambda labels: random_share(labels, share, seed))
    return Holdout(_one_fold(held), 1, f"{held.sum():,} random rows")


def after_windows_closed(later: Dataset, learned: Dataset) -> Array:
    """Which rows of `later` were shown once every label of `learned` was known. All, if next to none were."""
    fair = _shown_after_windows(later, learned)
    if fair.mean() < _LEAST_SHARE_LEFT:
        warn(f"{later.name} begins before the training rows' windows have closed, so its figures are optimistic")
        return np.ones(len(later), bool)
    return fair


def _shown_after_windows(later: Dataset, learned: Dataset) -> Array:
    if not learned.label_delay or learned.latest_time is None:
        return np.ones(len(later), bool)
    return ~(later.times < learned.latest_time + learned.label_delay)


def _by_time(dataset: Dataset, held: Array) -> Holdout:
    """A model in use knows no label whose window is still open, and so neither may one that is validated."""
    folds, description = _one_fold(held), f"the latest {held.sum():,} rows"
    still_open = ~held & (dataset.times > dataset.times[held].min() - dataset.label_delay)
    known = ~held & ~still_open
    if known.sum() < _LEAST_SHARE_LEFT * np.sum(~held) or not _learnable(dataset.labels[known], dataset):
        warn("the log is too short to leave a window between training and validation, so validation is optimistic")
        description += _OPTIMISTIC
    elif still_open.any():
        folds[still_open] = NOT_YET_LABELLED
        description += ", by models that learned nothing from the window before them"
    return Holdout(folds, 1, description, by_time=True)


def _one_fold(held: Array) -> Array:
    return np.where(held, np.int16(0), np.int16(NEVER_HELD_OUT))


def _none_held(dataset: Dataset) -> Array:
    return np.full(len(dataset), NEVER_HELD_OUT, np.int16)


def _first_learnable(dataset: Dataset) -> Dataset | None:
    """With only the label by which rows are dealt out. One that is too rare must not cost the others their folds."""
    each = map(dataset.for_label, range(len(dataset.schema.targets)))
    return next((one for one in each if _learnable(one.labels, one)), None)


def _learnable(labels: Array, dataset: Dataset) -> bool:
    positives = int(np.count_nonzero(labels))
    return dataset.schema.target.objective != "binary" or min(positives, len(labels) - positives) >= _FEWEST_OF_A_CLASS
