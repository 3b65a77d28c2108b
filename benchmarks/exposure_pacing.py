"""`pace` on the real Google and Meta reports: each month's spend from June 2025 to May 2026, projected on its 16th.

The model is fitted on the days before that. The straight line is the spend so far, times the month's days over theirs.

python benchmarks/exposure_pacing.py [DAY]
"""

import sys
import warnings
from datetime import date

import polars as pl
from harness import DATA, report

import adcast

# The columns of the date and the spend, and the spend's unit. They are for scoring only.
REPORTS = {"google_ads.csv": ("segments_date", "metrics_cost_micros", 1e6), "meta_ads.csv": ("date_start", "spend", 1)}
MONTHS = pl.date_range(date(2025, 6, 1), date(2026, 5, 1), "1mo", eager=True).to_list()
warnings.simplefilter("ignore", adcast.AdcastWarning)


def in_month(name: str, first: date, day: int, **options: str) -> dict:
    when, spend, unit = REPORTS[name]
    raw = pl.read_csv(DATA / "exposure" / name, infer_schema=False)
    dates = raw[when].str.to_date()
    actual = raw[spend].cast(pl.Float64).filter(dates.dt.month_start() == first).sum() / unit
    model = adcast.exposure.fit(raw.filter(dates < first.replace(day=day)), **options)
    totals = model.pace(1e9, month=f"{first:%Y-%m}")["totals"]  # no projection depends on the budget
    figures = ("spent", "projected", "projected_low", "projected_high", "straight_line")
    return {"month": f"{first:%Y-%m}", "actual": actual} | {own: totals[own] for own in figures}


def main(day: int = 16) -> None:
    summary = []
    for name in REPORTS:
        months = pl.DataFrame([in_month(name, first, day) for first in MONTHS])
        report(name, months.with_columns(pl.selectors.float().round().cast(int)).to_dicts())
        actual = pl.col("actual")
        ours, line = ((pl.col(own) - actual).abs() for own in ("projected", "straight_line"))
        figures = {
            "adcast": ours.sum() / actual.sum(),
            "straight line": line.sum() / actual.sum(),
            "ratio": ours.sum() / line.sum(),
            "ratio of mean relative errors": (ours / actual).mean() / (line / actual).mean(),
            "worst month": (ours / actual).max(),
            "the line's": (line / actual).max(),
            "coverage": actual.is_between("projected_low", "projected_high").mean(),
        }
        summary.append({"report": name} | months.select(**figures).row(0, named=True))
    report(f"The month's spend, projected on day {day}: WAPE", summary)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
