"""Which list columns hold the ids of another column, and so are histories of it."""

import functools

import numpy as np

from adcast.core.arrays import Keys
from adcast.core.key_table import ABSENT, KeyTable
from adcast.core.keys import MISSING, keys_of_values
from adcast.core.rows import Rows
from adcast.core.schema import Schema
from adcast.data.inference.infer import words_of
from adcast.data.join import SideTable

_LEAST_OVERLAP = 0.3  # the share of each side's cells whose value the other side has too
_LEAST_OVERLAP_IF_NAMED = 0.05
_FEWEST_SHARED = 5
_MOSTLY = 0.8
_SMALL_CODES = 1000  # any two columns of whole numbers below this overlap by chance
_MOST_VALUES_READ = 500_000
_HISTORY_WORDS = {"hist", "history", "histories", "past", "previous", "prev", "recent", "last", "seq", "sequence"}
_HISTORY_WORDS |= {"seen", "viewed", "watched", "clicked", "liked", "bought", "purchased", "visited"}
_IDLE_WORDS = {"id", "list", "user", "feat", "feature", "f", "c", "x"}


def recognised(schema: Schema, sides: list[SideTable], sample: Rows) -> dict[str, str]:
    """From the name of each history to that of the column whose values it holds."""
    keys_of_table = {side.name: side.keys for side in sides}
    columns = {name: _Shares(sample.key_column(name)) for name in schema.inputs.categories}
    found = {}
    for name in schema.inputs.lists:
        values = sample.list_column(name).values
        entries = _Shares(values[:: len(values) // _MOST_VALUES_READ + 1])
        owners = (schema.user, *keys_of_table.get(str(schema[name].side), ()))
        others = (other for other in schema.inputs.categories if other not in owners)
        apart = (other for other in others if not schema[name].side or schema[other].side != schema[name].side)
        overlaps = {other: _overlap(name, entries, other, columns[other]) for other in apart}
        if any(overlaps.values()):
            found[name] = max(overlaps, key=overlaps.__getitem__)
    return found


class _Shares:
    """A column's different values, and the share of its cells that each has."""

    def __init__(self, keys: Keys) -> None:
        self.values, counts = np.unique(keys[keys != MISSING], return_counts=True)
        self.shares = counts / max(counts.sum(), 1)

    @functools.cached_property
    def table(self) -> KeyTable:
        return KeyTable.of(self.values)


def _overlap(name: str, entries: _Shares, other: str, cells: _Shares) -> float:
    """Zero, unless it is more than chance. Names that agree count for more than any overlap."""
    places = entries.table.find(cells.values)
    shared = cells.values[places != ABSENT]
    if len(shared) < _FEWEST_SHARED:
        return 0.0
    held, holding = entries.shares[places[places != ABSENT]].sum(), cells.shares[places != ABSENT].sum()
    overlap, words = float(min(held, holding)), _words(name)
    sounds_like_one = bool(words & _HISTORY_WORDS)
    names_agree = bool(words & _words(other) - _IDLE_WORDS)
    if sounds_like_one and names_agree and overlap >= _LEAST_OVERLAP_IF_NAMED:
        return 1 + overlap
    if np.isin(shared, _small_codes()).mean() > _MOSTLY and not (sounds_like_one or names_agree):
        return 0.0
    is_a_short_one = sounds_like_one and held > _MOSTLY and overlap >= _LEAST_OVERLAP_IF_NAMED  # as of purchases
    return overlap if overlap >= _LEAST_OVERLAP or is_a_short_one else 0.0


def _words(name: str) -> set[str]:
    return {word.removesuffix("s") if word not in _HISTORY_WORDS else word for word in words_of(name)}


@functools.cache
def _small_codes() -> Keys:
    return keys_of_values(range(_SMALL_CODES))
