"""`adcast.compare`"""

import os
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from adcast.click.leaderboard import Draws, Entrant, leaderboard, verdict
from adcast.click.pipeline import Pipeline, opened
from adcast.core.arrays import Array
from adcast.core.errors import AdcastError, quoted, warn
from adcast.core.io.config import Config, merged
from adcast.data.cells.leftovers import BadCell
from adcast.data.cells.numbers import decimal_shown, numbers_of
from adcast.data.dataset import Dataset
from adcast.data.labels.labelling import Reading
from adcast.data.source import Data
from adcast.metrics.summary import summarise
from adcast.models.registry import MODEL_NAMES
from adcast.scoring.evaluation import flattery, scored, segments
from adcast.scoring.model import TrainedModel
from adcast.training.options.settings import Settings, read_settings, require_label, side_by_side
from adcast.training.reading import read, read_unchecked, read_valid
from adcast.training.splitting import NEVER_HELD_OUT, after_windows_closed, hold_out
from adcast.training.steps import train_on

_TEST_SHARE = 0.2
_LOGGED = "column:"


@dataclass(frozen=True)
class _Entry:
    """One thing to compare: a column of logged scores, a saved model, or else the name of a model to train."""

    name: str
    column: str | None = None
    saved: TrainedModel | None = None

    @property
    def needs_training(self) -> bool:
        return self.column is None and self.saved is None


@dataclass(frozen=True)
class _Test:
    """The rows that all entries are measured on."""

    rows: Dataset
    description: str
    # A saved model reads them again, under its own schema.
    data: Data
    reading: Reading
    set_aside: Array | None = None  # which rows of `data` they are, if not all
    training: Dataset | None = None  # for the models that are trained here


def compare(
    data: Data,
    label: str | None = None,
    *,
    models: str | Sequence[Any],
    by: str | None = None,
    gate: bool = False,
    margin: float = 0.005,
    config: Config = None,
    **options: Any,
) -> dict[str, Any]:
    """Measure models on the same rows, which none has learned from, and list them best first.

    Each is the name of a model to train, a saved model, or `column:NAME` for logged scores. With `gate`,
    the first is the champion and the second the challenger, and `passed` says whether that is no worse.
    """
    given = [part.strip() for part in models.split(",") if part.strip()] if isinstance(models, str) else list(models)
    if not given or (gate and len(given) != 2) or not margin >= 0:
        raise AdcastError(
            "name the models, such as lr,ffm; a gate takes two, the champion first, and a margin of 0 or more"
        )
    entries = [_entry(model, place) for place, model in enumerate(given, 1)]
    to_train = [entry.name for entry in entries if entry.needs_training]
    settings = read_settings(merged(config, {"label": label, **options}), side_by_side(to_train))
    with settings.applied():
        test = _test_rows(data, entries, settings, by)
        entrants = [_entrant(entry, test, settings, gate) for entry in entries]
        target = test.rows.schema.target
        draws = Draws.of(entrants, target, settings.seed)
    table = leaderboard(entrants, draws, target, first_leads=gate)
    result = {"rows": len(test.rows), "tested_on": test.description, "models": table}
    if by:
        result["by"] = {
            value: {entrant.name: summarise(entrant.scored.take(rows), target) for entrant in entrants}
            for value, rows in segments(test.rows.extras[by])
        }
    return result | (verdict(draws, margin) if gate else {})


def _entry(model: Any, place: int) -> _Entry:
    if isinstance(model, Pipeline):
        return _Entry(f"{model.record.model} ({place})", saved=opened(model))
    if isinstance(model, str) and model.startswith(_LOGGED):
        return _Entry(model, column=model.removeprefix(_LOGGED))
    if isinstance(model, str) and _names_a_model(model):
        return _Entry(model)
    return _Entry(str(model), saved=opened(model))


def _names_a_model(word: str) -> bool:
    """A word that is no file is taken for a name, so that a misspelt one gets a suggestion."""
    return word in (*MODEL_NAMES, "auto", "blend") or not (Path(word).exists() or {".", os.sep} & set(word))


def _test_rows(data: Data, entries: list[_Entry], settings: Settings, by: str | None) -> _Test:
    logged = [entry.column for entry in entries if entry.column is not None]
    extras = tuple(dict.fromkeys(filter(None, [by, *logged])))
    reading = settings.reading()
    if not any(entry.needs_training for entry in entries):
        if saved := next((entry.saved for entry in entries if entry.saved), None):
            rows = saved.with_tables(settings.join, settings.encoding).read(data, settings.reading(extras))
        else:
            require_label(settings)
            rows = read_unchecked(data, settings, extras)
        return _Test(rows, "all rows", data, reading)

    blind = settings.but(ignore=(*settings.ignore, *logged))
    if settings.valid is not None:
        training = read(data, blind)
        given = read_valid(training, settings, extras)
        fair = after_windows_closed(given, training)
        any_time = Reading(settings.clicks, encoding=settings.encoding)
        return _Test(given.subset(fair), f"the rows of {given.name}", settings.valid, any_time, fair, training)
    whole = read(data, blind, extras)
    holdout = hold_out(whole, _TEST_SHARE, folds=1, seed=settings.seed)
    if not holdout.count:
        raise AdcastError(f"{whole.name} has too few rows, or too few of one class, to set some aside")
    set_aside = holdout.folds == 0
    training = whole.subset(holdout.folds == NEVER_HELD_OUT)
    return _Test(whole.subset(set_aside), str(holdout.description), data, reading, set_aside, training)


def _entrant(entry: _Entry, test: _Test, settings: Settings, gate: bool) -> Entrant:
    if entry.column is not None:
        return Entrant(entry.name, test.rows.beside(_logged_scores(test.rows, entry.column)))
    if entry.saved:
        model = entry.saved.with_tables(settings.join if entry.saved.sides else None, settings.encoding)
        return Entrant(entry.name, test.rows.beside(_saved_models_scores(entry.name, model, test, gate)))
    assert test.training
    started = time.monotonic()
    model = train_on(test.training, settings.for_model(entry.name).but(valid=None), settings.deadline())
    seconds = time.monotonic() - started
    return Entrant(entry.name, scored(model, test.rows), seconds)


def _saved_models_scores(name: str, model: TrainedModel, test: _Test, gate: bool) -> Array:
    rows = model.read(test.data, test.reading)
    if test.set_aside is not None and len(rows) == len(test.set_aside):
        rows = rows.subset(test.set_aside)
    if reason := flattery(model, rows):
        if gate:
            raise AdcastError(f"{name} {reason}; a gate needs later ones")
        warn(f"{name} {reason}, which flatters it; compare on later ones")
    if not np.array_equal(rows.labels, test.rows.labels):
        raise AdcastError(f"{name} reads other labels from the data than the other models do")
    return scored(model, rows).scores


def _logged_scores(rows: Dataset, column: str) -> Array:
    cells = rows.extras[column]
    try:
        scores = numbers_of(cells, decimal_shown(cells) or ".")
    except BadCell as error:
        raise AdcastError(f"column {quoted(column)} does not hold scores: {error}") from None
    if rows.schema.target.objective == "binary":
        usable, fault = (scores >= 0) & (scores <= 1), "missing or not from 0 to 1"
    else:
        usable, fault = np.isfinite(scores), "missing"
    if not usable.all():
        raise AdcastError(f"column {quoted(column)} has {(~usable).sum():,} scores that are {fault}")
    return scores
