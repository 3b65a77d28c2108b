"""What the benchmarks share: the data, the peers' environment, and tables."""

import json
import os
import platform
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import httpx
import numpy as np
import polars as pl
import psutil

import adcast
from adcast.simulate.world import zipf

HERE = Path(__file__).parent
DATA = Path(os.environ.get("ADCAST_DATA", HERE.parent.parent / "shared" / "data"))
SCRATCH = Path(os.environ.get("ADCAST_SCRATCH", Path(tempfile.gettempdir(), "adcast-benchmarks")))
PEERS_PYTHON = os.environ.get("ADCAST_PEERS_PYTHON", sys.executable)
PORT = 8765

CLICK_SETS = {
    "criteo": {"format": "criteo"},
    "avazu": {"label": "click", "time": "hour"},
    "flights": {"label": "dep_delayed_15min"},
    "amazon": {"label": "ACTION"},
    "adult": {"label": "over_50k"},
}


def click_files(name: str) -> tuple[Path, Path]:
    return tuple(next((DATA / "click" / name).glob(f"{part}.*")) for part in ("train", "test"))


def simulated(rows: int, **options: object) -> dict[str, Path]:
    """A simulated log, kept between runs."""
    folder = SCRATCH / "-".join(str(part).replace(",", "+") for part in (rows, *options.values()))
    if not (folder / "truth.csv").exists():
        adcast.simulate_click(folder, rows, **options)
    return {path.stem: path for path in folder.iterdir() if path.stem in ("train", "test", "truth")}


def peer(script: str, **arguments: object) -> dict:
    """Run `peers/<script>.py` in the peers' environment. Its last line of output is its result."""
    command = [PEERS_PYTHON, HERE / "peers" / f"{script}.py", json.dumps(arguments, default=str)]
    done = subprocess.run(command, capture_output=True, text=True, env={"USER": "adcast", **os.environ}, check=False)
    if done.returncode:
        raise RuntimeError(f"{script} failed:\n{done.stdout[-2000:]}{done.stderr[-2000:]}")
    return json.loads(done.stdout.splitlines()[-1])


def timed(function, *arguments, **options) -> tuple[float, object]:
    started = time.perf_counter()
    result = function(*arguments, **options)
    return time.perf_counter() - started, result


def microseconds(function, calls: list) -> dict:
    times = sorted(timed(function, *arguments)[0] * 1e6 for arguments in calls)
    return {"p50": round(statistics.median(times)), "p99": round(times[int(0.99 * len(times))])}


@contextmanager
def server(path: Path):
    with subprocess.Popen([Path(sys.executable).with_name("adcast"), "serve", path, "--port", str(PORT)]) as process:
        try:
            httpx.Client(transport=httpx.HTTPTransport(retries=8), trust_env=False).get(
                f"http://127.0.0.1:{PORT}/healthz"
            )
            yield psutil.Process(process.pid)
        finally:
            process.terminate()


def command_seconds(*arguments: object) -> float:
    command = [Path(sys.executable).with_name("adcast"), *map(str, arguments)]
    return timed(subprocess.run, command, check=True, capture_output=True)[0]


def measured(*arguments: object, environment: dict | None = None) -> dict:
    """An adcast command's seconds, its peak of private memory (not mapped files), and its peak of temporary disk."""
    started, free, private, disk = time.perf_counter(), shutil.disk_usage(tempfile.gettempdir()).free, 0, 0
    process = psutil.Popen([sys.executable, "-m", "adcast", *map(str, arguments)], env=environment)
    while process.poll() is None:
        memory = process.memory_info()
        private = max(private, memory.rss - memory.shared)
        disk = max(disk, free - shutil.disk_usage(tempfile.gettempdir()).free)
        time.sleep(0.05)
    assert not process.returncode
    return {"seconds": round(time.perf_counter() - started), "private GB": private / 1e9, "disk GB": disk / 1e9}


def processor() -> str:
    info = Path("/proc/cpuinfo").read_text() if Path("/proc/cpuinfo").exists() else ""
    fields = {key.strip(): value.strip() for key, _, value in (line.partition(":") for line in info.splitlines())}
    vectors = [name for name in ("avx2", "avx512f", "avx512_bf16") if name in fields.get("flags", "").split()]
    name = f"{fields.get('model name', platform.processor())} (family {fields.get('cpu family', '?')})"
    return f"{name}, {os.cpu_count()} cores, {' '.join(vectors)}"


def report(title: str, rows: list[dict]) -> None:
    style = {"tbl_formatting": "MARKDOWN", "tbl_hide_column_data_types": True, "tbl_hide_dataframe_shape": True}
    with pl.Config(**style, tbl_rows=-1, tbl_cols=-1, tbl_width_chars=300, fmt_str_lengths=80, float_precision=4):
        print(f"\n{title}\n{processor()}\n\n{pl.DataFrame(rows, infer_schema_length=None)}", flush=True)


def frappe_like(rows: int = 288_000, seed: int = 0) -> pl.DataFrame:
    """App use in context, made as Frappe was: each used (context, app) beside two apps drawn at random."""
    random = np.random.default_rng(seed)
    users, apps, used = 950, 4000, rows // 3
    user = zipf(random, users, used, 0.8)
    sizes = {"daytime": 7, "weekday": 7, "homework": 3, "weather": 9}
    context = {name: random.integers(size, size=used) for name, size in sizes.items()}
    city = zipf(random, 230, users)[user]
    context |= {"user": user, "weekend": context["weekday"] // 5, "city": city, "country": city % 80}
    # A user has a few apps, from those popular in one of twenty tastes, and a favourite for each time of day.
    owned = (zipf(random, apps, 40 * users).reshape(users, 40) * 7 + random.integers(20, size=(users, 1)) * 13) % apps
    app = owned[user, (zipf(random, 40, used) + context["daytime"] // 3) % 40]
    shown = np.concatenate(
        (np.where(random.random(used) < 0.05, zipf(random, apps, used), app), random.integers(apps, size=2 * used))
    )
    columns = {name: np.tile(values, 3) for name, values in context.items()} | {"item": shown, "cost": shown % 11 == 0}
    frame = pl.DataFrame(columns).with_columns(pl.format("v{}", name).alias(name) for name in columns)
    return frame.with_columns(label=np.arange(3 * used) < used).sample(fraction=1, shuffle=True, seed=seed)
