import contextlib
import os
import socket
import subprocess
import sys
import time
from pathlib import Path

import httpx
import numpy as np
import polars as pl
import safetensors.numpy
from sklearn.metrics import roc_auc_score

import adcast
from adcast.data.dataset import Dataset
from adcast.data.declarations import Declarations
from adcast.data.source import Source

ROOT = Path(__file__).parents[1]
RELEASED = ROOT / "tests" / "released"
TAGS = ["sport shoes", "cars", "travel", "food", "music", "pets"]


def click_log(rows=2000, seed=0, shift=-1.0):
    """Every kind of column. `truth` holds the log-odds, and `noise` has no effect."""
    random = np.random.default_rng(seed)
    ad, site, price = random.integers(12, size=rows), random.integers(5, size=rows), random.lognormal(size=rows)
    held = random.random((rows, len(TAGS))) < 0.3
    truth = shift + (ad % 4 - 1.5) * 0.8 + 0.6 * (ad % 2 == site % 2) - 0.7 * np.log(price) + held[:, 0]
    return pl.DataFrame(
        {
            "ad": [f"a{value}" for value in ad],
            "site_id": site + 570,
            "price": price.round(2),
            "tags": ["|".join(np.array(TAGS)[row]) or None for row in held],
            "noise": [f"n{value}" for value in random.integers(8, size=rows)],
            "click": (random.random(rows) < 1 / (1 + np.exp(-truth))).astype(int),
            "truth": truth,
        }
    )


def train(data, model="lr", **options):
    if isinstance(data, pl.DataFrame):
        data = data.drop("truth", strict=False)
    return adcast.train(data, **{"label": "click", "model": model, "threads": 1} | options)


def assert_near_the_truth(model):
    test = click_log(seed=1)
    assert model.evaluate(test)["auc"] > roc_auc_score(test["click"], test["truth"]) - 0.04


def assert_same_scores(first, second):
    """As closely as docs/limits.md promises across threads, batches and processors."""
    np.testing.assert_allclose(first, second, rtol=0, atol=1e-6)


def saved_arrays(path):
    return {name: array.tobytes() for name, array in safetensors.numpy.load_file(path).items()}


def read(data, **declared):
    return Dataset.infer(Source.of(data, declared.get("format")), [], Declarations(**declared))


def assert_same_rows(first, second):
    first, second = first.rows.spool(), second.rows.spool()
    assert len(first.layout.names) == len(second.layout.names)
    for name in ("keys", "numbers", "label", "weight"):
        np.testing.assert_array_equal(getattr(first, name), getattr(second, name))
    np.testing.assert_array_equal(first.lists.values, second.lists.values)
    np.testing.assert_array_equal(first.lists.offsets, second.lists.offsets)


def daily_report(ads=40, days=60):
    """Impressions rise with the bid to the power 0.6, and each costs a cent."""
    random = np.random.default_rng(0)
    bids = np.exp(
        np.cumsum(random.normal(0, 0.4, (ads, days)) * (random.random((ads, days)) < 0.1), axis=1) / 1.5
    ).round(2)
    weekly = np.where(np.arange(days) % 7 < 5, 1.1, 0.75)
    shown = random.poisson(
        np.geomspace(2, 2000, ads)[:, None] * bids**0.6 * weekly * random.lognormal(0, 0.15, bids.shape)
    ).ravel()
    ad, day = np.divmod(np.arange(ads * days), days)
    columns = {
        "date": np.datetime64("2026-01-01") + day,
        "ad_id": [f"ad{n}" for n in ad],
        "brand": [f"b{n // 10}" for n in ad],
    }
    measures = {"bid": bids.ravel(), "impressions": shown, "clicks": random.binomial(shown, 0.05), "spend": shown / 100}
    return pl.DataFrame(columns | measures).filter(pl.col("impressions") > 0)


def steady_report(ads=12, days=70):
    """Four ads to a campaign, each with about 1,000 impressions a day at a cent each."""
    random = np.random.default_rng(0)
    shown = random.normal(1000, 40, ads * days).round().astype(int)
    ad, day = np.divmod(np.arange(ads * days), days)
    names = {"ad_id": [f"ad{n}" for n in ad], "campaign": [f"c{n // 4}" for n in ad]}
    measures = {"impressions": shown, "clicks": random.binomial(shown, 0.05), "spend": shown / 100}
    return pl.DataFrame({"date": np.datetime64("2026-01-01") + day} | names | measures)


def restless_report(ads=24, days=150, seed=0):
    """Campaigns of very different sizes that start, drift, jump and stop, in an account that drifts too."""
    random = np.random.default_rng(seed)
    steps = random.normal(0, 0.04, (ads, days)) + random.normal(0, 0.8, (ads, days)) * (
        random.random((ads, days)) < 0.02
    )
    steps += random.normal(0, 0.04, days)
    noise = (
        random.normal(0, 0.15, (ads, days)) + random.normal(0, 0.08, days) + np.where(np.arange(days) % 7 < 5, 0, -0.3)
    )
    shown = random.poisson(random.lognormal(6, 1, (ads, 1)) * np.exp(np.cumsum(steps, axis=1) + noise))
    starts = random.integers(-days, days, (ads, 1)).clip(0)
    runs = (np.arange(days) >= starts) & (np.arange(days) < starts + random.exponential(2 * days, (ads, 1)))
    ad, day = np.nonzero(runs)
    names = {"ad_id": [f"ad{n}" for n in ad], "campaign": [f"c{n // 4}" for n in ad]}
    return pl.DataFrame({"date": np.datetime64("2026-01-01") + day} | names | {"impressions": shown[runs]})


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


@contextlib.contextmanager
def server(*arguments, **environment):
    """A client of `adcast serve`, on a free port of the loopback."""
    port = free_port()
    command = [sys.executable, "-m", "adcast", "serve", *map(str, arguments), "--port", str(port)]
    with subprocess.Popen(command, env=os.environ | environment) as process:
        try:
            with httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=60) as client:
                wait_until(lambda: process.poll() is not None or client.get("/healthz").is_success)
                yield client
        finally:
            process.terminate()


def wait_until(condition):
    for _ in range(1200):
        with contextlib.suppress(httpx.ConnectError):
            if condition():
                return
        time.sleep(0.1)
    raise TimeoutError
