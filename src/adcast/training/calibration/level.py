"""The level of a model's scores: the shift that makes their mean that of the labels, as they are now.

The latest rows alone are too few to tell a rate within a few percent, and all rows together miss a change. So the level
comes from the longest stretch of latest rows in which it did not change.
"""

import math
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from adcast.core.arrays import Doubles
from adcast.core.keys import draws
from adcast.core.rows import Rows, Scored, places
from adcast.core.schema import Schema
from adcast.core.stream import Stream
from adcast.data.cells.times import STEPS
from adcast.data.dataset import Dataset
from adcast.features.base import Features
from adcast.features.count_encoding import CountEncoding
from adcast.features.target_encoding import TargetEncoding
from adcast.metrics.scores import mean
from adcast.scoring.calibration import Calibration, SegmentShifts, Weekend
from adcast.scoring.scorer import Scorer
from adcast.training.calibration.changes import since_last_change
from adcast.training.calibration.line import FIXED, FREE, SHIFT, Spreads, fitted_line
from adcast.training.calibration.weekends import MOST_OF_A_WEEKEND, are_within, fitted_weekend, possible_weekends

_MOST_OF_A_KIND = 100_000  # rows with a label of zero, and with another: enough to tell a mean within half a percent
_ROWS_TO_COMPARE = 5000  # two scorers on the same rows differ by little chance
_SAMPLE_SALT = -4  # keeps these draws apart from others of the same rows


@dataclass(frozen=True)
class Level:
    calibration: Calibration
    share: float = 1.0  # of the rows, that it comes from
    weekend: Weekend | None = None
    segments: SegmentShifts | None = None  # None leaves a scorer those that it has

    def given_to(self, scorer: Scorer) -> Scorer:
        segments = self.segments or scorer.segments
        return replace(scorer, calibration=self.calibration, weekend=self.weekend, segments=segments)


def level_rows(extended: Stream[Rows], dataset: Dataset, features: Features | None = None) -> Rows:
    """A weighted sample of the dataset's rows, which come with their features. It has their labels as read.

    `features` are those that have learned these rows, if any have.
    """
    others = int(np.count_nonzero(dataset.labels))
    shares = _MOST_OF_A_KIND / np.maximum([len(dataset) - others, others], _MOST_OF_A_KIND)

    def chances(rows: Rows) -> Doubles:
        return shares[(dataset.labels[rows.index] != 0).astype(np.int8)]

    drawn = extended.where(lambda rows: draws(rows.index, _SAMPLE_SALT) < chances(rows))
    sample = drawn.map(partial(_with_latest_tallies, features=features or Features())).spool()
    weights = (sample.weight / chances(sample)).astype(np.float32)
    return replace(sample, label=dataset.labels[sample.index], weight=weights)


def raw_scores(scorer: Scorer, rows: Rows) -> Scored:
    return Scored(np.concatenate([scorer.raw(chunk) for chunk in rows.chunks()]), rows.label, rows.weight)


def without_idle_drift(scorer: Scorer, earlier: Scorer, rows: Rows, schema: Schema) -> Scorer:
    """With the mean score of `level_rows` held between the earlier scorer's and that of the labels.

    Learning also moves scores for no reason in the labels, as when counts outgrow those that frozen trees have seen.
    A prior about the level where that leaves them would keep most of the error.
    """
    sample = _few_of(rows)
    if not sample.weight.any():
        return scorer
    bounds = _mean_score(earlier, _afresh(earlier, sample, schema)), mean(rows.label, rows.weight)
    now = _mean_score(scorer, sample)
    held = min(max(now, min(bounds)), max(bounds))
    return scorer if held == now else _with_mean(scorer, sample, held)


def at_level_of(earlier: Scorer, scorer: Scorer, rows: Rows, schema: Schema) -> Scorer:
    """With the mean score that the earlier scorer gives to these `level_rows`."""
    sample = _few_of(rows)
    if not sample.weight.any():
        return scorer
    return _with_mean(scorer, sample, _mean_score(earlier, _afresh(earlier, sample, schema)))


def with_weekend_followed(earlier: Scorer, scorer: Scorer, weekend: Weekend, rows: Rows, schema: Schema) -> Scorer:
    """After an update's `level_rows` have moved the level from the earlier scorer's: whether that is for all days.

    Rows of a weekend move only weekends, as far as weekends may differ. Rows of other days move all days, unless they
    come to the weekend's level, which shows that what was taken for a weekend was a step.
    """
    in_weekend, slope = weekend.holds(rows.number_column(weekend.column)), scorer.calibration.slope
    if not slope or 0 < in_weekend.mean() < 1:
        return scorer
    unmoved = at_level_of(earlier, scorer, rows, schema)
    change = (scorer.calibration.shift - unmoved.calibration.shift) / slope
    if not in_weekend.any():
        closed = change / weekend.shift if weekend.shift else 0.0
        return (
            scorer
            if closed < 0.5
            else replace(scorer, weekend=replace(weekend, shift=weekend.shift * max(1 - closed, 0)))
        )
    followed = replace(unmoved, weekend=replace(weekend, shift=weekend.shift + change))
    means = (_mean_score(one, _few_of(rows)) for one in (followed, replace(unmoved, weekend=None), unmoved))
    on_weekends, on_other_days, before = means
    is_nearer = abs(on_weekends - on_other_days) < abs(before - on_other_days) * MOST_OF_A_WEEKEND
    if is_nearer or are_within(MOST_OF_A_WEEKEND, on_weekends, on_other_days):
        return followed
    return replace(scorer, weekend=weekend)


def level_gap(scorer: Scorer, rows: Rows, schema: Schema) -> float:
    """How far the labels of `level_rows` lie above their scores: in log-odds, or in the label's unit."""
    raw = raw_scores(scorer, _afresh(scorer, rows, schema))
    return fitted_line(scorer.calibration, raw, FIXED, SHIFT).shift - scorer.calibration.shift


def _few_of(rows: Rows) -> Rows:
    return rows.take(np.arange(0, len(rows), max(math.ceil(len(rows) / _ROWS_TO_COMPARE), 1)))


def _afresh(scorer: Scorer, rows: Rows, schema: Schema) -> Rows:
    """With the features that this scorer gives them, in place of those that they have."""
    return scorer.extended(rows.select(schema.layout))


def _mean_score(scorer: Scorer, rows: Rows) -> float:
    return mean(scorer.calibration(raw_scores(scorer, rows).scores), rows.weight)


def _with_mean(scorer: Scorer, rows: Rows, wanted: float) -> Scorer:
    raw = replace(raw_scores(scorer, rows), labels=np.full(len(rows), wanted))
    return replace(scorer, calibration=fitted_line(scorer.calibration, raw, FIXED, FREE))


def level_of(scorer: Scorer, rows: Rows, schema: Schema, spreads: Spreads = FREE, noise: float = 0.0) -> Level:
    """From `level_rows`, which are scored as if they came next."""
    times = rows.number_column(schema.time) if schema.time else np.full(len(rows), np.nan)
    known = times[~np.isnan(times)]
    if schema.time is None or not len(known):
        return Level(fitted_line(scorer.calibration, raw_scores(scorer, rows), FIXED, spreads, noise))
    times, in_seconds = np.nan_to_num(times, nan=known.min()), schema[schema.time].unit != STEPS
    raw = raw_scores(replace(scorer, weekend=None), _at(rows, schema.time, known.max()))

    def with_shift(weekend: Weekend | None) -> Scored:
        return replace(raw, scores=raw.scores + weekend.shift * weekend.holds(times)) if weekend else raw

    weekend = scorer.weekend
    if in_seconds:
        possible = [weekend] if weekend else possible_weekends(schema)
        weekend = fitted_weekend(scorer.calibration, with_shift(weekend), times, possible) or weekend
    return replace(
        latest_level(scorer.calibration, with_shift(weekend), times, in_seconds, spreads, noise), weekend=weekend
    )


def latest_level(
    start: Calibration, raw: Scored, times: Doubles, in_seconds: bool, spreads: Spreads = FREE, noise: float = 0.0
) -> Level:
    latest = since_last_change(fitted_line(start, raw, FIXED, FREE), raw, times, in_seconds)
    share = 1.0 if latest.all() else mean(latest, raw.weights)
    return Level(fitted_line(start, raw.take(np.flatnonzero(latest)), FIXED, spreads, noise), share)


def _with_latest_tallies(rows: Rows, features: Features) -> Rows:
    """With the counts and rates of all other rows, as a later row will have them, in place of those of their day.

    These move as a log goes on, so trees can read the date from them, and with it a weekend or a step.
    """
    numbers = rows.numbers.copy()
    for step in features.steps:
        if isinstance(step, CountEncoding | TargetEncoding) and step.timing and rows.origin is None:
            totals = step.totals[step.table.find(step.keys(rows).ravel())].reshape(
                len(rows), len(step.groups), step.width
            )
            own = step.amounts_of(rows)[:, None] if isinstance(step, TargetEncoding) else 1
            others = np.where(totals[..., :1] > step.min_count, totals - own, 0)
            numbers[:, places(step.adds.numbers, rows.layout.numbers)] = step.finish(others, rows)
    return replace(rows, numbers=numbers)


def _at(rows: Rows, column: str, time: float) -> Rows:
    """Trees that read the time give every later row what they give the latest, whether that is a trend or noise."""
    numbers = rows.numbers.copy()
    numbers[:, rows.layout.numbers.index(column)] = time
    return replace(rows, numbers=numbers)
