"""What a feature is, and a sequence of them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from adcast.core.arrays import Array
from adcast.core.options import Options
from adcast.core.ragged import Ragged
from adcast.core.rows import Layout, Rows, for_latest_layout
from adcast.core.saved import saved
from adcast.core.stream import Stream
from adcast.data.join import SideTable
from adcast.features.context import FeatureContext
from adcast.features.deferred import DeferredRows
from adcast.features.derived import Derived, Kind


@dataclass(slots=True)
class Added:
    """A feature's columns for a chunk, in the order of its `adds`."""

    keys: Array | None = None
    numbers: Array | None = None
    lists: Ragged | None = None


class Feature(ABC):
    """A saved dataclass that adds columns. It may read those that earlier features added."""

    # The options by which a user asks for it. Their `examples` are what the contract tests train it with.
    options_type: ClassVar[type[Options] | None] = None

    @classmethod
    def requested(cls, options: Any, context: FeatureContext) -> Sequence[Self]:
        """Those that `options`, which extend its `options_type`, ask for. They are not fitted yet."""
        return []

    def narrowed(self, used: set[str]) -> Self | None:
        """What must stay of it if models read only these columns. By default all, since later features may read it."""
        return self

    @property
    def fold_bound(self) -> bool:
        """Whether it must not learn from validation rows, as when it reads labels. It is then fitted for each fold."""
        return False

    @property
    @abstractmethod
    def adds(self) -> Layout:
        """The names of the columns that it adds."""

    @property
    def derived(self) -> tuple[Derived, ...]:
        """What each added column came from."""
        return tuple(Derived(name, "custom", ()) for name in self.adds.names)

    @abstractmethod
    def transform(self, rows: Rows) -> Added:
        """The columns for rows that it has not learned from. It only reads."""

    def fit(self, rows: Stream[Rows]) -> Stream[Rows]:
        """Learn from the rows, and return them extended in a way that does not leak their labels.

        The rows may lie on a disk or a cluster. So learn from a `sample_of` them, or from a summary that
        `Stream.combined` merges, and keep nothing for each row.
        """
        return self.update(rows)

    def fit_beside(self, rows: Stream[Rows], fitted: Sequence["Feature"]) -> Stream[Rows]:
        """As `fit`. These features were just fitted on the same rows or more, and what they found may save work."""
        return self.fit(rows)

    def update(self, rows: Stream[Rows]) -> Stream[Rows]:
        """As `fit`, for further rows. Most features stay as they are."""
        return rows.map(self.deferred)

    def with_tables(self, sides: Sequence[SideTable]) -> Self:
        """A copy that knows these side tables, if it reads more of them than each row's own cells."""
        return self

    def extend(self, rows: Rows, added: Added | None = None) -> Rows:
        added = added or self.transform(rows)
        return Rows(
            self._layout_after(rows.layout),
            rows.keys if added.keys is None else np.concatenate((rows.keys, added.keys), axis=1),
            rows.numbers if added.numbers is None else np.concatenate((rows.numbers, added.numbers), axis=1),
            rows.lists if added.lists is None else Ragged.beside([rows.lists, added.lists]),
            rows.label,
            rows.weight,
            rows.index,
            rows.origin,
            rows.outcomes,
        )

    def deferred(self, rows: Rows, transform: Callable[[Rows], Added] | None = None) -> Rows:
        """As `extend`, but columns are worked out when they are read, for the rows that are left by then."""

        def extended(source: Rows, wanted: Layout) -> Rows:
            added = (transform or self.transform)(source)
            return self.extend(source.select(source.layout & wanted), added).select(wanted)

        return DeferredRows.of(rows, rows.layout + self.adds, extended)

    @for_latest_layout
    def _layout_after(self, before: Layout) -> Layout:
        return before + self.adds


@saved("features")
@dataclass
class Features:
    """Features applied one after another."""

    steps: Sequence[Feature] = ()

    @cached_property
    def adds(self) -> Layout:
        return sum((step.adds for step in self.steps), Layout())

    @cached_property
    def derived(self) -> tuple[Derived, ...]:
        return tuple(column for step in self.steps for column in step.derived)

    def named(self, *kinds: Kind) -> list[str]:
        """The names of the added columns of these kinds."""
        return [column.name for column in self.derived if column.kind in kinds]

    def with_tables(self, sides: Sequence[SideTable]) -> "Features":
        return Features([step.with_tables(sides) for step in self.steps])

    def fit(self, rows: Stream[Rows], beside: Sequence[Feature] = ()) -> Stream[Rows]:
        for step in self.steps:
            rows = step.fit_beside(rows, beside)
        return rows

    def update(self, rows: Stream[Rows]) -> Stream[Rows]:
        for step in self.steps:
            rows = step.update(rows)
        return rows

    def extend(self, rows: Rows) -> Rows:
        for step in self.steps:
            rows = step.extend(rows)
        return rows
