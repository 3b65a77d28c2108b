"""Raw Criteo-layout files to a saved model in 8 GB, and sliced trees against whole ones.

python benchmarks/scale.py ROWS lr ffm auto
python benchmarks/scale.py ROWS slices 1 2 4
"""

import itertools
import sys

import polars as pl
from harness import SCRATCH, measured, report, simulated, timed

import adcast
from adcast.data.source import Source

rows, names = int(sys.argv[1]), sys.argv[2:]
files = simulated(rows, layout="criteo", click_rate=0.25)
test = pl.concat(chunk.frame for chunk in itertools.islice(Source.of(files["test"], "criteo"), 15))

table = []
if names[0] == "slices":
    for count in map(int, names[1:]):
        seconds, model = timed(
            adcast.train, files["train"], format="criteo", model="lightgbm", slices=count, refit=False
        )
        table.append({"slices": count, "seconds": round(seconds), "AUC": model.evaluate(test)["auc"]})
        print(table[-1], flush=True)
else:
    for name in names:
        limit = ["--time-limit", 1800] if name == "auto" else ["--set", "epochs=1"]
        flags = ["--format", "criteo", "--model", name, "--memory", "8GB", *limit, "-o", SCRATCH / "scale.model"]
        cost = measured("train", files["train"], *flags) | {"model GB": (SCRATCH / "scale.model").stat().st_size / 1e9}
        model = adcast.load(SCRATCH / "scale.model")
        scoring, metrics = timed(model.evaluate, test)
        table.append({"model": name} | cost | {"AUC": metrics["auc"], "scoring s": scoring})
        print(table[-1], flush=True)
report(f"{rows:,} simulated rows, tested on {len(test):,}", table)
