"""Histories and several outcomes, on the KuaiRand log. Each part takes a few minutes on two cores.

python benchmarks/histories.py all                  # the three labels in one model, with no tuning
python benchmarks/histories.py all --log-only       # without the ready-made histories
python benchmarks/histories.py is_click             # one label, with the other two left out
python benchmarks/histories.py is_click --catboost  # CatBoost on the joined table
python benchmarks/histories.py scoring              # one row and 100 candidates, with the model of the last run
"""

import argparse
import time

import numpy as np
import polars as pl
from harness import DATA, SCRATCH, microseconds, peer, report, timed
from sklearn.metrics import roc_auc_score

import adcast

FOLDER = DATA / "click" / "kuairand"
LABELS = ["is_click", "long_view", "is_like"]
BY_HAND = {"is_click": 0.7504, "long_view": 0.7497, "is_like": 0.8899}  # LightGBM with features made for this log
MODEL = SCRATCH / "histories.model"


def options_for(labels: list[str], log_only: bool = False) -> dict:
    tables = ["users.parquet:user_id", "histories.parquet:user_id", "videos.csv.gz:video_id"]
    return {
        "label": labels,
        "ignore": [label for label in LABELS if label not in labels],
        "time": "time_ms",
        "user": "user_id",
        "join": [f"{FOLDER}/{table}" for table in tables if not (log_only and table.startswith("histories"))],
    }


def ours(labels: list[str], log_only: bool) -> None:
    seconds, model = timed(adcast.train, FOLDER / "train.parquet", **options_for(labels, log_only))
    spent = {"seconds for all": round(seconds), "processor seconds": round(time.process_time())}
    model.save(MODEL)
    model.write_scores(FOLDER / "test.parquet", SCRATCH / "histories.scores.parquet")
    test, scores = pl.read_parquet(FOLDER / "test.parquet"), pl.read_parquet(SCRATCH / "histories.scores.parquet")
    table = []
    for label, outcome in zip(labels, model.trained.outcomes, strict=True):
        auc = roc_auc_score(test[label], scores[f"score_{label}" if len(labels) > 1 else "score"])
        validation = outcome.record.validation["auc"]
        table.append({"label": label, "validation AUC": validation, "test AUC": auc, "by hand": BY_HAND[label]} | spent)
    report(f"auto, in a file of {MODEL.stat().st_size / 1e6:.0f} MB", table)


def joined_table(part: str, label: str) -> pl.DataFrame:
    """CatBoost has no list columns, so it gets each history's length. Ids and text are categories."""
    lengths = pl.read_parquet(FOLDER / "histories.parquet").with_columns(pl.col(pl.List(pl.Int64)).list.len())
    rows = pl.read_parquet(FOLDER / f"{part}.parquet").rename({label: "label"}).drop(LABELS, strict=False)
    for table in (pl.read_parquet(FOLDER / "users.parquet"), lengths):
        rows = rows.join(table, "user_id", "left", maintain_order="left")
    videos = pl.read_csv(FOLDER / "videos.csv.gz", infer_schema_length=None)
    rows = rows.join(videos, "video_id", "left", maintain_order="left")
    ids = pl.col("tab", "^.*_id$").cast(pl.String)
    return rows.with_columns(ids, hour=pl.col("time_ms") // 3_600_000 % 24).with_columns(
        pl.col(pl.String).fill_null("")
    )


def catboost(labels: list[str]) -> None:
    names = {"train": "train.parquet", "test": "test.parquet", "scores": "npy", "model": "cbm"}
    files, table = {part: SCRATCH / f"catboost.histories.{name}" for part, name in names.items()}, []
    for label in labels:
        for part in ("train", "test"):
            joined_table(part, label).write_parquet(files[part])
        result = peer("run_catboost", **files, ordered=True, options={})
        auc = roc_auc_score(pl.read_parquet(files["test"])["label"], np.load(files["scores"]))
        table.append({"label": label, "test AUC": auc, "seconds": round(result["seconds"]), "trees": result["trees"]})
    report("CatBoost on the joined table", table)


def scoring() -> None:
    model = adcast.load(MODEL)
    rows = pl.read_parquet(FOLDER / "test.parquet").drop(LABELS).head(1000).to_dicts()
    candidates = [{"video_id": row["video_id"]} for row in rows[:100]]
    model.rank(rows[0], candidates), model.predict(rows[0])
    one = microseconds(model.predict, [(row,) for row in rows])
    hundred = microseconds(model.rank, [(row, candidates) for row in rows[:200]])
    report("Microseconds", [{"work": "one row"} | one, {"work": "100 candidates"} | hundred])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["all", "scoring", *LABELS])
    parser.add_argument("--log-only", action="store_true")
    parser.add_argument("--catboost", action="store_true")
    asked = parser.parse_args()
    wanted = LABELS if asked.what == "all" else [asked.what]
    SCRATCH.mkdir(exist_ok=True)
    if asked.what == "scoring":
        scoring()
    elif asked.catboost:
        catboost(wanted)
    else:
        ours(wanted, asked.log_only)
