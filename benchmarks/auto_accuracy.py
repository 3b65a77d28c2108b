"""The default model against CatBoost in the same run: on the five public sets, or on two simulated logs.

python benchmarks/auto_accuracy.py [public|drift|rare]
"""

import sys

import numpy as np
from catboost_peer import catboost
from harness import CLICK_SETS, SCRATCH, click_files, report, simulated, timed

import adcast
from adcast.core.schema import Target
from adcast.metrics.gaps import Estimates
from adcast.metrics.scores import auc, log_loss
from adcast.scoring.evaluation import scored

LOGS = {"drift": {"drift": "ads,numbers,rate"}, "rare": {"click_rate": 0.002, "drift": "ads,numbers,rate"}}
which = sys.argv[1] if len(sys.argv) > 1 else "public"
if which == "public":
    jobs = {name: (*click_files(name), options) for name, options in CLICK_SETS.items()}
else:
    files = simulated(2_000_000, **LOGS[which])
    jobs = {which: (files["train"], files["test"], {"label": "click"})}

table, aucs, times = [], [], []
for name, (train, test, options) in jobs.items():
    seconds, model = timed(adcast.train, train, **options)
    print(
        name,
        [(member["name"], round(member["weight"], 2), round(member["seconds"])) for member in model.record.members],
    )
    dataset = model.trained.read(test)
    ours = scored(model.trained, dataset)
    print(f"{seconds:.0f} s, validation AUC {model.record.validation['auc']:.4f}", flush=True)
    scores, result = catboost(model, train, test, ids=name in ("amazon", "avazu"), name=name)
    model.save(SCRATCH / f"{name}.model")  # for auto_scoring.py
    first, second = (Estimates.of(own, np.arange(len(own)), Target()) for own in (ours, dataset.beside(scores)))
    row = {"set": name}
    for side, own, took in (("auto", ours.scores, seconds), ("CatBoost", scores, result["seconds"])):
        row |= {side: f"{auc(own, ours.labels):.4f} / {log_loss(own, ours.labels):.4f}", f"{side} s": round(took)}
    aucs.append([auc(own, ours.labels) for own in (ours.scores, scores)])
    times.append([seconds, result["seconds"]])
    table.append(row | {"paired standard error": first.auc.less(second.auc).error})
report("Test AUC / log loss, and seconds of training", table)
print("Mean AUC: {:.4f} for auto, and {:.4f} for CatBoost".format(*np.mean(aucs, axis=0)))
(ours, theirs), ratios = np.sum(times, axis=0), np.divide(*np.transpose(times))
print(f"auto's time over CatBoost's: {ours / theirs:.2f} in all, and {ratios.max():.2f} at worst")
