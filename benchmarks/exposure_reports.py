"""Three real daily reports, 14 days ahead, at six cut-offs 45 days apart, the last 15 days before the report's end.

Each fit sees the earlier rows as the file has them, with no flags. Every ad with impressions in the 14 days before is
forecast, and a day with no row is a zero. With --chronos, the pretrained Chronos-2 forecasts the same ads.
"""

import sys
import warnings
from datetime import timedelta

import numpy as np
import polars as pl
from harness import DATA, SCRATCH, peer, report

import adcast
from adcast.exposure.metrics import smape, wape

# The columns of the date, the ad and its impressions. They are for scoring only.
REPORTS = {
    "google_ads.csv": ("segments_date", "campaign_id", "metrics_impressions"),
    "meta_ads.csv": ("date_start", "campaign_id", "impressions"),
    "advertisers_daily.csv.gz": ("date", "ad_id", "impressions"),
}
DAYS = 14
TOTALS = {"account": [], "account by day": ["date"], "account by week": ["week"], "ad by week": ["ad_id", "week"]}
warnings.simplefilter("ignore", adcast.AdcastWarning)


def at_cutoff(raw: pl.DataFrame, truth: pl.DataFrame, cutoff) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Each ad's days and their totals, beside what happened."""

    def before(days: int) -> pl.DataFrame:
        return truth.filter(pl.col("date").is_between(cutoff - timedelta(days), cutoff, closed="left"))

    model = adcast.exposure.fit(raw.filter(truth["date"] < cutoff))
    plans = before(DAYS).filter(pl.col("actual") > 0).select("ad_id").unique()
    weeks = {ad: np.pad(own["actual"], (0, 7 - len(own))) for (ad,), own in before(7).group_by("ad_id")}
    rows = model.forecast(plans, DAYS).join(truth, on=["ad_id", "date"], how="left")
    assert rows["date"].min() == cutoff
    past = np.array([weeks.get(ad, np.zeros(7)) for ad in rows["ad_id"]])
    rows = rows.with_columns(
        pl.col("actual").fill_null(0),
        mean=past.mean(axis=1),
        median=np.median(past, axis=1),
        week=pl.col("date").dt.truncate("1w"),
        cutoff=cutoff,
    )
    totals = []
    for name, keys in TOTALS.items():
        actual = rows.group_by("cutoff", *keys).agg(pl.sum("actual")).sort("cutoff", *keys)["actual"]
        totals.append(model.totals(plans, DAYS, keys).select("low", "high", actual=actual, by=pl.lit(name)))
    return rows, pl.concat(totals)


def by_chronos(pasts: list[np.ndarray], days: int) -> np.ndarray:
    """(series, days, 3): its first decile, median and last decile. The peer needs `chronos-forecasting`."""
    SCRATCH.mkdir(exist_ok=True)
    np.savez(path := SCRATCH / "chronos.npz", *pasts)
    return np.array(peer("run_chronos", path=path, days=days)["quantiles"]).clip(0)


def daily(truth: pl.DataFrame, cutoff) -> np.ndarray:
    """The sum of each day, from the first with a row to the one before the cut-off."""
    known = truth.filter(pl.col("date") < cutoff)
    days = (known["date"] - known["date"].min()).dt.total_days()
    return np.bincount(days, known["actual"].fill_null(0), (cutoff - known["date"].min()).days)


def chronos_wape(rows: pl.DataFrame, truth: pl.DataFrame) -> float:
    cases = rows.sort("date").partition_by("ad_id", "cutoff", as_dict=True)
    medians = by_chronos([daily(truth.filter(ad_id=ad), cutoff) for ad, cutoff in cases], DAYS)[..., 1]
    return wape(medians, np.array([own["actual"] for own in cases.values()]))


def coverage(rows: pl.DataFrame) -> float:
    return rows.select(pl.col("actual").is_between("low", "high").mean()).item()


def scored(rows: pl.DataFrame) -> dict:
    actual, expected, exposure, mean, median = (
        rows.select("actual", "expected", "exposure", "mean", "median").to_numpy().T
    )
    return {
        "WAPE": wape(expected, actual),
        "7-day mean": wape(mean, actual),
        "ratio": wape(expected, actual) / wape(mean, actual),
        "SMAPE": smape(exposure, actual),
        "7-day median": smape(median, actual),
        "coverage": coverage(rows),
        "bias": expected.sum() / actual.sum() - 1,
    }


if __name__ == "__main__":
    accuracy, covered = [], []
    for name, (date, ad, impressions) in REPORTS.items():
        raw = pl.read_csv(DATA / "exposure" / name, infer_schema=False)
        truth = raw.select(date=pl.col(date).str.to_date(), ad_id=ad, actual=pl.col(impressions).cast(pl.Float64))
        cutoffs = [truth["date"].max() - timedelta(15 + 45 * back) for back in range(6)]
        rows, totals = zip(*(at_cutoff(raw, truth, cutoff) for cutoff in cutoffs), strict=True)
        worst = max(scored(own)["ratio"] for own in rows)
        accuracy.append({"report": name} | scored(pl.concat(rows)) | {"worst cut-off's ratio": worst})
        if "--chronos" in sys.argv:
            accuracy[-1]["Chronos-2"] = chronos_wape(pl.concat(rows), truth)
        covered.append({"report": name} | {by: coverage(pl.concat(totals).filter(by=by)) for by in TOTALS})
    report("Daily reports", accuracy)
    report("The share of totals inside their 80% interval", covered)
