"""Whether the label follows the hour and the weekday.

A log holds few days, and the label's level may change among them. Models would put such a change, or mere noise, down
to the hours and weekdays that it fell on, and tomorrow's scores would be off. So a cycle has to show in the labels.
"""

import numpy as np

from adcast.core.arrays import Array, Doubles
from adcast.core.keys import draws
from adcast.core.ragged import Ragged
from adcast.core.rows import Layout, Rows
from adcast.data.cells.times import STEPS
from adcast.features.clock import Clock
from adcast.metrics.scores import mean
from adcast.training.planning.survey import Survey
from adcast.training.splitting import NEVER_HELD_OUT

_MOST_ROWS = 2_000_000  # enough to show a cycle of a tenth in clicks as rare as one in a thousand
_SAMPLE_SALT = -5  # keeps these draws apart from others of the same rows
_FEWEST_ROWS = 5000  # fewer could not show even a strong cycle, so they do not speak against one
_STANDARD_ERRORS = 3.0  # chance passes this about once in 100 times


def idle_cycles(survey: Survey) -> list[str]:
    """The event's hour and weekday, if the label varies with them no more than one step in time explains."""
    dataset, time = survey.dataset, survey.dataset.schema.time
    if time is None or dataset.schema[time].unit == STEPS:
        return []
    usable = (survey.holdout.folds == NEVER_HELD_OUT) & ~np.isnan(dataset.times)
    rows = np.flatnonzero(usable & (draws(np.arange(len(dataset)), _SAMPLE_SALT) < _MOST_ROWS / len(dataset)))
    if len(rows) < _FEWEST_ROWS:
        return []
    rows = rows[np.argsort(dataset.times[rows], kind="stable")]
    weights = dataset.weights[rows].astype(np.float64)
    residuals = weights * _beside_one_step(dataset.labels[rows], weights)
    clock = Clock((time,), survey.settings.timezone)
    timed = Rows(
        Layout(numbers=(time,)), np.empty((len(rows), 0), np.uint64), dataset.times[rows, None], Ragged.none(np.uint64)
    )
    extended = clock.extend(timed)
    return [column.name for column in clock.derived if not _varies_with(extended.key_column(column.name), residuals)]


def _beside_one_step(labels: Array, weights: Doubles) -> Doubles:
    """Labels in time order, less their mean before the likeliest step, and after it."""
    centred = labels - mean(labels, weights)
    sums, before = np.cumsum(weights * centred)[:-1], np.cumsum(weights)[:-1]
    after = weights.sum() - before
    cut = int(np.argmax(np.divide(sums**2, before * after, out=np.zeros(len(sums)), where=before * after > 0))) + 1
    parts = slice(cut), slice(cut, None)
    return np.concatenate([centred[part] - np.nan_to_num(mean(centred[part], weights[part])) for part in parts])


def _varies_with(keys: Array, residuals: Doubles) -> bool:
    """A chi-squared test."""
    values = np.unique(keys, return_inverse=True)[1]
    sums, squares = np.bincount(values, residuals), np.bincount(values, residuals**2)
    variances = np.maximum(squares, np.bincount(values) * squares.sum() / len(values))
    freedom = len(sums) - 1
    return bool(variances.all() and (sums**2 / variances).sum() > freedom + _STANDARD_ERRORS * np.sqrt(2 * freedom))
