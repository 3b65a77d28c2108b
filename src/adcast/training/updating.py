"""Learning from further rows."""

from dataclasses import replace

import numpy as np

from adcast.core.arrays import Array
from adcast.core.errors import AdcastError, listing, warn
from adcast.data.dataset import Dataset
from adcast.data.labels.splits import latest, random_folds
from adcast.metrics.summary import summarise
from adcast.scoring.evaluation import scored
from adcast.scoring.model import TrainedModel
from adcast.scoring.scorer import Scorer
from adcast.training.calibration_fit import fitted_line
from adcast.training.learning import learn

_CALIBRATION_SHARE, _FEWEST_TO_CALIBRATE = 0.2, 100
_SHIFT_SPREAD = 0.2  # base rates move further over time than between a training set and its validation rows


def check_new(model: TrainedModel, dataset: Dataset) -> None:
    """Refuse a file that the model has learned, and warn of rows that are older than its latest."""
    if known := dataset.fingerprints.keys() & model.record.fingerprints:
        names = listing(sorted(dataset.fingerprints[digest] for digest in known))
        raise AdcastError(f"the model has already learned from the rows of {names}; --force learns them again")
    learned_until = model.record.latest_time
    if learned_until is not None and (older := int((dataset.times < learned_until).sum())):
        warn(f"{older:,} rows are older than the latest that the model has learned; if repeated, they count twice")


def updated(model: TrainedModel, dataset: Dataset) -> TrainedModel:
    """Learn from most rows, calibrate on the latest, which are still unseen, and then learn from those."""
    scorer, record, target = model.scorer, model.record, model.schema.target
    before = summarise(scored(model, dataset), target)
    seed = record.options.get("seed", 0) + 2 * len(record.updates)
    rows, last = dataset.rows.map(model.standardisation.apply), _calibration_rows(scorer, dataset, seed)
    if not last.all():
        learn(
            scorer.members,
            scorer.views,
            scorer.features.update(rows.where(lambda c: ~last[c.index])),
            model.sampling,
            target,
            seed,
        )
    if last.any():
        rest = rows.where(lambda chunk: last[chunk.index])
        raw = rest.column(lambda chunk: scorer.raw(scorer.features.extend(chunk)))
        weights = dataset.weights[last] / model.standardisation.mean_weight
        calibration = fitted_line(scorer.calibration, raw, dataset.labels[last], weights, _SHIFT_SPREAD)
        scorer = replace(scorer, calibration=calibration)
        learn(scorer.members, scorer.views, scorer.features.update(rest), model.sampling, target, seed + 1)
    frozen = list(dict.fromkeys(member.name for member in scorer.members if not member.model.learns_online))
    record = replace(
        record,
        rows=record.rows + len(dataset),
        updates=[*record.updates, {"before": before, "frozen": frozen}],
        fingerprints=[*record.fingerprints, *dataset.fingerprints],
        latest_time=max(filter(None, (record.latest_time, dataset.latest_time)), default=None),
    )
    return replace(model, scorer=scorer, record=record)


def _calibration_rows(scorer: Scorer, data: Dataset, seed: int) -> Array:
    if len(data) < _FEWEST_TO_CALIBRATE or not any(member.model.learns_online for member in scorer.members):
        return np.full(len(data), len(data) >= _FEWEST_TO_CALIBRATE)
    held = latest(data.times, _CALIBRATION_SHARE) if data.schema.time else None
    return random_folds(data.labels, round(1 / _CALIBRATION_SHARE), seed) == 0 if held is None else held
