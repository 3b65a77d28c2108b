import numpy as np
import polars as pl

import adcast
from adcast.data.dataset import Dataset
from adcast.data.declare import Declarations
from adcast.data.source import Source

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


def read(data, **declared):
    return Dataset.infer(Source.of(data, declared.get("format")), [], Declarations(**declared))


def assert_same_rows(first, second):
    first, second = first.rows.spool(), second.rows.spool()
    assert len(first.layout.names) == len(second.layout.names)
    for name in ("keys", "numbers", "label", "weight"):
        np.testing.assert_array_equal(getattr(first, name), getattr(second, name))
    np.testing.assert_array_equal(first.lists.values, second.lists.values)
    np.testing.assert_array_equal(first.lists.offsets, second.lists.offsets)
