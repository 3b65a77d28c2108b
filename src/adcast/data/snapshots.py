"""The rows of a side table that has several for each key, each true from its own time on."""

from dataclasses import dataclass

import numpy as np

from adcast.core.arrays import Doubles, Indices
from adcast.core.compute.kernel import kernel
from adcast.core.key_table import ABSENT
from adcast.core.saved import saved
from adcast.core.schema import Column


@saved("snapshots")
@dataclass(frozen=True)
class Snapshots:
    column: Column  # of the table's times
    log_time: str
    starts: Indices  # where each key's snapshots begin below, and where the last key's end
    times: Doubles  # rising within each key
    rows: Indices  # of the table

    @classmethod
    def of(cls, column: Column, log_time: str, owners: Indices, times: Doubles) -> "Snapshots":
        """`owners` has the number of each row's key."""
        rows = np.lexsort((times, owners))
        starts = np.concatenate(([0], np.cumsum(np.bincount(owners))))
        return cls(column, log_time, starts, times[rows], rows)

    def latest(self, owners: Indices, times: Doubles) -> Indices:
        """For each key's number, its last row that is no later than the time. ABSENT if none is, or with no time."""
        return _latest(self.starts, self.times, self.rows, owners, times)


@kernel
def _latest(starts: Indices, taken: Doubles, rows: Indices, owners: Indices, times: Doubles) -> Indices:
    found = np.full(len(owners), ABSENT, np.int64)
    for row, owner in enumerate(owners):
        if owner != ABSENT and not np.isnan(times[row]):
            known = np.searchsorted(taken[starts[owner] : starts[owner + 1]], times[row], side="right")
            if known:
                found[row] = rows[starts[owner] + known - 1]
    return found
