"""Using a saved model in each way that a program or the server can, on made-up rows."""

import itertools
from typing import TYPE_CHECKING, Any

import polars as pl

from adcast.click.pipeline import Pipeline
from adcast.core.io.scratch import temporary_folder
from adcast.core.schema import Schema
from adcast.data.cells.texts import hashed
from adcast.data.source import Source
from adcast.scoring.model import TrainedModel
from adcast.scoring.requests import MOST_REPLAYED

if TYPE_CHECKING:
    from adcast.exposure import Forecaster

# NumPy lays out one row unlike several, trees change kernels past a few, and thousands are cut into blocks.
_ROW_COUNTS = (1, 2, 64, 5000)
_MOST_EXPLAINED = 64  # each is scored many times over


def rehearse(model: "TrainedModel | Forecaster") -> None:
    hashed(pl.Series(["1"]))  # for the cells of a file that are not text, or not spelled as their keys are
    if isinstance(model, TrainedModel):
        _score(Pipeline(model))
    elif hasattr(model, "warm_up"):
        model.warm_up()
    else:
        _forecast(model)


def _score(model: Pipeline) -> None:
    row = _made_up_row(model.schema)
    blank = dict.fromkeys(row)
    model.predict(row)
    model.scores(blank)
    model.scores({name: cell and f" {cell}" for name, cell in row.items()})  # cells that have to be mended
    with temporary_folder("rehearsal") as folder:
        pl.DataFrame([row] * _MOST_EXPLAINED).write_csv(folder / "rows.csv")
        list(Source.of(folder / "rows.csv"))
    if recipe := model.trained.events:
        for count in (1, 2):
            events = {table.name: [_made_up_row(table.schema)] * count for table in recipe.tables}
            model.scores([blank | events] * count)
    for count in _ROW_COUNTS:
        rows = ([row, blank] * count)[:count]
        model.scores(rows)
        model.predict(pl.DataFrame(rows))  # a file, once read, takes the same path
        model.scorer.unseen(model.trained.parse(rows))
        for candidate in (row, {}, dict([next(iter(row.items()))])):
            model.rank(row, [candidate] * count)
        for scorer, record in itertools.product((model.trained.score, model.trained.score_first), (row, blank)):
            if count <= MOST_REPLAYED:
                parsed = model.trained.unjoined([record] * count)
                scorer.record(parsed)
                scorer(parsed)
        if count <= _MOST_EXPLAINED:
            for label in model.labels:
                model.explain(rows, label=label)


def _made_up_row(schema: Schema) -> dict[str, Any]:
    """A value for each column that is read. Times stay missing, since each model has its own way to write them."""
    row: dict[str, Any] = {}
    for name in schema.layout.names:
        column = schema[name]
        row[name] = None if column.kind == "time" else "1"
        if column.weights:
            row[column.weights] = "1"
    return row


def _forecast(model: "Forecaster") -> None:
    history = model.history
    plan = {"ad_id": model.ads()["ad_id"][0], "status": "on"}
    for count in _ROW_COUNTS:
        model.forecast([plan] * count)
    model.forecast([plan], days=2, bids=[1, 2] if history.has_bids else [])
