"""`adcast.train`"""

import time
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from adcast.click.pipeline import Pipeline, opened
from adcast.core.errors import AdcastError, listing
from adcast.core.findings import collected
from adcast.core.io.config import Config, merged
from adcast.core.io.locations import Location
from adcast.core.io.progress import progress
from adcast.data.declarations import Labels
from adcast.data.source import Data
from adcast.scoring.model import TrainedModel
from adcast.scoring.plan import Candidate, Plan
from adcast.scoring.row_hashes import in_time_order
from adcast.training import steps
from adcast.training.leakage.screening import refuse_leaks
from adcast.training.options.settings import PASSING, Settings, TrainingOptions, read_settings
from adcast.training.reading import checked, read_like
from adcast.training.splitting import split

# What may differ from the model that another is trained like.
_FREE = PASSING - {"features", "window"} | {"valid_share", "time_limit", "seed", "known", "negatives_kept"}


def train(data: Data, label: Labels = None, *, like: Any = None, config: Config = None, **options: Any) -> Pipeline:
    """Train a model on a file, a folder, a glob or a frame. Options are as in docs/options.md.

    `label` is the column to predict, or a list of several.
    `like` is a model, or its path: the new one gets its schema, features and settings, with no search.
    """
    return train_as_given(data, merged(config, {"label": label, **options}), like)


def train_as_given(data: Data, given: Mapping[str, Any], like: Pipeline | Location | None = None) -> Pipeline:
    """As `train`, for options that have been merged."""
    started = time.monotonic()
    with collected() as findings, progress("training"):
        if like is not None:
            model = _train_like(opened(like), data, given)
        else:
            settings = read_settings(given)
            with settings.applied():
                model = steps.train(data, settings, settings.deadline())
    return Pipeline(model.with_findings(findings).recording(seconds=time.monotonic() - started))


def _train_like(earlier: TrainedModel, data: Data, given: Mapping[str, Any]) -> TrainedModel:
    settings = _settings_like(earlier, {name: value for name, value in given.items() if name != "device"})
    deadline = settings.deadline()
    plans = [_plan_like(outcome.plan, given.get("device")) for outcome in earlier.outcomes]
    with settings.applied():
        dataset = checked(read_like(earlier.with_tables(settings.join, settings.encoding), data, settings.reading()))
        dataset = replace(dataset, schema=replace(dataset.schema, negatives_kept=settings.negatives_kept or 1.0))
        refuse_leaks(dataset, settings.known)
        dataset = in_time_order(dataset)
        return steps.fit_plans(dataset, split(dataset, settings), plans, settings, deadline)


def _plan_like(plan: Plan, device: str | None) -> Plan:
    candidates = [_on_device(candidate, device) for candidate in plan.candidates]
    return replace(plan, candidates=candidates, choices=["schema, features and members are the earlier model's"])


def _settings_like(earlier: TrainedModel, given: Mapping[str, Any]) -> Settings:
    """The earlier model's, under those given. One that would make it another kind of model is refused."""
    known = {name: value for name, value in given.items() if name in TrainingOptions.model_fields}
    stored = TrainingOptions.parse(earlier.record.options, "training")
    settings = read_settings(earlier.record.options | known, models=lambda _: ())
    changed = [name for name in given if name not in known or getattr(settings, name) != getattr(stored, name)]
    if fixed := [name for name in changed if name not in _FREE]:
        raise AdcastError(f"like repeats the model's own settings, so it cannot take {listing(fixed)}")
    return settings


def _on_device(candidate: Candidate, device: str | None) -> Candidate:
    options = candidate.options
    if device is None or "device" not in type(options).model_fields:
        return candidate
    return replace(candidate, options=options.parse(dict(options) | {"device": device}, candidate.name))
