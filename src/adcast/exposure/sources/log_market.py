"""From a log to the market that plans are replayed against."""

import numpy as np
import polars as pl

from adcast.core.arrays import Array, Ids, Keys
from adcast.core.keys import draws
from adcast.data.cells.texts import canonical_texts, keys_of
from adcast.exposure.history import History
from adcast.exposure.market import PRICES, Market, Pool, nearest_price, price_grid
from adcast.exposure.replay import replayed_reach, size_column
from adcast.exposure.sources.log import Impressions, Log
from adcast.exposure.targeting import attribute_name

_POOL_ROWS = 20_000  # about this many of a day's impressions are kept to be replayed
_PLACEMENT_DAYS = 3  # which sizes fit a position is a fact of the page, so the first days are enough to show it
_LEAST_PRICE = 1e-9  # so that a price can be divided by


def market_of(log: Log, history: History, seed: int) -> tuple[Market, Ids]:
    """The market, and each live ad-day's row in its reach."""
    rows = log.impressions
    live = ~np.isnan(history.daily["exposure"])
    cells = np.where(live, np.cumsum(live).reshape(live.shape) - 1, -1).astype(np.int32)
    prices = _prices_to_beat(rows, history) if "to_beat" in rows else rows["price"]
    priced = prices > 0
    earliest = np.log(prices[priced & (rows["day"] == rows["day"][priced].min())]) if priced.any() else np.zeros(1)
    grid = price_grid(earliest)
    steps = nearest_price(grid, np.log(np.where(priced, prices, np.exp(np.median(earliest)))))
    usual = np.bincount(nearest_price(grid, earliest), minlength=PRICES) / len(earliest)
    reach = np.zeros((live.sum() + 1, PRICES), np.float32)
    market = Market(grid, usual, reach, pools=[None] * history.days, traits={}, user_count=0, placements={})
    if "to_beat" in rows:
        own = cells[rows["ad"], rows["day"]]
        counted = (own >= 0) & ~np.isnan(prices)
        np.add.at(market.reach, (own[counted], np.where(priced, steps, 0)[counted]), 1)
        return market, cells
    _add_pools(market, log, history, steps, seed)
    for day in np.flatnonzero(live.any(axis=0)).tolist():
        ads = np.flatnonzero(live[:, day])
        plans = history.plans(ads, np.full(len(ads), day))
        whole_day = replayed_reach(market, history, plans, [day])
        market.reach[cells[ads, day]] = whole_day * history.daily["cover"][ads, day, None]
    return market, cells


def _prices_to_beat(rows: Impressions, history: History) -> Array:
    """On the scale of the ad's mean eCPM that day, so that its own luck in each auction is part of the price."""
    return rows["to_beat"] * history.daily["price"][rows["ad"], rows["day"]] / np.maximum(rows["price"], _LEAST_PRICE)


def _add_pools(market: Market, log: Log, history: History, prices: Array, seed: int) -> None:
    """Give the market a sample of each day's impressions, their users' traits, and the positions that fit each size."""
    rows = log.impressions
    counts = np.bincount(rows["day"], minlength=history.days)
    chosen = np.flatnonzero(draws(np.arange(len(prices)), seed) * counts[rows["day"]] < _POOL_ROWS)
    users, positions = (
        rows[name][chosen] if name in rows else np.full(len(chosen), -1, np.int32) for name in ("user", "position")
    )
    present = np.unique(users[users >= 0])
    market.user_count = len(present)
    market.traits = _traits(log, present)
    users = np.where(users < 0, -1, np.searchsorted(present, users)).astype(np.int32)
    for day in np.flatnonzero(counts).tolist():
        own = np.flatnonzero(rows["day"][chosen] == day)
        market.pools[day] = Pool(
            prices[chosen[own]],
            rows["half_hour"][chosen[own]],
            positions[own],
            users[own],
            float(counts[day] / len(own)),
        )
    if name := size_column(history):
        early = rows["day"][chosen] < _PLACEMENT_DAYS
        shown = pl.DataFrame({"size": history.ads.frame[name][rows["ad"][chosen[early]]], "position": positions[early]})
        fits = shown.filter(~pl.col("size").str.contains(",")).group_by("size").agg(pl.col("position").unique().sort())
        market.placements = dict(fits.sort("size").iter_rows())


def _traits(log: Log, present: Array) -> dict[str, tuple[Keys, Ids]]:
    """For each attribute, the sorted values of the `present` users, and the place among them of each one's holder."""
    parts: dict[str, list[tuple[Keys, Ids]]] = {}
    for frame in log.users:
        numbers = log.impressions.users.find(keys_of(frame["user_id"]))
        wanted = np.isin(numbers, present)
        users = np.searchsorted(present, numbers[wanted]).astype(np.int32)
        for cells in frame.filter(wanted).drop("user_id"):
            lists = cells.fill_null("").str.extract_all("[^,|;]+")
            values = canonical_texts(lists.explode(empty_as_null=False)).str.to_lowercase()
            holders = np.repeat(users, lists.list.len())
            parts.setdefault(attribute_name(cells.name), []).append((keys_of(values), holders))
    traits = {}
    for name, pieces in parts.items():
        keys, users = (np.concatenate(piece) for piece in zip(*pieces, strict=True))
        order = np.argsort(keys, kind="stable")
        traits[name] = keys[order], users[order]
    return traits
