"""A level for each segment, such as each advertiser, shrunk toward the level of the whole (empirical Bayes).

    shift of a segment ~ Normal(0, spread ** 2),  with the spread that makes the segments' errors likeliest

A segment with many rows gets the shift that makes its mean score its mean label. One with few gets next to none, and
where segments differ only by chance the spread is zero, and nothing changes.

Source: Efron and Morris, 1975, "Data Analysis Using Stein's Estimator and Its Generalizations".
"""

from dataclasses import replace

import numpy as np

from adcast.core.arrays import Doubles
from adcast.core.key_table import KeyTable
from adcast.core.keys import MISSING
from adcast.core.rows import Rows
from adcast.core.schema import Schema
from adcast.metrics.scores import mean
from adcast.scoring.calibration import SegmentShifts
from adcast.scoring.scorer import Scorer
from adcast.training.calibration.level import Level, raw_scores
from adcast.training.calibration.line import FIXED, FREE, curvatures, fitted_line

_SPREADS = 2.0 ** np.arange(-7, 2, 0.25)  # that are tried: in log-odds, or in standard deviations of an amount
_EVIDENCE_NEEDED = 2.0  # nats, against no spread at all; chance gives so much about one time in forty
_STEPS, _LONGEST_STEP = 12, 1.0  # of Newton's method


def with_segments(level: Level, scorer: Scorer, rows: Rows, schema: Schema) -> Level:
    """From those `level_rows` that gave the level. Shifts that the scorer has are moved, and not replaced."""
    column, calibration, scorer = schema.calibrate_by, level.calibration, level.given_to(scorer)
    if column is None or not calibration.slope or calibration.objective == "quantile" or not rows.weight.any():
        return level
    if schema.time and level.share < 1:
        times = rows.number_column(schema.time)
        rows = rows.take(np.flatnonzero(times >= np.nanquantile(times, 1 - level.share)))
    raw, weights = raw_scores(scorer, rows), rows.weight.astype(np.float64)
    keys, segments = np.unique(rows.key_column(column), return_inverse=True)
    before = calibration(raw.scores)
    is_binary = calibration.objective == "binary"
    noise = 1.0 if is_binary else mean((raw.labels - before) ** 2, weights) or 1.0  # a label's variance, by curvature

    def errors_and_slopes(shifts: Doubles) -> tuple[Doubles, Doubles]:
        """For each segment, in units such that the slope is one over the variance of its best shift."""
        scores = calibration(raw.scores + shifts[segments] / calibration.slope)
        moves = weights * curvatures(calibration, scores)
        slopes = np.bincount(segments, moves)
        unevenness = np.divide(np.bincount(segments, weights * moves), slopes, out=np.ones(len(keys)), where=slopes > 0)
        scale = (keys != MISSING) / (noise * unevenness)
        return scale * np.bincount(segments, weights * (raw.labels - scores)), scale * slopes

    shifts, unit = np.zeros(len(keys)), np.sqrt(noise)
    if not (variance := _likeliest_variance(*errors_and_slopes(shifts), (unit * _SPREADS) ** 2)):
        return level
    for _ in range(_STEPS):
        errors, slopes = errors_and_slopes(shifts)
        step = (errors - shifts / variance) / (slopes + 1 / variance)
        shifts += np.clip(step, -_LONGEST_STEP * unit, _LONGEST_STEP * unit)
    shifts /= calibration.slope
    moved = replace(raw, scores=raw.scores + shifts[segments], labels=before)  # the level of the whole stays
    earlier = scorer.segments or SegmentShifts(column, KeyTable(), np.zeros(1))
    table = KeyTable.of(earlier.table.keys())
    places = table.add(keys[keys != MISSING])
    all_shifts = np.append(earlier.shifts[:-1], np.zeros(table.size - earlier.table.size + 1))
    all_shifts[places] += shifts[keys != MISSING]
    calibration = fitted_line(calibration, moved, FIXED, FREE)
    return replace(level, calibration=calibration, segments=SegmentShifts(column, table, all_shifts))


def _likeliest_variance(errors: Doubles, slopes: Doubles, variances: Doubles) -> float:
    """Of the segments' true shifts, by their marginal likelihood. Zero unless they plainly differ."""
    gains = [np.sum(errors**2 * own / (1 + own * slopes) - np.log1p(own * slopes)) / 2 for own in variances]
    return float(variances[np.argmax(gains)]) if max(gains) > _EVIDENCE_NEEDED else 0.0
