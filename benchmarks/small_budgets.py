"""The AUC that `auto` loses when its memory budget is small.

python benchmarks/small_budgets.py [--seeds N] [--valid] [SET ...]

With `--valid`, a fifth of the training rows stands in for the test file, so that choices can be made on it.
"""

import argparse
import statistics

import numpy as np
import polars as pl
from harness import CLICK_SETS, click_files, report

import adcast
from adcast.data.source import Source

BUDGETS = {"flights": "20MB", "amazon": "11MB", "criteo": "40MB"}

parser = argparse.ArgumentParser()
parser.add_argument("sets", nargs="*", default=list(BUDGETS))
parser.add_argument("--seeds", type=int, default=1)
parser.add_argument("--valid", action="store_true")
arguments = parser.parse_args()

table = []
for name in arguments.sets:
    (train, test), options = click_files(name), CLICK_SETS[name]
    if arguments.valid:
        rows = pl.concat(chunk.frame for chunk in Source.of(train, options.get("format")))
        held = np.random.default_rng(0).random(len(rows)) < 0.2
        train, test = rows.filter(~held), rows.filter(held)
    ample, small = (
        [adcast.train(train, **options, **budget, seed=seed).evaluate(test)["auc"] for seed in range(arguments.seeds)]
        for budget in ({}, {"memory": BUDGETS[name]})
    )
    lost = np.subtract(ample, small)
    means = {"AUC": statistics.mean(ample), "AUC in the budget": statistics.mean(small)}
    table.append({"set": name, "budget": BUDGETS[name]} | means | {"mean lost": lost.mean(), "most lost": lost.max()})
    print(table[-1], flush=True)
report(f"auto in a small budget, over {arguments.seeds} seeds", table)
