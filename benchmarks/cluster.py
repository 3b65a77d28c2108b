"""Training on a Ray cluster of three nodes on this machine, against training without one.

python benchmarks/cluster.py flat 600000                    # the driver's costs, at these rows and at ten times as many
python benchmarks/cluster.py accuracy ffm lightgbm deepfm   # test AUC on the flights data, cut into files
"""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import polars as pl
import psutil
from harness import CLICK_SETS, SCRATCH, click_files, report, simulated

import adcast
from adcast.cluster.local import local_cluster

NODES, FILES = 3, 12
TEST_ROWS = 150_000
# With a third held out, all the driver's samples are full from 600,000 rows on.
FLAT = {"label": "click", "model": "ffm", "epochs": 2, "valid_share": 0.34}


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


def cases(what: str, names: list[str]):
    if what == "flat":
        for rows in (int(names[0]), 10 * int(names[0])):
            files = simulated(rows, click_rate=0.2)
            folder = in_files(files["train"], f"log-{rows}")
            size = round(sum(file.stat().st_size for file in folder.iterdir()) / 1e6)
            test = pl.read_csv(files["test"], infer_schema=False, n_rows=TEST_ROWS)
            yield {"rows": rows, "files MB": size}, folder, test, FLAT
    else:
        train, test = click_files("flights")
        for name in names:
            options = CLICK_SETS["flights"] | {"model": name}
            yield {"model": name}, in_files(train, "flights"), pl.read_csv(test, infer_schema=False), options


if sys.argv[1] == "drive":
    drive(sys.argv[2], sys.argv[3], json.loads(sys.argv[4]))
else:
    table = []
    with local_cluster(NODES, store_bytes=500 << 20) as cluster:
        for case, folder, test, options in cases(sys.argv[1], sys.argv[2:]):
            for nodes, address in ((NODES, cluster.address), (1, None)):
                table.append(case | {"nodes": nodes} | trained(folder, test, options | {"cluster": address}))
                print(table[-1], flush=True)
    report("The driver's costs, and test AUC", table)
