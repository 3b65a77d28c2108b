"""`adcast.train`"""

import time
from dataclasses import replace
from typing import Any

from adcast.click.job import Config, Job, check_options, settings_of
from adcast.core.errors import AdcastError, listing
from adcast.data.labelling import Reading
from adcast.data.source import Data
from adcast.pipeline.checks import check_learnable
from adcast.pipeline.pipeline import Pipeline, opened
from adcast.pipeline.settings import Settings, merged

# What may differ from the model that another is trained like.
_FREE = {"join", "valid", "clicks", "since", "until", "valid_share", "time_limit", "seed"}
_FREE |= {"threads", "memory", "cluster", "checkpoints", "checkpoint_every", "resume"}


def train(data: Data, label: str | None = None, *, like: Any = None, config: Config = None, **options: Any) -> Pipeline:
    """Train a model on a file, a folder, a glob or a frame. Options are as in docs/options.md.

    `like` is a model, or its path: the new one gets its schema, features and settings, with no search.
    """
    started, given = time.monotonic(), merged(config, {"label": label, **options})
    if like is not None:
        pipeline = _train_like(opened(like), data, given, started)
    else:
        settings, rest = settings_of(None, given)
        check_options(settings, rest)
        with settings.applied():
            pipeline = Job.read(data, settings, rest).fitting(started).run()
    pipeline.record.seconds = time.monotonic() - started
    return pipeline


def _train_like(model: Pipeline, data: Data, given: dict[str, Any], started: float) -> Pipeline:
    stored = model.record.options
    if fixed := [name for name, value in given.items() if name not in _FREE and stored.get(name) != value]:
        raise AdcastError(f"like repeats the model's own settings, so it cannot take {listing(fixed)}")
    settings = Settings.parse(stored | given, "training")
    with settings.applied():
        dataset = model.join(settings.join).read(data, Reading(settings.clicks, settings.since, settings.until))
        check_learnable(dataset)
        plan = replace(model.plan, choices=["schema, features and members are those of the earlier model"])
        return Job(settings, {}, dataset).with_valid().fitting(started, plan).run()
