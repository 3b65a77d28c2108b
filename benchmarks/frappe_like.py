"""finalmlp's defaults against the paper's settings for Frappe, on simulated data of its kind."""

from harness import frappe_like, report

import adcast

PAPER = {"hidden": 400, "hidden2": 100, "dropout": 0.4, "dropout2": 0.4, "l2": 0.05, "batch_size": 4096, "heads": 5}
PAPER |= {"gate_width": 400, "context": "user", "context2": "item", "min_count": 1}
frame = frappe_like()
train, valid, test = frame[:202_000], frame[202_000:259_000], frame[259_000:]
table = []
for title, options in {"defaults": {}, "the paper's settings": PAPER}.items():
    model = adcast.train(train, "label", model="finalmlp", valid=valid, **options)
    table.append(
        {"settings": title, "AUC": model.evaluate(test)["auc"], "epochs": len(model.record.members[0]["history"])}
    )
report("Test AUC", table)
