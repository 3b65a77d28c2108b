"""`adcast.simulate_lift`: a shop's test of two offers, in which every user's true effects are known.

A reminder brings back customers who have been away, and annoys those who bought lately. A coupon moves those who
spend little. So the users who are likeliest to buy are moved the least.
"""

import os
from pathlib import Path

import numpy as np
import polars as pl
from scipy.special import expit

from adcast.core.arrays import Doubles
from adcast.core.errors import AdcastError, quoted
from adcast.core.io.files import replacing

_ARMS = ("control", "coupon", "reminder")
_CHANNELS, _REGIONS = ("web", "app", "store"), ("north", "south", "east", "west")
_START, _DAYS, _DAYS_BEFORE = np.datetime64("2026-05-01"), 28, 90
_BASKET, _BASKET_SPREAD = 45.0, 0.8  # the mean of an order, and the standard deviation of its logarithm
_EFFECTS = ("varied", "even", "none")


def simulate_lift(
    output: str | os.PathLike[str], users: int = 30_000, *, effects: str = "varied", seed: int = 0
) -> dict[str, Path]:
    """Write a test with its outcomes, the same outcomes as dated orders, and as `truth.csv` each user's true uplifts.

    `effects` is `varied`, `even` (the same for all users) or `none`. The test begins on 2026-05-01.
    """
    if users < 100 or seed < 0:
        raise AdcastError("users must be 100 or more, and seed positive")
    if effects not in _EFFECTS:
        raise AdcastError(f"effects is varied, even or none, not {quoted(effects)}")
    random = np.random.default_rng(seed)
    months_away, loyalty = random.integers(1, 13, users), random.normal(size=users)
    channels = random.integers(len(_CHANNELS), size=users)
    chances = expit(-1.6 + 0.8 * loyalty - 0.12 * months_away + 0.3 * (channels == 1))
    uplifts = np.zeros((users, len(_ARMS)))
    if effects == "varied":
        uplifts[:, 1] = 0.16 * expit(-3 * loyalty - 1)
        uplifts[:, 2] = np.where(months_away > 6, 0.1, -0.15 * chances)
    elif effects == "even":
        uplifts[:, 1:] = 0.05, 0.03
    uplifts = np.minimum(uplifts, 1 - chances[:, None])
    arms = random.integers(len(_ARMS), size=users)
    bought = random.random(users) < chances + uplifts[np.arange(users), arms]
    revenue = bought * _baskets(random, users)

    test = pl.DataFrame({"user_id": np.arange(users) + 1}).with_columns(
        email=pl.format("user{}@example.com", "user_id"),
        months_away=months_away,
        past_spend=np.round(np.exp(4.5 + 0.7 * loyalty), 2),
        channel=np.array(_CHANNELS)[channels],
        region=random.choice(_REGIONS, users),
        group=np.array(_ARMS)[arms],
        purchase=bought.astype(np.int8),
        revenue=revenue,
    )
    earlier = np.repeat(np.arange(users), random.poisson(3 * chances))
    days = np.append(-random.integers(1, _DAYS_BEFORE, len(earlier)), random.integers(_DAYS, size=bought.sum()))
    orders = {"user_id": np.append(earlier, np.flatnonzero(bought)) + 1, "date": _START + days}
    orders["total"] = np.append(_baskets(random, len(earlier)), revenue[bought])
    truth = test.select("user_id", chance=chances, coupon=uplifts[:, 1], reminder=uplifts[:, 2])
    tables = {"test": test, "orders": pl.DataFrame(orders).sort("date", "user_id"), "truth": truth}
    paths = {name: Path(output, f"{name}.csv") for name in tables}
    for name, table in tables.items():
        with replacing(paths[name]) as draft:
            table.write_csv(draft)
    return paths


def _baskets(random: np.random.Generator, count: int) -> Doubles:
    return np.round(_BASKET * random.lognormal(-(_BASKET_SPREAD**2) / 2, _BASKET_SPREAD, count), 2)
