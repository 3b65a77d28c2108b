"""Whether a log holds enough to learn from. One that does not gets a model of its base rate.

What counts is the number of events: rows of the rarer class, or amounts other than the usual one. A model fitted to a
handful ranks rows by their accidents. So the fewer there are, the more plainly held-out rows must bear the model out,
unless some column plainly tells the label.
"""

import math

import numpy as np

from adcast.core.arrays import Array
from adcast.core.errors import quoted
from adcast.core.rows import Scored
from adcast.core.stream import sample_of
from adcast.data.dataset import Dataset
from adcast.metrics.association import binned, codes, spread_between
from adcast.metrics.scores import logit, mean

_FEWEST_EVENTS = 10  # fewer leave one or two to hold out, which can show nothing
_PLENTY_OF_EVENTS = 100
_RARE = 0.1  # of the rows. A log with few events that are not rare is so small that no held-out rows could judge it
# By how many standard errors held-out rows must beat chance, at so many events. Between them it falls evenly.
_EVENTS, _ERRORS_NEEDED = (_FEWEST_EVENTS, 60), (2.5, 0.0)
_PLAIN_EFFECT = 5.0  # standard errors: so many, since every column is tried
_PLAIN_SKILL = 0.65  # standard errors for each root of a held-out event: an AUC near .7, which is always enough


def why_too_thin(dataset: Dataset, held_out: Scored | None) -> str | None:
    """In words, or None if its model may stand."""
    target, labels = dataset.schema.target, dataset.labels[dataset.weights > 0]
    events = round(_events_among(labels) * dataset.total / len(dataset))
    if events >= _PLENTY_OF_EVENTS or events >= max(_FEWEST_EVENTS, _RARE * dataset.total):
        return None
    if events >= _FEWEST_EVENTS and (held_out is None or _bear_out(held_out, events) or _a_column_tells(dataset)):
        return None
    rows = "1 row" if events == 1 else f"{events} rows"
    if target.objective == "binary":
        which, score = f"of the {'positive' if labels.mean() <= 0.5 else 'negative'} class", "the base rate"
    else:
        which, score = "that differ from the rest", "the same score"
    unproven = ", and held-out rows show nothing learned from them" if events >= _FEWEST_EVENTS else ""
    return (
        f"label {quoted(target.column)} has too few rows to learn from: only {rows} {which}{unproven}. "
        f"So the model gives every row {score}; train it again when there are more"
    )


def beats_chance(unseen: Scored) -> bool:
    """Whether these rows, which a model of the base rate has not learned, show that its members now rank rows."""
    return _events_among(unseen.labels) >= _FEWEST_EVENTS and _skill(unseen) > max(_ERRORS_NEEDED)


def best_constant(dataset: Dataset) -> float:
    """The score that does best with no knowledge of the row: log-odds, or an amount."""
    target = dataset.schema.target
    if target.objective == "quantile":
        return float(np.quantile(dataset.labels, target.quantile, weights=dataset.weights, method="inverted_cdf"))
    level = mean(dataset.labels, dataset.weights)
    return float(logit(level)) if target.objective == "binary" else level


def _bear_out(held_out: Scored, events: int) -> bool:
    needed = float(np.interp(events, _EVENTS, _ERRORS_NEEDED))
    return _skill(held_out) > min(needed, _PLAIN_SKILL * math.sqrt(_events_among(held_out.labels)))


def _a_column_tells(dataset: Dataset) -> bool:
    """In all the rows, which hold several times the events that were held out."""
    sample = sample_of(dataset.rows.where(lambda rows: rows.weight > 0), len(dataset)).select(dataset.schema.inputs)
    labels = sample.label.astype(np.float64)
    columns = [*sample.keys.T, *map(binned, sample.numbers.T)]
    return any(spread_between(codes(column), labels) > _PLAIN_EFFECT for column in columns)


def _events_among(labels: Array) -> int:
    """Where they are few, the usual label is the median."""
    return int(np.count_nonzero(labels != np.quantile(labels, 0.5, method="lower"))) if len(labels) else 0


def _skill(scored: Scored) -> float:
    """The rank correlation of scores and labels, in standard errors. For two classes it is Mann and Whitney's z."""
    scores, labels = (_ranks(part[scored.weights > 0]) for part in (scored.scores, scored.labels))
    if len(scores) < 2 or not (np.ptp(scores) and np.ptp(labels)):
        return 0.0
    return float(np.corrcoef(scores, labels)[0, 1]) * math.sqrt(len(scores) - 1)


def _ranks(values: Array) -> Array:
    """Ties share their mean rank."""
    ordered = np.sort(values)
    return (np.searchsorted(ordered, values, "left") + np.searchsorted(ordered, values, "right")) / 2
