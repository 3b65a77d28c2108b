"""Simulated users with lists: one joint run against separate ones, and the growth to a million users."""

import warnings

import numpy as np
import polars as pl
from harness import SCRATCH, measured, report, timed

import adcast
from adcast.metrics.scores import auc

warnings.simplefilter("ignore", adcast.AdcastWarning)
files = adcast.simulate_lookalike(SCRATCH / "campaigns", 40_000, campaigns=20, layout="contest", seed=1)
seeds, truth = pl.read_csv(files["seeds"]), pl.read_csv(files["truth"])


def aucs(own_seeds: pl.DataFrame) -> list[float]:
    table = adcast.lookalike(files["userFeature"], own_seeds, id="uid", size="100%", campaign="campaign").table
    scored = table.select(pl.col("uid", "campaign").cast(pl.Int64), "score").join(
        truth, left_on=["uid", "campaign"], right_on=["uid", "aid"]
    )
    return [auc(part["score"].to_numpy(), part["label"].to_numpy()) for part in scored.partition_by("campaign")]


joint, separate = timed(aucs, seeds), timed(lambda: [aucs(part) for part in seeds.partition_by("campaign")])
runs = {"joint": joint, "separate": separate}
report(
    "20 simulated campaigns",
    [{"run": name, "mean AUC": np.mean(found), "seconds": round(seconds)} for name, (seconds, found) in runs.items()],
)


table = []
for users in (100_000, 1_000_000):
    files = adcast.simulate_lookalike(SCRATCH / f"users{users}", users, campaigns=1, layout="contest")
    flags = ["--seeds", files["seeds"], "--id", "uid", "--size", "5%", "-o", SCRATCH / "audience.csv"]
    table.append(
        {"users": users, "seeds": len(pl.read_csv(files["seeds"]))}
        | measured("lookalike", files["userFeature"], *flags)
    )
report("One audience of simulated users", table)
