"""Latency from raw values with 39 fields: in process, and over HTTP with wrk.

python benchmarks/serving.py [process|http|soak]
"""

import json
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path

import httpx
from catboost_peer import catboost, catboost_scoring
from harness import PORT, SCRATCH, microseconds, report, server, simulated

import adcast

SOAK_SECONDS = 600
files = simulated(50_000, layout="criteo")


def trained(name: str, **options: object) -> adcast.Pipeline:
    adcast.train(files["train"], format="criteo", **options).save(SCRATCH / f"{name}.model")
    return adcast.load(SCRATCH / f"{name}.model")


def wrk(route: str, connections: int, seconds: int) -> subprocess.Popen:
    (SCRATCH / "post.lua").write_text(f"wrk.method = 'POST'\nwrk.body = [==[{json.dumps({'rows': rows[:1]})}]==]\n")
    post = ["-s", SCRATCH / "post.lua"] * ("predict" in route)
    command = ["wrk", "-t1", f"-c{connections}", f"-d{seconds}s", "--latency", *post, f"http://127.0.0.1:{PORT}{route}"]
    return subprocess.Popen(command, stdout=subprocess.PIPE, text=True)


def parsed(load: subprocess.Popen) -> dict:
    patterns = {"p50": r" 50%\s+(\S+)", "p99": r" 99%\s+(\S+)", "requests a second": r"Requests/sec:\s+(\d+)"}
    text = load.communicate()[0]
    return {name: re.search(pattern, text)[1] for name, pattern in patterns.items()} | {
        "errors": "Non-2xx" in text or "errors" in text
    }


ffm, which = trained("ffm", model="ffm"), sys.argv[1] if len(sys.argv) > 1 else "process"
frame = next(iter(ffm.trained.source(files["test"]))).frame.drop("label")
rows = frame.cast({f"I{number}": int for number in range(1, 14)}).head(3000).to_dicts()
if which == "process":
    theirs = catboost_scoring(catboost(ffm, files["train"], files["test"])[1])["one row"]
    table = [{"one row": "CatBoost", "p50": round(theirs["p50"]), "p99": round(theirs["p99"])}]
    models = {
        "ffm": ffm,
        "finalmlp": trained("finalmlp", model="finalmlp"),
        "auto, 1ms": trained("auto", max_latency="1ms"),
    }
    table += [
        {"one row": name} | microseconds(model.predict, [(row,) for row in rows]) for name, model in models.items()
    ]
    report(f"Microseconds; auto kept {[member.name for member in models['auto, 1ms'].scorer.members]}", table)
    own = [f"C{number}" for number in range(14, 27)]
    asks = [
        ({k: v for k, v in rows[n].items() if k not in own}, [{k: row[k] for k in own} for row in rows[n : n + 500]])
        for n in range(0, 2400, 12)
    ]
    merged = [([context | candidate for candidate in candidates],) for context, candidates in asks]
    report(
        "500 candidates by ffm, in microseconds",
        [{"as": "rank"} | microseconds(ffm.rank, asks), {"as": "rows"} | microseconds(ffm.predict, merged)],
    )
elif which == "http":
    with server(SCRATCH / "ffm.model"):
        runs = [(route, connections) for connections in (1, 16) for route in ("/healthz", "/v1/models/ffm/predict")]
        report(
            "One worker",
            [{"route": route, "connections": count} | parsed(wrk(route, count, 8)) for route, count in runs],
        )
else:
    trained("other", model="ffm", seed=1)
    live, memory = Path(shutil.copy(SCRATCH / "ffm.model", SCRATCH / "live.model")), []
    with server(live) as process:
        load = wrk("/v1/models/live/predict", 8, SOAK_SECONDS)
        while load.poll() is None:
            Path(shutil.copy(SCRATCH / f"{('other', 'ffm')[len(memory) % 2]}.model", SCRATCH / "next.model")).replace(
                live
            )
            time.sleep(5)
            memory.append(process.memory_info().rss >> 20)
        counts = httpx.get(f"http://127.0.0.1:{PORT}/metrics", trust_env=False).text
    found = {
        "reloads": re.search(r'outcome="loaded"} (\d+)', counts)[1],
        "MB after a minute": memory[12],
        "MB at the end": memory[-1],
    }
    report("Ten minutes of load, with a reload every five seconds", [parsed(load) | found])
