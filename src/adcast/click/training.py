"""`adcast.train`"""

import time
from dataclasses import replace
from typing import Any

from adcast.click.job import Config, Job, check_options, settings_of
from adcast.core.errors import AdcastError, listing
from adcast.core.io.config import merged
from adcast.data.labels.labelling import Reading
from adcast.data.source import Data
from adcast.pipeline.checks import check_learnable
from adcast.pipeline.pipeline import Pipeline, opened
from adcast.pipeline.settings import PASSING, Settings, split_options
from adcast.scoring.plan import Candidate

# What may differ from the model that another is trained like.
_FREE = PASSING - {"features", "window"} | {"valid_share", "time_limit", "seed"}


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
    device, stored = given.pop("device", None), Settings.parse(model.record.options, "training")
    settings, others = split_options(model.record.options | given)
    changed = [name for name in given if name in others or getattr(settings, name) != getattr(stored, name)]
    if fixed := [name for name in changed if name not in _FREE]:
        raise AdcastError(f"like repeats the model's own settings, so it cannot take {listing(fixed)}")
    candidates = [_on_device(candidate, device) for candidate in model.plan.candidates]
    plan = replace(model.plan, candidates=candidates, choices=["schema, features and members are the earlier model's"])
    with settings.applied():
        dataset = model.with_tables(settings.join).read(data, Reading(settings.clicks, settings.since, settings.until))
        check_learnable(dataset)
        return Job(settings, {}, dataset).with_valid().fitting(started, plan).run()


def _on_device(candidate: Candidate, device: str | None) -> Candidate:
    options = candidate.options
    if device is None or "device" not in type(options).model_fields:
        return candidate
    return replace(candidate, options=options.parse(dict(options) | {"device": device}, candidate.name))
