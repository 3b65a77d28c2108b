"""How new data differs from what a model was trained on."""

from collections import Counter
from typing import Any

import numpy as np

from adcast.click.users import numbered, stand_ins, user_column
from adcast.core.arrays import Array, Doubles, Keys
from adcast.core.errors import AdcastError, listing
from adcast.core.findings import warn
from adcast.core.keys import MISSING, draws
from adcast.core.rows import Rows
from adcast.core.schema import Column, Schema
from adcast.core.stream import Stream
from adcast.data.chunk import Chunk
from adcast.data.chunk_parser import keys_like, number_column, parse_chunk
from adcast.data.source import Source
from adcast.metrics.drift import DriftSample, ValueShares, drift_of
from adcast.metrics.scores import mean
from adcast.scoring.batch import rows_of
from adcast.scoring.model import TrainedModel

DRIFTED = 0.25  # the usual mark of a major shift in the population stability index
_ERROR_RATE = 0.01  # of finding drift in any column of unchanged data; a daily job should seldom stop for nothing
_SAMPLE_ROWS = 50_000
_FEW_USERS = 30  # among fewer, a real one may well have a large share of the rows


def drift(model: TrainedModel, source: Source) -> dict[str, Any]:
    schema, before = model.schema, model.reference.rows
    count, after, users = _sampled(model, source)
    old, new = _samples(before, after, users, schema)
    unseen = [Counter(model.scorer.unseen(rows)) for rows in (before, after)]
    # These include what the index cannot show, such as a new spelling of ids that have no frequent values.
    mismatches = model.expectations.mismatches(after.take(np.unique(new.users, return_index=True)[1]))
    names = [name for name in schema.inputs.names if name != schema.position]
    # With no time, a file that is sorted by some column makes that seem to pass too, so only the users are trusted to.
    passing = [name for name in model.reference.passing if schema.time or name == user_column(schema)]
    columns: list[dict[str, Any]] = []
    for name in names:
        moves_on = schema[name].kind == "time" or name in passing
        old_values, old_empty = _values(before, old, schema[name], moves_on)
        new_values, new_empty = _values(after, new, schema[name], moves_on)
        index = drift_of(old_values, new_values, _ERROR_RATE / len(names))
        columns.append(
            {"name": name, "drift": index, "drifted": index >= DRIFTED or (name in mismatches and name not in passing)}
            | {"missing": mean(new_empty, new.weights), "missing_before": mean(old_empty)}
            | {"unseen": unseen[1][name] / len(after), "unseen_before": unseen[0][name] / len(before)}
        )
    columns.sort(key=lambda column: (-column["drifted"], -column["drift"], column["unseen_before"] - column["unseen"]))
    if drifted := [column["name"] for column in columns if column["drifted"]]:
        warn(f"these columns differ greatly from training: {listing(drifted)}")
    return {"rows": count, "drifted": drifted, "scores": _of_scores(model, after, new), "columns": columns}


def _sampled(model: TrainedModel, source: Source) -> tuple[int, Rows, Keys]:
    """How many rows there are, a sample of them with their weights, and the key of each one's user."""
    users: list[Keys] = []

    def weighed(chunk: Chunk, rows: Rows) -> Rows:
        users.append(_users(chunk, rows, model.schema))
        weights = _weights(chunk, model.schema) if model.reference.weighted else np.ones(len(rows))
        return rows.but(weight=weights.astype(np.float32))

    whole = Stream(lambda: (weighed(*part) for part in rows_of(model, source, checked=False))).spool()
    if not (count := np.count_nonzero(whole.weight) if len(whole) else 0):
        raise AdcastError(f"{source.name} has no rows{' with a weight' if len(whole) else ''}")
    chosen = np.flatnonzero((whole.weight > 0) & (draws(np.arange(len(whole)), 0) < _SAMPLE_ROWS / count))
    return len(whole), whole.take(chosen), np.concatenate(users)[chosen]


def _weights(chunk: Chunk, schema: Schema) -> Doubles:
    """How many rows each stands for. Rows that come without the columns of training stand for themselves."""
    weights = np.ones(len(chunk))
    for name in filter(None, (schema.weight, schema.target.trials)):
        if chunk.find(name) is not None:
            weights *= np.nan_to_num(number_column(chunk, Column(name, "number"), schema.conventions), nan=1).clip(0)
    if schema.negatives_kept < 1 and not schema.target.trials and chunk.find(schema.target.column) is not None:
        labels = parse_chunk(chunk, Schema((), (schema.target,), conventions=schema.conventions), labelled=True).label
        weights[labels == 0] /= schema.negatives_kept
    return weights


def _users(chunk: Chunk, rows: Rows, schema: Schema) -> Keys:
    name = user_column(schema)
    if name in rows.layout.categories:
        return rows.key_column(name)
    if name and chunk.find(name) is not None:
        return keys_like(chunk, [schema[name]], schema.conventions)[:, 0]
    return np.full(len(rows), MISSING, np.uint64)


def _samples(before: Rows, after: Rows, users: Keys, schema: Schema) -> tuple[DriftSample, DriftSample]:
    """Training's sample still shows how many rows each user has, unless the model ignores them."""
    name = user_column(schema)
    if name in before.layout.categories:
        unknown = stand_ins(keys := before.key_column(name))
        if not 1 < len(np.unique(users)) < _FEW_USERS:  # a new stand-in must not make the rows seem too few to judge
            unknown = np.union1d(unknown, stand_ins(users))
        earlier, later = numbered(keys, unknown), numbered(users, unknown)
    else:
        later = numbered(users, stand_ins(users))
        earlier = np.arange(len(before)) // round(mean(np.bincount(later)[later]))  # as many as they have now
    return DriftSample(np.ones(len(before)), earlier), DriftSample(after.weight.astype(np.float64), later)


def _values(rows: Rows, sample: DriftSample, column: Column, moves_on: bool) -> tuple[ValueShares, Array]:
    """The values to compare, and which cells are empty. Of a column that moves on by its nature, only that counts."""
    if column.kind == "list":
        lists = rows.list_column(column.name)
        empty = lists.lengths[:, 0] == 0
        keys = np.append(lists.values, np.full(empty.sum(), MISSING, np.uint64))
        return ValueShares(keys, np.append(lists.cells, np.flatnonzero(empty)), sample), empty
    values: Array
    if column.kind == "category":
        empty = (values := rows.key_column(column.name)) == MISSING
    else:
        empty = np.isnan(values := rows.number_column(column.name))
    if moves_on:
        values = empty.astype(np.uint64)
    return ValueShares(values, np.arange(len(rows)), sample), empty


def _of_scores(model: TrainedModel, rows: Rows, sample: DriftSample) -> dict[str, float]:
    scores, usual = model.scorer(rows), model.reference.scores
    before = ValueShares(usual, np.arange(len(usual)), DriftSample.plain(len(usual)))
    after = ValueShares(scores, np.arange(len(scores)), sample)
    index = drift_of(before, after, _ERROR_RATE)
    return {"drift": index, "mean": mean(scores, sample.weights), "mean_before": mean(usual)}
