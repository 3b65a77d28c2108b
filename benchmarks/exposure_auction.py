"""Exposure on simulated auctions, where the truth at other bids is known.

python benchmarks/exposure_auction.py [--ablate] [SEED...]

With --ablate, it also runs the contest winner's fixed weights, and leaves out each part in turn.
"""

import sys
import warnings

import lightgbm
import numpy as np
import polars as pl
from harness import SCRATCH, report

import adcast
from adcast.exposure.contest.score import contest_score, monotonicity
from adcast.exposure.fitting import fit_history
from adcast.exposure.metrics import smape
from adcast.exposure.options import ExposureOptions
from adcast.exposure.planning.plans import read_plans
from adcast.exposure.sources import read_history

ALL = ExposureOptions().parts
VARIANTS = {"adcast": {}, "winner's method": {"parts": ["trees", "network", "vectors", "rule"], "blend": "winner"}}
ABLATIONS = {f"no {part}": {"parts": [other for other in ALL if other != part]} for part in ALL}
warnings.simplefilter("ignore")


def history_alone(history, plans: pl.DataFrame) -> np.ndarray:
    """LightGBM with L1 loss on log1p(exposure), from lags, attributes, the bid and the ad's last bid."""

    def table(own: pl.DataFrame, day: int) -> np.ndarray:
        past, bids = (history.window(name, own["ad"].to_numpy(), day, 7) for name in ("exposure", "bid"))
        summaries = [np.nanmean(past, axis=1), np.nanmedian(past, axis=1), np.nanmean(past[:, :3], axis=1)]
        settings = own.select("bid", pl.col(history.attributes).cast(pl.Float64)).to_numpy()
        return np.column_stack(
            (past, *summaries, bids[:, 0], settings[:, 0] / bids[:, 0], settings, [history.weekday(day)] * len(own))
        )

    days = {day: np.flatnonzero(history.labelled(day)) for day in range(1, history.days)}
    inputs = np.vstack([table(history.plans(ads, np.full(len(ads), day)), day) for day, ads in days.items()])
    labels = np.log1p(np.concatenate([history.daily["exposure"][ads, day] for day, ads in days.items()]))
    model = lightgbm.LGBMRegressor(objective="l1", n_estimators=400, learning_rate=0.05, verbose=-1).fit(inputs, labels)
    return np.expm1(model.predict(table(plans, history.days))).round().clip(0)


def measured(truth: pl.DataFrame, point: np.ndarray, found: pl.DataFrame | None) -> dict:
    actual, bids, new = (truth[name].to_numpy().reshape(-1, 7) for name in ("exposure", "bid", "new"))
    row = {"SMAPE": smape(point, actual.ravel()), "new ads": smape(point[new.ravel()], actual[new])}
    rising, means = (
        point.reshape(-1, 7) if found is None else found[name].to_numpy().reshape(-1, 7)
        for name in ("rising", "expected")
    )
    flat = not np.ptp(rising, axis=1).any()  # the winner adds an epsilon, so it is given full marks
    row["score"] = contest_score(
        smape(rising[:, 0], actual[:, 0]),
        1 if flat else monotonicity(rising[:, 0], bids[:, 0], rising[:, 1:], bids[:, 1:]),
    )
    large = actual[:, 0] >= 10
    gains = [side[large, -1] / np.maximum(side[large, 0], 1e-9) for side in (means, actual)]
    row["doubling error"] = float(np.median(np.abs(gains[0] / gains[1] - 1)))
    if found is not None:
        covered = ((found["low"] <= truth["exposure"]) & (truth["exposure"] <= found["high"])).to_numpy()
        row |= {
            "coverage": covered.mean(),
            "from 10": covered[means.ravel() >= 10].mean(),
            "bias": means.sum() / actual.sum() - 1,
        }
    return row


def run(seed: int, variants: dict) -> list[dict]:
    files = adcast.simulate_exposure(SCRATCH / f"auction{seed}", 600_000, ads=1000, seed=seed, layout="preliminary")
    history, truth = read_history(files["truth"].parent, ExposureOptions()), pl.read_csv(files["truth"])
    plans = read_plans(files.get("test_sample") or files["Btest_sample_bid"], history).whole
    rows = [{"method": "LightGBM on history"} | measured(truth, history_alone(history, plans), None)]
    for name, options in variants.items():
        model = fit_history(history, ExposureOptions(**options))
        found = model.predict(plans.with_columns(day=model.history.days))
        rows.append({"method": name} | measured(truth, found["exposure"].to_numpy(), found))
        print(seed, name, model.record["weights"], model.bid_response.weights.round(2), flush=True)
    return rows


if __name__ == "__main__":
    seeds = [int(word) for word in sys.argv[1:] if word != "--ablate"] or [1, 2, 3]
    variants = VARIANTS | ABLATIONS if "--ablate" in sys.argv else {"adcast": {}}
    report("Each seed", rows := [row for seed in seeds for row in run(seed, variants)])
    report("Mean over seeds", pl.DataFrame(rows).group_by("method", maintain_order=True).mean().to_dicts())
