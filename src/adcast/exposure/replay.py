"""Replaying plans against the market's past auctions."""

import numpy as np
import polars as pl

from adcast.core.arrays import Array
from adcast.exposure.history import History
from adcast.exposure.hours import periods_of
from adcast.exposure.market import PRICES, Market
from adcast.exposure.targeting import attribute_name


def replayed_reach(market: Market, history: History, plans: pl.DataFrame, days: list[int]) -> Array:
    """(plans, PRICES): the impressions within each plan's reach, on the average one of `days`."""
    sizes = plans[name] if (name := size_column(history)) else [None] * len(plans)
    settings = zip(plans["targeting"], plans["periods"], history.weekday(plans["day"]), sizes, strict=True)
    asked = [(targeting, periods_of(periods)[weekday], size) for targeting, periods, weekday, size in settings]
    by_day = [[market.replay(day, *setting) for setting in asked] for day in days]
    return np.mean(np.array(by_day, np.float32).reshape(len(days), -1, PRICES), axis=0)


def size_column(history: History) -> str | None:
    """The attribute that holds the creative's size, if one does."""
    return next((name for name in history.attributes if attribute_name(name) in ("creativesize", "size")), None)
