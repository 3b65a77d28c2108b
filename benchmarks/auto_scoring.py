"""What it costs to score with the default model, beside CatBoost, on the five public sets.

python benchmarks/auto_accuracy.py public    # trains the models that are timed here
python benchmarks/auto_scoring.py [SET...]
"""

import http.client
import json
import os
import subprocess
import sys
from pathlib import Path

import polars as pl
from catboost_peer import catboost_files, catboost_scoring
from harness import CLICK_SETS, PEERS_PYTHON, PORT, SCRATCH, click_files, microseconds, report, server, timed

import adcast

ROWS, RANKS, CANDIDATES = 1000, 100, 100
ROUNDS = 3  # the two sides take turns, and each keeps its quickest
OUR_START = "import adcast, json, sys; adcast.load(sys.argv[1]).predict(json.loads(sys.argv[2]))"
THEIR_START = (
    "import catboost, json, sys; catboost.CatBoostClassifier().load_model(sys.argv[1]).predict(json.loads(sys.argv[2]))"
)


def raw_test_rows(model: adcast.Pipeline, name: str) -> pl.DataFrame:
    """As an ad server holds them: numbers as numbers, and the rest as text."""
    frame = pl.concat(chunk.frame for chunk in model.trained.source(click_files(name)[1]))
    numeric = [column.name for column in model.schema.columns if column.kind in ("number", "both")]
    frame = frame.with_columns(pl.col(numeric).cast(pl.Float64)).drop(model.schema.target.column)
    return frame.with_columns(frame[name].cast(pl.Int64) for name in numeric if (frame[name] % 1 == 0).all())


def auctions(frame: pl.DataFrame) -> list[tuple[dict, list[dict]]]:
    """The later half of the columns differ from candidate to candidate."""
    own = frame.columns[frame.width // 2 :]
    return [
        (frame.drop(own).row(row, named=True), frame.select(own)[row : row + CANDIDATES].to_dicts())
        for row in range(RANKS)
    ]


def start_seconds(python: str, program: str, model: Path, row: object) -> float:
    """With bytecode, as an install has it. The first round writes any that is missing."""
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": ""}
    return timed(subprocess.run, [python, "-c", program, model, json.dumps(row)], check=True, env=environment)[0]


def ours(path: Path, frame: pl.DataFrame) -> dict:
    model, rows, as_text = adcast.load(path), frame.head(ROWS).to_dicts(), SCRATCH / "auto.test.csv"
    frame.write_csv(as_text)
    for _ in range(2):  # the first calls load their kernels, and the second record their tapes
        model.predict(rows[0]), model.rank(*auctions(frame)[0])
    return {
        "one row": microseconds(model.predict, [(row,) for row in rows]),
        "rank": microseconds(model.rank, auctions(frame)),
        "file": min(timed(model.predict, as_text)[0] for _ in range(3)),
        "start": start_seconds(sys.executable, OUR_START, path, rows[0]),
    }


def theirs(files: dict) -> dict:
    found = catboost_scoring(files, ROWS, CANDIDATES, RANKS)
    return found | {"start": start_seconds(PEERS_PYTHON, THEIR_START, files["model"], found["first row"])}


def over_http(path: Path, frame: pl.DataFrame) -> dict:
    """One connection, with each request sent when the last is answered. The client's own time is included."""
    bodies = {
        "predict": [{"rows": [row]} for row in frame.head(ROWS).to_dicts()],
        "rank": [{"context": context, "candidates": candidates} for context, candidates in auctions(frame)] * 3,
    }
    with server(path):
        connection = http.client.HTTPConnection("127.0.0.1", PORT)

        def ask(route: str, body: bytes) -> None:
            connection.request("POST", f"/v1/models/{path.stem}/{route}", body)
            assert b'"scores"' in connection.getresponse().read()

        return {
            route: microseconds(ask, [(route, json.dumps(body).encode()) for body in own])
            for route, own in bodies.items()
        }


def quickest(rounds: list[dict]) -> dict:
    latencies = {work: min((one[work] for one in rounds), key=lambda t: t["p50"]) for work in ("one row", "rank")}
    figures = {f"{work} {part}, us": times[part] for work, times in latencies.items() for part in ("p50", "p99")}
    return figures | {f"{work}, ms": 1000 * min(one[work] for one in rounds) for work in ("file", "start")}


table, served = [], []
for name in sys.argv[1:] or CLICK_SETS:
    path, files = SCRATCH / f"{name}.model", catboost_files(name)
    frame = raw_test_rows(adcast.load(path), name)
    rounds = [(ours(path, frame), theirs(files)) for _ in range(ROUNDS)]
    auto, peer = (
        quickest(side) | {"saved, MB": model.stat().st_size / 1e6}
        for side, model in zip(zip(*rounds, strict=True), (path, files["model"]), strict=True)
    )
    table.append(
        {"set": name} | {key: f"{auto[key]:.4g} / {peer[key]:.4g} = {auto[key] / peer[key]:.2f}" for key in auto}
    )
    served += [{"set": name, "route": route} | times for route, times in over_http(path, frame).items()]
report("auto / CatBoost", table)
report("auto over HTTP, in microseconds", served)
