"""Processor time to score a file, and one dict, with `lr`, for each kind of cell.

It uses only public calls, so it runs against any release: put that release's `src` in PYTHONPATH.
"""

import tempfile
import time
import uuid
import warnings
from pathlib import Path

import numpy as np
import polars as pl

import adcast

ROWS, TRAINING_ROWS, DICTS, COLUMNS, TRIES = 100_000, 2000, 2000, 4, 5

random = np.random.default_rng(0)


def ids() -> list[int]:
    return (random.zipf(1.2, ROWS) % 10**9).tolist()


def instants() -> pl.Series:
    return pl.Series(1_770_000_000 + np.sort(random.integers(10**6, size=ROWS)))


KINDS = {
    "hexadecimal ids": lambda: [f"x{id:08x}" for id in ids()],
    "whole ids": ids,
    "UUIDs": lambda: [str(uuid.UUID(int=id * 0x9E3779B97F4A7C15F39CC061)) for id in ids()],
    "IP addresses": lambda: [f"10.{id >> 16 & 255}.{id >> 8 & 255}.{id & 255}" for id in ids()],
    "long URLs": lambda: [f"https://example.com/{'path/' * 25}{id}" for id in ids()],
    "accented words": lambda: [f"café{id % 500}" for id in ids()],
    "decimals": lambda: random.random(ROWS).round(4),
    "lists": lambda: [f"a{id % 50}|b{id % 70}|c{id % 9}" for id in ids()],
    "Unix times": instants,
    "written times": lambda: pl.from_epoch(instants()).dt.to_string("%Y-%m-%d %H:%M:%S"),
}


def least_seconds(work) -> float:
    def seconds() -> float:
        started = time.process_time()
        work()
        return time.process_time() - started

    return min(seconds() for _ in range(TRIES))


def measure(kind: str, path: Path) -> None:
    ending = "time" if "times" in kind else "price" if kind == "decimals" else "id"
    log = pl.DataFrame({f"{letter}_{ending}": KINDS[kind]() for letter in "abcdefgh"[:COLUMNS]})
    log = log.with_columns(click=random.random(ROWS) < 0.2)
    log.write_csv(path)
    model = adcast.train(log.gather_every(ROWS // TRAINING_ROWS), "click", model="lr", threads=1)
    dicts = log.drop("click").head(DICTS).to_dicts()
    per_row = least_seconds(lambda: model.predict(path)) / ROWS
    per_dict = least_seconds(lambda: list(map(model.predict, dicts))) / DICTS
    print(f"| {kind} | {per_row * 1e6:.2f} | {per_dict * 1e6:.1f} |", flush=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print(f"| {COLUMNS} columns of | a row of a file, µs | one dict, µs |\n|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        for kind in KINDS:
            measure(kind, Path(folder, "log.csv"))
