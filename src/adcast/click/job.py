"""A training job: settings, and data that is read once however many models learn from it."""

import math
import os
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from adcast.core.errors import AdcastError
from adcast.core.io.config import merged
from adcast.data.dataset import Dataset
from adcast.data.formats import format_named
from adcast.data.join import joins_of
from adcast.data.labels.labelling import Reading
from adcast.data.source import Data, Source
from adcast.models.registry import model_class
from adcast.pipeline import auto
from adcast.pipeline.checks import check_learnable, warn_of_giveaways
from adcast.pipeline.fitting import Fitting
from adcast.pipeline.holdout import Holdout
from adcast.pipeline.planning import plan_for
from adcast.pipeline.recipe import Recipe
from adcast.pipeline.settings import Settings, split_options
from adcast.scoring.plan import Plan, options_for, within_memory

Config = str | os.PathLike[str] | None


def settings_of(config: Config, options: Mapping[str, Any]) -> tuple[Settings, dict[str, Any]]:
    """Settings, and the models' options."""
    settings, rest = split_options(merged(config, options))
    if not (settings.label or settings.clicks or format_named(settings.format).label):
        raise AdcastError("name the column to predict with --label")
    return settings, rest


def models_of(settings: Settings) -> tuple[str, ...]:
    if settings.members and settings.model != "blend":
        raise AdcastError("members is an option of --model blend")
    if settings.model == "auto":
        return auto.models_for(settings.objective)
    return settings.members if settings.model == "blend" else (settings.model,)


def check_options(settings: Settings, options: Mapping[str, Any]) -> None:
    """Find a misspelt option before the data is read."""
    options_for(models_of(settings), options, settings.objective)


def options_by_model(settings: Settings, names: Sequence[str], options: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    """For models that are trained side by side, the options that each has. One that none has is an error."""
    parts = {name: models_of(settings.but(model=name, members=settings.members * (name == "blend"))) for name in names}
    if names or options:
        options_for([model for models in parts.values() for model in models], options, settings.objective)
    known = {
        name: {*models, *(key for m in models for key in model_class(m).options_type.model_fields)}
        for name, models in parts.items()
    }
    return {name: {key: value for key, value in options.items() if key in known[name]} for name in names}


@dataclass
class Job:
    settings: Settings
    options: dict[str, Any]
    data: Dataset
    valid: Dataset | None = None

    @classmethod
    def read(cls, data: Data, settings: Settings, options: dict[str, Any], extras: tuple[str, ...] = ()) -> "Job":
        dataset = Dataset.infer(Source.of(data, settings.format), joins_of(settings.join), settings, extras)
        check_learnable(dataset)
        warn_of_giveaways(dataset)
        return cls(settings, options, dataset).with_valid()

    def with_valid(self) -> "Job":
        if self.settings.valid is None:
            return self
        source = Source.of(self.settings.valid, self.settings.format)
        return replace(
            self, valid=Dataset.read(source, self.data.schema, self.data.sides, Reading(self.settings.clicks))
        )

    def but(self, **changes: Any) -> "Job":
        return replace(self, settings=self.settings.but(**changes))

    def fitting(self, started: float | None = None, plan: Plan | None = None) -> Fitting:
        settings, is_auto = self.settings, self.settings.model == "auto"
        deadline = (started or time.monotonic()) + (settings.time_limit or math.inf)
        holdout = Holdout.of(self.data, self.valid, settings, auto.folds_for(self.data) if is_auto else 1)
        if plan is None:
            recipe = Recipe(self.data, holdout, settings)
            plan = auto.plan(recipe, self.options) if is_auto else plan_for(recipe, models_of(settings), self.options)
        return Fitting(self.data, holdout, within_memory(plan, max(holdout.count, 1)), settings, deadline)
