"""What `compare` is given to compare, and the rows that it measures them on."""

import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from adcast.click.pipeline import Pipeline, opened
from adcast.core.arrays import Array
from adcast.core.errors import AdcastError
from adcast.data.dataset import Dataset
from adcast.data.labels.labelling import Reading
from adcast.data.source import Data
from adcast.models.registry import MODEL_NAMES
from adcast.scoring.model import TrainedModel
from adcast.training.options.settings import Settings, require_label
from adcast.training.reading import read, read_unchecked, read_valid
from adcast.training.splitting import NEVER_HELD_OUT, after_windows_closed, hold_out

_TEST_SHARE = 0.2
_LOGGED = "column:"


@dataclass(frozen=True)
class Entry:
    """One thing to compare: a column of logged scores, a saved model, or else the name of a model to train."""

    name: str
    column: str | None = None
    saved: TrainedModel | None = None

    @property
    def needs_training(self) -> bool:
        return self.column is None and self.saved is None


@dataclass(frozen=True)
class Test:
    """The rows that all entries are measured on."""

    rows: Dataset
    description: str
    # A saved model reads them again, under its own schema.
    data: Data
    reading: Reading
    set_aside: Array | None = None  # which rows of `data` they are, if not all
    training: Dataset | None = None  # for the models that are trained here

    @cached_property
    def by_label(self) -> dict[str, Dataset]:
        """For each label, the rows that have it."""
        return {target.column: self.rows.having(place) for place, target in enumerate(self.rows.schema.targets)}


def entry_of(model: Any, place: int) -> Entry:
    if isinstance(model, Pipeline):
        return Entry(f"{model.record.model} ({place})", saved=opened(model))
    if isinstance(model, str) and model.startswith(_LOGGED):
        return Entry(model, column=model.removeprefix(_LOGGED))
    if isinstance(model, str) and _names_a_model(model):
        return Entry(model)
    return Entry(str(model), saved=opened(model))


def _names_a_model(word: str) -> bool:
    """A word that is no file is taken for a name, so that a misspelt one gets a suggestion."""
    return word in (*MODEL_NAMES, "auto", "blend") or not (Path(word).exists() or {".", os.sep} & set(word))


def rows_to_test(data: Data, entries: list[Entry], settings: Settings, by: str | None) -> Test:
    logged = [entry.column for entry in entries if entry.column is not None]
    extras = tuple(dict.fromkeys(filter(None, [by, *logged])))
    reading = settings.reading()
    if not any(entry.needs_training for entry in entries):
        if saved := next((entry.saved for entry in entries if entry.saved), None):
            rows = saved.with_tables(settings.join, settings.encoding).read(data, settings.reading(extras))
        else:
            require_label(settings)
            rows = read_unchecked(data, settings, extras)
        return Test(rows, "all rows", data, reading)

    blind = settings.but(ignore=(*settings.ignore, *logged))
    if settings.valid is not None:
        training = read(data, blind)
        given = read_valid(training, settings, extras)
        fair = after_windows_closed(given, training)
        any_time = Reading(settings.clicks, encoding=settings.encoding)
        return Test(given.subset(fair), f"the rows of {given.name}", settings.valid, any_time, fair, training)
    whole = read(data, blind, extras)
    holdout = hold_out(whole, _TEST_SHARE, folds=1, seed=settings.seed)
    if not holdout.count:
        raise AdcastError(f"{whole.name} has too few rows, or too few of one class, to set some aside")
    set_aside = holdout.folds == 0
    training = whole.subset(holdout.folds == NEVER_HELD_OUT)
    return Test(whole.subset(set_aside), str(holdout.description), data, reading, set_aside, training)
