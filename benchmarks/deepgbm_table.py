"""The DeepGBM paper's table, with every model at its defaults."""

from harness import CLICK_SETS, click_files, report

import adcast

MODELS = {name: {"model": name} for name in ("lr", "fm", "deepfm", "lightgbm")}
MODELS["lightgbm, with deepgbm's features"] = {"model": "lightgbm", "counts": "all,found", "rates": "all,found"}
MODELS |= {f"deepgbm {variant}": {"model": "deepgbm", "variant": variant} for variant in ("d1", "d2", "full")}

table = []
for title, options in MODELS.items():
    table.append({"model": title})
    for name in ("flights", "criteo"):
        train, test = click_files(name)
        table[-1][name] = adcast.train(train, **CLICK_SETS[name], **options).evaluate(test)["auc"]
    print(table[-1], flush=True)
report("Test AUC", table)
