"""Local SGD: in each round, every machine learns some of its rows alone, and then an all-reduce merges their changes.

Changes to an id that each machine saw a few times should add up, as they would on one machine. But for a frequent id,
each machine has gone all the way to the best weight, and the sum would overshoot it: those changes should be averaged.
AdaGrad's sums tell how far each machine has gone, and so which share of the summed changes to keep.
"""

import math

import numpy as np

from adcast.core.arrays import Floats, Indices
from adcast.core.compute.team import Team
from adcast.models.base import Task

_FEWEST_ROUNDS = 32  # in an epoch
_MOST_ROWS = 1 << 21  # that a machine learns in a round
_FEWEST_ROWS = 256
_FLOATS_AT_ONCE = 1 << 22  # are merged, so that no copy of a whole table is made


def rounds_of(task: Task, epoch: int) -> list[Indices]:
    """This machine's rows for each round of an epoch. All machines have equally many rounds."""
    rows_each = task.rows / task.team.size
    count = max(math.ceil(rows_each / _MOST_ROWS), min(_FEWEST_ROUNDS, math.ceil(rows_each / _FEWEST_ROWS)))
    return np.array_split(np.concatenate([chunk() for chunk in task.shuffled(epoch)]), count)


def merge_changes(tables: dict[str, Floats], shared: dict[str, Floats], pace: float, team: Team) -> Indices:
    """Bring `tables`, and `shared` from before the round, to the team's new weights. Return the ids that changed."""
    ids, shares = _shares(tables["squares"], shared["squares"], pace, team)
    for name, table in tables.items():
        step = max(_FLOATS_AT_ONCE // table[0].size, 1)
        for start in range(0, len(ids), step):
            some, share = ids[start : start + step], shares[start : start + step]
            before = shared[name][some]
            change = team.all_reduce(table[some] - before)
            change *= share.reshape(-1, *[1] * (table.ndim - 1))
            table[some] = shared[name][some] = before + change
    return ids


def _shares(squares: Floats, before: Floats, pace: float, team: Team) -> tuple[Indices, Floats]:
    """The ids that any machine has learned, and for each, the share of the summed changes to keep.

    Squared gradients estimate the loss's curvature, so a machine's steps leave exp(-way) of a weight's distance
    from its best value. One machine with all the rows would have left exp(-sum of ways).
    """
    way = pace * (np.sqrt(squares) - np.sqrt(before))
    ways, closed = team.all_reduce(np.stack((way, -np.expm1(-way))))
    ids = np.flatnonzero(ways > 0)
    return ids, -np.expm1(-ways[ids]) / closed[ids]
