"""Telling a weekend from a change of level.

In a log of a week or so, a busy weekend at its end looks just like a step, and the labels cannot tell which it is.
But weekends come every week, and a step seldom falls on the start of one. So where both fit, the weekend is taken.
"""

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
_WEEKEND_COST, _OTHER_ZONE_COST, _STEP_COST = 9.0, 6.0, 16.0


def usual_weekend(schema: Schema) -> Weekend:
    return Weekend(str(schema.time), schema.conventions.timezone)


def fitted_weekend(start: Calibration, raw: Scored, times: Doubles, usual: Weekend) -> Weekend | None:
    """One that explains labels which the scores do not, if there is one. `usual` begins at midnight."""
    hours, blocks = np.unique(times // _HOUR * _HOUR, return_inverse=True)
    if not start.slope or not raw.weights.any() or usual.holds(hours).all() or not usual.holds(hours).any():
        return None
    level = fitted_line(start, raw, FIXED, FREE)
    totals = Totals.by_block(level, raw, blocks)
    noise = totals.squares.sum() / totals.curvatures.sum() * dispersion_of(level, raw, times)
    has_hours = len(hours) > len(np.unique(hours // _DAY))

    def evidence(in_weekend: Array) -> tuple[float, int]:
        """For a weekend in these hours and perhaps a step, and the first hour of that step."""
        of_weekend, of_steps = _gains(totals, in_weekend)
        net = np.append(0.0, of_steps / noise - _STEP_COST)
        return of_weekend / noise + net.max(), int(net.argmax())

    best, (most, step) = None, evidence(np.zeros(len(hours), bool))
    for hours_late in _HOURS_LATE if has_hours else (0,):
        tried = replace(usual, hours_late=hours_late)
        in_weekend = tried.holds(hours)
        if has_hours and min(in_weekend.sum(), (~in_weekend).sum()) < _FEWEST_HOURS:
            continue
        gain, own_step = evidence(in_weekend)
        if (gain := gain - _WEEKEND_COST - _OTHER_ZONE_COST * bool(hours_late)) > most:
            best, most, step = tried, gain, own_step
    if best is None:
        return None
    contrast = _contrast(level, raw, best.holds(times), blocks >= step)
    note(f"weekends run {'higher' if contrast > 0 else 'lower'} than other days, so they get a level of their own")
    return replace(best, shift=contrast / level.slope)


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
