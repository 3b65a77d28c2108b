"""Auction replay: what recent impressions sold for, and which of them a plan could have bid on."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from adcast.core.arrays import Array, Doubles, Floats, Ids, Indices, Keys
from adcast.core.compute.kernel import kernel
from adcast.core.keys import keys_of_values
from adcast.core.saved import saved
from adcast.exposure.hours import ALL_DAY, HALF_HOURS
from adcast.exposure.targeting import Clause, clauses_of

PRICES = 32  # the points of the grid of log prices
RECENT_DAYS = 3  # the latest logged days, whose mean stands for a planned day
REPLAYED_DAYS = 14  # how far back an ad's own days are replayed

_GRID_QUANTILES = (0.002, 0.998)  # so that a few extreme prices do not stretch the grid
_GRID_MARGIN = 0.5  # in logs, on each side: the grid is set on the first day, and prices move
_CACHED_MATCHES = 4096  # each is a mask over a day's pool
_CACHED_REPLAYS = 200_000  # each is PRICES numbers
_LEAST_SHARE = 1e-300  # so that a share has a logarithm


@saved("exposure.pool")
@dataclass
class Pool:
    """A sample of one day's impressions."""

    prices: Array  # the nearest of the market's prices
    half_hours: Array
    positions: Ids
    users: Ids  # -1 if unknown
    weight: float  # the impressions that each stands for


@saved("exposure.market")
@dataclass
class Market:
    log_prices: Doubles
    usual: Doubles  # the share of impressions at each price, on the first day
    reach: Floats  # (ad-days + 1, PRICES): the impressions that the ad could have bid on; the last row is zeros
    pools: list[Pool | None]  # none where the log names each auction's candidates
    traits: dict[str, tuple[Keys, Ids]]  # for each attribute of users, its sorted values and who has each
    user_count: int
    placements: dict[str, list[int]]  # for each creative size, the positions that have shown it

    def span(self, start: int, stop: int) -> "Market":
        return replace(self, pools=self.pools[start:stop])

    def compacted(self, cells: Ids) -> tuple["Market", Ids]:
        """With the latest days alone, and `cells` numbered anew."""
        cells = np.where(np.arange(cells.shape[1]) >= cells.shape[1] - REPLAYED_DAYS, cells, -1)
        used = cells >= 0
        recent = self.recent_days(len(self.pools))
        pools = [pool if day in recent else None for day, pool in enumerate(self.pools)]
        present = np.concatenate([np.empty(0, np.int32), *(pool.users for pool in pools if pool)])
        traits = {}
        for name, (keys, users) in self.traits.items():
            kept = np.isin(users, present)
            traits[name] = keys[kept], users[kept]
        market = replace(self, reach=self.reach[np.append(cells[used], -1)], pools=pools, traits=traits)
        return market, np.where(used, np.cumsum(used).reshape(cells.shape) - 1, -1).astype(np.int32)

    def recent_days(self, origin: int) -> list[int]:
        return [day for day, pool in enumerate(self.pools[:origin]) if pool][-RECENT_DAYS:]

    @cached_property
    def replay(self) -> Callable[[int, str | None, int, str | None], Floats]:
        """(day, targeting, that day's periods, sizes) to the impressions in reach at each price."""
        matching = functools.lru_cache(maxsize=_CACHED_MATCHES)(self._matching)

        @functools.lru_cache(maxsize=_CACHED_REPLAYS)
        def replay(day: int, targeting: str | None, periods: int, sizes: str | None) -> Floats:
            pool = self.pools[day]
            assert pool
            wanted = matching(day, periods) & matching(day, sizes or "")
            for clause in clauses_of(targeting):
                wanted = wanted & matching(day, clause)
            return np.bincount(pool.prices[wanted], minlength=PRICES).astype(np.float32) * np.float32(pool.weight)

        return replay

    def _matching(self, day: int, condition: Clause | int | str) -> Array:
        """Which of the day's pool meet a clause of targeting, a mask of half hours, or a list of creative sizes."""
        pool = self.pools[day]
        assert pool
        if isinstance(condition, int):
            return (np.int64(condition & ALL_DAY) >> np.arange(HALF_HOURS) & 1).astype(bool)[pool.half_hours]
        if isinstance(condition, str):
            positions = [place for size in condition.split(",") for place in self.placements.get(size, ())]
            return np.isin(pool.positions, positions) | (not positions)
        attribute, wanted = condition
        if attribute not in self.traits:
            return np.ones(len(pool.users), bool)
        keys, users = self.traits[attribute]
        holders = np.zeros(self.user_count + 1, bool)  # the last is the unknown user, who holds nothing
        values = keys_of_values(wanted)
        for start, stop in zip(np.searchsorted(keys, values), np.searchsorted(keys, values, "right"), strict=True):
            holders[users[start:stop]] = True
        return holders[pool.users]

    def win_shares(self, reach: Floats, rows: Indices, log_ecpms: Doubles, spreads: Doubles) -> Doubles:
        """The share of each row of `reach` that an eCPM wins, if it varies by `spreads` from auction to auction."""
        return _win_shares(reach, rows, self.usual, self.log_prices, log_ecpms, spreads)


def price_grid(log_prices: Array) -> Doubles:
    low, high = np.quantile(log_prices, _GRID_QUANTILES)
    return np.linspace(low - _GRID_MARGIN, high + _GRID_MARGIN, PRICES)


def nearest_price(grid: Doubles, log_prices: Array) -> Array:
    return np.searchsorted((grid[1:] + grid[:-1]) / 2, log_prices).astype(np.int8)


@kernel
def _win_shares(
    reach: Floats, rows: Indices, usual: Doubles, prices: Doubles, ecpms: Doubles, spreads: Doubles
) -> Doubles:
    shares = np.empty(len(rows))
    for index, row in enumerate(rows):
        won = total = 0.0
        # The odds of losing at the lowest price. The grid is even, so each step multiplies them alike.
        odds = np.exp((prices[0] - ecpms[index]) / spreads[index])
        factor = np.exp((prices[1] - prices[0]) / spreads[index])
        for price in range(len(prices)):
            count = reach[row, price] + usual[price]  # one impression at the usual prices, so that none is empty
            won += count / (1 + odds)
            total += count
            odds *= factor
        shares[index] = won / total + _LEAST_SHARE
    return shares
