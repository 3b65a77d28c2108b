"""Delayed feedback: rows whose clicks or conversions have not been logged yet look as if they had none."""

import numpy as np

from adcast.core.arrays import Array, Doubles
from adcast.core.errors import AdcastError, quoted
from adcast.core.findings import warn
from adcast.core.rows import Rows, Scored
from adcast.data.cells.times import STEPS
from adcast.data.dataset import Dataset
from adcast.metrics.scores import mean
from adcast.scoring.calibration import Calibration
from adcast.scoring.evaluation import tested
from adcast.scoring.model import TrainedModel
from adcast.training.calibration.changes import since_last_change

_COLLAPSED = 0.1  # of the usual rate: a rate seldom falls so far, but labels that come late look like it
_FEWEST_EXPECTED = 30  # positive rows, for their absence to be no chance


def without_pending_labels(dataset: Dataset) -> Dataset:
    """A label is unknown in the latest rows, if it has all but vanished there. Rows with none left are left out."""
    starts, time = _pending_from(dataset), str(dataset.schema.time)
    if np.isinf(starts).all():
        return dataset

    def pending(rows: Rows) -> Array:
        return (rows.number_column(time)[:, None] >= starts) & ~np.isnan(rows.outcomes)

    counts = np.sum(list(dataset.all_rows.results(lambda rows: pending(rows).sum(axis=0))), axis=0)
    for target, count in zip(dataset.schema.targets, counts, strict=True):
        if count:
            warn(
                f"the latest {count:,} rows have next to no {quoted(target.column)}, as if that had yet to be logged, "
                "so it is not learned from them"
            )
    blanked = dataset.relabelled(
        lambda rows: rows.labelled(np.where(pending(rows), np.nan, rows.outcomes), rows.weight)
    )
    return blanked.where(lambda rows: rows.have_a_label)


def _pending_from(dataset: Dataset) -> Doubles:
    """For each label, the time from which it has yet to be logged, or infinity."""
    starts = np.full(len(dataset.schema.targets), np.inf)
    if dataset.latest_time is None:
        return starts
    in_seconds = dataset.schema[str(dataset.schema.time)].unit != STEPS
    for place in range(len(starts)):
        rows = np.flatnonzero(dataset.known(place) & ~np.isnan(dataset.times))
        happened = dataset.for_label(place).labels[rows] != 0
        if _FEWEST_EXPECTED < happened.sum() < len(rows):
            at_base_rate = Calibration("binary", 0.0, float(np.log(happened.sum() / (~happened).sum())))
            raw = Scored(np.zeros(len(rows)), happened, np.ones(len(rows)))
            latest = since_last_change(at_base_rate, raw, dataset.times[rows], in_seconds)
            if not latest.all() and mean(happened[latest]) < _COLLAPSED * mean(happened[~latest]):
                starts[place] = dataset.times[rows[latest]].min()
    return starts


def refuse_missing_labels(model: TrainedModel, dataset: Dataset) -> None:
    """For an update whose labels are missing from its start, so that it shows no step."""
    if model.schema.target.objective != "binary":
        return
    if mean(dataset.labels, dataset.weights) > _COLLAPSED * mean(model.reference.scores):  # which saves scoring them
        return
    first = tested(model, dataset)[0]
    expected, found = (float(first.scored.weights @ own) for own in (first.scored.scores, first.scored.labels))
    if found < _COLLAPSED * expected and first.scored.scores.sum() > _FEWEST_EXPECTED:
        raise AdcastError(
            f"{dataset.name} has next to no {quoted(first.label)}: {found:,.0f}, where the model expects "
            f"{expected:,.0f}. If they have yet to be logged, update later; if the rate has fallen so far, say --force"
        )
