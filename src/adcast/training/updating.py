"""Learning from further rows. The model that is given stays as it was, so that others can go on scoring with it."""

import copy
from dataclasses import replace

import numpy as np

from adcast.core.arrays import Array
from adcast.core.errors import AdcastError, listing, warn
from adcast.core.rows import Rows, Scored
from adcast.core.stream import Stream
from adcast.data.dataset import Dataset
from adcast.data.labels.splits import latest, random_share
from adcast.metrics.summary import summarise
from adcast.scoring.evaluation import scored
from adcast.scoring.learned import LearnedRows
from adcast.scoring.model import TrainedModel
from adcast.scoring.record import Record
from adcast.scoring.scorer import Scorer
from adcast.training.calibration.level import Sample, levelled, sample_scores
from adcast.training.calibration.line import Spreads, with_fitted_slope
from adcast.training.learning import learn

_SHARE_FOR_THE_SLOPE = 0.2
# Calibration waits for so many rows, or in a small model for half as many as it has learned. Fewer may be one ad's.
_ROWS_TO_CALIBRATE, _FEWEST_ROWS_TO_CALIBRATE = 1000, 100
_LEVEL_SPREADS: Spreads = (0.03, 2.0)  # tighter than in validation, since the noise of many updates adds up


def check_new(model: TrainedModel, dataset: Dataset) -> None:
    """Refuse a file that the model has learned, and warn of other rows that it has, or may have."""
    if known := dataset.fingerprints.keys() & model.record.fingerprints:
        names = listing(sorted(dataset.fingerprints[digest] for digest in known))
        raise AdcastError(f"the model has already learned from the rows of {names}; --force learns them again")
    learned_until = model.record.latest_time
    if learned_until is not None and (older := int((dataset.times < learned_until).sum())):
        warn(f"{older:,} rows are older than the latest that the model has learned; if repeated, they count twice")
    elif share := model.share_learned(dataset):
        warn(f"the model has already learned from about {share:.0%} of these rows, which now count twice")


def updated(model: TrainedModel, dataset: Dataset) -> TrainedModel:
    """Score the rows, learn from them, and then calibrate what has learned."""
    before = summarise(scored(model, dataset), model.schema.target)
    enough = int(np.clip(model.record.rows // 2, _FEWEST_ROWS_TO_CALIBRATE, _ROWS_TO_CALIBRATE))
    scorer, extended = _learned(model, dataset, fits_slope=len(dataset) >= enough)

    sample = sample_scores(scorer, extended, dataset, model.standardisation.mean_weight)
    if len(dataset) < enough:
        sample = Sample(_after(model.waiting, sample.raw))
    waiting: Scored | None = sample.raw
    if len(sample.raw) >= enough:
        calibration = levelled(scorer.calibration, sample, _LEVEL_SPREADS, model.standardisation.spread)
        scorer, waiting = replace(scorer, calibration=calibration), None

    learned = (model.learned or LearnedRows()).with_more(dataset)
    return replace(model, scorer=scorer, record=_recorded(model, dataset, before), learned=learned, waiting=waiting)


def _learned(model: TrainedModel, dataset: Dataset, fits_slope: bool) -> tuple[Scorer, Stream[Rows]]:
    """A scorer that has learned the rows, and those rows with their features.

    A slope needs rows that are still unseen, so it is fitted on the latest, before they too are learned.
    """
    scorer = _own_copy(model.scorer)
    seed = model.record.options.get("seed", 0) + 2 * len(model.record.updates)
    rows = dataset.rows.map(model.standardisation.apply)

    def learn_from(part: Stream[Rows], seed: int) -> Stream[Rows]:
        extended = scorer.features.update(part)
        learn(scorer.members, scorer.views, extended, model.sampling, model.schema.target, seed)
        return extended

    last = _latest_rows(dataset, seed)
    if not fits_slope or last.all() or not last.any():
        return scorer, learn_from(rows, seed)
    first_part = learn_from(rows.where(lambda chunk: ~last[chunk.index]), seed)
    rest = rows.where(lambda chunk: last[chunk.index])
    raw = rest.column(lambda chunk: scorer.raw(scorer.features.extend(chunk)))
    unseen = Scored(raw, dataset.labels[last], dataset.weights[last] / model.standardisation.mean_weight)
    calibration = with_fitted_slope(scorer.calibration, unseen, model.standardisation.spread)
    return replace(scorer, calibration=calibration), first_part + learn_from(rest, seed + 1)


def _after(earlier: Scored | None, later: Scored) -> Scored:
    if earlier is None:
        return later
    return Scored(**{name: np.append(part, later.parts()[name]) for name, part in earlier.parts().items()})


def _own_copy(scorer: Scorer) -> Scorer:
    """With copies of all that learning changes. Trees and their views are shared."""
    learning = {member.view for member in scorer.members if member.model.learns_online}
    return replace(
        scorer,
        features=copy.deepcopy(scorer.features),
        views=[copy.deepcopy(view) if place in learning else view for place, view in enumerate(scorer.views)],
        members=[replace(one, model=one.model.copy()) if one.model.learns_online else one for one in scorer.members],
    )


def _latest_rows(dataset: Dataset, seed: int) -> Array:
    """Or without times, random ones."""
    held = latest(dataset.times, _SHARE_FOR_THE_SLOPE) if dataset.schema.time else None
    if held is None:
        return dataset.dealt(lambda labels: random_share(labels, _SHARE_FOR_THE_SLOPE, seed))
    return held


def _recorded(model: TrainedModel, dataset: Dataset, before: dict[str, float | None]) -> Record:
    record = model.record
    frozen = list(dict.fromkeys(member.name for member in model.scorer.members if not member.model.learns_online))
    times = [time for time in (record.latest_time, dataset.latest_time) if time is not None]
    return replace(
        record,
        rows=record.rows + len(dataset),
        updates=[*record.updates, {"before": before, "frozen": frozen}],
        fingerprints=[*record.fingerprints, *dataset.fingerprints],
        latest_time=max(times, default=None),
    )
