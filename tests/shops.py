"""A small shop with named products, for the tests of the server and its page."""

import functools

import numpy as np
import polars as pl

import adcast

PRODUCTS = ["Green Tea", "Coffee", "Milk, whole", "Bread", "Apples"]


@functools.cache
def shop_audience(count=400, orders_each=8):
    """The users, their orders, and an audience. Every fourth user likes tea, and the earlier of those are seeds."""
    random = np.random.default_rng(0)
    users = pl.DataFrame({"user_id": np.arange(count), "age": random.integers(20, 70, count)})
    who = np.repeat(np.arange(count), orders_each)
    is_tea = random.random(len(who)) < np.where(who % 4, 0.15, 0.45)
    orders = pl.DataFrame(
        {
            "user_id": who,
            "time": (np.datetime64("2026-01-01") + random.integers(60, size=len(who))).astype(str),
            "product": np.where(is_tea, PRODUCTS[0], random.choice(PRODUCTS[1:], len(who))),
            "price": random.lognormal(size=len(who)).round(2),
        }
    )
    seeds = list(range(0, count * 3 // 4, 4))
    return users, orders, adcast.lookalike(users, seeds, id="user_id", events=orders, size=50, folds=2, threads=1)
