"""Every model on 2 million simulated rows with planted pairwise and third-order effects.

python benchmarks/planted_effects.py [cpu|cuda] [MODEL...]
"""

import sys

import polars as pl
from harness import report, simulated

import adcast
from adcast.metrics.scores import auc, log_loss
from adcast.models.registry import MODEL_NAMES, is_network

EPOCHS = 2  # the most for a network
device, names = (sys.argv[1:] or ["cpu"])[0], sys.argv[2:] or MODEL_NAMES
files = simulated(2_000_000)
train, test = pl.read_csv(files["train"]), pl.read_csv(files["test"])
truth, labels = pl.read_csv(files["truth"])["probability"].to_numpy(), test["click"].to_numpy()
table = [{"model": "true probabilities", "AUC": auc(truth, labels), "log loss": log_loss(truth, labels)}]
for name in names:
    model = adcast.train(
        train, "click", model=name, **({"device": device, "epochs": EPOCHS} if is_network(name) else {})
    )
    metrics = model.evaluate(test)
    table.append(
        {
            "model": name,
            "AUC": metrics["auc"],
            "log loss": metrics["log_loss"],
            "validation AUC": model.record.validation["auc"],
        }
    )
    print(table[-1], len(model.record.members[0]["history"]), f"{model.record.seconds:.0f} s", flush=True)
report(f"Test scores, with networks trained on {device}", table)
