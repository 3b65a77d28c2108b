"""Pacing: the multiplier m at which bidding m x value spends what is left over the auctions that are left.

With S(m) the mean spend for an auction and V(m) the mean value won, m is the largest with

    S(m) <= budget left / auctions left                                  (the budget)
    S(m) - cap x V(m) <= (cap x value won - spent) / auctions left       (a cost cap)

1 / m is the Lagrange multiplier of the budget, or its shadow price. It is solved again for every auction. S and V come
from the market's prices and the values that the bidder has met, and are scaled by what its bids really paid and won
against what they were expected to. So they follow the market as it moves. The past fades slowly, since one
multiplier for the whole flight is best, and following every swing costs more than it wins.

A shaded bid also needs the market's level of prices, which is moved when bids plainly win more or less than expected.

Source: Balseiro, Lu and Mirrokni, 2020, "Dual Mirror Descent for Online Allocation Problems", for the multiplier.
"""

import math
from bisect import bisect_right
from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from adcast.bidding.spend_curves import STEPS, SpendCurves, steps_of
from adcast.core.arrays import Doubles
from adcast.core.saved import saved

_STEPS_OF_A_BIN = 4  # values are counted in bins of 9%
_NEGLIGIBLE = 1e-3  # of one auction
_PRIOR_VALUES = 8.0  # the log's values count as so many of the bidder's own,
_PRIOR_HALF_LIFE = 16  # and fade over so many auctions, since they may be on another scale
_PRIOR_WINS = 50.0  # the log's prices count as so many wins, which allows for a market that is a fifth off
_MEMORY = 0.15  # the half-life of what was seen, as a share of the auctions left: a long forecast needs a long view
_SHORTEST_MEMORY = 300  # auctions
_GROWTH = 3  # early lessons come after 1, 4, 16... auctions
_LESSONS = 100  # in a flight, at the least
_FEWEST_BETWEEN_LESSONS, _MOST_BETWEEN_LESSONS = 300, 2000  # auctions
_SURE = 4.0  # standard errors, for the level to move: so many, since that is looked at in every lesson
_LARGE_CHANGE = 0.2  # of the wins, likewise
_LARGEST_MOVE, _FURTHEST_LEVEL = 1.25, 20.0  # of the level of prices: at one lesson, and in all
_LATEST_LAG = 0.1  # the share of the usual lag that comes from the latest notice
_MOST_UNJUDGED = 200_000  # auctions, for a bidder whose notices come very late


@saved("bidding.experience")
@dataclass(slots=True)
class Experience:
    """What a bidder has met, with the past fading."""

    counts: dict[int, float] = field(default_factory=dict)  # of auctions, by the bin of their value
    worthless: float = 0.0  # auctions with no value
    seen: int = 0
    # What bids paid, the value that they won, and how many won: as it was, and as it was expected.
    actual: list[float] = field(default_factory=lambda: [0.0] * 3)
    expected: list[float] = field(default_factory=lambda: [0.0] * 3)
    level: float = 1.0  # of prices, against the log's
    wins_at_level: float = 0.0
    chances_at_level: float = 0.0
    lag: float | None = None  # how many auctions pass before a notice comes; None until one has
    # Since the last lesson.
    fresh: int = 0  # auctions
    next_lesson: int = 1  # is after so many
    paid: float = 0.0
    gained: float = 0.0
    wins: int = 0
    unjudged: list[float] = field(
        default_factory=list
    )  # each auction's value, worth and chance, until its notice is due

    def hear(self, lag: int) -> None:
        self.lag = lag if self.lag is None else self.lag + _LATEST_LAG * (lag - self.lag)


class Pacer:
    def __init__(self, curves: SpendCurves, log_values: dict[int, float], cost_cap: float | None, met: Experience):
        """`log_values` has the share of the log's values in each bin."""
        self.curves, self.log_values, self.cost_cap, self.met = curves, log_values, cost_cap, met
        self.group_starts: list[float] = []  # the least value of each group but the first
        self.multipliers: list[float] = []  # empty while no value is known
        self.spends: list[float] = []  # the mean for an auction, at each multiplier
        self.excesses: list[float] = []  # of that over what the cost cap allows
        self._solve()

    def learn(self, auctions_left: float) -> float:
        """Take in the auctions since the last lesson. Returns the share of the past that is kept."""
        met = self.met
        kept = 0.5 ** (met.fresh / max(_MEMORY * auctions_left, _SHORTEST_MEMORY))
        self._count(np.array(met.unjudged[-3 * met.fresh :: 3]), kept)
        due = len(met.unjudged) - 3 * round(_MOST_UNJUDGED if met.lag is None else min(met.lag, _MOST_UNJUDGED))
        if due > 0:
            values, worths, chances = np.array(met.unjudged[:due]).reshape(-1, 3).T
            self._judge(values, worths, chances, kept)
            del met.unjudged[:due]
        self._solve()
        between = min(max((met.seen + auctions_left) / _LESSONS, _FEWEST_BETWEEN_LESSONS), _MOST_BETWEEN_LESSONS)
        met.next_lesson = int(min(_GROWTH * met.seen, between))
        return kept

    def _count(self, values: Doubles, kept: float) -> None:
        met, fresh = self.met, binned(values)
        met.counts = {place: kept * count for place, count in met.counts.items() if count > _NEGLIGIBLE}
        for place, count in fresh.items():
            met.counts[place] = met.counts.get(place, 0.0) + count
        met.worthless = kept * met.worthless + len(values) - sum(fresh.values())
        met.seen, met.fresh = met.seen + len(values), 0

    def _judge(self, values: Doubles, worths: Doubles, chances: Doubles, kept: float) -> None:
        """Set what these auctions' bids were expected to pay and win beside what the latest notices say."""
        met, curves, counted = self.met, self.curves, worths > 0
        cells = np.searchsorted(self.group_starts, values, side="right"), curves.places(steps_of(worths))
        wins = curves.wins[cells] * counted
        expected = [met.level * float(curves.costs[cells] @ counted), float(wins @ values), float(wins.sum())]
        met.actual = [kept * old + new for old, new in zip(met.actual, (met.paid, met.gained, met.wins), strict=True)]
        met.expected = [kept * old + new for old, new in zip(met.expected, expected, strict=True)]
        if shaded := float(chances.sum()):
            self._follow_the_level(shaded, kept)
        met.paid, met.gained, met.wins = 0.0, 0.0, 0

    def _follow_the_level(self, chances: float, kept: float) -> None:
        met = self.met
        wins, chances = kept * met.wins_at_level + met.wins, kept * met.chances_at_level + chances
        if abs(wins - chances) > max(_SURE * math.sqrt(max(chances, 1)), _LARGE_CHANGE * chances):
            move = min(max(math.sqrt(chances / max(wins, 1)), 1 / _LARGEST_MOVE), _LARGEST_MOVE)
            met.level = min(max(met.level * move, 1 / _FURTHEST_LEVEL), _FURTHEST_LEVEL)
            met.actual, met.expected, wins, chances = [0.0] * 3, [0.0] * 3, 0.0, 0.0  # they were of the old level
        met.wins_at_level, met.chances_at_level = wins, chances

    def _scale(self, measure: int) -> float:
        """Actual over expected, shrunk toward one while there are few wins."""
        actual, expected, wins = self.met.actual[measure], self.met.expected[measure], self.met.expected[2]
        if not (expected and wins):
            return 1.0
        return (wins * actual / expected + _PRIOR_WINS) / (wins + _PRIOR_WINS)

    def _solve(self) -> None:
        met, curves = self.met, self.curves
        counts = dict(met.counts)
        if (prior := _PRIOR_VALUES * 0.5 ** (met.seen / _PRIOR_HALF_LIFE)) > _NEGLIGIBLE or not counts:
            for place, share in self.log_values.items():
                counts[place] = counts.get(place, 0.0) + max(prior, _NEGLIGIBLE) * share
        if not counts:
            return
        ordered = sorted(counts)
        weights, group_count = np.array([counts[place] for place in ordered]), len(curves.costs)
        total = weights.sum()
        groups = np.minimum((weights.cumsum() - weights / 2) * (group_count / total), group_count - 1).astype(np.int64)
        bin_steps = np.array([*ordered, ordered[-1] + 1]) * _STEPS_OF_A_BIN
        self.group_starts = (2 ** (bin_steps[groups.searchsorted(np.arange(1, group_count))] / STEPS)).tolist()

        value_steps = bin_steps[:-1] + _STEPS_OF_A_BIN // 2
        lowest, highest = curves.first_step - value_steps[-1], curves.first_step + curves.width - value_steps[0]
        steps = np.arange(lowest, highest + _STEPS_OF_A_BIN, _STEPS_OF_A_BIN)
        cells = groups[:, None] * curves.width + curves.places(value_steps[:, None] + steps)
        shares = weights / (total + met.worthless)
        spends = met.level * self._scale(0) * (shares @ curves.costs.take(cells))
        self.multipliers, self.spends = (2 ** (steps / STEPS)).tolist(), spends.tolist()
        if self.cost_cap:
            gains = self._scale(1) * (shares * 2 ** (value_steps / STEPS)) @ curves.wins.take(cells)
            self.excesses = np.minimum.accumulate((spends - self.cost_cap * gains)[::-1])[::-1].tolist()


def binned(values: Doubles) -> dict[int, float]:
    """How many of the values above zero lie in each bin."""
    return dict(Counter((steps_of(values[values > 0]) // _STEPS_OF_A_BIN).tolist()))


def largest_within(amounts: list[float], multipliers: list[float], amount: float) -> float:
    """The largest multiplier whose amount is at most this one, between points of a rising curve."""
    place = bisect_right(amounts, amount)
    if place == len(amounts):
        return math.inf
    if not place:
        return 0.0
    low, least = multipliers[place - 1], amounts[place - 1]
    return low + (multipliers[place] - low) * (amount - least) / (amounts[place] - least)
