"""The level of a model's scores: the shift that makes their mean that of the labels, as they are now.

The latest rows alone are too few to tell a rate within a few percent, and all rows together miss a change. So the level
comes from the longest stretch of latest rows in which it did not change.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from adcast.core.arrays import Array, Doubles
from adcast.core.findings import warn
from adcast.core.keys import draws
from adcast.core.rows import Rows, Scored
from adcast.core.schema import Schema
from adcast.core.stream import Stream
from adcast.data.cells.times import STEPS
from adcast.data.dataset import Dataset
from adcast.metrics.scores import mean
from adcast.scoring.calibration import Calibration
from adcast.scoring.scorer import Scorer
from adcast.scoring.weekend import Weekend
from adcast.training.calibration.changes import since_last_change
from adcast.training.calibration.line import FIXED, FREE, SHIFT, Spreads, fitted_line

_MOST_OF_A_KIND = 100_000  # rows with a label of zero, and with another: enough to tell a mean within half a percent
_ROWS_TO_COMPARE = 5000  # two scorers on the same rows differ by little chance
_SAMPLE_SALT = -4  # keeps these draws apart from others of the same rows
_COLLAPSED = 0.1  # of the earlier labels' mean: a rate seldom falls so far, but labels that come late look like it


@dataclass(frozen=True)
class Level:
    calibration: Calibration
    share: float = 1.0  # of the rows, that it comes from
    weekend: Weekend | None = None


def level_rows(extended: Stream[Rows], dataset: Dataset) -> Rows:
    """A weighted sample of the dataset's rows, which come with their features. It has their labels as read."""
    others = int(np.count_nonzero(dataset.labels))
    return weighted_sample(extended, lambda rows: dataset.labels[rows.index], len(dataset), others)


def weighted_sample(stream: Stream[Rows], labels_of: Callable[[Rows], Array], count: int, others: int) -> Rows:
    """Of `count` rows, of which `others` have a label that is not zero."""
    shares = _MOST_OF_A_KIND / np.maximum([count - others, others], _MOST_OF_A_KIND)

    def chances(rows: Rows) -> Doubles:
        return shares[(labels_of(rows) != 0).astype(np.int8)]

    sample = stream.where(lambda rows: draws(rows.index, _SAMPLE_SALT) < chances(rows)).spool()
    return replace(sample, label=labels_of(sample), weight=(sample.weight / chances(sample)).astype(np.float32))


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
    return scorer if min(bounds) <= now <= max(bounds) else _with_mean(scorer, sample, np.clip(now, *sorted(bounds)))


def at_level_of(earlier: Scorer, scorer: Scorer, rows: Rows, schema: Schema) -> Scorer:
    """With the mean score that the earlier scorer gives to these `level_rows`."""
    sample = _few_of(rows)
    if not sample.weight.any():
        return scorer
    return _with_mean(scorer, sample, _mean_score(earlier, _afresh(earlier, sample, schema)))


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
    raw = raw_scores(scorer, _at(rows, schema.time, known.max()))
    times = np.nan_to_num(times, nan=known.min())
    return latest_level(scorer.calibration, raw, times, schema[schema.time].unit != STEPS, spreads, noise)


def latest_level(
    start: Calibration, raw: Scored, times: Doubles, in_seconds: bool, spreads: Spreads = FREE, noise: float = 0.0
) -> Level:
    latest = since_last_change(fitted_line(start, raw, FIXED, FREE), raw, times, in_seconds)
    share = 1.0 if latest.all() else mean(latest, raw.weights)
    if share < 1 and _have_collapsed(raw, latest):
        warn(
            f"the latest {share:.0%} of the rows have next to no positive labels, and calibration passes them over; "
            "if their labels have yet to arrive, leave them out with --until"
        )
        earlier = np.flatnonzero(~latest)
        return latest_level(start, raw.take(earlier), times[earlier], in_seconds, spreads, noise)
    return Level(fitted_line(start, raw.take(np.flatnonzero(latest)), FIXED, spreads, noise), share)


def _have_collapsed(raw: Scored, latest: Array) -> bool:
    sizes = np.abs(raw.labels)
    return mean(sizes[latest], raw.weights[latest]) < _COLLAPSED * mean(sizes[~latest], raw.weights[~latest])


def _at(rows: Rows, column: str, time: float) -> Rows:
    """Trees that read the time give every later row what they give the latest, whether that is a trend or noise."""
    numbers = rows.numbers.copy()
    numbers[:, rows.layout.numbers.index(column)] = time
    return replace(rows, numbers=numbers)
