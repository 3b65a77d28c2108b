"""The options of training that belong to no one model, and how all options become `Settings`."""

import math
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

from pydantic import Field, model_validator

from adcast.core.errors import AdcastError, quoted, suggestion
from adcast.core.options import Duration, Names, Options
from adcast.core.schema import Objective
from adcast.data.declarations import Declarations
from adcast.data.formats import format_named
from adcast.metrics.ensemble_weights import USUAL_SPREAD
from adcast.models.base import Model
from adcast.models.registry import MODEL_NAMES, model_class
from adcast.training.options.features import FeatureOptions
from adcast.training.options.resources import Resources

# What says on which rows, or how fast, to train. A model does not remember these.
PASSING = {"join", "valid", "clicks", "since", "until", "window", "features", "encoding"}
PASSING |= {"checkpoints", "checkpoint_every", "resume", *Resources.model_fields}


class TrainingOptions(Resources, FeatureOptions, Declarations):
    model: str = "auto"
    """Which model to train."""
    members: Names = ()
    """The models of a blend."""
    join: Any = ()
    """Side tables, each as FILE:KEY. KEY is `a`, `a,b`, or `in_log=in_table`."""
    known: Names = ()
    """Columns that are known before the event, to keep though they look like leakage. `all` keeps every one."""
    valid: Any = None
    """Data to validate on, and never to learn from. By default, rows are held out."""
    valid_share: float = Field(0.15, gt=0, le=0.5)
    """The share of rows held out: the latest if there is a time column, and otherwise random ones."""
    folds: int | None = Field(None, ge=1, le=20)
    """Without a time column: hold out each of this many folds in turn, and average their models."""
    early_stopping: bool = True
    """When false, nothing is held out, and a model trains for exactly its epochs or trees."""
    refit: bool | None = None
    """Fit members again on all rows. By default up to 500,000 rows, unless the folds' copies of a model are kept."""
    negatives: float | None = Field(None, gt=0, le=1)
    """The share of negative rows to train on. Scores are corrected for it."""
    time_limit: Duration | None = Field(None, gt=0)
    """Seconds. Training stops early to keep it."""
    max_latency: Duration | None = Field(None, gt=0)
    """For auto: the longest that scoring one row may take, such as `1ms`. Members are left out to keep it."""
    seed: int = Field(0, ge=0, lt=2**31 - 1000)
    """Seeds every random choice."""
    checkpoints: Path | None = None
    """A folder for checkpoints. The command's default is MODEL.checkpoints, removed once the model is saved."""
    checkpoint_every: Duration = 120.0
    """The least time between checkpoints."""
    resume: bool = False
    """Go on from the checkpoints of an earlier run on the same rows."""

    @model_validator(mode="after")
    def _nothing_is_idle(self) -> Self:
        if self.max_latency and not self.early_stopping:
            raise ValueError("max_latency chooses members on held-out rows, so it needs early_stopping")
        if self.refit and self.valid is not None:
            raise ValueError("valid is never learned from, so there is nothing to refit with")
        return self

    def lasting(self) -> dict[str, Any]:
        """Those that differ from their defaults, and that a model remembers."""
        return self.model_dump(include=set(TrainingOptions.model_fields) - PASSING, exclude_defaults=True)

    def members_of(self, model: str) -> tuple[str, ...]:
        """The models that are trained under this name."""
        if model == "auto":
            usual = ("lightgbm", "finalmlp") if self.objective == "quantile" else ("lightgbm", "ffm", "finalmlp")
            return (*usual, "mmoe") if len(self.labels) > 1 else (*usual, "din")
        if model != "blend":
            return (model,)
        if not self.members:
            raise AdcastError("a blend needs members, such as --set members=ffm,lightgbm")
        return self.members


class Settings(TrainingOptions):
    """All that the user asked for, validated."""

    model_options: dict[str, Options] = Field(default_factory=dict)  # for each model that may be trained
    blend_spread: float = USUAL_SPREAD  # how far members' weights are expected to stray from equal

    def for_model(self, name: str) -> "Settings":
        """For one of several models that are trained side by side."""
        return self.but(model=name, members=self.members if name == "blend" else ())

    def deadline(self) -> float:
        """When work that starts now has to end, on the clock of time.monotonic."""
        return time.monotonic() + (self.time_limit or math.inf)


def chosen_models(options: TrainingOptions) -> tuple[str, ...]:
    if options.members and options.model != "blend":
        raise AdcastError("members is an option of --model blend")
    return options.members_of(options.model)


def side_by_side(names: Sequence[str]) -> Callable[[TrainingOptions], list[str]]:
    """For `read_settings`, when each of these is trained in turn."""
    return lambda options: [model for name in names for model in options.members_of(name)]


def read_settings(
    given: Mapping[str, Any], models: Callable[[TrainingOptions], Sequence[str]] = chosen_models
) -> Settings:
    """Validate options that have been merged. `models` names those that may be trained, which get the rest."""
    shared = {name: value for name, value in given.items() if name in TrainingOptions.model_fields}
    rest = {name: value for name, value in given.items() if name not in shared}
    options = TrainingOptions.parse(shared, "training")
    return Settings(**dict(options), model_options=_model_options(models(options), rest, options.objective))


def require_label(options: TrainingOptions) -> None:
    if not (options.label or options.clicks or format_named(options.format).label):
        raise AdcastError("name the column to predict with --label")


def _model_options(names: Sequence[str], given: Mapping[str, Any], objective: Objective) -> dict[str, Options]:
    """A plain option goes to every model that has it, and `ffm.dim` to ffm alone. One that none has is an error."""
    kinds = {name: _model_named(name, objective).options_type for name in names}
    known = {option for kind in kinds.values() for option in kind.model_fields}
    for option, value in given.items():
        is_a_models_table = option in kinds and isinstance(value, Mapping)
        if option not in known and not is_a_models_table:
            owner = f"{' and '.join(kinds)} training" if kinds else "this work trains no model, and"
            hint = suggestion(option, [*sorted(known), *TrainingOptions.model_fields])
            raise AdcastError(f"{owner} has no option {quoted(option)}; {hint}")
    parsed = {}
    for name, kind in kinds.items():
        plain = {option: value for option, value in given.items() if option in kind.model_fields}
        parsed[name] = kind.parse(plain | given.get(name, {}), name)
    _refuse_unused(list(parsed.values()))
    return parsed


def _refuse_unused(parsed: list[Options]) -> None:
    """An option is refused if none of the models that were given it makes use of it."""
    used = {name for options in parsed for name in options.model_fields_set - options.unused().keys()}
    for options in parsed:
        for name, reason in options.unused().items():
            if name in options.model_fields_set - used:
                options.refuse(name, reason)


def _model_named(name: str, objective: Objective) -> type[Model]:
    if name not in MODEL_NAMES:
        raise AdcastError(f"there is no model {quoted(name)}; {suggestion(name, ['auto', 'blend', *MODEL_NAMES])}")
    if objective not in model_class(name).objectives:
        raise AdcastError(f"{name} has no {objective} objective; lightgbm and the networks do")
    return model_class(name)
