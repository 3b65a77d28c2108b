"""The default model against the best of the single models that it chooses among, each at its own defaults.

python benchmarks/auto_against_singles.py [public|frappe|planted|kuairand] [ROWS]

`public` and `frappe` take about two minutes. `planted` has 2 million simulated rows unless ROWS says otherwise.
"""

import sys

from harness import CLICK_SETS, click_files, frappe_like, report, simulated, timed
from histories import FOLDER, options_for

import adcast

which = sys.argv[1] if len(sys.argv) > 1 else "public"
singles = ["ffm", "lightgbm", "din" if which == "kuairand" else "finalmlp"]
if which == "public":
    jobs = {name: (*click_files(name), options) for name, options in CLICK_SETS.items()}
elif which == "frappe":
    frame = frappe_like()
    jobs = {which: (frame[:202_000], frame[259_000:], {"label": "label"})}
elif which == "kuairand":
    jobs = {which: (FOLDER / "train.parquet", FOLDER / "test.parquet", options_for(["is_click"]))}
else:
    files = simulated(int(sys.argv[2]) if len(sys.argv) > 2 else 2_000_000)
    jobs = {which: (files["train"], files["test"], {"label": "click"})}

table = []
for name, (train, test, options) in jobs.items():
    aucs = {single: adcast.train(train, model=single, **options).evaluate(test)["auc"] for single in singles}
    seconds, model = timed(adcast.train, train, **options)
    auto, members = model.evaluate(test)["auc"], " ".join(member.name for member in model.scorer.members)
    table.append(
        {"set": name, **aucs, "auto": auto, "lead": auto - max(aucs.values()), "s": round(seconds), "members": members}
    )
    print(table[-1], flush=True)
report("Test AUC, and auto's lead over the best single model", table)
