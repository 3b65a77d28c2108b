"""Vowpal Wabbit on a stream: score each period, then learn from it. Its settings are chosen on the first part."""

import itertools
import json
import sys
from pathlib import Path

import vowpalwabbit
from sklearn.metrics import roc_auc_score

job = json.loads(sys.argv[1])
lines = Path(job["data"]).read_text().splitlines()
cut = job["first"] - job["period"]


def trial(settings: str) -> tuple[float, vowpalwabbit.Workspace]:
    model = vowpalwabbit.Workspace(f"--quiet --loss_function logistic -b 22 {settings}")
    for line in lines[:cut]:
        model.learn(line)
    held = lines[cut : job["first"]]
    return roc_auc_score([line[0] == "1" for line in held], list(map(model.predict, held))), model


grid = (f"-l {rate} {pairs}" for rate, pairs in itertools.product((0.1, 0.5), ("", "-q aa")))
model, scores = max(map(trial, grid), key=lambda result: result[0])[1], []
for start in range(cut, len(lines), job["period"]):
    period = lines[start : start + job["period"]]
    scores.append(list(map(model.predict, period)))
    for line in period:
        model.learn(line)
print(json.dumps({"scores": scores[1:]}))
