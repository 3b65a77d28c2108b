"""The different histories among some rows. A user's rows share one, as the candidates of `rank` do."""

from dataclasses import dataclass

import numpy as np

from adcast.core.arrays import Array, Indices, Keys
from adcast.core.compute.kernel import kernel
from adcast.core.key_table import KeyTable
from adcast.core.keys import mix
from adcast.core.ragged import Ragged

_THE_ONE = np.zeros(1, np.int64)


@dataclass(slots=True)
class DistinctHistories:
    """A history is a row of lists, oldest first. The first has the items seen, and each other one is an outcome."""

    lists: Ragged
    marks: Array  # (values, outcomes): for a value of a first list, whether it is in that outcome's list too
    owners: Indices  # each row's history

    @classmethod
    def among(cls, lists: Ragged, columns: Indices, length: int) -> "DistinctHistories":
        """With the last `length` items of these columns."""
        starts, stops = _last(lists.offsets, lists.width, columns, length)
        owners = _THE_ONE
        if len(starts) != 1:
            digests = KeyTable()
            owners = digests.add(_digests(lists.values, starts, stops))
            examples = np.empty(digests.size, np.int64)
            examples[owners] = np.arange(len(owners))
            starts, stops = starts[examples], stops[examples]
        return cls._of(Ragged.of_spans(lists.values, starts, stops), owners)

    @classmethod
    def each(cls, lists: Ragged, length: int) -> "DistinctHistories":
        """A history for each row, whether or not they differ."""
        starts, stops = _last(lists.offsets, lists.width, np.arange(lists.width), length)
        return cls._of(Ragged.of_spans(lists.values, starts, stops), np.arange(len(starts)))

    @classmethod
    def _of(cls, own: Ragged, owners: Indices) -> "DistinctHistories":
        return cls(own, _marks(own.values, own.offsets, own.width), owners)


@kernel
def _last(offsets: Indices, width: int, columns: Indices, length: int) -> tuple[Indices, Indices]:
    shape = (len(offsets) - 1) // width, len(columns)
    starts, stops = np.empty(shape, np.int64), np.empty(shape, np.int64)
    for row in range(len(starts)):
        for place, column in enumerate(columns):
            stops[row, place] = offsets[row * width + column + 1]
            starts[row, place] = max(offsets[row * width + column], stops[row, place] - length)
    return starts, stops


@kernel
def _digests(values: Keys, starts: Indices, stops: Indices) -> Keys:
    """A key for each row. A sum needs no value to wait for the one before it, as a chain of hashes would."""
    digests = np.zeros(len(starts), np.uint64)
    for row in range(len(starts)):
        for column in range(starts.shape[1]):
            total = np.uint64(0)
            for place, value in enumerate(values[starts[row, column] : stops[row, column]]):
                total += mix(np.uint64(place), value)
            digests[row] = mix(digests[row], total)
    return digests


@kernel
def _marks(values: Keys, offsets: Indices, width: int) -> Array:
    """Each entry of an outcome marks one sighting of its item: the latest that has no mark yet."""
    marks = np.zeros((len(values), width - 1), np.uint8)
    for seen in range(0, len(offsets) - 1, width):
        for outcome in range(width - 1):
            for item in values[offsets[seen + outcome + 1] : offsets[seen + outcome + 2]]:
                for place in range(offsets[seen + 1] - 1, offsets[seen] - 1, -1):
                    if values[place] == item and not marks[place, outcome]:
                        marks[place, outcome] = 1
                        break
    return marks
