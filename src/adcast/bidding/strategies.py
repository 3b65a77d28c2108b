"""Playing a strategy over logged auctions, and the simple strategies that a bidder is set against."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from adcast.bidding.auctions import Auctions
from adcast.bidding.bidder import Bidder
from adcast.bidding.model import MarketModel, PriceCurves
from adcast.bidding.spend_curves import steps_of
from adcast.bidding.terms import BiddingTerms
from adcast.core.arrays import Doubles
from adcast.core.rows import Block

_MULTIPLIERS, _HALVINGS = (1e-30, 1e30), 24


@dataclass(slots=True)
class Played(Block):
    """For each auction. Only the hindsight optimum wins a fraction of one."""

    bids: Doubles
    won: Doubles
    paid: Doubles

    def __len__(self) -> int:
        return len(self.bids)


def paced(bidder: Bidder, auctions: Auctions, is_first_price: bool, curves: Iterator[PriceCurves | None]) -> Played:
    """The bidder hears of each result before the next auction, and of a price only when it wins."""
    bids, prices = [], auctions.sure_bid
    rows = zip(auctions.value.tolist(), auctions.floor.tolist(), prices.tolist(), curves, strict=False)
    for value, floor, price, own in rows:
        bids.append(bid := bidder.bid_on(value, floor, own))
        won = bid > 0 and bid >= price
        bidder.record(won, (bid if is_first_price else price) if won else None)
    return _played(np.array(bids), prices, is_first_price)


def unpaced(wanted: Doubles, auctions: Auctions, budget: float, is_first_price: bool) -> Played:
    """These bids, until the budget is gone. The last ones are cut to what is left."""
    bids, prices = [], auctions.sure_bid
    for bid, price in zip(wanted.tolist(), prices.tolist(), strict=True):
        bids.append(bid := min(bid, budget))
        if bid >= price:
            budget -= bid if is_first_price else price
    return _played(np.array(bids), prices, is_first_price)


def hindsight(auctions: Auctions, budget: float, max_bid: float, cost_cap: float | None) -> Played:
    """The fractional knapsack: auctions by their value for their price, at that price. No bidder can win more value."""
    prices = auctions.sure_bid
    within_reach = np.flatnonzero((prices <= max_bid) & (auctions.value > 0))
    order = within_reach[np.argsort(prices[within_reach] / auctions.value[within_reach], kind="stable")]
    shares = _shares_within(budget, prices[order])
    if cost_cap:
        shares = np.minimum(shares, _shares_within(0.0, prices[order] - cost_cap * auctions.value[order]))
    won, paid = np.zeros((2, len(auctions)))
    won[order], paid[order] = shares, shares * prices[order]
    return Played(np.where(won > 0, prices, 0.0), won, paid)


def tuned(model: MarketModel, bases: Doubles, values: Doubles, spend: float, terms: BiddingTerms) -> float:
    """The largest m at which bids of m x base would have cost `spend` an auction in the market's own log.

    With bases of one that is a fixed bid, and with the values it is linear bidding (Perlich and others, 2012).
    Auctions whose prices the log does not show get those of the whole, so that lost ones count too.
    """
    curves = model.spend_curves(terms.max_bid, shades=False)
    groups = np.argsort(np.argsort(values)) * len(curves.costs) // len(values)
    cap = (terms.cost_cap or np.inf) * model.price_unit

    def fits(multiplier: float) -> bool:
        cells = groups, curves.places(steps_of(multiplier * bases))
        cost = curves.costs[cells].mean()
        return not cost or bool(cost <= spend and cost / cap <= (curves.wins[cells] * values).mean())

    low, high = _MULTIPLIERS
    for _ in range(_HALVINGS):
        middle = math.sqrt(low * high)
        low, high = (middle, high) if fits(middle) else (low, middle)
    return low


def _played(bids: Doubles, prices: Doubles, is_first_price: bool) -> Played:
    won = (bids >= prices) & (bids > 0)
    return Played(bids, won.astype(np.float64), np.where(won, bids if is_first_price else prices, 0.0))


def _shares_within(limit: float, amounts: Doubles) -> Doubles:
    """How much of each amount fits, in turn. Those that are not above zero come first, and always fit."""
    left = limit - (np.cumsum(amounts) - amounts)
    return np.clip(np.divide(left, amounts, out=np.ones(len(amounts)), where=amounts > 0), 0, 1)
