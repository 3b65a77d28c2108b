"""Step one: from the user's data to a dataset that is worth learning from."""

from collections.abc import Collection, Sequence

import numpy as np

from adcast.core.compute import workers
from adcast.core.errors import AdcastError, quoted
from adcast.core.findings import note, warn
from adcast.core.schema import Schema, find_name
from adcast.data.dataset import Dataset
from adcast.data.declarations import Reading
from adcast.data.join import joins_of
from adcast.data.source import Data, Source
from adcast.scoring.model import TrainedModel
from adcast.training.leakage.screening import without_leaks
from adcast.training.options.settings import TrainingOptions, require_label
from adcast.training.overlap import without_repeated_rows
from adcast.training.pending_labels import without_pending_labels


def read(data: Data, options: TrainingOptions, extras: tuple[str, ...] = (), in_place: bool = False) -> Dataset:
    """`extras` are columns to keep as they were written. With `in_place`, a cluster's workers keep the rows."""
    require_label(options)
    dataset = read_unchecked(data, options, extras, in_place and _known_to_workers(options.features))
    refuse_idle_options(options, dataset.schema)
    return without_leaks(checked(dataset), options.known)


def refuse_idle_options(options: TrainingOptions, schema: Schema) -> None:
    """Whoever sets an option expects it to matter."""
    holds_out = options.early_stopping and options.valid is None
    needs = {
        "negatives": (any(target.objective == "binary" for target in schema.targets), "a yes/no label"),
        "quantile": (options.objective == "quantile", "--objective quantile"),
        "folds": (holds_out and not schema.time, "rows to hold out, in a log with no time column"),
        "valid_share": (holds_out and (options.folds or 1) == 1, "rows to hold out, in one fold"),
        "refit": (options.early_stopping or not options.refit, "rows to hold out"),
        "resume": (options.checkpoints, "a folder of checkpoints"),
        "terms": (options.tfidf or options.svd, "tfidf or svd"),
        "components": (options.svd, "svd"),
    }
    for name, (is_met, need) in needs.items():
        if not is_met:
            options.refuse(name, f"it needs {need}")


def checked(dataset: Dataset) -> Dataset:
    """With each row once and no label that has yet to be logged. Raises if there is nothing to learn."""
    dataset = without_pending_labels(without_repeated_rows(dataset))
    check_learnable(dataset)
    return dataset


def read_unchecked(
    data: Data, options: TrainingOptions, extras: tuple[str, ...] = (), in_place: bool = False
) -> Dataset:
    source = Source.of(data, options.format, options.encoding)
    dataset = Dataset.infer(source, joins_of(options.join, options.encoding), options, extras, in_place)
    check_amounts(dataset, options.type)
    return dataset


def read_like(model: TrainedModel, data: Data, reading: Reading) -> Dataset:
    """Rows to learn from, under a model's schema. A cluster's workers keep them."""
    in_place = _known_to_workers(model.scorer.features.steps)
    return Dataset.read(model.source(data, reading.encoding), model.schema, model.sides, reading, in_place=in_place)


def _known_to_workers(features: Sequence[object]) -> bool:
    """The module of a user's own feature may be on this machine alone."""
    if workers.current().remote and not all(type(step).__module__.startswith("adcast.") for step in features):
        note("this machine reads and keeps all rows, since features of your own are made here")
        return False
    return True


def read_valid(like: Dataset, options: TrainingOptions, extras: tuple[str, ...] = ()) -> Dataset:
    """The user's own validation data, under the schema of the training data."""
    source = Source.of(options.valid, options.format, options.encoding)
    reading = Reading(options.clicks, extras=extras, encoding=options.encoding)
    return Dataset.read(source, like.schema, like.sides, reading)


def check_learnable(data: Dataset) -> None:
    for place, target in enumerate(data.schema.targets):
        if not data.known(place).any():
            raise AdcastError(f"no row of {data.name} has a label in {quoted(target.column)}")
        _check_varies(data.for_label(place))
    if not data.schema.inputs.names:
        dropped = ", ".join(f"{quoted(column.name)} ({column.dropped})" for column in data.schema.columns[:12])
        raise AdcastError(f"{data.name} has no column to learn from" + (f"; left out: {dropped}" if dropped else ""))


def _check_varies(data: Dataset) -> None:
    target, labels = data.schema.target, data.labels[data.weights > 0]
    if not len(labels):
        raise AdcastError(f"every row of {data.name} has a weight of zero")
    if labels.min() == labels.max():
        what = "value" if target.objective != "binary" else f"class ({'positive' if labels[0] else 'negative'})"
        hint = f"; no label is {quoted(target.positive)}" if target.positive and not labels[0] else ""
        raise AdcastError(f"column {quoted(target.column)} has one {what} only, so there is nothing to learn{hint}")


def check_amounts(data: Dataset, declared: Collection[str]) -> None:
    """Among several labels, numbers make an amount, though they may be a yes/no label with a fault or its own codes."""
    for place, target in enumerate(data.schema.targets if data.schema.is_multi_task else ()):
        if target.objective == "binary" or find_name(target.column, declared):
            continue
        values = data.for_label(place).labels[data.known(place)]
        odd = values[(values != 0) & (values != 1)]
        if not len(odd):
            continue
        name, way_out = quoted(target.column), f"pass --type {target.column}=number"
        is_a_count = odd.min() == 2 and (values == 0).any() and not (odd % 1).any()
        if is_a_count and len(odd) < np.count_nonzero(values == 1):
            warn(f"label {name} is learned as an amount, since it holds {odd[0]:g}; if that is meant, {way_out}")
        elif len(odd) < np.count_nonzero(values == 1) or set(np.unique(values)) == {1, 2}:
            raise AdcastError(
                f"label {name} looks like yes or no, but holds {odd[0]:g}; write it as 0 and 1, "
                f"or if it is an amount, {way_out}"
            )
