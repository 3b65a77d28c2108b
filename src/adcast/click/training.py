"""`adcast.train`"""

import math
import os
import time
from typing import Any

from adcast.core import threads
from adcast.core.errors import AdcastError
from adcast.core.rows import Layout
from adcast.data.cells.times import STEPS
from adcast.data.dataset import Dataset
from adcast.data.formats import format_named
from adcast.data.join import joins_of
from adcast.data.source import Data, Source
from adcast.features.base import Feature
from adcast.features.clock import Clock
from adcast.models.registry import model_class
from adcast.pipeline.checks import check_learnable, warn_of_giveaways
from adcast.pipeline.fitting import Fitting
from adcast.pipeline.holdout import Holdout
from adcast.pipeline.pipeline import Pipeline
from adcast.pipeline.plan import Candidate, Plan, options_for
from adcast.pipeline.settings import merged, split_options


def train(
    data: Data, label: str | None = None, *, config: str | os.PathLike[str] | None = None, **options: Any
) -> Pipeline:
    """Train a model on a file, a folder, a glob or a frame. Options are as in docs/options.md."""
    started = time.monotonic()
    settings, rest = split_options(merged(config, {"label": label, **options}))
    names = settings.members if settings.model == "blend" else (settings.model,)
    chosen = options_for(names, rest, settings.objective)
    if not (settings.label or format_named(settings.format).label):
        raise AdcastError("name the column to predict with --label")
    with threads.limit(settings.threads):
        dataset = Dataset.infer(Source.of(data, settings.format), joins_of(settings.join), settings)
        schema, valid = dataset.schema, None
        if settings.valid is not None:
            valid = Dataset.read(Source.of(settings.valid, settings.format), schema, dataset.sides)
        check_learnable(dataset)
        warn_of_giveaways(dataset)
        times = tuple(n for n in schema.inputs.numbers if schema[n].kind == "time" and schema[n].unit != STEPS)
        features: list[Feature] = [Clock(times, settings.timezone)] if times else []
        columns = schema.inputs + sum((step.adds for step in features), Layout())
        plan = Plan(features, [Candidate(name, model_class(name), chosen[name], columns) for name in names])
        deadline = started + (settings.time_limit or math.inf)
        pipeline = Fitting(dataset, Holdout.of(dataset, valid, settings), plan, settings, deadline).run()
    pipeline.record.seconds = time.monotonic() - started
    return pipeline
