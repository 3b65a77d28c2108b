"""Whether the label follows the hour and the weekday.

A log holds few days, and the label's level may change among them. Models would put such a change, or mere noise, down
to the hours and weekdays that it fell on, and tomorrow's scores would be off. So a cycle has to show in the labels.
"""

import numpy as np

from adcast.core.arrays import Array, Doubles, Indices
from adcast.core.rows import Rows
from adcast.data.cells.times import STEPS
from adcast.features.clock import Clock
from adcast.metrics.scores import mean
from adcast.training.planning.survey import Survey

_FEWEST_POSITIVES = 500  # fewer could miss even a strong cycle, so they do not speak against one
# Chance passes the first about once in 100 times. The second is tried once for every column.
_ERRORS_ALONE, _ERRORS_WITHIN_A_COLUMN = 3.0, 4.5
_ROUNDS = 3  # of fitting the step and the other cycle in turn


def idle_cycles(survey: Survey) -> list[str]:
    """The event's hour and weekday, if no label varies with them by more than one step in time explains."""
    schema = survey.dataset.schema
    if schema.time is None or schema.time not in schema.inputs.numbers or schema[schema.time].unit == STEPS:
        return []
    telling = (sample for sample in survey.samples if np.count_nonzero(sample.label) >= _FEWEST_POSITIVES)
    each = [_idle_in(sample, schema.time, survey) for sample in telling]
    return [name for name in next(iter(each), []) if all(name in idle for idle in each)]


def _idle_in(sample: Rows, time: str, survey: Survey) -> list[str]:
    rows = sample.take(np.argsort(sample.number_column(time), kind="stable"))
    cycles = {column.name: _codes(rows.key_column(column.name)) for column in Clock((time,)).derived}
    others = [name for name in rows.layout.categories if name not in (*cycles, survey.bins[time])]
    weights = rows.weight.astype(np.float64)

    def shows(cycle: Indices, other_cycle: Indices) -> bool:
        residuals = _beside_a_step_and(other_cycle, rows.label, weights)
        if _excess(cycle, weights * residuals) > _ERRORS_ALONE:
            return True
        # Half of the ads may do well in the morning, and half in the evening.
        for values in (_codes(rows.key_column(name)) for name in others):
            within = weights * (residuals - _means_by(values, residuals, weights))
            if _excess(_codes(values * (cycle.max() + 1) + cycle), within) > _ERRORS_WITHIN_A_COLUMN:
                return True
        return False

    (hour, hours), (weekday, weekdays) = cycles.items()
    return [name for name, shown in ((hour, shows(hours, weekdays)), (weekday, shows(weekdays, hours))) if not shown]


def _beside_a_step_and(values: Indices, labels: Array, weights: Doubles) -> Doubles:
    """What is left of labels in time order, once one step and each value's mean are fitted to them."""
    effects = np.zeros(len(labels))
    for _ in range(_ROUNDS):
        rest = labels - effects
        step = _means_by(_sides_of_the_likeliest_step(rest, weights), rest, weights)
        effects = _means_by(values, labels - step, weights)
    return labels - step - effects


def _sides_of_the_likeliest_step(labels: Doubles, weights: Doubles) -> Indices:
    sums = np.cumsum(weights * (labels - mean(labels, weights)))[:-1]
    before = np.cumsum(weights)[:-1]
    both = before * (weights.sum() - before)
    last_before = np.argmax(np.divide(sums**2, both, out=np.zeros(len(sums)), where=both > 0))
    return (np.arange(len(labels)) > last_before).astype(np.int64)


def _excess(cells: Indices, residuals: Doubles) -> float:
    """By how many standard errors residuals in the same cell agree more than by chance."""
    sums, squares, fourths = (np.bincount(cells, residuals**power) for power in (1, 2, 4))
    variance = 2 * (squares**2 - fourths).sum()
    return float((sums**2 - squares).sum() / np.sqrt(variance)) if variance > 0 else 0.0


def _means_by(values: Indices, labels: Array, weights: Doubles) -> Doubles:
    """For each row, the mean label of its value."""
    totals = np.bincount(values, weights)
    return (np.bincount(values, weights * labels) / np.where(totals > 0, totals, 1))[values]


def _codes(keys: Array) -> Indices:
    return np.unique(keys, return_inverse=True)[1]
