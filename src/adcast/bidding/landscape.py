"""The bid landscape of a log as a whole: the share of auctions that each bid wins, with no features."""

from dataclasses import dataclass

import numpy as np

from adcast.bidding.auctions import Auctions
from adcast.core.arrays import Array, Doubles
from adcast.core.saved import saved

_MOST_PRICES = 400  # so a win rate is right to a quarter of a percent, and exact for whole prices up to this


@saved("bidding.landscape")
@dataclass(frozen=True)
class Landscape:
    """A bid from `prices[i]` up to the next wins `win_rates[i]` of auctions. Nothing is known above the last."""

    prices: Doubles  # rising from zero
    win_rates: Doubles

    @classmethod
    def of(cls, auctions: Auctions) -> "Landscape":
        exact = kaplan_meier(auctions, ~np.isnan(auctions.price)) if auctions.shows_prices else _isotonic(auctions)
        if len(exact.prices) <= _MOST_PRICES:
            return exact
        levels = np.linspace(0, exact.win_rates[-1], _MOST_PRICES)
        kept = np.union1d(np.searchsorted(exact.win_rates, levels), [0, len(exact.prices) - 1])
        return cls(exact.prices[kept], exact.win_rates[kept])

    def at(self, bids: Doubles) -> Doubles:
        return self.win_rates[np.searchsorted(self.prices, bids, side="right") - 1]


def kaplan_meier(auctions: Auctions, counted: Array) -> Landscape:
    """W(b) = 1 - prod over prices p <= b of (1 - auctions priced at p / auctions known to cost at least p).

    Only the prices of the `counted` auctions count as seen. The others are censored there.
    Source: Kaplan and Meier, 1958, "Nonparametric Estimation from Incomplete Observations".
    """
    reached = np.where(np.isnan(auctions.price), auctions.bid, auctions.price)
    prices = np.union1d(reached[counted], [0.0, reached.max()])
    events = np.bincount(np.searchsorted(prices, reached[counted]), minlength=len(prices))
    at_risk = len(reached) - np.searchsorted(np.sort(reached), prices)
    return Landscape(prices, 1 - np.cumprod(1 - events / at_risk))


def _isotonic(auctions: Auctions) -> Landscape:
    """Where only wins and losses are seen: the rising curve that fits them best, drawn through each step's middle.

    Shading would bid just past each step of plain isotonic regression, and those steps are mostly noise.
    Source: Oron and Flournoy, 2017, "Centered Isotonic Regression".
    """
    from scipy.optimize import isotonic_regression  # a server never fits, and starts sooner without it

    bids, places, counts = np.unique(auctions.bid, return_inverse=True, return_counts=True)
    fitted = isotonic_regression(np.bincount(places, auctions.won) / counts, weights=counts)
    starts = fitted.blocks[:-1]
    middles = np.add.reduceat(bids * counts, starts) / fitted.weights
    tried = np.quantile(auctions.bid, np.linspace(0, 1, _MOST_PRICES // 2), method="inverted_cdf")
    prices = np.union1d(tried, np.linspace(0, bids[-1], _MOST_PRICES // 4))
    return Landscape(prices, np.interp(prices, np.append(0, middles), np.append(0, fitted.x[starts])))
