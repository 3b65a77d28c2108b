"""`adcast.replay`"""

import time
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from pydantic import Field

from adcast.click.job import Config, Job, options_by_model, settings_of
from adcast.core.arrays import Doubles
from adcast.core.errors import AdcastError
from adcast.core.io.locations import Location, located
from adcast.core.io.progress import progress
from adcast.core.options import Duration, Names, Options
from adcast.data.source import Data
from adcast.pipeline.checks import check_learnable

_PERIODS, _MOST_PERIODS = 10, 2000


class _Replay(Options):
    models: Names = Field(min_length=1)
    start: float = Field(gt=0, lt=1)
    period: Duration | None = Field(gt=0)


def replay(
    data: Data,
    label: str | None = None,
    *,
    models: str | Sequence[str],
    start: float = 0.3,
    period: Any = None,
    report: Location | None = None,
    config: Config = None,
    **options: Any,
) -> list[dict[str, Any]]:
    """Train on the first `start` of a log's rows, then score each later period before learning from it.

    The result has an entry for each model and period, with the frozen model's metrics beside the updated one's.
    By default there are ten periods of equal rows. `report` is an HTML file to write as well.
    """
    asked = _Replay.parse({"models": models, "start": start, "period": period}, "replay")
    settings, rest = settings_of(config, {"label": label, **options})
    own_options, results = options_by_model(settings, asked.models, rest), []
    with settings.applied():
        job = Job.read(data, settings, {})
        if not job.data.schema.time:
            raise AdcastError("replay needs the column that orders the rows; name it with --time")
        whole, times = job.data, job.data.times
        numbers = np.searchsorted(_starts(times, asked), np.nan_to_num(times, nan=-np.inf), side="right")
        job.data, periods = whole.subset(numbers == 0), [whole.subset(numbers == n) for n in np.unique(numbers)[1:]]
        check_learnable(job.data)
        for name, own in own_options.items():
            trained = job.but(model=name, members=settings.members * (name == "blend"))
            model = replace(trained, options=own).fitting().run()
            frozen = [model.summarise(model.scored(part)) for part in periods]
            with progress(f"replaying {name}", len(periods), "periods") as advance:
                for part, unchanged in zip(periods, frozen, strict=True):
                    scored, started = model.scored(part), time.monotonic()
                    model.learn(part, scored)
                    entry = {"model": name, "start": float(part.times.min()), "rows": len(part), "frozen": unchanged}
                    results.append(entry | {"updated": model.summarise(scored), "seconds": time.monotonic() - started})
                    advance(1)
    if report is not None:
        from adcast.report.evaluation import write_replay

        write_replay(results, located(report))
    return results


def _starts(times: Doubles, asked: _Replay) -> Doubles:
    known = times[~np.isnan(times)]
    starts = np.unique(np.quantile(known, np.linspace(asked.start, 1, _PERIODS + 1)[:-1], method="higher"))
    if not len(starts := starts[starts > known.min()]):
        raise AdcastError("the time column cannot part earlier rows from later ones")
    if asked.period is None:
        return starts
    if (count := int((known.max() - starts[0]) // asked.period) + 1) > _MOST_PERIODS:
        raise AdcastError(f"that makes {count:,} periods, and the limit is {_MOST_PERIODS:,}; choose a longer period")
    return starts[0] + asked.period * np.arange(count)
