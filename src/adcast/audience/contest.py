"""Tencent's 2018 contest, which gives labelled pairs of an ad and a user in place of seeds."""

from pathlib import Path
from typing import Any

import polars as pl

from adcast.click.pipeline import Pipeline
from adcast.click.training import train_as_given
from adcast.core.errors import AdcastError
from adcast.core.findings import note
from adcast.data.labels.labelling import kept_column
from adcast.scoring.batch import rows_of


def submission(folder: Path, pairs: Any, options: dict[str, Any]) -> tuple[Pipeline, pl.DataFrame]:
    """The model, and its scores for `pairs`: by default the folder's last test file."""
    pairs = pairs or next((path for name in ("test2.csv", "test1.csv") if (path := folder / name).exists()), None)
    if pairs is None:
        raise AdcastError(f"{folder} has no test1.csv or test2.csv; name the pairs to score with --pairs")
    model = train_as_given(folder, options)
    note(f"scoring the pairs in {pairs if isinstance(pairs, str | Path) else 'the data'}")
    parts = (
        pl.DataFrame([kept_column(chunk, "aid"), kept_column(chunk, "uid"), pl.Series("score", model.scorer(rows))])
        for chunk, rows in rows_of(model.trained, model.trained.source(pairs, options.get("encoding")))
    )
    return model, pl.concat(parts)
