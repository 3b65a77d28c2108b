"""Training on a Ray cluster of three nodes on this machine, against training without one.

python benchmarks/cluster.py flat 600000   # the driver's costs, at these rows and at ten times as many
python benchmarks/cluster.py accuracy      # test AUC on the flights data, cut into files
"""

import json
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import polars as pl
import psutil
from harness import CLICK_SETS, SCRATCH, click_files, report, simulated

import adcast
from adcast.cluster.local import local_cluster
from adcast.core.compute import workers

NODES, FILES = 3, 12
TEST_ROWS = 150_000
# With a third held out, all the driver's samples are full from 600,000 rows on.
FLAT = {"label": "click", "model": "ffm", "epochs": 2, "valid_share": 0.34}
FIXED_LENGTHS = {  # with nothing held out, both ways learn the same rows
    "lr": {"epochs": 2},
    "ffm": {"epochs": 2},
    "lightgbm": {"trees": 100, "learning_rate": 0.15},
    "deepfm": {"epochs": 2, "precision": "float32"},
}


def in_files(path: Path, name: str) -> Path:
    """A folder of the file's rows, cut into files of neighbouring rows."""
    folder = SCRATCH / f"{name}-in-{FILES}-files"
    if not (folder / f"{FILES - 1:02}.csv").exists():
        folder.mkdir(parents=True, exist_ok=True)
        rows = pl.read_csv(path, infer_schema=False)
        for number, part in enumerate(rows.iter_slices(-(-len(rows) // FILES))):
            part.write_csv(folder / f"{number:02}.csv")
    return folder


def drive(folder: str, output: str, options: dict) -> None:
    """Train, and print the bytes that this process read from files, imports included, and got from workers."""
    received = [0]
    if options["cluster"]:
        import ray

        get = ray.get

        def counting(*arguments, **named):
            got = get(*arguments, **named)
            received[0] += sum(len(one) for one in (got if isinstance(got, list) else [got]) if isinstance(one, bytes))
            return got

        ray.get = counting
    model = adcast.train(folder, **options)
    read = psutil.Process().io_counters().read_chars
    model.save(output)
    print(json.dumps({"read MB": round(read / 1e6), "from workers MB": round(received[0] / 1e6)}))


def trained(folder: Path, test: pl.DataFrame, options: dict) -> dict:
    """The costs of a driver of its own, and its model's test AUC. Private memory leaves out mapped files."""
    output = SCRATCH / f"cluster-{os.getpid()}.model"
    command = [sys.executable, __file__, "drive", str(folder), str(output), json.dumps(options | {"threads": 1})]
    driver, private = psutil.Popen(command, stdout=subprocess.PIPE, text=True), 0
    while driver.poll() is None:
        memory = driver.memory_info()
        private = max(private, memory.rss - memory.shared)
        time.sleep(0.05)
    assert not driver.returncode
    costs = {"private MB": round(private / 1e6)} | json.loads(driver.stdout.read().splitlines()[-1])
    scores = {"model MB": round(output.stat().st_size / 1e6), "AUC": adcast.load(output).evaluate(test)["auc"]}
    output.unlink()
    return costs | scores


def flat(rows: int, address: str) -> Iterator[dict]:
    for count in (rows, 10 * rows):
        files = simulated(count, click_rate=0.2)
        folder = in_files(files["train"], f"log-{count}")
        case = {"rows": count, "files MB": round(sum(file.stat().st_size for file in folder.iterdir()) / 1e6)}
        test = pl.read_csv(files["test"], infer_schema=False, n_rows=TEST_ROWS)
        for nodes, cluster in ((NODES, address), (1, None)):
            yield case | {"nodes": nodes} | trained(folder, test, FLAT | {"cluster": cluster})


def accuracy(address: str) -> Iterator[dict]:
    """Other seeds show how much of a difference is chance."""
    train, test = click_files("flights")
    folder = in_files(train, "flights")
    with adcast.resources(cluster=address), workers.employing(workers.Workers()):  # joined once, and not yet used
        for name, lengths in FIXED_LENGTHS.items():
            options = CLICK_SETS["flights"] | lengths | {"model": name, "early_stopping": False, "threads": 1}
            runs = {f"{NODES} nodes": {"cluster": address}} | {f"one, seed {seed}": {"seed": seed} for seed in range(3)}
            models = {title: adcast.train(folder, **options, **run) for title, run in runs.items()}
            yield {"model": name} | {title: model.evaluate(test)["auc"] for title, model in models.items()}


if sys.argv[1] == "drive":
    drive(sys.argv[2], sys.argv[3], json.loads(sys.argv[4]))
else:
    table = []
    with local_cluster(NODES, store_bytes=500 << 20) as nodes:
        for line in flat(int(sys.argv[2]), nodes.address) if sys.argv[1] == "flat" else accuracy(nodes.address):
            table.append(line)
            print(line, flush=True)
    report("On a cluster of this machine's processes, and without one", table)
