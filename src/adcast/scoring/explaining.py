"""Why a row got its score, by one method for every model.

A column's effect is how far the row's raw score lies above what it would be, on average, with the
column's value drawn from training data. For clicks, effects are in log-odds.
"""

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from adcast.core.arrays import Array, Doubles, Indices
from adcast.core.compute import threads
from adcast.core.ragged import Ragged
from adcast.core.rows import Rows
from adcast.core.schema import Schema
from adcast.scoring.scorer import Scorer

REASONS = 3  # given for each row
_DRAWS = 5  # values that stand in for a column; each costs one more scoring of every row
_CANDIDATES = 100  # reference values that those are chosen among,
_CONTEXTS = 3  # each tried in this many reference rows
_ROWS_AT_ONCE = 4096  # the swaps of a few rows are scored together, since each call has a fixed cost


@dataclass
class Explainer:
    scorer: Scorer
    schema: Schema
    reference: Rows
    given: str | None = None  # a column that is part of the question, and so is no reason

    @cached_property
    def names(self) -> list[str]:
        return [name for name in self.schema.inputs.names if name not in (self.schema.position, self.given)]

    def effects(self, rows: Rows) -> Doubles:
        """(rows, names)"""
        effects_of_block = partial(self._effects, typical=self._typical_values)
        return np.concatenate(threads.each(effects_of_block, rows.chunks(_ROWS_AT_ONCE // _DRAWS)))

    def strongest(self, rows: Rows) -> tuple[Array, Doubles]:
        """Each row's strongest reasons, as names and signed effects: both are (rows, reasons)."""
        effects = self.effects(rows)
        places = np.argsort(-np.abs(effects), axis=1, kind="stable")[:, :REASONS]
        return np.array(self.names)[places], np.take_along_axis(effects, places, axis=1).round(4)

    def reasons(self, rows: Rows) -> dict[str, Array]:
        """The strongest reasons, as output columns."""
        names, effects = self.strongest(rows)
        columns: dict[str, Array] = {}
        for rank in range(names.shape[1]):
            columns |= {f"reason_{rank + 1}": names[:, rank], f"effect_{rank + 1}": effects[:, rank]}
        return columns

    def importance(self, rows: Rows) -> dict[str, float]:
        """Each column's mean absolute effect, largest first."""
        sizes = np.abs(self.effects(rows)).mean(axis=0)
        return {self.names[place]: float(sizes[place]) for place in np.argsort(-sizes, kind="stable")}

    def _effects(self, rows: Rows, typical: dict[str, Indices]) -> Doubles:
        count = len(rows)
        repeated = rows.take(np.tile(np.arange(count), _DRAWS))
        together = _ROWS_AT_ONCE // max(len(repeated), _DRAWS)
        usual = []
        for start in range(0, len(self.names), together):
            names = self.names[start : start + together]
            swapped = Rows.chain([self._swapped(repeated, name, typical[name].repeat(count)) for name in names])
            usual.append(self._raw(swapped).reshape(len(names), _DRAWS, count).mean(axis=1))
        return (self._raw(rows) - np.concatenate(usual)).T

    @cached_property
    def _typical_values(self) -> dict[str, Indices]:
        """For each column, a few reference rows at even quantiles of its effect: a steadier mean than random ones."""
        count = min(_CANDIDATES, len(self.reference))
        candidates = np.linspace(0, len(self.reference) - 1, count).astype(np.int64)
        contexts = self.reference.take(np.repeat(np.arange(_CONTEXTS) % count, count))
        quantiles = (2 * np.arange(_DRAWS) + 1) * count // (2 * _DRAWS)
        typical = {}
        for name in self.names:
            scores = self._raw(self._swapped(contexts, name, np.tile(candidates, _CONTEXTS))).reshape(_CONTEXTS, count)
            typical[name] = candidates[np.argsort(scores.sum(axis=0))[quantiles]]
        return typical

    def _raw(self, rows: Rows) -> Array:
        return self.scorer.calibration.slope * self.scorer.raw(self.scorer.extended(rows)).astype(np.float64)

    def _swapped(self, rows: Rows, name: str, donors: Indices) -> Rows:
        """The rows, with one column's values taken from these reference rows."""
        layout, other = rows.layout, self.reference
        keys, numbers, lists = rows.keys.copy(), rows.numbers.copy(), rows.lists
        if name in layout.categories:
            keys[:, layout.categories.index(name)] = other.key_column(name)[donors]
        if name in layout.numbers:
            numbers[:, layout.numbers.index(name)] = other.number_column(name)[donors]
        if name in layout.lists:
            cells, place = lists.grid(), layout.lists.index(name)
            cells[:, place] = cells.size + other.lists.grid()[donors, place]
            lists = Ragged.chain([lists, other.lists]).pick(cells)
        return replace(rows, keys=keys, numbers=numbers, lists=lists)
