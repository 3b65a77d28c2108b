"""A drifting simulated log, period by period: frozen, updated and retrained models, and the cost of an update."""

import copy

import numpy as np
import polars as pl
from harness import SCRATCH, peer, report, simulated, timed

import adcast
from adcast.metrics.scores import auc

log = pl.read_csv(simulated(500_000, drift="ads,numbers,rate")["train"])
first, periods = log.head(250_000), list(log.slice(250_000).iter_slices(25_000))
SCORED = (3, 6, 9)  # the periods on which models are compared
TREES = {"model": "lightgbm", "counts": "all,found", "rates": "all,found"}  # the columns that deepgbm's trees get


def score(model, period: pl.DataFrame) -> float:
    return auc(model.predict(period), period["click"].to_numpy())


def followed(title: str, model, advance, steps=range(1, 10)) -> dict:
    """`advance(model, n)` gives the model that has seen the periods before the nth."""
    aucs, seconds = [], []
    for number in steps:
        took, model = timed(advance, model, number)
        seconds.append(took)
        if number in SCORED:
            aucs.append(score(model, periods[number]))
    print(title, np.round(aucs, 4), np.round(seconds, 1), flush=True)
    return {"model": title, "mean AUC": np.mean(aucs), "last AUC": aucs[-1], "seconds a period": np.mean(seconds)}


def retrained(_, number: int):
    return adcast.train(pl.concat([first, *periods[:number]]), "click", **TREES)


def vowpal_wabbit() -> dict:
    """Ids in one namespace with all their pairs, and numbers in bins."""
    ids = [
        pl.format(f"{name}={{}}", name)
        for name in log.select(pl.col(pl.String)).columns
        if name not in ("time", "user_interests")
    ]
    numbers = [pl.format(f"{name}={{}}", (pl.col(name).log1p() * 8).round()) for name in ("price", "quality", "views")]
    tags = pl.col("user_interests").fill_null("").str.replace_all("|", " ", literal=True)
    parts = pl.col("click") * 2 - 1, pl.lit("|a"), *ids, *numbers, pl.format("age={}", pl.col("user_age") // 8), tags
    (SCRATCH / "online.vw").write_text("\n".join(log.select(pl.concat_str(parts, separator=" ")).to_series()))
    result = peer("run_vw_online", data=SCRATCH / "online.vw", first=len(first), period=len(periods[0]))
    aucs = [auc(np.array(result["scores"][n]), periods[n]["click"].to_numpy()) for n in SCORED]
    return {"model": "Vowpal Wabbit", "mean AUC": np.mean(aucs), "last AUC": aucs[-1]}


table = [
    vowpal_wabbit(),
    followed("lightgbm, frozen", retrained(None, 0), lambda model, _: model),
    followed("lightgbm, retrained", None, retrained, SCORED),
]
for name in ("deepgbm", "ffm"):
    model = adcast.train(first, "click", model=name)
    table.append(followed(f"{name}, frozen", model, lambda model, _: model))
    table.append(followed(f"{name}, updated", model, lambda model, n: model.update(periods[n - 1])))
report("Periods of 25,000 rows", table)

costs = []
for name in ("ffm", "deepgbm"):
    costs.append({"model": name})
    for rows in (45_000, 450_000):
        model = adcast.train(log.head(rows), "click", model=name, epochs=1, refit=False)
        costs[-1][f"after {rows:,} rows"] = min(timed(copy.deepcopy(model).update, periods[-1])[0] for _ in range(3))
report("Seconds to update with 25,000 rows", costs)
