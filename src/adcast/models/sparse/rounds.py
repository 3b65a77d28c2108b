"""An epoch on several machines. Each learns some of its own rows in its own copy, and then they pool their changes.

Changes to an id that each machine saw a few times should add up, as they would on one machine. But for a frequent id,
each machine has gone all the way to the best weight, and the sum would overshoot it: those changes should be averaged.
AdaGrad's sums tell how far each machine has gone, and so which share of the summed changes to keep.
"""

import math
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from adcast.core.arrays import Floats, Indices
from adcast.core.compute.team import Team
from adcast.models.base import Task

if TYPE_CHECKING:
    from adcast.models.sparse.base import SparseModel

_FEWEST_ROUNDS = 32  # in an epoch
_MOST_ROWS = 1 << 21  # that a machine learns in a round
_FEWEST_ROWS = 256
_FLOATS_AT_ONCE = 1 << 22  # are pooled, so that no copy of a whole table is made


def epoch_in_rounds(model: "SparseModel", task: Task, epoch: int) -> tuple[float, float]:
    """As `SparseModel.train_epoch`. Every machine ends with the same weights."""
    team, size = task.team, task.space.size
    rows_each = task.rows / team.size
    count = max(math.ceil(rows_each / _MOST_ROWS), min(_FEWEST_ROUNDS, math.ceil(rows_each / _FEWEST_ROWS)))
    pooled = {name: array.copy() for name, array in model.tables(size).items()}
    step = model.step(task)
    pace = 2 * max(step.rate * len(task.space.fields), step.factor_rate)  # a row's ids all move its score at once
    losses = []
    for number, rows in enumerate(np.array_split(np.concatenate([chunk() for chunk in task.shuffled(epoch)]), count)):
        own = replace(
            task, train=task.train.take(np.sort(rows)), seed=task.seed + number, deadline=math.inf, team=Team()
        )
        losses.append(model.train_epoch(own, epoch)[0] if len(rows) else 0.0)
        ids = _pool(model.tables(size), pooled, pace, team)
        for tables in (model.tables(size), pooled):
            model.reconcile(tables, ids)
        if task.out_of_time:
            break
    return team.mean(float(np.mean(losses)), task.train.weight), len(losses) / count


def _pool(tables: dict[str, Floats], pooled: dict[str, Floats], pace: float, team: Team) -> Indices:
    """Bring `tables`, and `pooled` from before the round, to the team's new weights. Return the ids that changed."""
    ids, shares = _shares(tables["squares"], pooled["squares"], pace, team)
    for name, table in tables.items():
        step = max(_FLOATS_AT_ONCE // table[0].size, 1)
        for start in range(0, len(ids), step):
            some, share = ids[start : start + step], shares[start : start + step]
            before = pooled[name][some]
            change = team.all_reduce(table[some] - before)
            change *= share.reshape(-1, *[1] * (table.ndim - 1))
            table[some] = pooled[name][some] = before + change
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
