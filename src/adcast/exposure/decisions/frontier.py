"""The optimiser: the split of each total that buys the most, within bounds (the efficient frontier).

Each budget has a concave curve of its value in its spend, made of straight pieces. The best split of a total fills the
steepest pieces first, so all budgets that are between their bounds have the same marginal return. That solves

    maximise sum_i value_i(spend_i)  subject to  sum_i spend_i = total,  low_i <= spend_i <= high_i

for every total at once. A goal of another kind, such as a number of clicks, is then a root along that path.
Source: Ibaraki and Katoh, 1988, "Resource Allocation Problems" (the incremental method).
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from adcast.core.arrays import Array, Doubles, Indices

# Each budget's spend, at a position from 0, where all are at their lower bounds, to 1, where all are at their upper.
SplitPath = Callable[[float], Doubles]

_SAME = 1e-9  # spends that differ by this share are one
_AS_GOOD = 0.995  # of the most that a budget can bring; a higher setting is not worth the rest
_CORRECTIONS = 8
_CLOSE = 5e-4  # of a goal; settings are rounded, so it is seldom met exactly


@dataclass(frozen=True)
class Curves:
    """(budgets, factors): totals at each factor on today's setting, joined by straight lines."""

    factors: Doubles
    spend: Doubles  # never falls along a row
    measures: dict[str, Doubles]  # NaN where one is unknown

    @property
    def today(self) -> Doubles:
        """Each budget's spend as it stands."""
        return self.spend_at(np.ones(len(self.spend)))

    def of(self, budgets: Indices) -> "Curves":
        return Curves(self.factors, self.spend[budgets], {name: own[budgets] for name, own in self.measures.items()})

    def at(self, values: Doubles, spend: Doubles) -> Doubles:
        """The `values`, which lie on the same grid, at each budget's `spend`."""
        return _interpolated(spend, self.spend, values)

    def spend_at(self, factors: Doubles) -> Doubles:
        return _interpolated(factors, np.broadcast_to(self.factors, self.spend.shape), self.spend)

    def factors_for(self, spend: Doubles) -> Doubles:
        factors = self.at(np.broadcast_to(self.factors, self.spend.shape), spend)
        return np.where(np.isclose(spend, self.today, rtol=_SAME, atol=0), 1, factors)

    def most_useful(self, measure: str) -> Doubles:
        """The spend past which a measure gains next to nothing. Under a budget it can even fall as the bid rises."""
        values = np.nan_to_num(self.measures[measure])
        is_good = values >= _AS_GOOD * values.max(axis=1, keepdims=True)
        nearest = np.where(is_good, np.abs(np.log(self.factors)), np.inf).argmin(axis=1)
        return self.spend[np.arange(len(values)), nearest]

    @np.errstate(invalid="ignore", divide="ignore")
    def concave(self, values: Doubles) -> Doubles:
        """The concave hull of each row, moved to agree with it today.

        Raises and cuts are learned apart, so chance can leave a dent at today's setting. Left in, it would promise a
        gain from raising any budget at the cost of its twin.
        """
        from scipy.optimize import isotonic_regression

        widths = np.diff(self.spend, axis=1)
        is_a_piece = widths > _SAME * self.spend[:, -1:]
        slopes = np.where(is_a_piece, np.diff(values, axis=1) / widths, 0)
        for row, own in enumerate(is_a_piece):
            if (np.diff(slopes[row, own]) > 0).any():
                slopes[row, own] = isotonic_regression(slopes[row, own], weights=widths[row, own], increasing=False).x
        hull = np.pad(np.cumsum(slopes * widths, axis=1), ((0, 0), (1, 0)))
        return hull + (self.at(values, self.today) - self.at(hull, self.today))[:, None]


class Frontier:
    """A `SplitPath` of the best splits. `values` are concave, and lie on the grid of the `curves`."""

    @np.errstate(invalid="ignore", divide="ignore")
    def __init__(self, curves: Curves, values: Doubles, low: Doubles, high: Doubles) -> None:
        widths = np.diff(curves.spend.clip(low[:, None], high[:, None]), axis=1)
        slopes = np.diff(values, axis=1) / np.diff(curves.spend, axis=1)
        budgets, pieces = np.nonzero(widths > 0)
        order = np.argsort(-slopes[budgets, pieces], kind="stable")
        self._low, self._budgets = low, budgets[order]
        self._widths, self._slopes = widths[budgets, pieces][order], slopes[budgets, pieces][order]
        # The corners of the frontier.
        self.totals = low.sum() + np.append(0, np.cumsum(self._widths))
        self.values = curves.at(values, low).sum() + np.append(0, np.cumsum(self._widths * self._slopes))

    def __call__(self, position: float) -> Doubles:
        total = self.totals[0] + position * (self.totals[-1] - self.totals[0])
        filled = (total - self.totals[:-1]).clip(0, self._widths)
        return self._low + np.bincount(self._budgets, filled, len(self._low))

    def slope_at(self, total: float) -> float:
        """The value that the next unit of spend buys, or at the upper bounds, that the last one did."""
        if not len(self._slopes):
            return 0.0
        return float(self._slopes.take(np.searchsorted(self.totals, total, "right") - 1, mode="clip"))

    def most_within(self, cost: float, uncounted: float = 0) -> float | None:
        """The largest total at which a unit of value costs no more than this on average; None if there is none.

        So much of each total is `uncounted`, since nobody knows what it buys.
        """
        room = cost * self.values - (self.totals - uncounted)
        if not (room >= 0).any():
            return None
        last = int(np.flatnonzero(room >= 0)[-1])
        return float(np.interp(0, -room[last : last + 2], self.totals[last : last + 2]))


def in_proportion(today: Doubles, low: Doubles, high: Doubles) -> SplitPath:
    """The simple rule: today's split, with every budget's spend moved by one factor as far as its bounds allow."""
    bounds = np.stack((low, high))[:, today > 0] / today[today > 0]
    least, most = np.log(max(bounds.min(initial=1), _SAME)), np.log(bounds.max(initial=1))
    return lambda position: (today * np.exp(least + position * (most - least))).clip(low, high)


def spend_for(goal: float, path: SplitPath, curves: Curves, measure: str) -> Doubles:
    """The split along the path at which a measure totals `goal`, or else the end that comes nearest."""
    from scipy.optimize import brentq

    values = np.nan_to_num(curves.measures[measure])

    def excess(position: float) -> float:
        return float(curves.at(values, path(position)).sum() - goal)

    return path(0 if excess(0) >= 0 else 1 if excess(1) <= 0 else brentq(excess, 0, 1, xtol=1e-9))


class Aim(NamedTuple):
    """A total for some of the budgets, and the path along which to look for it."""

    budgets: Indices
    path: SplitPath
    goal: float


def factors_for(
    aims: list[Aim], curves: Curves, measure: str, totals_at: Callable[[Doubles], dict[str, Doubles]]
) -> Doubles:
    """The factors at which the forecaster's own totals meet each aim, or pass it by as little as rounding allows.

    The curves are straight between their points and the forecaster is not, so each aim is corrected by its miss.
    """
    own_curves = [curves.of(aim.budgets) for aim in aims]
    goals = np.array([aim.goal for aim in aims])
    asked, least_misses = goals * (1 + _CLOSE / 2), np.full(len(aims), np.inf)
    factors, best = np.ones(len(curves.spend)), np.ones(len(curves.spend))
    for _ in range(_CORRECTIONS):
        tried = factors.copy()
        for aim, own, goal in zip(aims, own_curves, asked, strict=True):
            factors[aim.budgets] = own.factors_for(spend_for(goal, aim.path, own, measure))
        totals = np.nan_to_num(totals_at(factors)[measure])
        excess = np.array([totals[aim.budgets].sum() for aim in aims]) / goals - 1
        misses = np.where(excess >= 0, excess, 1 - excess)  # any total that reaches the goal beats one that does not
        for place in np.flatnonzero(misses < least_misses):
            best[aims[place].budgets], least_misses[place] = factors[aims[place].budgets], misses[place]
        if (least_misses <= _CLOSE).all() or ((factors == tried).all() and (np.abs(excess) > 10 * _CLOSE).all()):
            break
        asked = asked + goals * (_CLOSE / 2 - excess)
    return best


@np.errstate(invalid="ignore", divide="ignore")
def _interpolated(points: Doubles, grid: Array, values: Array) -> Doubles:
    """`np.interp` for each row. Where the grid is flat, its first point counts."""
    rows = np.arange(len(points))
    after = (grid < points[:, None]).sum(axis=1).clip(0, grid.shape[1] - 1)
    before = (after - 1).clip(0)
    share = np.nan_to_num((points - grid[rows, before]) / (grid[rows, after] - grid[rows, before])).clip(0, 1)
    return values[rows, before] + share * (values[rows, after] - values[rows, before])
