"""A made-up shop, some of whose users join its club. Who joins shows mostly in which products they choose.

Members then order more, and order products that only the club sells. A model that sees those orders learns nothing.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime

import numpy as np
import polars as pl

from adcast.core.arrays import Array, Doubles, Indices
from adcast.simulate.world import zipf

DAYS = 120
_START = np.datetime64(datetime(2026, 1, 1), "s")
_DAY = 86_400
_TASTES, _CATEGORIES = 12, 30
_FROM_FIRST_TASTE, _FROM_A_TASTE = 0.4, 0.6  # shares of a user's orders; the rest are of any taste
_APPEAL = np.array([3.0, 2.0] + [0.0] * (_TASTES - 2))  # of the club to each taste, in log-odds
_USUAL_LOG_ODDS = -3.6
_FIRST_JOINING_DAY = 40
_CLUB_PRODUCTS = 200
_ORDERS_AT_ONCE = 1_000_000


@dataclass(frozen=True)
class Shop:
    seed: int
    tastes: Indices  # (users, 2)
    activity: Doubles  # each user's share of the orders
    joins: Array  # whether each user joins the club, sooner or later
    joining_days: Indices  # half of them fall after the last order
    prices: Doubles  # of the products: those of each taste in turn, and then the club's

    @classmethod
    def draw(cls, users: int, seed: int = 0) -> "Shop":
        random = np.random.default_rng(seed)
        tastes = random.integers(_TASTES, size=(users, 2))
        busy = random.normal(size=users)
        log_odds = _USUAL_LOG_ODDS + _APPEAL[tastes] @ [1, 0.5] + 0.3 * busy
        joins = random.logistic(size=users) < log_odds
        days = random.integers(_FIRST_JOINING_DAY, 2 * DAYS - _FIRST_JOINING_DAY, size=users)
        products = _TASTES * int(2 * users**0.5) + _CLUB_PRODUCTS
        activity = np.exp(0.7 * busy)
        return cls(seed, tastes, activity / activity.sum(), joins, days, random.lognormal(2.5, 0.8, products).round(2))

    @property
    def members(self) -> Indices:
        """Those who have joined by the last order."""
        return np.flatnonzero(self.joins & (self.joining_days < DAYS))

    def users(self) -> pl.DataFrame:
        count = len(self.joins)
        ages = np.random.default_rng([self.seed, 1]).integers(18, 80, size=count)
        # Both the domain and the range of phone numbers are reserved for fiction.
        phones = pl.format("07700 900{}", pl.col("user_id").cast(pl.String).str.zfill(3))
        return pl.DataFrame({"user_id": np.arange(count), "age": ages}).with_columns(
            email=pl.format("user{}@example.com", "user_id"), phone=pl.when(pl.col("user_id") < 1000).then(phones)
        )

    def products(self) -> pl.DataFrame:
        """A category says nothing of a taste."""
        numbers = np.arange(len(self.prices))
        categories = np.random.default_rng([self.seed, 2]).integers(_CATEGORIES, size=len(numbers))
        names = np.where(numbers < len(numbers) - _CLUB_PRODUCTS, np.char.add("aisle-", categories.astype(str)), "club")
        return pl.DataFrame({"product_id": numbers, "category": names})

    def seeds(self) -> pl.DataFrame:
        days = _START.astype("datetime64[D]") + self.joining_days[self.members]
        return self.users()[self.members].select("email").with_columns(joined=pl.Series(days))

    def future_members(self) -> pl.DataFrame:
        return pl.DataFrame({"user_id": np.flatnonzero(self.joins & (self.joining_days >= DAYS))})

    def orders(self, count: int) -> Iterator[pl.DataFrame]:
        """About that many, in the order of time."""
        parts = -(-count // _ORDERS_AT_ONCE)
        for part in range(parts):
            random = np.random.default_rng([self.seed, 3, part])
            start, stop = (DAYS * _DAY * end // parts for end in (part, part + 1))
            seconds = np.sort(random.integers(start, stop, count // parts))
            users = random.permutation(
                np.repeat(np.arange(len(self.joins)), random.multinomial(len(seconds), self.activity))
            )
            products = self._chosen(random, users)
            if len(self.members):
                members = random.choice(self.members, len(users))
                share = len(self.members) / len(self.joins)  # so that a member orders about twice as often
                in_club = (random.random(len(users)) < share) & (seconds >= self.joining_days[members] * _DAY)
                users = np.where(in_club, members, users)
                products[in_club] = len(self.prices) - 1 - random.integers(_CLUB_PRODUCTS, size=in_club.sum())
            times = (_START + seconds).astype("datetime64[ms]")
            yield pl.DataFrame(
                {"user_id": users, "time": times, "product_id": products, "price": self.prices[products]}
            )

    def _chosen(self, random: np.random.Generator, users: Indices) -> Indices:
        drawn = random.random(len(users))
        own = self.tastes[users, (drawn >= _FROM_FIRST_TASTE).astype(np.int64)]
        tastes = np.where(drawn < _FROM_A_TASTE, own, random.integers(_TASTES, size=len(users)))
        of_a_taste = (len(self.prices) - _CLUB_PRODUCTS) // _TASTES
        return tastes * of_a_taste + zipf(random, of_a_taste, len(users), 0.8)
