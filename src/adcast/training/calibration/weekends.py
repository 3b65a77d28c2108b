"""Telling a weekend from a change of level.

In a log of a week or so, a busy weekend at its end looks just like a step, and the labels cannot tell which it is.
But weekends come every week, and a step seldom falls on the start of one. So where both fit, the weekend is taken.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from adcast.core.arrays import Array, Doubles
from adcast.core.findings import note
from adcast.core.rows import Scored
from adcast.core.schema import Schema
from adcast.scoring.calibration import Calibration, Weekend
from adcast.training.calibration.changes import Totals, dispersion_of
from adcast.training.calibration.line import FIXED, FREE, fitted_line

_HOUR, _DAY = 3600, 86_400
_HOURS_LATE = range(-12, 13)  # where a weekend may begin, in a log that is kept in another zone than its users'
_FEWEST_HOURS = 12  # of weekend, and of other days, for the one to be set against the other
# What each part of an explanation has to gain, in squared standard errors. The likelier it is, the less.
_WEEKEND_COST, _UNUSUAL_COST, _STEP_COST = 9.0, 2.5, 16.0
# Where a step fits as well, a change of more times than this is taken for one. Only in training, and only for a weekend
# that begins on Saturday, is the start of the change good evidence too.
MOST_OF_A_WEEKEND, _MOST_FROM_SATURDAY = 1.75, 2.25


def usual_weekend(schema: Schema) -> Weekend:
    return Weekend(str(schema.time), schema.conventions.timezone)


def possible_weekends(schema: Schema) -> list[Weekend]:
    """The usual one first; then those of other zones, Friday and Saturday, and Friday to Sunday."""
    usual = usual_weekend(schema)
    of_other_zones = (replace(usual, hours_late=hours) for hours in _HOURS_LATE if hours)
    return [usual, *of_other_zones, replace(usual, hours_late=-24), replace(usual, hours_late=-24, days=3)]


def fitted_weekend(start: Calibration, raw: Scored, times: Doubles, possible: Sequence[Weekend]) -> Weekend | None:
    """The one that best explains labels which the scores do not, if any does. The first is the likeliest."""
    hours, blocks = np.unique(times // _HOUR * _HOUR, return_inverse=True)
    has_hours = len(hours) > len(np.unique(hours // _DAY))
    fewest = _FEWEST_HOURS if has_hours else 1
    spans = {one: one.holds(hours) for one in possible if has_hours or not one.hours_late % 24}
    spans = {one: held for one, held in spans.items() if min(held.sum(), (~held).sum()) >= fewest}
    if not (spans and start.slope and raw.weights.any()):
        return None
    level = fitted_line(start, raw, FIXED, FREE)
    totals = Totals.by_block(level, raw, blocks)
    labels, scores = (np.bincount(blocks, raw.weights * part) for part in (raw.labels, level(raw.scores)))
    noise = totals.squares.sum() / totals.curvatures.sum() * dispersion_of(level, raw, times)

    def evidence(in_weekend: Array) -> tuple[float, int]:
        """For a weekend in these hours and perhaps a step, and the first hour of that step."""
        of_weekend, of_steps = _gains(totals, in_weekend)
        net = np.append(0.0, of_steps / noise - _STEP_COST)
        return of_weekend / noise + net.max(), int(net.argmax())

    best, (most, step) = None, evidence(np.zeros(len(hours), bool))
    for weekend, held in spans.items():
        is_first = weekend is possible[0]
        could_be_a_step = np.count_nonzero(np.diff(held)) == 1
        levels = labels[held].sum() * scores[~held].sum(), labels[~held].sum() * scores[held].sum()
        if could_be_a_step and not are_within(_MOST_FROM_SATURDAY if is_first else MOST_OF_A_WEEKEND, *levels):
            continue
        gain, own_step = evidence(held)
        if (gain := gain - _WEEKEND_COST - (0 if is_first else _UNUSUAL_COST)) > most:
            best, most, step = weekend, gain, own_step
    if best is None:
        return None
    contrast = _contrast(level, raw, best.holds(times), blocks >= step)
    if not best.shift:
        note(f"weekends run {'higher' if contrast > 0 else 'lower'} than other days, so they get a level of their own")
    return replace(best, shift=best.shift + contrast / level.slope)


def are_within(times: float, first: float, second: float) -> bool:
    return max(abs(first), abs(second)) < times * min(abs(first), abs(second))


def _gains(totals: Totals, in_weekend: Array) -> tuple[float, Doubles]:
    """By least squares over blocks: the gain of a level for the weekend, and the further gain of a step at each cut."""
    of_weekend, covariances, variances = 0.0, 0.0, 1e-12
    for own in (in_weekend, ~in_weekend):
        if own.any():
            residuals, curvatures = np.cumsum(totals.residuals * own), np.cumsum(totals.curvatures * own)
            shift = residuals[-1] / curvatures[-1]
            of_weekend += shift * residuals[-1]
            covariances += residuals[:-1] - shift * curvatures[:-1]
            variances += curvatures[:-1] * (1 - curvatures[:-1] / curvatures[-1])
    return of_weekend, np.square(covariances) / variances


def _contrast(level: Calibration, raw: Scored, in_weekend: Array, after_step: Array) -> float:
    """How far the weekend's level lies above that of the other days on the same side of the step."""
    contrasts, sizes = [], []
    for side in (after_step, ~after_step):
        weekend, others = (raw.take(np.flatnonzero(side & own)) for own in (in_weekend, ~in_weekend))
        if weekend.weights.any() and others.weights.any():
            shifts = [fitted_line(level, rows, FIXED, FREE).shift for rows in (weekend, others)]
            contrasts.append(shifts[0] - shifts[1])
            sizes.append(1 / (1 / weekend.weights.sum() + 1 / others.weights.sum()))
    return float(np.average(contrasts, weights=sizes)) if sizes else 0.0
