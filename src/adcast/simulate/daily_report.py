"""A made-up daily report, as an ad platform exports one."""

from pathlib import Path

import numpy as np
import polars as pl

from adcast.core.io.files import replacing

_FIRST_DAY = np.datetime64("2026-01-05")  # a Monday
_ADS_IN_A_CAMPAIGN = 5
_EDITS_A_DAY = 0.1  # of each ad's bid
_BID_POWER, _PRICE_POWER = 0.6, 0.4  # how impressions, and what each costs, rise with the bid
_WEEKEND = 0.7
_SHARE_PAUSED = 0.1


def write_daily_report(path: Path, ads: int, days: int, seed: int) -> None:
    """A few large ads make most of the total. Levels wander, bids are edited, and some ads are paused in the end."""
    random = np.random.default_rng(seed)
    shape = ads, days
    edits = random.normal(0, 0.25, shape) * (random.random(shape) < _EDITS_A_DAY)
    bids = np.exp(edits.cumsum(axis=1)).round(2).clip(0.01)
    levels = np.geomspace(20, 5000, ads)[:, None] * np.exp(random.normal(0, 0.03, shape).cumsum(axis=1))
    weekly = np.where(np.arange(days) % 7 < 5, 1, _WEEKEND)
    last_days = np.where(random.random(ads) < _SHARE_PAUSED, random.integers(days // 2, days, ads), days)
    running = np.arange(days) < last_days[:, None]
    shown = random.poisson(levels * weekly * bids**_BID_POWER * random.lognormal(0, 0.15, shape)) * running
    ad, day = np.divmod(np.arange(ads * days), days)
    report = pl.DataFrame(
        {
            "Day": _FIRST_DAY + day,
            "Campaign": [f"campaign{number // _ADS_IN_A_CAMPAIGN}" for number in ad],
            "Ad ID": [f"ad{number}" for number in ad],
            "Status": np.where(last_days[ad] < days, "Paused", "Enabled"),
            "Bid": bids.ravel(),
            "Impressions": shown.ravel(),
            "Clicks": random.binomial(shown, random.uniform(0.01, 0.06, (ads, 1))).ravel(),
            "Cost": (shown * bids**_PRICE_POWER / 100).round(2).ravel(),
        }
    )
    with replacing(path) as draft:
        report.filter(pl.col("Impressions") > 0).sort("Day", maintain_order=True).write_csv(draft)
