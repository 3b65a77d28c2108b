"""What a side table of everyone's histories shows of each item, and of a user beside everyone else."""

from dataclasses import dataclass

import numpy as np

from adcast.core.arrays import Array, Doubles, Floats, Indices, Keys
from adcast.core.compute.kernel import exact_kernel
from adcast.core.key_table import KeyTable
from adcast.core.ragged import Ragged
from adcast.core.saved import saved
from adcast.features.derived import Derived
from adcast.features.histories.distinct import DistinctHistories

_ITEM_SMOOTHING, _USER_SMOOTHING = 10.0, 3.0  # in sightings
_ROUNDS = 3  # of fitting items' effects and users' in turn
_AXES, _AXES_SHOWN = 16, 6  # of tastes. The first axis is only popularity, so the columns show the next ones
_MOST_HISTORIES_FOR_TASTES = 200_000


def crowd_columns(lists: tuple[str, ...], item: str) -> list[Derived]:
    seen, *outcomes = lists
    axes = range(1, _AXES_SHOWN + 1)
    return [
        *(Derived(f"popularity({item} in {name})", "summary", (name, item)) for name in lists),
        *(Derived(f"popularity({item} in {name} per {seen})", "summary", (name, item)) for name in outcomes),
        *(Derived(f"appeal({item} in {name})", "tendency", (name, item)) for name in outcomes),
        *(Derived(f"keenness({name})", "tendency", (name,)) for name in outcomes),
        *(Derived(f"expected({item} in {name})", "tendency", (name, item)) for name in outcomes),
        *(Derived(f"likeness({item} to {name})", "summary", (name, item)) for name in lists),
        *(Derived(f"taste{axis}({item} in {seen})", "summary", (seen, item)) for axis in axes),
        *(Derived(f"taste{axis}({seen})", "summary", (seen,)) for axis in axes),
    ]


@saved("history.crowd")
@dataclass(frozen=True)
class Crowd:
    """Each array ends in a row for the items that nobody has."""

    table: KeyTable
    counts: Floats  # (items, lists): its entries in all histories
    appeal: Floats  # (items, outcomes): the share of its sightings that have the outcome, for a usual user
    tastes: Floats  # (items, axes), of unit length: items that the same users have seen lie close together

    @classmethod
    def of(cls, lists: Ragged, length: int) -> "Crowd":
        """`lists` has a history for each user."""
        histories = DistinctHistories.each(lists, length)
        table = KeyTable()
        items = table.add(histories.lists.values)
        users, which = np.divmod(histories.lists.cells, lists.width)
        size = table.size + 1
        counts = np.bincount(items * lists.width + which, minlength=size * lists.width).reshape(size, lists.width)
        seen = which == 0
        appeal = np.empty((size, lists.width - 1), np.float32)
        for outcome, marks in enumerate(histories.marks[seen].T):
            appeal[:, outcome] = _appeal(users[seen], items[seen], marks, size)
        return cls(table, counts.astype(np.float32), appeal, _tastes(users[seen], items[seen], size))

    @property
    def usual(self) -> Doubles:
        """Each outcome's share of all sightings."""
        return self.appeal[-1].astype(np.float64)

    def columns(self, histories: DistinctHistories, candidates: Keys) -> Floats:
        lists = histories.lists
        own = self.table.find(lists.values), lists.offsets, histories.marks, histories.owners
        return _columns(*own, self.table.find(candidates), self.counts, self.appeal, self.tastes)


def _appeal(users: Indices, items: Indices, marks: Array, size: int) -> Doubles:
    """From marks = usual + the item's effect + the user's, so that keen users do not flatter their items."""
    usual = marks.sum() / max(len(marks), 1)
    of_users = np.zeros(users.max(initial=0) + 1)
    for _ in range(_ROUNDS):
        of_items = _shrunk_means(items, marks - usual - of_users[users], size, _ITEM_SMOOTHING)
        of_users = _shrunk_means(users, marks - usual - of_items[items], len(of_users), _USER_SMOOTHING)
    return usual + of_items


def _shrunk_means(groups: Indices, values: Doubles, size: int, smoothing: float) -> Doubles:
    return np.bincount(groups, values, size) / (np.bincount(groups, minlength=size) + smoothing)


def _tastes(users: Indices, items: Indices, size: int) -> Floats:
    """A truncated SVD of who saw what, in which busy users and popular items are played down."""
    from scipy.sparse import csr_matrix
    from sklearn.utils.extmath import randomized_svd

    tastes = np.zeros((size, _AXES), np.float32)
    if not len(users):
        return tastes
    sampled = users % -(-(users[-1] + 1) // _MOST_HISTORIES_FOR_TASTES) == 0
    users, items = users[sampled], items[sampled]
    weights = ((np.bincount(users)[users] + 1.0) * (np.bincount(items)[items] + 5.0)) ** -0.5
    rows = np.unique(users, return_inverse=True)[1]
    matrix = csr_matrix((weights.astype(np.float32), (rows, items)), (rows.max(initial=0) + 1, size))
    rank = min(_AXES, *matrix.shape)
    _, strengths, axes = randomized_svd(matrix, rank, random_state=0)
    tastes[:, :rank] = axes.T * strengths
    tastes[np.bincount(items, minlength=size) == 0] = 0  # rounding would give them a direction
    return tastes / np.maximum(np.linalg.norm(tastes, axis=1, keepdims=True), np.float32(1e-12))


@exact_kernel
def _columns(
    found: Indices,
    offsets: Indices,
    marks: Array,
    owners: Indices,
    candidates: Indices,
    counts: Floats,
    appeal: Floats,
    tastes: Floats,
) -> Floats:
    width, outcomes = counts.shape[1], appeal.shape[1]
    histories = (len(offsets) - 1) // width
    keenness = np.zeros((histories, outcomes), np.float32)
    centres = np.zeros((histories, width, _AXES), np.float32)  # the mean taste of each list's items
    for history in range(histories):
        for which in range(width):
            start, stop = offsets[history * width + which], offsets[history * width + which + 1]
            for place in range(start, stop):
                for axis in range(_AXES):
                    centres[history, which, axis] += tastes[found[place], axis]
                for outcome in range(outcomes if which == 0 else 0):
                    surplus = marks[place, outcome] - appeal[found[place], outcome]
                    keenness[history, outcome] += surplus / (stop - start + _USER_SMOOTHING)
            for axis in range(_AXES):
                centres[history, which, axis] /= stop - start  # so an empty list has NaN

    columns = np.zeros((len(owners), 2 * width + 4 * outcomes + 2 * _AXES_SHOWN), np.float32)
    likeness = width + 4 * outcomes
    for row, history in enumerate(owners):
        item = candidates[row]
        for which in range(width):
            columns[row, which] = counts[item, which]
            for axis in range(_AXES):
                columns[row, likeness + which] += centres[history, which, axis] * tastes[item, axis]
        for outcome in range(outcomes):
            first = width + outcome
            prior = _USER_SMOOTHING * appeal[-1, outcome]
            columns[row, first] = (counts[item, 1 + outcome] + prior) / (counts[item, 0] + _USER_SMOOTHING)
            columns[row, first + outcomes] = appeal[item, outcome]
            columns[row, first + 2 * outcomes] = keenness[history, outcome]
            columns[row, first + 3 * outcomes] = appeal[item, outcome] + keenness[history, outcome]
        for axis in range(_AXES_SHOWN):
            columns[row, likeness + width + axis] = tastes[item, 1 + axis]
            columns[row, likeness + width + _AXES_SHOWN + axis] = centres[history, 0, 1 + axis]
    return columns
