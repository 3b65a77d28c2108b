"""Which values get a place in a table of counts or rates. If all do not fit, the rarest are pooled."""

import bisect
from dataclasses import dataclass

import numpy as np

from adcast.core.arrays import Array, Ids, Indices, Keys
from adcast.core.compute import memory
from adcast.core.compute.disk import spilled
from adcast.core.key_table import ABSENT, KeyTable
from adcast.core.rows import Block, Rows
from adcast.core.stream import Stream
from adcast.features.crosses import GroupKeys
from adcast.features.views.census import Counted, Summary, census_of, fewest_to_keep

MOST_VALUES = 4_000_000  # whatever the budget: they then take about 250 MB of a model's file
_KEY_BYTES = 40  # a key's slot, in a table that is two fifths full
_RATE_WIDTH = 3  # counts are given as much room as rates, so that both keep the same values and can share a table
_TRAINING_TABLES = 6  # training reads about so many tables' bytes at random, and would crawl if they were not cached
_WORKING_BYTES = 320  # for each value, at the peak of counting the candidates and entering the rows, with a margin
_LEAST_WORKING_ROOM = 160 << 20  # about what the chunks under way take, whatever the budget
_CANDIDATES = 2  # values that are counted, for each that can be kept


def most_values(width: int) -> int:
    """For a table with so many totals. A model's must fit in the budget, and those of training in the machine.

    Making one takes more memory for a while. After that, training keeps large ones in mapped files.
    """
    room = min(memory.budget(), memory.allowed() // _TRAINING_TABLES)
    can_be_made = max(memory.budget(), _LEAST_WORKING_ROOM) // _WORKING_BYTES
    return min(room // (_KEY_BYTES + 8 * max(width, _RATE_WIDTH)), can_be_made, MOST_VALUES)


@dataclass(slots=True)
class FrequentValues(Block):
    keys: Keys
    groups: Ids  # the place of each one's group
    counts: Indices  # of its rows
    floors: tuple[int, ...] = ()  # for each group, if values were left out: a count below which some are lacking

    def __len__(self) -> int:
        return len(self.keys)

    @classmethod
    def among(cls, rows: Stream[Rows], groups: GroupKeys, most: int, known: KeyTable) -> "FrequentValues":
        """The `known` values, and enough others to choose `most` from. If all did not fit, these are counted again."""
        width, candidates = len(groups.groups), _CANDIDATES * most

        def likeliest(census: Summary) -> Summary:
            (keys, fields, counts), forgotten = census
            kept = counts >= fewest_to_keep(counts, candidates if forgotten.any() else len(counts))
            return (keys[kept], fields[kept], counts[kept]), forgotten + np.bincount(fields[~kept], minlength=width)

        found, forgotten = census_of(rows, groups.count_values, width, candidates, likeliest)
        if not forgotten.any():
            return cls(*found)
        wanted = KeyTable.of(np.concatenate((found[0], known.keys())))
        floor = max(int(found[2].min()) if len(found[2]) else 0, 2)

        def count_wanted(chunk: Rows) -> Counted:
            keys, fields, counts = groups.count_values(chunk)
            kept = np.flatnonzero(wanted.find(keys) != ABSENT)
            return keys[kept], fields[kept], counts[kept]

        found = census_of(rows, count_wanted, width, wanted.size, lambda census: census[0])
        return cls(*found, tuple(floor if some else 1 for some in forgotten))

    def reaching(self, fewest: Indices) -> "FrequentValues":
        """Those with at least so many rows, for each group."""
        kept = self.counts >= fewest[self.groups]
        keys, groups, counts = (spilled(part[kept]) for part in (self.keys, self.groups, self.counts))
        return FrequentValues(keys, groups, counts, tuple(fewest.tolist()))

    def fewest_rows(self, at_least: Indices, most: int) -> Indices:
        """For each group, the rows that a value needs if at most `most` are to be kept.

        The groups with the most values give way first. Theirs are the rarest, and the least likely to come again.
        """
        at_least = np.maximum(at_least, self.floors or 1)
        if np.count_nonzero(self.counts >= at_least[self.groups]) <= most:
            return at_least
        ascending = [np.sort(self.counts[self.groups == group]) for group in range(len(at_least))]

        def fewest(most_of_a_group: int) -> Array:
            beyond = [own[-most_of_a_group - 1] if len(own) > most_of_a_group else 0 for own in ascending]
            return np.maximum(np.add(beyond, 1), at_least)

        def kept(most_of_a_group: int) -> int:
            pairs = zip(ascending, fewest(most_of_a_group), strict=True)
            return sum(len(own) - int(np.searchsorted(own, count)) for own, count in pairs)

        return fewest(max(bisect.bisect_right(range(len(self)), most, key=kept) - 1, 1))
