"""How often the 95% intervals of `adcast.lift` hold the truth, in made-up tests, beside the textbook interval.

python benchmarks/lift_intervals.py [--tests 1000] [--traits]

With --traits, each test has traits that narrow the interval. That trains models, and takes about a second a test.
"""

import argparse
import warnings

import numpy as np
import polars as pl
from harness import report

import adcast

LIFT = 0.25
# The users, the share that is treated, the rate of buying, and the standard deviation of the logarithm of an order.
CASES = {
    "common outcome": (4000, 0.5, 0.1, 0),
    "rare outcome": (20_000, 0.5, 0.002, 0),
    "rare outcome, 10% held out": (20_000, 0.9, 0.003, 0),
    "heavy-tailed spend": (10_000, 0.5, 0.02, 1.5),
    "heavy-tailed spend, 10% held out": (20_000, 0.9, 0.01, 1.5),
}


def one_test(case: tuple, seed: int, traits: bool) -> dict:
    users, treated, rate, spread = case
    random = np.random.default_rng(seed)
    keenness, age = random.uniform(size=users), random.integers(18, 80, users)
    arm = random.random(users) < treated
    chances = rate * 4 * keenness**3 * (1 + LIFT * arm)  # 4 u^3 has a mean of one
    outcome = (random.random(users) < chances) * random.lognormal(0, spread, users)
    test = pl.DataFrame({"treated": arm, "y": outcome} | ({"keenness": keenness, "age": age} if traits else {}))
    [row] = adcast.lift(test, "y", split=1 - treated, force=True, folds=3, threads=1).effects.to_dicts()
    truth = rate * LIFT * np.exp(spread**2 / 2)
    return {
        "effect": row["low"] <= truth <= row["high"],
        "lift": None if row["lift"] is None else row["lift_low"] <= LIFT <= row["lift_high"],
        "textbook": abs(row["plain_effect"] - truth) <= 1.96 * row["plain_error"],
        "width over the textbook's": (row["high"] - row["low"]) / (2 * 1.96 * row["plain_error"]),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--tests", type=int, default=1000, help="of each case")
    parser.add_argument("--traits", action="store_true")
    given = parser.parse_args()
    warnings.simplefilter("ignore", adcast.AdcastWarning)  # one fair test in a thousand fails a check
    tests = pl.DataFrame(
        [
            {"case": name} | one_test(case, 10_000 * number + seed, given.traits)
            for number, (name, case) in enumerate(CASES.items())
            for seed in range(given.tests)
        ]
    )
    means = tests.group_by("case", maintain_order=True).mean().to_dicts()
    overall = {"case": "all"} | tests.drop("case").mean().row(0, named=True)
    report(f"The share of {given.tests:,} tests in which the interval holds the truth", [*means, overall])
