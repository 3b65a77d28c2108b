"""Lazy evaluation of features: rows whose added columns are worked out only when they are read.

Training drops most negative rows, tries models on samples, and shows each model only some columns. `take` and `select`
are passed down to the rows that a feature reads, so it is paid for only where its columns are wanted.
"""

import dataclasses
from collections.abc import Callable
from typing import Any, Self

from adcast.core.arrays import Doubles, Indices, Keys
from adcast.core.ragged import Ragged
from adcast.core.rows import Layout, Rows

_CELLS = ("keys", "numbers", "lists")
_OUTCOMES = tuple(field.name for field in dataclasses.fields(Rows) if field.name not in ("layout", *_CELLS))


class DeferredRows(Rows):
    """The rows `extend(source, layout)`. Their cells are not set until one is read."""

    _pending: tuple[Rows, Callable[[Rows, Layout], Rows]] | None = None

    @classmethod
    def of(cls, source: Rows, layout: Layout, extend: Callable[[Rows, Layout], Rows]) -> Self:
        self = cls.__new__(cls)
        self.layout, self._pending = layout, (source, extend)
        for name in _OUTCOMES:
            setattr(self, name, getattr(source, name))
        return self

    def __getattr__(self, name: str) -> Any:
        """Python calls this only for an attribute that is not set."""
        if name in _CELLS and (pending := self._pending):
            source, extend = pending
            rows = extend(source, self.layout)
            self.keys, self.numbers, self.lists, self._pending = rows.keys, rows.numbers, rows.lists, None
        return object.__getattribute__(self, name)

    def __len__(self) -> int:
        return len(pending[0] if (pending := self._pending) else self.keys)

    def but(self, **changes: Any) -> Self:
        if (pending := self._pending) and changes.keys() <= set(_OUTCOMES):
            return self.of(pending[0].but(**changes), self.layout, pending[1])
        return super().but(**changes)

    def take(self, rows: slice | Indices) -> Self:
        if pending := self._pending:
            return self.of(pending[0].take(rows), self.layout, pending[1])
        return super().take(rows)

    def select(self, layout: Layout) -> Rows:
        pending = self._pending
        if not pending or layout == self.layout:
            return super().select(layout)
        source, extend = pending
        return source.select(layout) if layout & source.layout == layout else self.of(source, layout, extend)

    def key_column(self, name: str) -> Keys:
        return self.select(Layout(categories=(name,))).keys[:, 0]

    def number_column(self, name: str) -> Doubles:
        return self.select(Layout(numbers=(name,))).numbers[:, 0]

    def list_column(self, name: str) -> Ragged:
        return self.select(Layout(lists=(name,))).lists

    def packed(self) -> Rows:
        """They are saved, and sent to other machines, as plain rows."""
        return Rows(*(getattr(self, field.name) for field in dataclasses.fields(Rows)))

    def __reduce__(self) -> tuple[Any, ...]:
        return Rows, tuple(getattr(self, field.name) for field in dataclasses.fields(Rows))
