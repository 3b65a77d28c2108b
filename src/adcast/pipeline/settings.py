"""The options of training that belong to no one model."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

from pydantic import Field, model_validator

from adcast.core.options import Duration, Names
from adcast.data.inference.declare import Declarations
from adcast.pipeline.feature_options import FeatureOptions
from adcast.pipeline.resources import Resources

# What says on which rows, or how fast, to train. A model does not remember these.
PASSING = {"join", "valid", "clicks", "since", "until", "window", "features"}
PASSING |= {"checkpoints", "checkpoint_every", "resume", *Resources.model_fields}


class Settings(Resources, FeatureOptions, Declarations):
    model: str = "auto"
    """Which model to train."""
    members: Names = ()
    """The models of a blend."""
    join: Any = ()
    """Side tables, each as FILE:KEY. KEY is `a`, `a,b`, or `in_log=in_table`."""
    valid: Any = None
    """Data to validate on, and never to learn from. By default, rows are held out."""
    valid_share: float = Field(0.15, gt=0, le=0.5)
    """The share of rows held out: the latest if there is a time column, and otherwise random ones."""
    folds: int | None = Field(None, ge=1, le=20)
    """Without a time column: hold out each of this many folds in turn, and average their models."""
    early_stopping: bool = True
    """When false, nothing is held out, and a model trains for exactly its epochs or trees."""
    refit: bool | None = None
    """Train again with the held-out rows. By default up to 500,000 rows; past that, members are updated with them."""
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
        return self.model_dump(include=set(Settings.model_fields) - PASSING, exclude_defaults=True)


def split_options(given: Mapping[str, Any]) -> tuple[Settings, dict[str, Any]]:
    """Settings, and the rest, which are for the models."""
    own = {name: value for name, value in given.items() if name in Settings.model_fields}
    return Settings.parse(own, "training"), {name: given[name] for name in given if name not in own}
