"""The defaults' accuracy and speed beside an earlier release's. The two take turns, in processes of their own.

python benchmarks/beside_a_release.py FOLDER    # FOLDER is the `src` of the earlier release
"""

import json
import os
import subprocess
import sys
import warnings

import polars as pl
from harness import CLICK_SETS, SCRATCH, click_files, microseconds, report, simulated, timed

import adcast

TURNS = 3  # each side keeps its quickest
CANDIDATES = 100


def of_a_public_set(name: str) -> dict:
    train, test = click_files(name)
    seconds, model = timed(adcast.train, train, **CLICK_SETS[name])
    model.save(path := SCRATCH / "release.model")
    model = adcast.load(path)
    rows = pl.concat(chunk.frame for chunk in model.trained.source(test)).head(2000).to_dicts()
    names = list(rows[0])
    context = {name: rows[0][name] for name in names[::2]}
    candidates = [{name: row[name] for name in names[1::2]} for row in rows[:CANDIDATES]]
    return {
        "AUC": model.evaluate(test)["auc"],
        "training, s": seconds,
        "one row, us": microseconds(model.predict, [(row,) for row in rows])["p50"],
        "ranking, us": microseconds(model.rank, [(context, candidates)] * 200)["p50"],
        "a file, s": min(timed(model.predict, test)[0] for _ in range(5)),
        "MB": path.stat().st_size / 1e6,
    }


def of_a_large_log(model: str) -> dict:
    log = simulated(1_000_000, layout="criteo", click_rate=0.25)["train"]
    return {"training, s": timed(adcast.train, log, format="criteo", model=model, epochs=1)[0]}


JOBS = dict.fromkeys(CLICK_SETS, of_a_public_set) | dict.fromkeys(("lr", "ffm"), of_a_large_log)


def side(environment: dict) -> dict:
    done = subprocess.run([sys.executable, __file__], env=environment, check=True, stdout=subprocess.PIPE)
    return json.loads(done.stdout)


if len(sys.argv) == 1:
    warnings.simplefilter("ignore")
    SCRATCH.mkdir(exist_ok=True)
    of_a_public_set("avazu")  # imports and kernels
    print(json.dumps({name: job(name) for name, job in JOBS.items()}))
else:
    turns = [(side(dict(os.environ)), side(os.environ | {"PYTHONPATH": sys.argv[1]})) for _ in range(TURNS)]
    table = []
    for job in JOBS:
        for figure in turns[0][0][job]:
            this, earlier = (min(turn[place][job][figure] for turn in turns) for place in (0, 1))
            table.append({"figure": figure, "job": job, "this": this, "earlier": earlier, "ratio": this / earlier})
    report(
        "auto on the public sets; lr and ffm on a million simulated rows", sorted(table, key=lambda row: row["figure"])
    )
