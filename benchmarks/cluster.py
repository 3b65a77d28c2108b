"""The default model on a Ray cluster of three nodes on this machine, against training without one.

python benchmarks/cluster.py                # flights, cut into files: test AUC and the driver's memory
python benchmarks/cluster.py flights 1 10   # also at ten times the rows, which are resampled and get simulated labels
python benchmarks/cluster.py simulated 400000 4000000   # a simulated log, past the size of the driver's sample

Further arguments such as `epochs=1` or `model=ffm` are options of training.
"""

import json
import os
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl
import psutil
from harness import CLICK_SETS, SCRATCH, click_files, report, simulated

import adcast
from adcast.cluster.local import local_cluster

NODES, FILES = 3, 12
TEST_ROWS = 150_000


def in_files(rows: pl.DataFrame, name: str) -> Path:
    """A folder of files of neighbouring rows."""
    folder = SCRATCH / f"{name}-in-{FILES}-files"
    folder.mkdir(parents=True, exist_ok=True)
    for number, part in enumerate(rows.iter_slices(-(-len(rows) // FILES))):
        part.write_csv(folder / f"{number:02}.csv")
    return folder


def flights(times: int) -> tuple[pl.DataFrame, pl.DataFrame, dict]:
    """Copies with their own labels could be learned by heart, so more rows get labels drawn from a model's scores."""
    train, test = (pl.read_csv(path, infer_schema=False) for path in click_files("flights"))
    options = CLICK_SETS["flights"]
    if times > 1:
        chances = adcast.train(train, model="ffm", threads=1, **options).predict(train)
        random = np.random.default_rng(0)
        places = random.integers(len(train), size=times * len(train))
        labels = np.where(random.random(len(places)) < chances[places], "Y", "N")
        train = train[places].with_columns(pl.Series(options["label"], labels))
    return train, test, options


def simulated_log(rows: int) -> tuple[pl.DataFrame, pl.DataFrame, dict]:
    files = simulated(rows, click_rate=0.2)
    train, test = (pl.read_csv(files[part], infer_schema=False) for part in ("train", "test"))
    return train, test.head(TEST_ROWS), {"label": "click"}


def trained(folder: Path, test: pl.DataFrame, options: dict) -> dict:
    """The peak private memory of a driver of its own, which leaves out mapped files, and its model's test AUC."""
    output = SCRATCH / f"cluster-{os.getpid()}.model"
    driver = psutil.Popen([sys.executable, __file__, "drive", str(folder), str(output), json.dumps(options)])
    private = 0
    while driver.poll() is None:
        memory = driver.memory_info()
        private = max(private, memory.rss - memory.shared)
        time.sleep(0.05)
    assert not driver.returncode
    model, size = adcast.load(output), output.stat().st_size
    output.unlink()
    return {
        "driver MB": round(private / 1e6),
        "model MB": round(size / 1e6),
        "members": " ".join(dict.fromkeys(member.name for member in model.scorer.members)),
        "AUC": model.evaluate(test)["auc"],
    }


def lines(name: str, sizes: list[int], given: dict, address: str) -> Iterator[dict]:
    for size in sizes:
        train, test, options = {"flights": flights, "simulated": simulated_log}[name](size)
        folder = in_files(train, f"{name}-{size}")
        for nodes, cluster in ((NODES, address), (1, None)):
            costs = trained(folder, test, options | given | {"cluster": cluster, "threads": 1})
            yield {"rows": len(train), "nodes": nodes} | costs


name, *arguments = sys.argv[1:] or ["flights", "1"]
if name == "drive":
    adcast.train(arguments[0], **json.loads(arguments[2])).save(arguments[1])
else:
    sizes = [int(one) for one in arguments if one.isdecimal()]
    given = dict(one.split("=") for one in arguments if "=" in one)
    table = []
    with local_cluster(NODES, store_bytes=500 << 20) as nodes:
        for line in lines(name, sizes, given, nodes.address):
            table.append(line)
            print(line, flush=True)
    report("On a cluster of this machine's processes, and without one", table)
