"""Which columns have to change together, and in what order, for every row on the way to be a possible one."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from adcast.data.join import SideTable


@dataclass(frozen=True)
class Bundle:
    """Keys with the columns joined on them, or the lists of one history.

    `outer` columns only make sense beside the inner ones, so they are blank while those change. Between one user and
    another lies a new user with traits of both, and between two histories lies one in which nothing was liked.
    """

    outer: tuple[str, ...]
    inner: tuple["Bundle | str", ...]

    def steps(self, random: np.random.Generator) -> Iterator[str]:
        """In a random order. An outer column has two: one that blanks it, and one that gives it its new value."""
        yield from self.outer
        for place in random.permutation(len(self.inner)):
            part = self.inner[place]
            yield from (part,) if isinstance(part, str) else part.steps(random)
        yield from reversed(self.outer)


def bundled(names: Sequence[str], histories: Iterable[Sequence[str]], sides: Sequence[SideTable]) -> Bundle:
    """All the names, with those that belong together in bundles. A history's first list holds all that was seen."""
    parts: list[Bundle | str] = list(names)
    for seen, *outcomes in histories:
        if outcomes and all(name in parts for name in (seen, *outcomes)):
            parts = [part for part in parts if part != seen and part not in outcomes]
            parts.append(Bundle(tuple(outcomes), (seen,)))
    keys = list(dict.fromkeys(key for side in sides for key in side.keys))
    for linked in _linked_columns(sides):
        outer = tuple(key for key in keys if key in linked and key in parts)
        inner = tuple(part for part in parts if part not in outer and linked & set(columns_of(part)))
        if outer or inner:
            parts = [*(part for part in parts if part not in outer + inner), Bundle(outer, inner)]
    return Bundle((), tuple(parts))


def columns_of(part: Bundle | str) -> list[str]:
    return [part] if isinstance(part, str) else [*part.outer, *(name for one in part.inner for name in columns_of(one))]


def _linked_columns(sides: Sequence[SideTable]) -> list[set[str]]:
    """The keys and columns of each table, together with those of every table that shares one with it."""
    groups: list[set[str]] = []
    for side in sides:
        own = {*side.keys, *side.rows.layout.names}
        linked = own.union(*(group for group in groups if group & own))
        groups = [*(group for group in groups if not group & own), linked]
    return groups
