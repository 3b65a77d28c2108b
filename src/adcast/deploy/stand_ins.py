"""Small models of every kind, trained on made-up rows so that each kernel is called."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from adcast import bidding, exposure
from adcast.audience.lookalike import lookalike
from adcast.click.pipeline import Pipeline
from adcast.click.training import train
from adcast.core.compact.matrix import CodedMatrix, CodedSpool
from adcast.simulate.bidding import simulate_bidding
from adcast.simulate.exposure import simulate_exposure

_ROWS = 3000
_USERS = 1500  # enough for tables of keys to grow
_START = 1_767_225_600  # 2026, in Unix seconds
_EVERY_MODEL = {"model": "blend", "members": "lr,fm,ffm,lightgbm,mlp", "epochs": 1, "trees": 5}
_TRACEABLE_FEATURES = {
    "crosses": "ad*site,ad*price,found",
    "counts": "ad,user",
    "rates": "ad,ad*site",
    "recency": "user",
    "distinct": "ad per user",
}
_EVERY_FEATURE = _TRACEABLE_FEATURES | {"tfidf": "tags", "svd": "tags"}


def trained_stand_ins(folder: Path) -> Iterator[Path]:
    """Train each, and save it in `folder`."""
    _code_as_a_large_log_is()
    models: list[Pipeline | exposure.Forecaster | bidding.AuctionMarket]
    models = [*_click_models(), *_exposure_models(folder), *_markets(folder)]
    for number, model in enumerate(models):
        path = folder / f"{number}.model"
        model.save(path)
        yield path


def _code_as_a_large_log_is() -> None:
    spool = CodedSpool(np.uint64)
    spool.append(CodedMatrix.of(np.zeros((2, 2), np.uint64)))
    spool.finish().decoded()


def _click_models() -> Iterator[Pipeline]:
    log = _log(seed=0)
    later = _log(seed=1)
    timeless = log.drop("time")
    choices: list[tuple[pl.DataFrame, dict[str, Any]]] = [
        (log, _EVERY_FEATURE | _EVERY_MODEL | {"group": "site"}),
        # A model that cannot be traced calls none of the kernels that replay a request.
        (log, _TRACEABLE_FEATURES | {"model": "lr", "position": "site", "numbers": "scaled", "epochs": 1}),
        (timeless, {"model": "auto", "epochs": 1, "trees": 5}),
        # A blend may drop a member, and then nothing would score with it.
        *((log, {"model": name, "epochs": 1}) for name in ("lr", "fm", "ffm", "mlp")),
        (log, {"model": "lightgbm", "trees": 5}),
        (log, {"model": "deepgbm", "epochs": 1, "trees": 5}),
        (log, {"model": "mlp", "numbers": "memory", "epochs": 1}),  # as auto's network, which it does not always try
        # NumPy lays out a single column unlike several.
        (log.select("ad", "price", "click"), _EVERY_MODEL),
    ]
    for rows, options in choices:
        model = train(rows, "click", **options)
        model.evaluate(later)
        # The second request is traced, and a network that was never saved still scores through PyTorch.
        for row in later.head(2).to_dicts():
            model.predict(row)
        yield model.update(later)

    histories = log.group_by("user", maintain_order=True).agg(seen=pl.col("ad").head(3), liked=pl.col("ad").head(1))
    budgets = log.select("site", since="time", budget="price").gather_every(100)
    tables = [(histories, "user"), (budgets, "site as of since")]
    yield train(later, "click", user="user", item="ad", traits="site,age,tags", join=tables, model="din", epochs=1)

    impressions = log.with_row_index("impression_id")
    clicks = impressions.filter(click=1).select("impression_id", "time")
    yield train(impressions.drop("click"), clicks=(clicks, "impression_id"), window="1h", model="lr")

    users = timeless.with_row_index("id")
    yield lookalike(users.drop("click"), users.filter(click=1)["id"].to_list(), id="id", size=10, model="lr").model


def _log(seed: int) -> pl.DataFrame:
    """Every kind of column. Each seed's rows follow those of the one before."""
    random = np.random.default_rng(seed)
    ads = random.integers(12, size=_ROWS)
    sites = random.integers(5, size=_ROWS)
    return pl.DataFrame(
        {
            "time": _START + 300 * (seed * _ROWS + np.arange(_ROWS)),
            "user": [f"u{user}" for user in random.integers(_USERS, size=_ROWS)],
            "ad": [f"a{ad}" for ad in ads],
            "site": [f"s{site}" for site in sites],
            "price": random.lognormal(size=_ROWS),
            "age": random.normal(40, 10, size=_ROWS),
            "tags": [[f"t{tag}" for tag in tags] for tags in random.integers(20, size=(_ROWS, 3))],
            "click": (random.random(_ROWS) < np.where(ads % 2 == sites % 2, 0.4, 0.1)).astype(int),
        }
    )


def _exposure_models(folder: Path) -> Iterator[exposure.Forecaster]:
    """From a log of auctions, where the winner's blend keeps every member, and from a daily report."""
    simulate_exposure(folder / "auctions", 10_000, ads=50, days=10, layout="preliminary")
    yield exposure.fit(folder / "auctions", blend="winner", maps=2, vector_dim=2, hidden=4)
    simulate_exposure(folder / "report", ads=20, days=28)
    yield exposure.fit(folder / "report" / "report.csv")


def _markets(folder: Path) -> Iterator[bidding.AuctionMarket]:
    for auction in ("second", "first"):
        files = simulate_bidding(folder / auction, _ROWS, auction=auction)
        market = bidding.fit(files["train"], bid="bid", floor="floor", value="pctr", model="lightgbm", trees=5)
        market.evaluate(files["test"])
        yield market
