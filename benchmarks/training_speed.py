"""What a user waits for in training: beside a bare read, beside an earlier release, and on a machine that is shared.

python benchmarks/training_speed.py read
python benchmarks/training_speed.py release ROWS FOLDER    # FOLDER is the `src` of the earlier release
python benchmarks/training_speed.py sharing
"""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import polars as pl
from harness import DATA, SCRATCH, click_files, command_seconds, measured, report, simulated, timed

import adcast

ROUNDS = 3  # the sides take turns
BARE_READ = "import polars, sys; polars.read_csv(sys.argv[1], separator='\\t', has_header=False)"


def criteo_log(rows: int):
    return simulated(rows, layout="criteo", click_rate=0.25)["train"]


def one_epoch(log, model: str) -> list:
    return ["train", log, "--format", "criteo", "--model", model, "--set", "epochs=1", "-o", SCRATCH / "speed.model"]


def beside_a_bare_read() -> None:
    log = criteo_log(2_000_000)

    def train() -> None:
        adcast.train(log, format="criteo", model="lr", epochs=1).save(SCRATCH / "speed.model")

    train()  # fills the caches of files and of kernels
    table = []
    for _ in range(ROUNDS):
        calls = timed(train)[0], timed(pl.read_csv, log, separator="\t", has_header=False)[0]
        bare = timed(subprocess.run, [sys.executable, "-c", BARE_READ, log], check=True)[0]
        for way, (ours, theirs) in {"call": calls, "process": (command_seconds(*one_epoch(log, "lr")), bare)}.items():
            table.append({"as a": way, "lr, s": ours, "Polars, s": theirs, "ratio": ours / theirs})
    report("2 million simulated rows to a saved lr", sorted(table, key=lambda row: row["as a"]))


def beside_a_release(rows: int, source: str) -> None:
    table = []
    for name, environment in (("this", os.environ), ("earlier", os.environ | {"PYTHONPATH": source})):
        measured(*one_epoch(criteo_log(200_000), "ffm"), environment=environment)  # compiles the kernels
        table.append(
            {"release": name}
            | measured(*one_epoch(criteo_log(rows), "ffm"), "--memory", "8GB", environment=environment)
        )
        print(table[-1], flush=True)
    report(f"{rows:,} simulated rows to a saved ffm", table)


@contextmanager
def every_core_busy():
    """With one rival for each core, a fair share of the processor is a half."""
    with ExitStack() as rivals:
        for _ in range(os.cpu_count()):
            rival = rivals.enter_context(subprocess.Popen([sys.executable, "-c", "while True: pass"]))
            rivals.callback(rival.kill)
        yield


def on_a_shared_machine() -> None:
    jobs = {
        "train, flights": ["train", click_files("flights")[0], "--label", "dep_delayed_15min"],
        "train, finalmlp": ["train", click_files("adult")[0], "--label", "over_50k", "--model", "finalmlp"],
        "exposure fit": ["exposure", "fit", DATA / "exposure" / "meta_ads.csv"],
    }
    table = []
    for name, job in jobs.items():

        def seconds(copy: int = 0, job: list = job) -> float:
            return command_seconds(*job, "-o", SCRATCH / f"shared{copy}.model")

        alone = min(seconds(), seconds())
        with ThreadPoolExecutor(2) as pool:
            together = max(pool.map(seconds, range(2)))
        with every_core_busy():
            crowded = seconds()
        table.append(
            {"job": name, "alone, s": alone, "two at once": together / alone, "every core busy": crowded / alone}
        )
    report("Seconds alone, and multiples of that", table)


match sys.argv[1:]:
    case ["read"]:
        beside_a_bare_read()
    case ["release", rows, source]:
        beside_a_release(int(rows), source)
    case ["sharing"]:
        on_a_shared_machine()
    case _:
        sys.exit(__doc__)
