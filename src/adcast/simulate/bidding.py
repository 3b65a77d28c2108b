"""`adcast.simulate_bidding`"""

import os
from pathlib import Path

import numpy as np
import polars as pl

from adcast.core.errors import AdcastError, quoted
from adcast.core.io.files import replacing
from adcast.simulate.world import Field, zipf

_START = 1_772_409_600  # Monday 2 March 2026
_DAY, _DAYS_OF_TRAINING = 86_400, 4  # and one more to test on
_BUSIEST_HOUR, _SWING = 20, 0.7  # traffic is so much above its mean then, and as much below it twelve hours later
_SITES = 60
_FLOORS = np.array([0, 0, 0, 10, 20, 50])  # each site has one of these
_DEVICES, _SLOTS = np.array(["phone", "desktop", "tablet"]), np.array(["top", "side", "foot"])
_MEDIAN_PRICE, _PRICE_NOISE = 55, 0.45  # for a thousand impressions, in cents
_ROUND_SHARE = 0.2  # of rival bids are whole tens
_CLICK_LOG_ODDS = -3.3
_HIGHEST_BID = 300


def simulate_bidding(
    output: str | os.PathLike[str], rows: int = 100_000, *, auction: str = "second", seed: int = 0
) -> dict[str, Path]:
    """Write a bidder's log of `rows` auctions over four days, and the next day's with every price shown.

    In `train`, a lost auction has no price and no click. Bids loosely follow `pctr`, the true chance of a click.
    """
    if auction not in ("first", "second"):
        raise AdcastError(f"auction is 'first' or 'second', not {quoted(auction)}")
    if rows < 4 or seed < 0:
        raise AdcastError("rows must be 4 or more, and seed positive")
    random = np.random.default_rng(seed)
    total = rows + rows // _DAYS_OF_TRAINING
    sites, site_floors = Field.draw(random, _SITES), random.choice(_FLOORS, _SITES)
    site, device, slot = zipf(random, _SITES, total), *random.choice(3, (2, total), p=[0.5, 0.35, 0.15])
    interest = random.normal(size=total)

    log_odds = _CLICK_LOG_ODDS + 0.4 * sites.effect(site) - 0.4 * slot + 0.6 * interest + 0.2 * (device == 0)
    pctr = 1 / (1 + np.exp(-log_odds))
    dearness = 0.2 * sites.effect(site) + 0.45 * sites.trait(site)[:, 0] - 0.25 * slot + 0.3 * (device == 1)
    rival = _MEDIAN_PRICE * np.exp(dearness + 0.1 * interest + random.normal(0, _PRICE_NOISE, total))
    rival = np.where(random.random(total) < _ROUND_SHARE, rival.round(-1), rival.round())
    price = np.maximum(rival, np.maximum(site_floors[site], 1)).astype(np.int64)
    bid = _MEDIAN_PRICE * np.sqrt(pctr / np.median(pctr)) * random.lognormal(0.1, 0.5, total)
    bid = bid.round().clip(1, _HIGHEST_BID).astype(np.int64)

    log = pl.DataFrame(
        {
            "time": pl.from_epoch(pl.Series(_times(rows, total)), "s").dt.strftime("%Y-%m-%d %H:%M:%S"),
            "site": np.char.add("s", site.astype(str)),
            "device": _DEVICES[device],
            "slot": _SLOTS[slot],
            "interest": interest.round(2),
            "floor": site_floors[site],
            "pctr": pctr.round(5),
            "bid": bid,
            "price": price,
            "click": (random.random(total) < pctr).astype(np.int8),
        }
    )
    if_won = pl.when(pl.col("bid") >= pl.col("price"))
    paid = if_won.then("price" if auction == "second" else "bid")
    parts = {
        "train": log.head(rows).with_columns(price=paid, click=if_won.then("click")),
        "test": log.slice(rows).with_columns(bid=pl.max_horizontal("price", _HIGHEST_BID)),
    }
    paths = {part: Path(output, f"{part}.csv") for part in parts}
    for part, frame in parts.items():
        with replacing(paths[part]) as draft:
            frame.write_csv(draft)
    return paths


def _times(rows: int, total: int) -> np.ndarray:
    """Unix seconds, rising, with a busy evening and a quiet morning."""
    seconds = np.linspace(0, _DAY, 24 * 60 + 1)
    traffic = np.cumsum(1 + _SWING * np.cos(2 * np.pi * (seconds / _DAY - _BUSIEST_HOUR / 24)))
    days, shares = np.divmod(np.arange(total) * _DAYS_OF_TRAINING / rows, 1)
    return (_START + days * _DAY + np.interp(shares, (traffic - traffic[0]) / np.ptp(traffic), seconds)).astype(
        np.int64
    )
