"""`adcast.tune`"""

import math
import time
from dataclasses import replace
from typing import Any

import numpy as np
import optuna
import tomli_w

from adcast.click.job import Config, Job, check_options, settings_of
from adcast.core.errors import AdcastError
from adcast.core.io.files import replacing
from adcast.core.io.locations import Location, located
from adcast.core.io.progress import progress
from adcast.core.keys import draws
from adcast.data.source import Data
from adcast.models.registry import is_network, model_class

# A pair is a range on a log scale, and a list holds choices. A model tries those that it has.
_SPARSE = {"learning_rate": (0.02, 1.0), "l2": (1e-7, 1e-2), "factor_rate": (1.0, 30.0), "dim": [4, 8, 16]}
_NETWORKS = {"learning_rate": (3e-4, 5e-3), "l2": (1e-4, 1.0), "dropout": (0.02, 0.5), "dim": [8, 10, 16, 24]}
_IDS = {"min_count": (1, 20), "bins": [8, 16, 32, 64]}
_TREES = {"learning_rate": (0.02, 0.2), "leaves": (4, 256), "min_leaf": (5, 500), "l2": (0.1, 300.0)}
_TREES |= {"feature_fraction": (0.15, 1.0), "max_categories": (4, 1000), "extra_trees": [False, True]}  # type: ignore[dict-item]
_FEWEST_ROWS, _SAMPLE_SHARE = 100_000, 0.1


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
    started = time.monotonic()
    settings, fixed = settings_of(config, {"label": label, **options})
    if settings.model in ("auto", "blend") or tries < 1 or not settings.early_stopping:
        raise AdcastError("tune takes one model, such as --model ffm, at least one try, and early stopping")
    check_options(settings, fixed)
    deadline = started + (settings.time_limit or math.inf)
    results: list[Any] = []
    with settings.applied(), progress("tuning", tries, "tries") as advance:
        job = Job.read(data, settings.but(refit=False, time_limit=None), fixed)
        share = max(_SAMPLE_SHARE, _FEWEST_ROWS / len(job.data))
        job.data = job.data.subset(draws(np.arange(len(job.data)), settings.seed) < share)
        base = job.fitting()
        if not base.holdout.count:
            raise AdcastError(f"{job.data.name} has too few rows, or too few of one class, to tune on")
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=settings.seed, n_startup_trials=8))
        while len(results) < tries and not (results and time.monotonic() > deadline):
            trial = study.ask() if results else None
            tried = _suggested(trial, settings.model, fixed, sampled=share < 1) if trial else {}
            candidate = replace(base.plan.candidates[0], options=base.plan.candidates[0].options.but(**tried))
            fitting = replace(base, plan=replace(base.plan, candidates=[candidate]), deadline=deadline)
            metrics = fitting.run().record.validation
            results.append((metrics.get("log_loss") or metrics.get("pinball_loss") or metrics["rmse"], tried, metrics))
            if trial:
                study.tell(trial, results[-1][0])
            advance(1)
    _, best, metrics = min(results, key=lambda result: result[0])
    chosen = {key: value for key, value in settings.lasting().items() if key != "time_limit"} | fixed | best
    if output is not None:
        with replacing(located(output)) as draft:
            draft.write_text(tomli_w.dumps(chosen), "utf-8")
    return {"options": chosen, "rows": len(job.data), "tries": len(results), "default": results[0][2], "tuned": metrics}


def _suggested(trial: optuna.Trial, model: str, fixed: dict[str, Any], sampled: bool) -> dict[str, Any]:
    """Defaults that follow the number of rows are not tuned on a sample, where other values suit."""
    fields = model_class(model).options_type.model_fields
    fields = {name: field for name, field in fields.items() if not (sampled and field.default is None)}
    space: dict[str, Any] = _NETWORKS | _IDS if is_network(model) else _TREES if "leaves" in fields else _SPARSE | _IDS
    suggested: dict[str, Any] = {}
    for name in (name for name in space if name in fields and name not in fixed and name not in fixed.get(model, ())):
        if isinstance(space[name], list):
            suggested[name] = trial.suggest_categorical(name, space[name])
        elif isinstance(space[name][0], int):
            suggested[name] = trial.suggest_int(name, *space[name], log=True)
        else:
            suggested[name] = float(f"{trial.suggest_float(name, *space[name], log=True):.3g}")
    return suggested
