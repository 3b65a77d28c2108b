"""`adcast.inspect`"""

import os
from dataclasses import asdict
from typing import Any

import numpy as np

from adcast.click.drift import drift
from adcast.click.pipeline import Pipeline, opened
from adcast.core.errors import AdcastError
from adcast.core.io import storage
from adcast.core.io.config import Config, merged
from adcast.core.io.locations import located
from adcast.core.keys import MISSING
from adcast.core.rows import Rows
from adcast.core.schema import Column, Schema, Target
from adcast.core.stream import sample_of
from adcast.data.dataset import Dataset
from adcast.data.declarations import Labels
from adcast.data.source import Data
from adcast.metrics.scores import mean
from adcast.scoring.model import TrainedModel
from adcast.training.leakage.screening import leaks_in, without
from adcast.training.options.settings import TrainingOptions
from adcast.training.reading import read_unchecked


def inspect(
    data: Data, label: Labels = None, *, against: Any = None, config: Config = None, **options: Any
) -> dict[str, Any]:
    """How data would be read, given the options of `train`; how it differs from a model's; or what a model holds."""
    if against is not None:
        encoding = options.pop("encoding", None)
        model = opened(against).with_tables(options.pop("join", None), encoding)
        if label or config or options:
            raise AdcastError("with against, data is read as the model reads it, so it takes only join and encoding")
        return drift(model, model.source(data, encoding))
    if isinstance(data, Pipeline):
        return _model(data.trained)
    if isinstance(data, str | os.PathLike) and storage.is_model(located(data)):
        saved = storage.read(located(data))[0]
        return _model(saved) if isinstance(saved, TrainedModel) else dict(saved.record)
    given = {"label": label, **options}
    # A file of options is shared with `train`, so those of its models are passed over.
    wanted = {n: value for n, value in merged(config, given).items() if n in TrainingOptions.model_fields or n in given}
    return _data(data, TrainingOptions.parse(wanted, "inspect"))


def _model(model: TrainedModel) -> dict[str, Any]:
    found = (
        _roles(model.schema)
        | {"columns": [_described(column, model.schema) for column in model.schema.columns]}
        | _record(model)
    )
    labels = {label: _kind(one.schema.target) | _record(one) for label, one in model.by_label.items()}
    return found | ({"labels": labels} if model.schema.is_multi_task else {})


def _record(model: TrainedModel) -> dict[str, Any]:
    record = {name: value for name, value in vars(model.record).items() if name != "fingerprints"}
    return record | {"choices": model.record.choices, "findings": list(map(asdict, model.record.findings))}


def _kind(target: Target) -> dict[str, Any]:
    return {"objective": target.objective}


def _data(data: Data, options: TrainingOptions) -> dict[str, Any]:
    with options.applied():
        dataset = read_unchecked(data, options)
        dataset = without(dataset, leaks_in(dataset, options.known))  # those too that training would ask about
    schema = dataset.schema
    sample = sample_of(dataset.rows, len(dataset))
    found = {"rows": len(dataset), "sampled": len(sample)} | _roles(schema)
    if schema.labelled:
        labels = {target.column: _kind(target) | _level(dataset, place) for place, target in enumerate(schema.targets)}
        found["mean_label"] = labels[schema.target.column]["mean_label"]
        found |= {"labels": labels} if schema.is_multi_task else {}
    return found | {"columns": [_described(column, schema) | _measured(column, sample) for column in schema.columns]}


def _level(dataset: Dataset, place: int) -> dict[str, Any]:
    own = dataset.for_label(place)
    return {"rows": int(dataset.known(place).sum()), "mean_label": mean(own.labels, own.weights)}


def _roles(schema: Schema) -> dict[str, Any]:
    label = schema.target.column or None
    return {"label": label, "time": schema.time, "weight": schema.weight, "group": schema.group}


def _described(column: Column, schema: Schema) -> dict[str, Any]:
    described = {"name": column.name, "type": column.kind, "dropped": column.dropped, "table": column.side}
    return described | ({"built": True} if column.name in schema.pasts else {})


def _measured(column: Column, sample: Rows) -> dict[str, Any]:
    if column.dropped:
        return {}
    if column.kind == "list":
        lists = sample.lists.select(np.array([sample.layout.lists.index(column.name)]))
        return {"missing": mean(lists.lengths == 0), "distinct": len(np.unique(lists.values))}
    values = (sample.key_column if column.kind == "category" else sample.number_column)(column.name)
    empty = values == MISSING if column.kind == "category" else np.isnan(values)
    measured = {"missing": mean(empty), "distinct": len(np.unique(values[~empty]))}
    if column.kind == "category" or empty.all():
        return measured
    return measured | {"min": float(np.nanmin(values)), "max": float(np.nanmax(values))}
