"""Learning from further rows. The model that is given stays as it was, so that others can go on scoring with it."""

import copy
from dataclasses import replace

import numpy as np

from adcast.core.arrays import Array, Keys
from adcast.core.errors import AdcastError, listing, warn
from adcast.core.rows import Rows
from adcast.core.stream import Stream
from adcast.data.dataset import Dataset
from adcast.data.inference.sides import user_and_ad_columns
from adcast.data.labels.splits import latest, random_share
from adcast.metrics.summary import summarise
from adcast.scoring.evaluation import scored
from adcast.scoring.learned import LearnedRows
from adcast.scoring.model import TrainedModel
from adcast.scoring.record import Record
from adcast.scoring.scorer import Scorer
from adcast.training.calibration.level import level_of, level_rows, raw_scores
from adcast.training.calibration.line import Spreads, with_fitted_slope
from adcast.training.online import learn

_SHARE_FOR_THE_SLOPE = 0.2
# Calibration waits for so many rows, or in a small model for half as many as it has learned.
_ROWS_TO_CALIBRATE, _FEWEST_ROWS_TO_CALIBRATE = 1000, 100
_MOST_OF_AN_UPDATE = 0.5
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
    calibrates_alone = len(dataset) >= enough
    scorer, extended = _after_learning(model, dataset, fits_slope=calibrates_alone)

    rows = level_rows(extended, dataset)
    if model.waiting is not None and not calibrates_alone:
        rows = Rows.chain([model.waiting, rows])
    waiting = rows if len(rows) < enough else None
    if waiting is None:
        scorer = _with_level_of(rows, scorer, model)

    learned = (model.learned or LearnedRows()).with_more(dataset)
    return replace(model, scorer=scorer, record=_recorded(model, dataset, before), learned=learned, waiting=waiting)


def _after_learning(model: TrainedModel, dataset: Dataset, fits_slope: bool) -> tuple[Scorer, Stream[Rows]]:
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
    unseen = _usual_traffic(level_rows(rest.map(scorer.features.extend), dataset), model)
    calibration = with_fitted_slope(scorer.calibration, raw_scores(scorer, unseen), model.standardisation.spread)
    return replace(scorer, calibration=calibration), first_part + learn_from(rest, seed + 1)


def _with_level_of(rows: Rows, scorer: Scorer, model: TrainedModel) -> Scorer:
    rows = _usual_traffic(rows, model)
    if len(rows) < _FEWEST_ROWS_TO_CALIBRATE:
        return scorer
    level = level_of(scorer, rows, model.schema, _LEVEL_SPREADS, model.standardisation.spread)
    return replace(scorer, calibration=level.calibration)


def _usual_traffic(rows: Rows, model: TrainedModel) -> Rows:
    """Without the rows of an ad, or of any new value, that fills most of them. Those say nothing of other ads."""
    _, ad_columns = user_and_ad_columns(model.schema)
    wanted = np.ones(len(rows), bool)
    for name in model.schema.inputs.categories if len(rows) else ():
        keys, usual = rows.key_column(name), model.reference.rows.key_column(name)
        commonest, share = _commonest(keys)
        dominates = share > max(_MOST_OF_AN_UPDATE, 2 * _commonest(usual)[1])
        if dominates and (name in ad_columns or commonest not in usual):
            wanted &= keys != commonest
    return rows if wanted.all() else rows.take(np.flatnonzero(wanted))


def _commonest(keys: Keys) -> tuple[np.uint64, float]:
    """The key, and its share."""
    values, counts = np.unique(keys, return_counts=True)
    return values[counts.argmax()], counts.max() / len(keys)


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
