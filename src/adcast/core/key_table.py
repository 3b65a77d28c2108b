"""The table from key to row that vocabularies, counts, rates and side tables are built on."""

from dataclasses import dataclass, field

import numpy as np

from adcast.core.arrays import Array, Indices, Keys
from adcast.core.compute.kernel import inlined, kernel
from adcast.core.compute.simd import prefetch
from adcast.core.saved import saved

ABSENT = -1
_LOOKAHEAD = 16  # keys, for a slot to arrive from memory while those between are found
_FEWEST_SLOTS = 16
_MOST_KEYS_TO_PACK = 2_000_000  # a larger table is saved as it lies: it then opens at once, and processes share it


@saved("key_table")
@dataclass
class KeyTable:
    """Numbers keys 0, 1, 2... in order of arrival. Owners keep their values in arrays beside it."""

    # Open addressing, at most two thirds full. A slot is (key, row + 1), or zeros when free.
    slots: Keys = field(default_factory=lambda: np.zeros((_FEWEST_SLOTS, 2), np.uint64))
    size: int = 0

    @classmethod
    def of(cls, keys: Keys) -> "KeyTable":
        slots = 1 << max(3 * len(keys) // 2, _FEWEST_SLOTS - 1).bit_length()  # so that it need not grow
        table = cls(np.zeros((slots, 2), np.uint64))
        table.add(keys)
        return table

    @classmethod
    def sparse(cls, keys: Keys) -> "KeyTable":
        """For a few keys that are seldom found. Nearly every search then ends at its first slot."""
        table = cls(np.zeros((_FEWEST_SLOTS << len(keys).bit_length(), 2), np.uint64))
        table.add(keys)
        return table

    def find(self, keys: Keys) -> Indices:
        """Each key's row, or ABSENT, in the shape of `keys`."""
        found = find_rows(self.slots, keys.ravel())
        return found if keys.ndim == 1 else found.reshape(keys.shape)

    def add(self, keys: Keys) -> Indices:
        """Each key's row, giving the next rows to new keys."""
        flat = keys.ravel()
        rows = np.empty(keys.size, np.int64)
        done = 0
        while True:
            done, self.size = _add(self.slots, self.size, flat, rows, done)
            if done == len(flat):
                return rows.reshape(keys.shape)
            self.slots = _doubled(self.slots)

    def keys(self) -> Keys:
        """All keys, in the order of their rows."""
        keys = np.empty(self.size + 1, np.uint64)
        keys[self.slots[:, 1].view(np.int64)] = self.slots[:, 0]  # free slots all write to the first place
        return keys[1:]

    @property
    def is_small(self) -> bool:
        return self.size <= _MOST_KEYS_TO_PACK

    def packed(self) -> "KeyTable | KeyList":
        return KeyList(self.keys()) if self.is_small else self

    def padded(self, values: Array, spare: int = 0) -> Array:
        """`values` with at least a row for each key, and `spare` more. New rows are zeros."""
        if len(values) >= self.size + spare:
            return values
        longer = np.zeros((max(self.size + spare, len(values) * 5 // 4), *values.shape[1:]), values.dtype)
        longer[: len(values)] = values
        return longer


@saved("key_list")
@dataclass(frozen=True)
class KeyList:
    """A KeyTable as it is saved, in about a fifth of the bytes."""

    keys: Keys

    def unpacked(self) -> KeyTable:
        return KeyTable.of(self.keys)


@inlined
def _slot_of(slots: Keys, key: np.uint64) -> np.uint64:
    mask = np.uint64(len(slots) - 1)
    slot = key & mask
    while slots[slot, 1] and slots[slot, 0] != key:
        slot = (slot + np.uint64(1)) & mask
    return slot


@inlined
def holds(slots: Keys, key: np.uint64) -> bool:
    """Whether the table has this key, for other kernels."""
    return slots[_slot_of(slots, key), 1] != 0


@inlined
def _look_ahead(slots: Keys, keys: Keys, index: int) -> None:
    if index + _LOOKAHEAD < len(keys):
        prefetch(slots.ctypes.data + np.uint64(16) * (keys[index + _LOOKAHEAD] & np.uint64(len(slots) - 1)))


@kernel
def find_rows(slots: Keys, keys: Keys) -> Indices:
    """`KeyTable.find`, for other kernels."""
    rows = np.empty(len(keys), np.int64)
    for index in range(-_LOOKAHEAD, 0):
        _look_ahead(slots, keys, index)
    for index in range(len(keys)):
        _look_ahead(slots, keys, index)
        rows[index] = np.int64(slots[_slot_of(slots, keys[index]), 1]) - 1
    return rows


@kernel
def _add(slots: Keys, size: int, keys: Keys, rows: Indices, start: int) -> tuple[int, int]:
    """Add keys from `start` on until the table is full. Return how far it got, and the new size."""
    for index in range(start, len(keys)):
        _look_ahead(slots, keys, index)
        slot = _slot_of(slots, keys[index])
        if not slots[slot, 1]:
            if 3 * size >= 2 * len(slots):
                return index, size
            size += 1
            slots[slot, 0], slots[slot, 1] = keys[index], size
        rows[index] = np.int64(slots[slot, 1]) - 1
    return len(keys), size


@kernel
def _doubled(slots: Keys) -> Keys:
    larger = np.zeros((2 * len(slots), 2), np.uint64)
    for old in range(len(slots)):
        if slots[old, 1]:
            new = _slot_of(larger, slots[old, 0])
            larger[new, 0], larger[new, 1] = slots[old, 0], slots[old, 1]
    return larger
