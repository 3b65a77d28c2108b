"""A greedy search for the crosses that best explain what single columns leave unexplained.

Each row is predicted from the rows before it, in a random order. A cross therefore gains nothing by
memorising, however many values it has, and its gain is in nats of held-out loss.
"""

import heapq
import itertools
from dataclasses import dataclass

import numpy as np

from adcast.core.arrays import Doubles, Indices, Keys
from adcast.core.compute import threads
from adcast.core.compute.kernel import kernel
from adcast.core.keys import mix
from adcast.core.rows import Rows
from adcast.features.derived import Group

_MOST_COLUMNS = 40  # the strongest take part, since pairs grow with the square of this
_MOST_TO_EXTEND = 12  # the first pairs found are also tried with a third column
_LONGEST_STEP = 1.5  # along a group's effects, which shrinkage leaves a little short
_SMALLEST_GAIN = 2.5  # noise passes this once in 80 tries
_SHRINKAGE = 3.0  # in units of curvature: about three clicks' worth of rows

Members = tuple[int, ...]


def search_crosses(sample: Rows, columns: tuple[str, ...], binary: bool, most: int, seed: int) -> list[Group]:
    """Crosses of two or three of `columns`, best first. Amounts must be standardised."""
    fit = _Additive.of(_shuffled(sample, seed), columns, binary)
    singles = [(column,) for column in range(len(columns))]
    gains = threads.each(fit.gain, singles)
    ranked = sorted(singles, key=lambda single: -gains[single[0]])
    for single in ranked * 2:
        fit.add(single)
    strong = sorted(column for (column,) in ranked[:_MOST_COLUMNS])
    queue: list[tuple[float, Members]] = []
    offered: set[Members] = set()

    def offer(crosses: list[Members]) -> None:
        fresh = [cross for cross in crosses if cross not in offered]
        offered.update(fresh)
        for cross, gain in zip(fresh, threads.each(fit.gain, fresh), strict=True):
            heapq.heappush(queue, (-gain, cross))

    offer(list(itertools.combinations(strong, 2)))
    chosen: list[Members] = []
    while queue and len(chosen) < most and -queue[0][0] >= _SMALLEST_GAIN:
        cross = heapq.heappop(queue)[1]
        # Gains mostly fall as crosses are added, so only the leader's needs to be fresh.
        if (gain := fit.gain(cross)) < max(_SMALLEST_GAIN, -queue[0][0] if queue else 0):
            heapq.heappush(queue, (-gain, cross))
            continue
        fit.add(cross)
        chosen.append(cross)
        if len(cross) == 2 and len(chosen) <= _MOST_TO_EXTEND:
            offer([tuple(sorted((*cross, third))) for third in strong if third not in cross])
    return [tuple(columns[column] for column in cross) for cross in chosen]


def _shuffled(sample: Rows, seed: int) -> Rows:
    """Copies of a row of counts stay together."""
    distinct, units = np.unique(sample.units, return_inverse=True)
    turns = np.argsort(np.random.default_rng(seed).permutation(len(distinct)))
    return sample.take(np.argsort(turns[units], kind="stable"))


@dataclass
class _Additive:
    """A model that is built one group at a time."""

    keys: Keys  # (columns, rows)
    units: Indices
    label: Doubles
    weight: Doubles
    binary: bool
    scores: Doubles

    @classmethod
    def of(cls, sample: Rows, columns: tuple[str, ...], binary: bool) -> "_Additive":
        label, weight = sample.label.astype(np.float64), sample.weight.astype(np.float64)
        mean = (label @ weight + binary / 2) / (weight.sum() + 1)
        start = np.full(len(label), np.log(mean / (1 - mean)) if binary else mean)
        fit = cls(np.stack([sample.key_column(name) for name in columns]), sample.units, label, weight, binary, start)
        fit._differentiate()
        return fit

    def gain(self, members: Members) -> float:
        _, along, curvature = self._effects(members)
        return max(along, 0) ** 2 / (2 * curvature * self.dispersion)

    def add(self, members: Members) -> None:
        effects, along, curvature = self._effects(members)
        self.scores += np.clip(along / curvature, 0, _LONGEST_STEP) * effects
        self._differentiate()

    def _effects(self, members: Members) -> tuple[Doubles, float, float]:
        return _effects(self.keys, self.units, np.array(members), self.residuals, self.curvatures)

    def _differentiate(self) -> None:
        expected = 1 / (1 + np.exp(-self.scores)) if self.binary else self.scores
        self.residuals = (self.label - expected) * self.weight
        self.curvatures = self.weight * (expected * (1 - expected) if self.binary else 1)
        # Copies of a row of counts that stray together are less evidence than as many separate rows.
        by_unit = np.add.reduceat(self.residuals, np.flatnonzero(np.diff(self.units, prepend=-1)))
        has_copies = len(by_unit) < len(self.units)
        self.dispersion = max(by_unit @ by_unit / (self.residuals @ self.residuals), 1.0) if has_copies else 1.0


@kernel
def _effects(
    keys: Keys, units: Indices, members: Indices, residuals: Doubles, curvatures: Doubles
) -> tuple[Doubles, float, float]:
    """Each row's Newton step from earlier rows with its value, and the loss's slope and curvature along those."""
    size = 1 << int(np.log2(len(residuals)) + 3)  # values share a slot now and then, which only adds noise
    sums = np.zeros((size, 2), np.float32)  # for each value: residuals and curvatures so far
    effects = np.empty(len(residuals))
    along, curvature = 0.0, 1e-9
    for row in range(len(residuals)):
        key = np.uint64(0)
        for column in members:
            key = mix(key, keys[column, row])
        slot = key & np.uint64(size - 1)
        if row and units[row] == units[row - 1]:  # a row's own copies are no evidence for it
            effects[row] = effects[row - 1]
        else:
            effects[row] = sums[slot, 0] / (sums[slot, 1] + _SHRINKAGE)
        along += residuals[row] * effects[row]
        curvature += curvatures[row] * effects[row] ** 2
        sums[slot, 0] += residuals[row]
        sums[slot, 1] += curvatures[row]
    return effects, along, curvature
