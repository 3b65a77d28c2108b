"""Effects beside statsmodels', and uplift beside EconML's learners: on Hillstrom's test, and on planted effects.

python benchmarks/lift_accuracy.py hillstrom|planted [--repeats N] [--forest]
"""

import argparse

import numpy as np
import polars as pl
from harness import DATA, SCRATCH, peer, report
from planted_uplift import SHAPES, TRAITS, planted
from scipy.stats import rankdata

import adcast

HILLSTROM = DATA / "experiments" / "hillstrom.csv.gz"
OUTCOMES = ["visit", "conversion", "spend"]


def uplifts_of(pairs: list[tuple[pl.DataFrame, pl.DataFrame]], traits: list[str], forest: bool) -> list[pl.DataFrame]:
    """For each pair of training and test rows, a column for adcast and one for each peer."""
    SCRATCH.mkdir(exist_ok=True)
    parts = ("train", "test", "uplifts")
    runs = [{part: SCRATCH / f"lift.{number}.{part}.parquet" for part in parts} for number in range(len(pairs))]
    for (train, test), files in zip(pairs, runs, strict=True):
        train.write_parquet(files["train"])
        test.write_parquet(files["test"])
    peer("run_econml", runs=runs, traits=traits, forest=forest)
    ours = (adcast.lift(train.select(*traits, "arm", "y"), "y").model.predict(test) for train, test in pairs)
    return [pl.read_parquet(files["uplifts"]).with_columns(adcast=own) for files, own in zip(runs, ours, strict=True)]


def measured_area(uplifts: np.ndarray, test: pl.DataFrame) -> float:
    """Between the uplift curve and the straight line, for 1,000 users, from the arms' means among the best so far."""
    order = np.lexsort((np.random.default_rng(0).random(len(test)), -uplifts))
    y, treated = test["y"].to_numpy()[order], (test["arm"] != "control").to_numpy()[order]
    means = [np.cumsum(y * arm) / np.maximum(np.cumsum(arm), 1) for arm in (treated, ~treated)]
    shares = np.arange(1, len(y) + 1) / len(y)
    curve = (means[0] - means[1]) * shares
    return 1000 * float(np.mean(curve - shares * curve[-1]))


def true_area(uplifts: np.ndarray, truth: np.ndarray) -> float:
    return 1000 * float(np.mean((rankdata(uplifts) / len(truth) - 0.5) * (truth - truth.mean())))


def hillstrom(repeats: int, forest: bool) -> None:
    arms = {"group": "segment", "control": "No E-Mail"}
    theirs = pl.DataFrame(peer("run_statsmodels", path=HILLSTROM, outcomes=OUTCOMES, **arms))
    effects = adcast.lift(HILLSTROM, OUTCOMES, **arms).effects.join(theirs, ["treatment", "outcome"])
    gaps = {
        "effect, less statsmodels'": (pl.col("plain_effect") - pl.col("peer_effect")).abs(),
        "error, less statsmodels'": (pl.col("plain_error") - pl.col("peer_error")).abs(),
    }
    report("Hillstrom's effects", effects.select("treatment", "outcome", "plain_effect", "effect", **gaps).to_dicts())

    rows = pl.read_csv(HILLSTROM).filter(pl.col("segment") != "Mens E-Mail")
    traits = rows.drop("segment", *OUTCOMES).columns
    rows = rows.with_columns(y="visit", arm=pl.col("segment").replace("No E-Mail", "control"))
    halves = [np.array_split(np.random.default_rng(seed).permutation(len(rows)), 2) for seed in range(repeats)]
    pairs = [(rows[first], rows[second]) for first, second in halves]
    found = zip(uplifts_of(pairs, traits, forest), pairs, strict=True)
    areas = pl.DataFrame([{own.name: measured_area(own.to_numpy(), test) for own in all_} for all_, (_, test) in found])
    lines = [{"learner": own.name, "area": own.mean(), "worst split": own.min()} for own in areas]
    report("The women's e-mail on visits: extra visits for 1,000 customers", sorted(lines, key=lambda r: -r["area"]))


def planted_effects(repeats: int, forest: bool, users: int = 20_000) -> None:
    cases = [(shape, binary, seed) for shape in SHAPES for binary in (True, False) for seed in range(repeats)]
    pairs = [tuple(planted(users, shape, binary, 1000 + 2 * seed + n) for n in (0, 1)) for shape, binary, seed in cases]
    lines = [
        {"effects": shape, "outcome": "yes/no" if binary else "amount", "learner": own.name}
        | {"area": true_area(own.to_numpy(), test["truth"].to_numpy())}
        | {"rmse": float(np.sqrt(((own - test["truth"]) ** 2).mean()))}
        for (shape, binary, _), (_, test), all_ in zip(cases, pairs, uplifts_of(pairs, TRAITS, forest), strict=True)
        for own in all_
    ]
    means = pl.DataFrame(lines).group_by("effects", "outcome", "learner", maintain_order=True).mean()
    rows = []
    for (shape, outcome), own in means.group_by("effects", "outcome", maintain_order=True):
        is_ours = pl.col("learner") == "adcast"
        ours, peers = own.row(by_predicate=is_ours, named=True), own.filter(~is_ours).to_dicts()
        by_area, by_rmse = max(peers, key=lambda one: one["area"]), min(peers, key=lambda one: one["rmse"])
        row = {"effects": shape, "outcome": outcome, "rmse": ours["rmse"], "best by rmse": by_rmse["learner"]}
        row["rmse over its"] = ours["rmse"] / by_rmse["rmse"]
        if shape != "absent":  # where every order is as good as any other
            row |= {"area": ours["area"], "best by area": by_area["learner"]}
            row["area over its"] = ours["area"] / by_area["area"]
        rows.append(row)
    report(f"Planted effects, {users:,} users, means of {repeats} tests", rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("part", choices=["hillstrom", "planted"])
    parser.add_argument("--repeats", type=int, default=4)
    parser.add_argument("--forest", action="store_true", help="also run the causal forest, which is slow")
    given = parser.parse_args()
    (hillstrom if given.part == "hillstrom" else planted_effects)(given.repeats, given.forest)
