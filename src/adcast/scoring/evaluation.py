"""Measuring a model on labelled rows, overall and within each value of a column."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from adcast.core.arrays import Indices
from adcast.core.compute import workers
from adcast.core.errors import quoted
from adcast.core.findings import warn
from adcast.core.rows import Scored
from adcast.data.cells.spelling import as_first_written
from adcast.data.dataset import Dataset
from adcast.metrics.summary import summarise
from adcast.scoring.model import TrainedModel

MOST_SEGMENTS = 50  # about a screen of lines
_NEARLY_ALL = 0.9
_FEW = 0.05  # new rows may begin in the very second or hour in which the learned ones end
_MOST = 0.5  # the first rows after training always lie within a window of it


@dataclass(frozen=True)
class Tested:
    """One label: the rows that have it, with it alone, and their scores."""

    dataset: Dataset
    scored: Scored

    @property
    def label(self) -> str:
        return self.dataset.schema.target.column


def scored(model: TrainedModel, dataset: Dataset) -> Scored:
    """For the first label."""
    return tested(model, dataset)[0].scored


def tested(model: TrainedModel, dataset: Dataset) -> list[Tested]:
    """For each of the model's labels, from one pass over the rows."""
    scores = np.concatenate([*workers.current().stream(model.scorers, dataset.rows)])
    each = []
    for place, own in enumerate(scores.T):
        rows = dataset.having(place)
        each.append(Tested(rows, rows.beside(own[dataset.known(place)])))
    return each


def metrics_of(one: Tested) -> dict[str, Any]:
    """Only `rows`, if no row has the label."""
    return summarise(one.scored, one.dataset.schema.target) if len(one.scored) else {"rows": 0}


def measure(model: TrainedModel, dataset: Dataset, each: Sequence[Tested]) -> dict[str, Any]:
    """The metrics, each column's share of unseen values, and the metrics by the dataset's extra column.

    They are those of the first label. Where there are several, `labels` has the metrics of each.
    """
    labels = {one.label: metrics_of(one) for one in each}
    for label, metrics in labels.items():
        if metrics.get("auc", 0) is None:
            of_label = f" of {quoted(label)}" if model.schema.is_multi_task else ""
            warn(f"{dataset.name} has one class{of_label} only, so AUC is undefined")
    unseen: Counter[str] = Counter()
    for rows in dataset.rows:
        unseen.update(model.scorer.unseen(rows))
    first = labels[each[0].label] | {"unseen": {name: count / len(dataset) for name, count in unseen.most_common()}}
    first |= _by_segment(each[0])
    return first | (
        {"labels": {one.label: labels[one.label] | _by_segment(one) for one in each}}
        if model.schema.is_multi_task
        else {}
    )


def _by_segment(one: Tested) -> dict[str, Any]:
    target, extras = one.dataset.schema.target, one.dataset.extras
    if not extras.width:
        return {}
    return {"by": {value: summarise(one.scored.take(rows), target) for value, rows in segments(extras.to_series())}}


def flattery(model: TrainedModel, dataset: Dataset) -> str | None:
    """Why these rows would make the model look better than it is, if they would."""
    if share := model.share_learned(dataset):
        return "learned from these rows" + (f" (about {max(share, 0.01):.0%} of them)" if share < _NEARLY_ALL else "")
    learned_until = model.record.latest_time
    if learned_until is None:
        return None
    # Where hashes cannot tell, in a model that has none or a log whose rows repeat, the time has to.
    early = dataset.times <= learned_until
    if early.mean() > _FEW and (
        model.learned.blind_until is not None or model.learned.could_hold(dataset.subset(early))
    ):
        return f"may have learned from these rows, since {early.mean():.0%} of them are no later than its latest"
    if dataset.label_delay:
        too_soon = np.mean(dataset.times < learned_until + dataset.label_delay)
        if too_soon > _MOST:
            return f"learned from labels whose window was still open when {too_soon:.0%} of these rows were shown"
    return None


def segments(cells: pl.Series, most: int = MOST_SEGMENTS) -> Iterator[tuple[str, Indices]]:
    """The most frequent values with their rows, and then the rest together."""
    texts = as_first_written(cells.cast(pl.List(pl.String)).list.join("|") if cells.dtype.is_nested() else cells)
    frame = texts.fill_null("(missing)").to_frame("value").with_row_index("row")
    groups = frame.group_by("value").agg("row").sort(-pl.col("row").list.len().cast(pl.Int64), "value")
    for value, rows in zip(groups["value"].head(most), groups["row"], strict=False):
        yield value, rows.to_numpy().astype(np.int64)
    if len(groups) > most:
        rest = groups["row"].slice(most).explode(empty_as_null=False)
        yield f"({len(groups) - most:,} other values)", rest.to_numpy().astype(np.int64)
