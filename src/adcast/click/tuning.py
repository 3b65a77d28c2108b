"""`adcast.tune`"""

import math
import time
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from adcast.core.errors import AdcastError, import_extra
from adcast.core.findings import warn
from adcast.core.io.config import Config, merged
from adcast.core.io.files import replacing
from adcast.core.io.locations import Location, located
from adcast.core.io.progress import progress
from adcast.core.keys import draws
from adcast.core.options import Options
from adcast.data.source import Data
from adcast.metrics.summary import summarise
from adcast.models.registry import is_network
from adcast.scoring.plan import Candidate
from adcast.training.cross_validation import cross_validate
from adcast.training.ensemble import weigh_members
from adcast.training.folds import Folds, prepare
from adcast.training.options.settings import Settings, read_settings
from adcast.training.planning.plans import choose_plan
from adcast.training.reading import read
from adcast.training.splitting import split

# A pair is a range on a log scale, and a list holds choices. A model tries those that it has.
Space = dict[str, tuple[float, float] | list[Any]]
_IDS: Space = {"min_count": (1, 20), "bins": [8, 16, 32, 64]}
_SPARSE: Space = {"learning_rate": (0.02, 1.0), "l2": (1e-7, 1e-2), "factor_rate": (1.0, 30.0), "dim": [4, 8, 16]}
_NETWORKS: Space = {"learning_rate": (3e-4, 5e-3), "l2": (1e-4, 1.0), "dropout": (0.02, 0.5), "dim": [8, 10, 16, 24]}
_TREES: Space = {
    "learning_rate": (0.02, 0.2),
    "leaves": (4, 256),
    "min_leaf": (5, 500),
    "l2": (0.1, 300.0),
    "feature_fraction": (0.15, 1.0),
    "max_categories": (4, 1000),
    "extra_trees": [False, True],
}
# Each try is a whole fit, so a large log is sampled: a tenth of it, and at least this many rows.
_SAMPLE_SHARE, _FEWEST_ROWS = 0.1, 100_000
_RANDOM_TRIES = 8  # before the search follows what it has seen


@dataclass(frozen=True)
class _Try:
    changes: dict[str, Any]
    metrics: dict[str, Any]

    @property
    def loss(self) -> float:
        return self.metrics.get("log_loss") or self.metrics.get("pinball_loss") or self.metrics["rmse"]


def tune(
    data: Data,
    label: str | None = None,
    *,
    output: Location | None = None,
    tries: int = 30,
    config: Config = None,
    **options: Any,
) -> dict[str, Any]:
    """Search a model's options on a sample, by validation loss. `output` gets a TOML file for `config`.

    The defaults are tried first, and options that are given stay fixed.
    """
    _, tomli_w = (import_extra(module, "tune") for module in ("optuna", "tomli_w"))  # before any long work
    settings = read_settings(merged(config, {"label": label, **options}))
    if settings.model in ("auto", "blend") or tries < 1 or not settings.early_stopping:
        raise AdcastError("tune takes one model, such as --model ffm, at least one try, and early stopping")
    if len(settings.labels) > 1:
        raise AdcastError("tune takes one label; name the others with --ignore, so that they are no features")
    deadline = settings.deadline()
    asked = settings.model_options[settings.model]
    with settings.applied():
        whole = read(data, settings)
        share = max(_SAMPLE_SHARE, _FEWEST_ROWS / len(whole))
        dataset = whole.subset(draws(np.arange(len(whole)), settings.seed) < share)
        holdout = split(dataset, settings)
        if not holdout.count:
            raise AdcastError(f"{dataset.name} has too few rows, or too few of one class, to tune on")
        plan = choose_plan(dataset, holdout, settings)
        folds = prepare(dataset, holdout, plan, settings)
        space = _space_of(settings.model, asked, sampled=share < 1)
        done = _search(plan.candidates[0], space, folds, settings.but(refit=False), tries, deadline)

    if len(done) < tries:
        warn(f"the time limit left room for {len(done)} of {tries} tries")
    best = min(done, key=lambda one: one.loss)
    chosen = settings.but(time_limit=None).lasting() | asked.model_dump(exclude_unset=True) | best.changes
    if output is not None:
        with replacing(located(output)) as draft:
            draft.write_text(tomli_w.dumps(chosen), "utf-8")
    return {
        "options": chosen,
        "rows": len(dataset),
        "tries": len(done),
        "default": done[0].metrics,
        "tuned": best.metrics,
    }


def _search(
    start: Candidate, space: Space, folds: Folds, settings: Settings, tries: int, deadline: float
) -> list[_Try]:
    def attempt(changes: dict[str, Any]) -> _Try:
        candidate = replace(start, options=start.options.but(**changes))
        fresh = folds.unencoded()  # tries encode the rows in many ways, and keeping them all would fill the disk
        ensemble = weigh_members(cross_validate([candidate], fresh, settings, deadline), fresh, settings)
        assert ensemble.held_out
        advance(1)
        return _Try(changes, summarise(ensemble.held_out, folds.dataset.schema.target))

    optuna = import_extra("optuna", "tune")
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=settings.seed, n_startup_trials=_RANDOM_TRIES))
    with progress("tuning", tries, "tries") as advance:
        done = [attempt({})]
        while len(done) < tries and time.monotonic() <= deadline:
            trial = study.ask()
            changes = {name: _suggested(trial, name, choices) for name, choices in space.items()}
            try:
                done.append(attempt(changes))
            except AdcastError:  # the defaults have worked, so these options diverge
                done.append(_Try(changes, {"rmse": math.inf}))
            study.tell(trial, done[-1].loss)
    return done


def _space_of(model: str, asked: Options, sampled: bool) -> Space:
    """The options to search: the model's own, less those that were given."""
    free = {name: field for name, field in type(asked).model_fields.items() if name not in asked.model_fields_set}
    if sampled:  # defaults that follow the number of rows are not tuned on a sample, where other values suit
        free = {name: field for name, field in free.items() if field.default is not None}
    if is_network(model):
        space = _NETWORKS | _IDS
    elif "leaves" in type(asked).model_fields:
        space = _TREES
    else:
        space = _SPARSE | _IDS
    return {name: choices for name, choices in space.items() if name in free and name not in asked.unused()}


def _suggested(trial: Any, name: str, choices: tuple[float, float] | list[Any]) -> Any:
    if isinstance(choices, list):
        return trial.suggest_categorical(name, choices)
    low, high = choices
    if isinstance(low, int):
        return trial.suggest_int(name, low, int(high), log=True)
    return float(f"{trial.suggest_float(name, low, high, log=True):.3g}")
