"""Test AUC and log loss of models at their defaults, on the five public click sets.

python benchmarks/accuracy.py ffm lightgbm finalmlp
"""

import sys

from harness import CLICK_SETS, click_files, report, timed

import adcast

table = []
for model in sys.argv[1:] or ["ffm", "lightgbm"]:
    row, total = {"model": model}, 0.0
    for name, options in CLICK_SETS.items():
        train, test = click_files(name)
        seconds, pipeline = timed(adcast.train, train, model=model, **options)
        metrics, total = pipeline.evaluate(test), total + seconds
        row[name] = f"{metrics['auc']:.4f} / {metrics['log_loss']:.4f}"
    table.append(row | {"seconds": round(total)})
report("Test AUC / log loss", table)
