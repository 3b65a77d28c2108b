"""`adcast.replay`"""

import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from pydantic import Field

from adcast.click.users import users_of
from adcast.core.arrays import Array, Doubles
from adcast.core.errors import AdcastError
from adcast.core.findings import collected
from adcast.core.io.config import Config, merged
from adcast.core.io.locations import Location, located
from adcast.core.io.progress import progress
from adcast.core.options import Duration, Names, Options
from adcast.data.dataset import Dataset
from adcast.data.declarations import Labels
from adcast.data.source import Data
from adcast.metrics.gaps import FEWEST_EVENTS, LOSSES, Estimates, Gap, events_in
from adcast.scoring.evaluation import Tested, metrics_of, tested
from adcast.scoring.model import TrainedModel
from adcast.training.options.settings import read_settings, side_by_side
from adcast.training.reading import check_learnable, read
from adcast.training.steps import train_on
from adcast.training.updating import updated

_PERIODS = 10  # by default
_MOST_PERIODS = 2000


class _Replay(Options):
    models: Names = Field(min_length=1)
    start: float = Field(gt=0, lt=1)
    period: Duration | None = Field(gt=0)


@dataclass(frozen=True)
class _Period:
    shown: Dataset
    labelled: Dataset  # the rows whose labels are known by the next period: the same, unless clicks come late


def replay(
    data: Data,
    label: Labels = None,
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
    Its `gaps` are the updated model's AUC and loss less the frozen one's, each with its standard `error`.
    By default there are ten periods of equal rows. `report` is an HTML file to write as well.
    """
    asked = _Replay.parse({"models": models, "start": start, "period": period}, "replay")
    settings = read_settings(merged(config, {"label": label, **options}), side_by_side(asked.models))
    with settings.applied(), collected() as findings:
        whole = read(data, settings)
        if not whole.schema.time:
            raise AdcastError("replay needs the column that orders the rows; name it with --time")
        starts = _starts(whole.times, asked)
        times = np.nan_to_num(whole.times, nan=-np.inf)
        shown = np.searchsorted(starts, times, side="right")  # each row's period; 0 is before the first
        labelled = np.searchsorted(starts, times + whole.label_delay, side="right")  # that in which its window closes
        if labelled.min() > 0:
            raise AdcastError("no row's window has closed when the first period begins; choose a later start")
        first = whole.subset(labelled == 0)
        check_learnable(first)
        periods = _periods(whole, shown, labelled)
        results = []
        for name in dict.fromkeys(asked.models):
            results += _replayed(train_on(first, settings.for_model(name), settings.deadline()), periods)
    if report is not None:
        from adcast.report.replay import write_replay

        write_replay(results, findings, located(report))
    return results


def _periods(whole: Dataset, shown: Array, labelled: Array) -> list[_Period]:
    numbers = np.unique(shown[shown > 0]).tolist()
    periods = []
    for number, following in zip(numbers, [*numbers[1:], numbers[-1] + 1], strict=True):
        own, closing = shown == number, (labelled >= number) & (labelled < following)
        rows = whole.subset(own)
        periods.append(_Period(rows, rows if np.array_equal(own, closing) else whole.subset(closing)))
    return periods


def _replayed(frozen: TrainedModel, periods: list[_Period]) -> list[dict[str, Any]]:
    name = frozen.record.model
    model, entries = frozen, []
    with progress(f"replaying {name}", len(periods), "periods") as advance:
        for period in periods:
            entry = {"model": name, "rows": len(period.shown)}
            entry |= {"start": float(period.shown.times.min()), "end": float(period.shown.times.max())}
            pairs = zip(tested(frozen, period.shown), tested(model, period.shown), strict=True)
            labels = {old.label: _side_by_side(old, new) for old, new in pairs}
            entry |= labels[frozen.labels[0]] | ({"labels": labels} if frozen.schema.is_multi_task else {})
            started = time.monotonic()
            if len(period.labelled):
                model = updated(model, period.labelled)
            entries.append(entry | {"seconds": time.monotonic() - started})
            advance(1)
    return entries


def _side_by_side(frozen: Tested, updated: Tested) -> dict[str, Any]:
    gaps = _gaps(frozen, updated) if frozen.scored.weights.any() else {}
    return {"frozen": metrics_of(frozen), "updated": metrics_of(updated), "gaps": gaps}


def _gaps(frozen: Tested, updated: Tested) -> dict[str, dict[str, float]]:
    target, users = frozen.dataset.schema.target, users_of(frozen.dataset)
    old, new = (Estimates.of(one.scored, users, target) for one in (frozen, updated))
    gaps = {"auc": new.auc.less(old.auc)} if old.auc and new.auc else {}
    gaps[LOSSES[target.objective]] = new.loss.less(old.loss)
    if events_in(frozen.scored, users) < FEWEST_EVENTS:  # then all of a gap may be chance
        gaps = {name: Gap(gap.value, max(gap.error, abs(gap.value)), gap.freedom) for name, gap in gaps.items()}
    return {name: asdict(gap) for name, gap in gaps.items()}


def _starts(times: Doubles, asked: _Replay) -> Doubles:
    """When each period after the training rows begins."""
    known = times[~np.isnan(times)]
    starts = np.unique(np.quantile(known, np.linspace(asked.start, 1, _PERIODS + 1)[:-1], method="higher"))
    if not len(starts := starts[starts > known.min()]):
        raise AdcastError("the time column cannot part earlier rows from later ones")
    if asked.period is None:
        return starts
    if (count := int((known.max() - starts[0]) // asked.period) + 1) > _MOST_PERIODS:
        raise AdcastError(f"that makes {count:,} periods, and the limit is {_MOST_PERIODS:,}; choose a longer period")
    return starts[0] + asked.period * np.arange(count)
