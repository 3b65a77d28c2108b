"""How new data differs from what a model was trained on."""

from collections import Counter
from typing import Any

import numpy as np

from adcast.core.arrays import Array
from adcast.core.errors import AdcastError, listing
from adcast.core.findings import warn
from adcast.core.keys import MISSING, draws
from adcast.core.rows import Rows
from adcast.core.schema import Column
from adcast.core.stream import Stream
from adcast.data.source import Source
from adcast.metrics.drift import category_drift, number_drift
from adcast.metrics.scores import mean
from adcast.scoring.batch import unchecked_rows_of
from adcast.scoring.model import TrainedModel

DRIFTED = 0.25  # the usual mark of a major shift in the population stability index
_SAMPLE_ROWS = 50_000


def drift(model: TrainedModel, source: Source) -> dict[str, Any]:
    whole = Stream(lambda: (rows for _, rows in unchecked_rows_of(model, source))).spool()
    if not len(whole):
        raise AdcastError(f"{source.name} has no rows")
    before = model.reference.rows
    after = whole.take(np.flatnonzero(draws(np.arange(len(whole)), 0) < _SAMPLE_ROWS / len(whole)))
    unseen = [Counter(model.scorer.unseen(rows)) for rows in (before, after)]
    # These include what the index cannot show, such as a new spelling of ids that have no frequent values.
    mismatches = model.expectations.mismatches(after)
    columns: list[dict[str, Any]] = []
    for name in model.explainer.names:
        column = model.schema[name]
        (old, old_missing), (new, new_missing) = _values(before, column), _values(after, column)
        rates = [counts[name] / len(rows) for counts, rows in zip(unseen, (before, after), strict=True)]
        index = (number_drift if old.dtype.kind == "f" else category_drift)(old, new)
        if column.kind == "time":  # it moves on by its nature, so only whether it is there can drift
            index = category_drift(np.isnan(old).astype(np.uint64), np.isnan(new).astype(np.uint64))
        shares = {"missing": new_missing, "missing_before": old_missing, "unseen": rates[1], "unseen_before": rates[0]}
        columns.append({"name": name, "drift": index, "drifted": index >= DRIFTED or name in mismatches} | shares)
    columns.sort(key=lambda column: (-column["drifted"], -column["drift"], column["unseen_before"] - column["unseen"]))
    if drifted := [column["name"] for column in columns if column["drifted"]]:
        warn(f"these columns differ greatly from training: {listing(drifted)}")
    scores, usual = model.scorer(after), model.reference.scores
    shift = {"drift": number_drift(usual, scores), "mean": mean(scores), "mean_before": mean(usual)}
    return {"rows": len(whole), "drifted": drifted, "scores": shift, "columns": columns}


def _values(rows: Rows, column: Column) -> tuple[Array, float]:
    """The values to compare, and the share of empty cells."""
    if column.kind == "list":
        lists = rows.list_column(column.name)
        empty = lists.lengths[:, 0] == 0
        return np.append(lists.values, np.full(empty.sum(), MISSING, np.uint64)), mean(empty)
    if column.kind == "category":
        return (keys := rows.key_column(column.name)), mean(keys == MISSING)
    return (numbers := rows.number_column(column.name)), mean(np.isnan(numbers))
