"""What an auction is expected to cost and to win, by what it is worth to the bidder.

An auction's *worth* is its value in money: its value times the pacing multiplier. In a second-price auction the best
bid is the worth itself. In a first-price auction it is shaded to the b that maximises (worth - b) W(b).

Users who are valuable to one bidder often are to others. So auctions are grouped by the rank of their value, each group
with its own prices. Ranks, unlike values, stay as they are when a click model is calibrated anew.
"""

import math
from bisect import bisect_right
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from adcast.bidding.auctions import AuctionKind, Auctions
from adcast.bidding.landscape import Landscape
from adcast.core.arrays import Doubles, Indices

STEPS = 32  # of the table of worths, for each doubling: 2% apart
_MOST_DOUBLINGS = 24  # that the table spans
_WORTH_OVER_BID = 64  # a first-price bid stops rising long before its worth is so many times the highest
_MOST_GROUPS, _FEWEST_IN_A_GROUP = 10, 1000
_RANKED_TOGETHER = 2000  # neighbours in the log, since values may drift over its length
_LEAST_BID_SPREAD = 1.5  # within a group, for wins and losses alone to show its prices; the value may have set the bids
_GUESSED_PRICES, _GUESSED_REACH = 32, 4


@dataclass(frozen=True)
class SpendCurves:
    first_step: int  # worth i of the table is 2 ** ((first_step + i) / STEPS)
    bids: Doubles  # (groups, worths)
    wins: Doubles  # (groups, worths): the chance of winning
    costs: Doubles  # (groups, worths): the mean payment, counting a loss as nothing

    @classmethod
    def of(
        cls, whole: Landscape, recent: Auctions, auction: AuctionKind, max_bid: float, shades: bool
    ) -> "SpendCurves":
        whole = _with_a_guess_above(whole)
        prices, rates = whole.prices, _win_rates_by_group(whole, recent)
        last = math.ceil(STEPS * math.log2(max_bid * (_WORTH_OVER_BID if shades else 1)))
        first = max(math.floor(STEPS * math.log2(min(prices[1], max_bid) / 2)), last - STEPS * _MOST_DOUBLINGS)
        worths = 2 ** (np.arange(first, last + 1) / STEPS)
        if shades:
            allowed = np.append(prices[prices < max_bid], max_bid)
            chances = rates[:, np.searchsorted(prices, allowed, side="right") - 1]
            bids = np.array([allowed[((worths[:, None] - allowed) * own).argmax(axis=1)] for own in chances])
        else:
            bids = np.tile(np.minimum(worths, max_bid), (len(rates), 1))
        places = np.searchsorted(prices, bids, side="right") - 1
        wins, paid = np.take_along_axis(rates, places, 1), np.cumsum(np.diff(rates, prepend=0) * prices, axis=1)
        costs = wins * bids if auction == "first" else np.take_along_axis(paid, places, 1)
        costs[:, 0] = 0.0  # so that any budget can be met
        return cls(first, bids, wins, costs)

    @property
    def width(self) -> int:
        return self.bids.shape[1]

    def places(self, steps: Indices) -> Indices:
        """In the table, of worths that are given as steps."""
        return np.minimum(np.maximum(steps - self.first_step, 0), self.width - 1)

    def shaded(self, worth: float, group: int) -> tuple[float, float]:
        """The bid for an auction of which nothing else is known, and its chance of winning."""
        worths, choices = self._lists
        return choices[group][bisect_right(worths, worth)]

    @cached_property
    def _lists(self) -> tuple[list[float], list[list[tuple[float, float]]]]:
        worths = 2 ** ((self.first_step + np.arange(self.width)) / STEPS)
        groups = zip(self.bids.tolist(), self.wins.tolist(), strict=True)
        return worths.tolist(), [[(0.0, 0.0), *zip(bids, wins, strict=True)] for bids, wins in groups]


def steps_of(amounts: Doubles) -> Indices:
    """The step of the table at or below each."""
    return np.floor(STEPS * np.log2(np.minimum(np.maximum(amounts, 1e-100), 1e100))).astype(np.int64)


def _with_a_guess_above(known: Landscape) -> Landscape:
    """Pacing has to expect something of a bid above any in the log. What such bids really pay then corrects it."""
    shares = np.arange(1, _GUESSED_PRICES + 1) / _GUESSED_PRICES
    prices = known.prices[-1] * _GUESSED_REACH**shares
    rates = known.win_rates[-1] + (1 - known.win_rates[-1]) * shares
    return Landscape(np.append(known.prices, prices), np.append(known.win_rates, rates))


def _win_rates_by_group(whole: Landscape, recent: Auctions) -> Doubles:
    """(groups, prices). Above a group's own highest bid, it follows the hazard of the whole."""
    count = min(_MOST_GROUPS, len(recent) // _FEWEST_IN_A_GROUP)
    if count < 2 or np.isnan(recent.value).any():
        return whole.win_rates[None]
    stretches = np.array_split(recent.value, max(len(recent) // _RANKED_TOGETHER, 1))
    groups = np.concatenate([_ranks(values) * count // len(values) for values in stretches])
    parts = [recent.take(np.flatnonzero(groups == group)) for group in range(count)]
    if not recent.shows_prices and np.median([part.bid_spread for part in parts]) < _LEAST_BID_SPREAD:
        return whole.win_rates[None]
    rates = []
    for own in map(Landscape.of, parts):
        reach = own.prices[-1:]
        beyond = 1 - (1 - own.win_rates[-1]) * (1 - whole.win_rates) / max(1 - whole.at(reach)[0], 1e-12)
        rates.append(np.maximum.accumulate(np.where(whole.prices <= reach, own.at(whole.prices), beyond)))
    return np.array(rates)


def _ranks(values: Doubles) -> Indices:
    return np.argsort(np.argsort(values, kind="stable"))
