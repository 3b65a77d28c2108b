"""The whole account's spend in each month from June 2025 to May 2026, forecast on its first day from earlier rows.

Campaigns that have yet to be created count. With --chronos, the pretrained Chronos-2 forecasts the account's total.
"""

import itertools
import sys
from datetime import date, timedelta

import numpy as np
import polars as pl
from exposure_reports import by_chronos, daily
from harness import DATA, report

import adcast
from adcast.exposure.metrics import wape

# The columns of the date and the spend, and the spend's unit. They are for scoring only.
REPORTS = {"google_ads.csv": ("segments_date", "metrics_cost_micros", 1e6), "meta_ads.csv": ("date_start", "spend", 1)}
FIRSTS = pl.date_range(date(2025, 6, 1), date(2026, 6, 1), "1mo", eager=True).to_list()


def in_month(raw: pl.DataFrame, truth: pl.DataFrame, first: date, stop: date) -> dict:
    def spent(back: int, start: date, end: date) -> float:
        within = pl.col("date").is_between(start - timedelta(back), end - timedelta(back), closed="left")
        return truth.filter(within)["actual"].sum()

    total = adcast.exposure.fit(raw.filter(truth["date"] < first)).totals(month=f"{first:%Y-%m}").row(0, named=True)
    pace, last_year = spent(7, first, first + timedelta(7)) / 7 * (stop - first).days, spent(364, first, stop)
    return {
        "month": f"{first:%Y-%m}",
        "actual": spent(0, first, stop),
        "adcast": total["spend"],
        "low": total["spend_low"],
        "high": total["spend_high"],
        "of new ads": total.get("spend_new", 0.0),
        "last week's pace": pace,
        "364 days before": last_year,
        "their mean": (pace + last_year) / 2,
    }


summary = []
for name, (day, spend, unit) in REPORTS.items():
    raw = pl.read_csv(DATA / "exposure" / name, infer_schema=False)
    truth = raw.select(date=pl.col(day).str.to_date(), actual=pl.col(spend).cast(pl.Float64) / unit)
    spans = list(itertools.pairwise(FIRSTS))
    months = pl.DataFrame([in_month(raw, truth, *span) for span in spans])
    if "--chronos" in sys.argv:
        medians = by_chronos([daily(truth, first) for first, _ in spans], 31)[..., 1]
        sums = [own[: (stop - first).days].sum() for own, (first, stop) in zip(medians, spans, strict=True)]
        months = months.with_columns(pl.Series("Chronos-2", sums))
    report(name, months.with_columns(pl.selectors.float().round().cast(int)).to_dicts())
    actual = months["actual"].to_numpy()
    methods = months.drop("month", "actual", "low", "high", "of new ads")
    covered = np.mean((months["low"].to_numpy() <= actual) & (actual <= months["high"].to_numpy()))
    summary.append(
        {"report": name, "bias": months["adcast"].sum() / actual.sum() - 1, "coverage": covered}
        | {own.name: wape(own.to_numpy(), actual) for own in methods}
    )
report("Monthly spend: adcast's bias and coverage, and each method's WAPE", summary)
