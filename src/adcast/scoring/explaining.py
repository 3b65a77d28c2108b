"""Why a row got its score: estimated Shapley values, by one method for every model.

A *walk* starts at a background row from training, and takes the explained row's values one column at a time. Each
change of the score is credited to the column that made it, so the effects add up to the score's distance from the
usual one. For clicks they are in log-odds. This is permutation sampling (Štrumbelj and Kononenko, 2014), with three
ways to need few walks:

- Each order is also walked backwards, which shares the effect of any two columns evenly between them.
- The backgrounds take each column's values from even quantiles of its effect.
- A Shapley value averages zero over the training rows, so what an estimate averages there is taken off.

Columns that belong together are walked as one `Bundle` (Owen, 1977), so that no walk passes an impossible row.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from adcast.core.arrays import Array, Doubles, Indices
from adcast.core.compute import threads
from adcast.core.key_table import ABSENT
from adcast.core.keys import MISSING, key_of
from adcast.core.ragged import Ragged
from adcast.core.rows import Layout, Rows, places
from adcast.core.schema import Schema
from adcast.data.join import SideTable, joined
from adcast.features.histories.given import Histories
from adcast.scoring.bundles import Bundle, bundled, columns_of
from adcast.scoring.scorer import BLOCK_ROWS, Scorer

REASONS = 3  # given for each row
# A walk scores a row up to once for each column, so a narrow table can afford more backgrounds.
_SCORINGS_OF_A_ROW = 96
_FEWEST_BACKGROUNDS, _MOST_BACKGROUNDS = 3, 8
_CANDIDATES = 96  # reference values that the backgrounds' are chosen among,
_CONTEXTS = 2  # each tried in this many reference rows
_SCORINGS_TO_CENTRE, _FEWEST_ROWS_TO_CENTRE = 30_000, 256
_STEPS_AT_ONCE = 4 * BLOCK_ROWS  # those of a few rows are scored together, since each call has a fixed cost
_STRANGER = np.uint64(key_of("\0a key that no table holds"))


@dataclass(frozen=True)
class _Walks:
    """Walks come in pairs, which start at one background and take opposite orders. Steps count from one."""

    starts: Rows  # one for each walk
    movers: Indices  # (walks, steps): the place among the names of the column that each step changes
    leaves: Indices  # (walks, names + 1): the step at which a column loses the background's value,
    arrives: Indices  # and that at which it gets the row's. The last is for other columns, which always have that

    @classmethod
    def of(cls, backgrounds: Rows, whole: Bundle, names: list[str]) -> "_Walks":
        random = np.random.default_rng(0)
        orders = [places(tuple(whole.steps(random)), tuple(names)) for _ in range(len(backgrounds))]
        movers = np.array([way for order in orders for way in (order, order[::-1])])
        leaves, arrives = np.zeros((2, len(movers), len(names) + 1), np.int64)
        for walk, order in enumerate(movers):
            leaves[walk, :-1] = 1 + np.unique(order, return_index=True)[1]
            arrives[walk, :-1] = len(order) - np.unique(order[::-1], return_index=True)[1]
        return cls(backgrounds.take(np.arange(len(movers)) // 2), movers, leaves, arrives)


@dataclass
class Explainer:
    scorer: Scorer
    schema: Schema
    reference: Rows
    given: str | None = None  # a column that is part of the question, and so is no reason; nor are those joined on it
    sides: Sequence[SideTable] = ()
    _biases: dict[int, Doubles] = field(default_factory=dict, init=False, repr=False)  # by the given column's key

    @cached_property
    def names(self) -> list[str]:
        """The inputs, and the keys by which a history is found, even if the model sees no more of them."""
        listed = {name for history in self._histories for name in history.lists}
        of_tables = (key for side in self.sides if listed & set(side.rows.layout.lists) for key in side.keys)
        of_log = (self.schema.user, self.schema.item) if self.schema.pasts else ()
        names = dict.fromkeys([*self.schema.inputs.names, *of_tables, *filter(None, of_log)])
        return [name for name in names if name != self.schema.position and name not in self._given_columns]

    def effects(self, rows: Rows) -> Doubles:
        """(rows, names)"""
        if not (len(rows) and self.names):
            return np.zeros((len(rows), len(self.names)))
        rows = _bare(rows, self.schema.layout)
        every_walk = np.arange(len(self._walks.movers))
        effects = self._walked(rows, np.tile(every_walk, (len(rows), 1)))
        questions = rows.key_column(self.given) if self.given else np.zeros(len(rows), np.uint64)
        for question, first in zip(*np.unique(questions, return_index=True), strict=True):
            if question not in self._biases:
                self._biases[question] = self._bias(rows.take(np.array([first])))
            effects[questions == question] -= self._biases[question]
        return self._with_absence_on_keys(effects, rows)

    def strongest(self, rows: Rows) -> tuple[Array, Doubles]:
        """Each row's strongest reasons, as names and signed effects: both are (rows, reasons)."""
        effects = self.effects(rows)
        ranked = np.argsort(-np.abs(effects), axis=1, kind="stable")[:, :REASONS]
        return np.array(self.names)[ranked], np.take_along_axis(effects, ranked, axis=1).round(4)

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

    def _walked(self, rows: Rows, walks: Indices) -> Doubles:
        """(rows, names): the mean credit of each column, over the walks that are listed for each row."""
        size = max(_STEPS_AT_ONCE // self._walks.movers[walks[0]].size, 1)
        spans = [slice(start, start + size) for start in range(0, len(rows), size)]
        return np.concatenate(threads.each(lambda span: self._credits(rows.take(span), walks[span]), spans))

    def _credits(self, rows: Rows, walks: Indices) -> Doubles:
        plan = self._walks
        row_of, walk_of = np.arange(len(rows)).repeat(walks.shape[1]), walks.ravel()
        movers = plan.movers[walk_of]
        differs = self._differences(rows.take(row_of), plan.starts.take(walk_of))
        # A trip is one row's walk. Its start counts, and then only those steps that change something.
        counts = np.column_stack((np.ones(len(movers), bool), np.take_along_axis(differs, movers, axis=1)))
        trips, steps = np.nonzero(counts)

        def scores_at(stops: Indices) -> Doubles:
            trip, step = trips[stops], steps[stops, None]
            walk = walk_of[trip]
            own = (step >= plan.arrives[walk]) | ~differs[trip]
            return self._score(self._mixed(rows, row_of[trip], own, plan.starts, walk, step < plan.leaves[walk]))

        # All of a row's trips end at the row itself, so that is scored once.
        scores = self._score(rows)[row_of[trips]]
        on_the_way = np.flatnonzero(np.diff(trips, append=-1) == 0)
        for stops in np.split(on_the_way, range(BLOCK_ROWS, len(on_the_way), BLOCK_ROWS)) if len(on_the_way) else ():
            scores[stops] = scores_at(stops)
        moved = np.flatnonzero(steps)
        cells = row_of[trips[moved]] * len(self.names) + movers[trips[moved], steps[moved] - 1]
        totals = np.bincount(cells, scores[moved] - scores[moved - 1], len(rows) * len(self.names))
        return totals.reshape(len(rows), -1) / walks.shape[1]

    def _bias(self, row: Rows) -> Doubles:
        """Each column's mean estimate over training rows that are given what this row is. One walk of each will do."""
        walks, steps = self._walks.movers.shape
        count = max(_SCORINGS_TO_CENTRE // steps, _FEWEST_ROWS_TO_CENTRE)
        usual = _spread(self._usual, min(count, len(self._usual)))
        usual = _with_columns(usual, self._given_columns, row, np.zeros(len(usual), np.int64))
        return self._walked(usual, np.arange(len(usual))[:, None] % walks).mean(axis=0)

    def _with_absence_on_keys(self, effects: Doubles, rows: Rows) -> Doubles:
        """Where a table lacks a row's key, the cells that stay empty are no reasons: the key is."""
        for side in reversed(self.sides):  # a later table's key may be an earlier one's empty cell
            if not (keys := [key for key in side.keys if key in self.names]):
                continue
            absent = side.find(rows) == ABSENT
            for name in (name for name in side.rows.layout.names if name in self.names):
                wanted, place = absent & _is_empty(rows, name), self.names.index(name)
                shares = effects[wanted, place, None] / len(keys)
                effects[np.ix_(wanted, places(tuple(keys), tuple(self.names)))] += shares
                effects[wanted, place] = 0
        return effects

    def _score(self, rows: Rows) -> Doubles:
        return self.scorer.line(self.scorer.extended(rows))

    @cached_property
    def _walks(self) -> _Walks:
        count = int(np.clip(_SCORINGS_OF_A_ROW // (2 * len(self.names)), _FEWEST_BACKGROUNDS, _MOST_BACKGROUNDS))
        candidates = _spread(self._usual, min(_CANDIDATES, len(self._usual)))
        contexts = _spread(self._usual, _CONTEXTS).take(np.arange(_CONTEXTS).repeat(len(candidates)))
        in_turn = np.tile(np.arange(len(candidates)), _CONTEXTS)
        quantiles = (2 * np.arange(count) + 1) * len(candidates) // (2 * count)
        backgrounds, random = _spread(self._usual, count), np.random.default_rng(0)
        whole = bundled(self.names, (history.lists for history in self._histories), self.sides)
        for columns in map(columns_of, whole.inner):
            scores = self._score(_with_columns(contexts, columns, candidates, in_turn))
            ranked = np.argsort(scores.reshape(_CONTEXTS, -1).sum(axis=0).round(5), kind="stable")
            backgrounds = _with_columns(backgrounds, columns, candidates, random.permutation(ranked[quantiles]))
        return _Walks.of(backgrounds, whole, self.names)

    @cached_property
    def _histories(self) -> list[Histories]:
        return [step for step in self.scorer.features.steps if isinstance(step, Histories)]

    @cached_property
    def _given_columns(self) -> list[str]:
        given = [self.given] if self.given else []
        for side in self.sides:
            if set(side.keys) <= set(given):
                given += side.rows.layout.names
        return given

    @cached_property
    def _usual(self) -> Rows:
        """The reference rows, whose columns were shuffled apart, with each key's own cells from the side tables."""
        rows = _bare(self.reference, self.schema.layout)
        nothing = Rows.missing(rows.layout, 1)
        for side in self.sides:
            columns = side.rows.layout.names
            had_cells = max((np.count_nonzero(~_is_empty(rows, name)) for name in columns), default=0)
            if 2 * side.matched(rows) >= had_cells:  # a table that was replaced by one of other keys cannot say
                rows = joined(_with_columns(rows, columns, nothing, np.zeros(len(rows), np.int64)), [side])
        return rows

    @cached_property
    def _owners(self) -> tuple[Indices, ...]:
        """For the categories, the numbers and the lists: the place among the names of the one that each moves with."""
        place = {name: at for at, name in enumerate(self.names)}
        place |= dict.fromkeys(self.schema.pasts, place.get(str(self.schema.user), len(self.names)))
        layout = self.schema.layout
        kinds = layout.categories, layout.numbers, layout.lists
        return tuple(np.array([place.get(name, len(self.names)) for name in kind], np.int64) for kind in kinds)

    def _differences(self, rows: Rows, others: Rows) -> Array:
        """(rows, names + 1): where they may differ. Lists count as equal only if both are empty."""
        of_keys, of_numbers, of_lists = self._owners
        differs = np.zeros((len(rows), len(self.names) + 1), bool)
        differs[:, of_keys] = rows.keys != others.keys
        both_empty = np.isnan(rows.numbers) & np.isnan(others.numbers)
        differs[:, of_numbers] |= (rows.numbers != others.numbers) & ~both_empty
        for column, owner in enumerate(of_lists):
            differs[:, owner] |= rows.lists.lengths[:, column] + others.lists.lengths[:, column] > 0
        return differs

    def _mixed(self, rows: Rows, at: Indices, own: Array, others: Rows, others_at: Indices, theirs: Array) -> Rows:
        """For each place in `at`: that row's cells where `own`, else the other's where `theirs`, else blank ones."""

        def chosen(owners: Indices, first: Array, second: Array, blank: Any) -> Array:
            return np.where(own[:, owners], first[at], np.where(theirs[:, owners], second[others_at], blank))

        of_keys, of_numbers, of_lists = self._owners
        lists = rows.lists
        if lists.width:
            cells = chosen(of_lists, lists.grid(), lists.grid().size + others.lists.grid(), -1)
            lists = Ragged.chain([lists, others.lists]).pick(cells)
        keys = chosen(of_keys, rows.keys, others.keys, _STRANGER)
        return Rows(rows.layout, keys, chosen(of_numbers, rows.numbers, others.numbers, np.nan), lists)


def _with_columns(rows: Rows, names: Sequence[str], others: Rows, donors: Indices) -> Rows:
    """The rows, with these columns' cells taken from the donors among the others."""
    layout, wanted = rows.layout, set(names)
    of_keys, of_numbers, of_lists = (
        np.array([name in wanted for name in kind], bool) for kind in (layout.categories, layout.numbers, layout.lists)
    )
    lists = rows.lists
    if of_lists.any():
        cells = np.where(of_lists, lists.grid().size + others.lists.grid()[donors], lists.grid())
        lists = Ragged.chain([lists, others.lists]).pick(cells)
    keys = np.where(of_keys, others.keys[donors], rows.keys)
    return Rows(layout, keys, np.where(of_numbers, others.numbers[donors], rows.numbers), lists)


def _bare(rows: Rows, layout: Layout) -> Rows:
    return Rows(rows.layout, rows.keys, rows.numbers, rows.lists).select(layout)


def _spread(rows: Rows, count: int) -> Rows:
    return rows.take(np.linspace(0, len(rows) - 1, count).astype(np.int64))


def _is_empty(rows: Rows, name: str) -> Array:
    if name in rows.layout.lists:
        return rows.lists.lengths[:, rows.layout.lists.index(name)] == 0
    return rows.key_column(name) == MISSING if name in rows.layout.categories else np.isnan(rows.number_column(name))
