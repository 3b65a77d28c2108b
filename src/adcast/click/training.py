"""`adcast.train`"""

import time
from typing import Any

from adcast.click.job import Config, Job, check_options, settings_of
from adcast.core import threads
from adcast.data.source import Data
from adcast.pipeline.pipeline import Pipeline


def train(data: Data, label: str | None = None, *, config: Config = None, **options: Any) -> Pipeline:
    """Train a model on a file, a folder, a glob or a frame. Options are as in docs/options.md."""
    started = time.monotonic()
    settings, rest = settings_of(config, {"label": label, **options})
    check_options(settings, rest)
    with threads.limit(settings.threads):
        pipeline = Job.read(data, settings, rest).fitting(started).run()
    pipeline.record.seconds = time.monotonic() - started
    return pipeline
