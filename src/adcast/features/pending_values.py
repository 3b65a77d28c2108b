"""Values that updates have not yet shown often enough to be kept. Their totals carry over to the next update."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from adcast.core.arrays import Doubles, Keys
from adcast.core.key_table import ABSENT, KeyTable
from adcast.core.saved import saved

_MOST_VALUES = 100_000  # the latest are kept, which bounds the model's file and the time of a small update


@saved("waiting_values")
@dataclass(frozen=True)
class Waiting:
    keys: Keys = field(default_factory=lambda: np.empty(0, np.uint64))
    totals: Doubles = field(default_factory=lambda: np.empty((0, 0)))  # (keys, totals for each)

    @classmethod
    def of(cls, keys: Keys, totals: Doubles) -> "Waiting":
        return cls(keys[-_MOST_VALUES:].copy(), totals[-_MOST_VALUES:].copy())

    def totals_of(self, keys: Keys, width: int) -> Doubles:
        """Zeros for a key that is not waiting."""
        totals = np.vstack((self.totals.reshape(-1, width), np.zeros(width)))
        return totals[self._table.find(keys)]

    def followed_by(self, later: Sequence["Waiting"], kept: KeyTable) -> "Waiting":
        """With these later totals in place of earlier ones, and without the values that are now kept."""
        parts = [part for part in (self, *later) if len(part.keys)]
        if not parts:
            return self
        keys = np.concatenate([part.keys for part in parts])
        totals = np.concatenate([part.totals for part in parts])
        latest = np.sort(len(keys) - 1 - np.unique(keys[::-1], return_index=True)[1])
        latest = latest[kept.find(keys[latest]) == ABSENT]
        return Waiting.of(keys[latest], totals[latest])

    @cached_property
    def _table(self) -> KeyTable:
        return KeyTable.of(self.keys)
