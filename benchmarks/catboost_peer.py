"""Files as CatBoost wants them, with the column kinds that adcast inferred."""

from pathlib import Path

import numpy as np
import polars as pl
from harness import SCRATCH, peer

from adcast import Pipeline


def catboost_files(name: str) -> dict[str, Path]:
    """Where a run under this name leaves its model and its test rows."""
    return {"model": SCRATCH / f"catboost.{name}.cbm", "test": SCRATCH / f"catboost.{name}.test.parquet"}


def catboost(
    model: Pipeline, train: Path, test: Path, ids: bool = False, name: str = "latest", **options: object
) -> tuple[np.ndarray, dict]:
    """Its test scores and timings. With `ids`, whole numbers are categories, as a person would declare them."""
    SCRATCH.mkdir(exist_ok=True)
    files = catboost_files(name) | {"train": SCRATCH / "catboost.train.parquet", "scores": SCRATCH / "catboost.npy"}
    _frame(model, train, ids).write_parquet(files["train"])
    _frame(model, test, ids).write_parquet(files["test"])
    result = peer("run_catboost", **files, ordered=bool(model.schema.time), options=options)
    return np.load(files["scores"]), result | files


def catboost_scoring(trained: dict, rows: int = 1000, candidates: int = 100, ranks: int = 100) -> dict:
    """Microseconds for one row and for some candidates, and seconds for the test rows as a CSV file."""
    files = {"model": trained["model"], "test": trained["test"], "as_text": SCRATCH / "catboost.test.csv"}
    return peer("run_catboost_scoring", **files, rows=rows, candidates=candidates, ranks=ranks)


def _frame(model: Pipeline, data: Path, ids: bool) -> pl.DataFrame:
    raw, dataset = pl.concat(chunk.frame for chunk in model.trained.source(data)), model.trained.read(data)
    rows, columns = dataset.rows.spool(), {"label": dataset.labels}
    for name in model.schema.inputs.names:
        kind = model.schema[name].kind
        if kind == "category" or (kind == "both" and ids):
            columns[name] = raw[name].fill_null("")
        elif kind == "list":  # it has no list columns, so each frequent value gets a flag
            lists = raw[name].fill_null("").str.split("|")
            values = sorted(lists.explode().unique())[:200]
            columns |= {f"{name}={value}": lists.list.contains(value).cast(pl.Int8) for value in values}
        else:
            columns[name] = rows.number_column(name)
        if kind == "time":
            columns |= {f"hour({name})": columns[name] // 3600 % 24, f"weekday({name})": columns[name] // 86_400 % 7}
    return pl.DataFrame(columns)
