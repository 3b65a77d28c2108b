import numpy as np
import polars as pl
import pytest

import adcast


def auctions(rows, seed=0):
    """Whole prices, and values that have nothing to do with them."""
    random = np.random.default_rng(seed)
    prices = np.ceil(random.lognormal(3.5, 0.8, rows)).clip(1, 300)
    return pl.DataFrame({"price": prices, "pctr": random.lognormal(-5, 0.6, rows)})


@pytest.fixture(scope="session")
def draw():
    return auctions


@pytest.fixture(scope="session")
def plain():
    """A market with no features."""
    return adcast.bidding.fit(auctions(5000), value="pctr")


@pytest.fixture(scope="session")
def plain_first():
    return adcast.bidding.fit(auctions(5000), value="pctr", auction="first")


@pytest.fixture(scope="session")
def files(tmp_path_factory):
    return adcast.simulate_bidding(tmp_path_factory.mktemp("auctions"), 4000)


@pytest.fixture(scope="session")
def market(files):
    log = pl.read_csv(files["train"]).drop("click", "time")
    return adcast.bidding.fit(log, price="price", bid="bid", floor="floor", value="pctr", model="lightgbm", threads=1)
