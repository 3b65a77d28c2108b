"""From a log to the market that plans are replayed against."""

import numpy as np
import polars as pl

from adcast.core.arrays import Array, Ids, Keys
from adcast.core.keys import draws
from adcast.data.cells.categories import canonical_texts, keys_of
from adcast.exposure.history import History
from adcast.exposure.market import PRICES, Market, Pool, nearest_price, price_grid
from adcast.exposure.sources.log import Impressions, Log
from adcast.exposure.targeting import attribute_name, periods_of

_POOL_ROWS = 20_000


def market_of(log: Log, history: History, seed: int) -> tuple[Market, Ids]:
    """The market, and each live ad-day's row in its reach."""
    rows, live = log.impressions, ~np.isnan(history.daily["exposure"])
    cells = np.where(live, np.cumsum(live).reshape(live.shape) - 1, -1).astype(np.int32)
    prices = _prices_to_beat(rows, history) if "to_beat" in rows else rows["price"]
    priced = prices > 0
    earliest = np.log(prices[priced & (rows["day"] == rows["day"][priced].min())]) if priced.any() else np.zeros(1)
    grid = price_grid(earliest)
    steps = nearest_price(grid, np.log(np.where(priced, prices, np.exp(np.median(earliest)))))
    usual = np.bincount(nearest_price(grid, earliest), minlength=PRICES) / len(earliest)
    market = Market(grid, usual, np.zeros((live.sum() + 1, PRICES), np.float32), [None] * history.days, {}, 0, {})
    if "to_beat" in rows:
        own = cells[rows["ad"], rows["day"]]
        counted = (own >= 0) & ~np.isnan(prices)
        np.add.at(market.reach, (own[counted], np.where(priced, steps, 0)[counted]), 1)
        return market, cells
    _add_pools(market, log, history, steps, seed)
    for day in np.flatnonzero(live.any(axis=0)).tolist():
        plans = history.plans(ads := np.flatnonzero(live[:, day]), np.full(len(ads), day))
        market.reach[cells[ads, day]] = replayed(market, history, plans, [day]) * history.daily["cover"][ads, day, None]
    return market, cells


def replayed(market: Market, history: History, plans: pl.DataFrame, days: list[int]) -> Array:
    """(plans, PRICES): the impressions within each plan's reach, on the average one of `days`."""
    sizes = plans[name] if (name := size_column(history)) else [None] * len(plans)
    settings = zip(plans["targeting"], plans["periods"], history.weekday(plans["day"]), sizes, strict=True)
    asked = [(targeting, periods_of(periods)[weekday], size) for targeting, periods, weekday, size in settings]
    each = [[market.replay(day, *setting) for setting in asked] for day in days]
    return np.mean(np.array(each, np.float32).reshape(len(days), -1, PRICES), axis=0)


def size_column(history: History) -> str | None:
    return next((name for name in history.attributes if attribute_name(name) in ("creativesize", "size")), None)


def _prices_to_beat(rows: Impressions, history: History) -> Array:
    """On the scale of the ad's mean eCPM that day, so that its own luck in each auction is part of the price."""
    return rows["to_beat"] * history.daily["price"][rows["ad"], rows["day"]] / np.maximum(rows["price"], 1e-9)


def _add_pools(market: Market, log: Log, history: History, prices: Array, seed: int) -> None:
    rows = log.impressions
    counts = np.bincount(rows["day"], minlength=history.days)
    chosen = np.flatnonzero(draws(np.arange(len(prices)), seed) * counts[rows["day"]] < _POOL_ROWS)
    users, positions = (
        rows[name][chosen] if name in rows else np.full(len(chosen), -1, np.int32) for name in ("user", "position")
    )
    present = np.unique(users[users >= 0])
    market.user_count, market.traits = len(present), _traits(log, present)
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
        # Which sizes fit a position is a fact of the page, so the first days are enough to show it.
        early = rows["day"][chosen] < 3
        shown = pl.DataFrame({"size": history.ads.frame[name][rows["ad"][chosen[early]]], "position": positions[early]})
        fits = shown.filter(~pl.col("size").str.contains(",")).group_by("size").agg(pl.col("position").unique().sort())
        market.placements = dict(fits.sort("size").iter_rows())


def _traits(log: Log, present: Array) -> dict[str, tuple[Keys, Ids]]:
    parts: dict[str, list[tuple[Keys, Ids]]] = {}
    for frame in log.users:
        numbers = log.impressions.users.find(keys_of(frame["user_id"]))
        wanted = np.isin(numbers, present)
        users = np.searchsorted(present, numbers[wanted]).astype(np.int32)
        for cells in frame.filter(wanted).drop("user_id"):
            lists = cells.fill_null("").str.extract_all("[^,|;]+")
            values = canonical_texts(lists.explode(empty_as_null=False)).str.to_lowercase()
            parts.setdefault(attribute_name(cells.name), []).append(
                (keys_of(values), np.repeat(users, lists.list.len()))
            )
    traits = {}
    for name, pieces in parts.items():
        keys, users = (np.concatenate(piece) for piece in zip(*pieces, strict=True))
        traits[name] = keys[order := np.argsort(keys, kind="stable")], users[order]
    return traits
