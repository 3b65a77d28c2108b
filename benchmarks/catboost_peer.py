"""Files as CatBoost wants them, with the column kinds that adcast inferred."""

from pathlib import Path

import numpy as np
import polars as pl
from harness import SCRATCH, peer

from adcast import Pipeline


def catboost(model: Pipeline, train: Path, test: Path, ids: bool = False, **options: object) -> tuple[np.ndarray, dict]:
    """Its test scores and timings. With `ids`, whole numbers are categories, as a person would declare them."""
    SCRATCH.mkdir(exist_ok=True)
    paths = {part: SCRATCH / f"catboost.{part}.parquet" for part in ("train", "test")}
    for path, data in zip(paths.values(), (train, test), strict=True):
        _frame(model, data, ids).write_parquet(path)
    result = peer(
        "run_catboost", **paths, scores=SCRATCH / "catboost.npy", ordered=bool(model.schema.time), options=options
    )
    return np.load(SCRATCH / "catboost.npy"), result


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
