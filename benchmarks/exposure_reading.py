"""Reading a daily report of a million rows into a history, beside Polars' bare read of the same file."""

import time
from functools import partial

import numpy as np
import polars as pl
from harness import SCRATCH, report

from adcast.core.findings import collected
from adcast.exposure.options import ExposureOptions
from adcast.exposure.sources import read_history

ROWS, DAYS, RUNS = 1_000_000, 200, 7


def plain(devices: int = 1) -> pl.DataFrame:
    """A row for each day, ad and device, in order of day."""
    random = np.random.default_rng(0)
    ads = ROWS // DAYS // devices
    day, ad, device = np.indices((DAYS, ads, devices)).reshape(3, -1)
    impressions = random.poisson(random.lognormal(5, 1, ads)[ad])
    clicks = random.binomial(impressions, 0.04)
    keys = pl.DataFrame({"date": np.datetime64("2026-01-01") + day, "ad": ad, "device": device})
    return keys.select(
        "date",
        campaign=pl.format("Campaign {}", pl.col("ad") // 20),
        ad_id=pl.col("ad") + 7_000_000_000,
        impressions=impressions,
        clicks=clicks,
        spend=(clicks * random.lognormal(-1, 0.2, ROWS)).round(2),
        conversions=random.binomial(clicks, 0.05),
        **({"device": pl.format("device {}", "device")} if devices > 1 else {}),
    )


def googles_console() -> pl.DataFrame:
    names = {"date": "Day", "campaign": "Campaign", "ad_id": "Ad group ID", "impressions": "Impr.", "spend": "Cost"}
    settings = {"Ad group status": "Enabled", "Currency code": "USD", "Bid strategy type": "Manual CPC"}
    return (
        plain()
        .with_columns(
            **{name: pl.lit(value) for name, value in settings.items()},
            **{"Default max. CPC": 0.5, "Budget": 500.0, "Conv. value": pl.col("conversions") * 40.5},
            CTR=pl.format("{}%", (100 * pl.col("clicks") / pl.col("impressions")).fill_nan(0).round(2)),
        )
        .rename(names)
    )


def least_seconds(*works) -> np.ndarray:
    """For each work, of the clock and of all cores together. They take turns, so that any other load falls on all."""
    runs = np.empty((RUNS, len(works), 2))
    for run in runs:
        for place, work in enumerate(works):
            started = time.perf_counter(), time.process_time()
            work()
            run[place] = time.perf_counter() - started[0], time.process_time() - started[1]
    return runs.min(axis=0)


LAYOUTS = {"plain": plain, "split by device": lambda: plain(devices=4), "Google's columns": googles_console}

if __name__ == "__main__":
    SCRATCH.mkdir(parents=True, exist_ok=True)
    table = []
    for name, make in LAYOUTS.items():
        make().write_csv(path := SCRATCH / "report.csv")
        with collected(silently=True):
            (bare, bare_cpu), (ours, our_cpu) = least_seconds(
                partial(pl.read_csv, path), partial(read_history, path, ExposureOptions())
            )
        figures = {"Polars, s": bare, "adcast, s": ours, "ratio": ours / bare, "ratio of CPU time": our_cpu / bare_cpu}
        table.append({"layout": name, "MB": path.stat().st_size // 10**6} | figures)
    report("Reading a report of a million rows", table)
