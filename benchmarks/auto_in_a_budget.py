"""`auto` beside `ffm` on a simulated log in Criteo's layout, both with their defaults and in one memory budget.

python benchmarks/auto_in_a_budget.py [ROWS]

The budget is 8 GB for 45 million rows, and in proportion for other sizes. Those rows need about 30 GB of disk.
"""

import itertools
import sys

import polars as pl
from harness import SCRATCH, measured, report, simulated

import adcast
from adcast.data.source import Source

rows = int(sys.argv[1]) if sys.argv[1:] else 500_000
budget = f"{round(8000 * rows / 45_000_000)}MB"
files = simulated(rows, layout="criteo", click_rate=0.25)
test = pl.concat(chunk.frame for chunk in itertools.islice(Source.of(files["test"], "criteo"), 15))

table = []
for name in ("ffm", "auto"):
    path = SCRATCH / f"{name}-in-a-budget.model"
    cost = measured("train", files["train"], "--format", "criteo", "--model", name, "--memory", budget, "-o", path)
    model = adcast.load(path)
    result = {
        "times ffm's": cost["seconds"] / (table[0] if table else cost)["seconds"],
        "model GB": path.stat().st_size / 1e9,
        "AUC": model.evaluate(test)["auc"],
        "counts and rates": len(model.scorer.features.named("count", "rate")),
        "members": ", ".join(f"{member.name} {member.weight:.2f}" for member in model.scorer.members),
    }
    table.append({"model": name} | cost | result)
    print(table[-1], flush=True)
report(f"{rows:,} simulated rows in {budget}, tested on {len(test):,}", table)
