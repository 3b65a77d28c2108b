"""What `compare` is given to compare, and the rows that it measures them on."""

import os
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from adcast.click.pipeline import Pipeline, opened
from adcast.click.users import user_column
from adcast.core.arrays import Array
from adcast.core.errors import AdcastError, listing, quoted
from adcast.core.findings import note, warn
from adcast.core.io.text import moment
from adcast.core.schema import find_name
from adcast.data.dataset import Dataset
from adcast.data.declarations import Reading
from adcast.data.source import Data
from adcast.models.registry import MODEL_NAMES
from adcast.scoring.evaluation import flattery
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
    training: Dataset | None = None  # for the models that are trained here
    # By name: each saved model, and the same rows under its own schema.
    as_read: dict[str, tuple[TrainedModel, Dataset]] = field(default_factory=dict)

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


def check_options_apply(entries: list[Entry], settings: Settings, given: Collection[str]) -> None:
    """Saved models read data as they did in training. The options of that may be repeated, but not changed."""
    models = [entry.saved for entry in entries if entry.saved]
    if not models or any(entry.needs_training for entry in entries):
        return
    if unknown := [label for label in settings.labels if not any(find_name(label, one.labels) for one in models)]:
        raise AdcastError(f"no saved model predicts {listing(unknown)}; leave out --label")
    for name, value in settings.lasting().items():
        if name not in given or name in ("label", "weight", "negatives_kept", "group", "seed"):
            continue
        own = [one.record.options.get(name, getattr(one.schema, name, None)) for one in models]
        if (list(value) if isinstance(value, tuple) else value) not in own and value not in own:
            raise AdcastError(f"{name} is an option of training, so it would change nothing in saved models")


def with_one_weight(entries: list[Entry], settings: Settings) -> Settings:
    """All are judged under the same weights, whatever their order: those asked for, or else those of saved models."""
    shares = sorted({entry.saved.schema.negatives_kept for entry in entries if entry.saved} - {1.0})
    if shares and not settings.negatives_kept:
        if len(shares) > 1:
            raise AdcastError("the models' logs were thinned differently; give this one's share in --negatives-kept")
        settings = settings.but(negatives_kept=shares[0])
    own = [entry.saved.schema.weight for entry in entries if entry.saved]
    if settings.weight or not (names := sorted(set(filter(None, own)))):
        return settings
    if len(names) > 1:
        raise AdcastError(f"the models were trained with different weights, {listing(names)}; choose with --weight")
    if None in own or any(entry.needs_training for entry in entries):
        note(f"all models are judged under the weights in {quoted(names[0])}, which one was trained with")
    return settings.but(weight=names[0])


def rows_to_test(data: Data, entries: list[Entry], settings: Settings, by: str | None, gate: bool) -> Test:
    logged = [entry.column for entry in entries if entry.column is not None]
    extras = tuple(dict.fromkeys(filter(None, [by, *logged])))
    saved = {
        entry.name: entry.saved.with_tables(settings.join if entry.saved.sides else None, settings.encoding)
        for entry in entries
        if entry.saved
    }
    reading = replace(settings.reading(), weight=settings.weight)
    if any(entry.needs_training for entry in entries):
        test = _set_aside(data, saved, settings.but(ignore=(*settings.ignore, *logged)), reading, extras)
    elif saved:
        if settings.join and not any(model.sides for model in saved.values()):
            raise AdcastError("no saved model has a side table, so join would change nothing")
        as_read = {name: (model, model.read(data, reading)) for name, model in saved.items()}
        first = _with_users(next(iter(saved.values())), data, settings)
        test = Test(first.read(data, replace(reading, extras=extras)), "all rows", as_read=as_read)
    else:
        require_label(settings)
        test = Test(read_unchecked(data, settings, extras), "all rows")
    return _without_learned_rows(test, gate, alone=len(entries) == 1)


def _with_users(model: TrainedModel, data: Data, settings: Settings) -> TrainedModel:
    """For reading only: it also reads the group that was asked for, and the users, even if the model ignores them."""
    schema = model.schema
    names = [column.name for column in schema.columns]
    if settings.group:
        if not (group := find_name(settings.group, names)):
            raise AdcastError(f"the first saved model has no column {quoted(settings.group)} to group by")
        schema = replace(schema, group=group)
    user = user_column(schema)
    if user and user not in schema.layout.categories and not schema[user].side:
        first = next(iter(model.source(data, settings.encoding)), None)
        if first is not None and first.find(user) is not None:
            schema = replace(schema, join_keys=(*schema.join_keys, user))
    return replace(model, schema=schema)


def _set_aside(
    data: Data, saved: dict[str, TrainedModel], settings: Settings, reading: Reading, extras: tuple[str, ...]
) -> Test:
    """Where models are to be trained: the user's validation rows, or else a share of the data."""
    if settings.valid is not None:
        training = read(data, settings)
        whole = read_valid(training, settings, extras)
        wanted, description = after_windows_closed(whole, training), f"the rows of {whole.name}"
        data, reading = settings.valid, replace(reading, since=None, until=None)
    else:
        whole = read(data, settings, extras)
        holdout = hold_out(whole, _TEST_SHARE, folds=1, seed=settings.seed)
        if not holdout.count:
            raise AdcastError(f"{whole.name} has too few rows, or too few of one class, to set some aside")
        wanted, description = holdout.folds == 0, str(holdout.description)
        training = whole.subset(holdout.folds == NEVER_HELD_OUT)
    as_read = {name: (model, model.read(data, reading)) for name, model in saved.items()}
    return _only(Test(whole, description, training, as_read), wanted)


def _only(test: Test, wanted: Array) -> Test:
    """A saved model that read other rows keeps them, and is refused when its labels are checked."""
    as_read = {
        name: (model, rows.subset(wanted) if len(rows) == len(wanted) else rows)
        for name, (model, rows) in test.as_read.items()
    }
    return replace(test, rows=test.rows.subset(wanted), as_read=as_read)


def _without_learned_rows(test: Test, gate: bool, alone: bool) -> Test:
    """Rows that a model has learned flatter it. A gate takes no such data, and a ranking only the later rows of it."""
    for name in test.as_read:
        model, rows = test.as_read[name]
        if not (reason := flattery(model, rows)):
            continue
        if gate:
            raise AdcastError(f"{name} {reason}; a gate needs later ones")
        known_until = (np.inf if model.record.latest_time is None else model.record.latest_time) + rows.label_delay
        if np.isfinite(known_until) and len(rows) == len(test.rows) and (later := rows.times > known_until).any():
            note(f"{name} {reason}, so only the {later.sum():,} later ones are used")
            test = replace(_only(test, later), description=f"the rows after {moment(known_until)}")
        elif alone:
            warn(f"{name} {reason}, which flatters it; compare on later ones")
        else:
            raise AdcastError(f"{name} {reason}, which flatters it; compare on others, or name models to train")
    return test
