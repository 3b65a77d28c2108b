"""Coded rows, as they are read and kept. A pass that wants only some rows or columns decodes no others."""

import dataclasses
import itertools
from collections.abc import Iterator
from typing import Any, Literal, Self

import numpy as np

from adcast.core.arrays import Array, Doubles, Indices, Keys
from adcast.core.compact.matrix import CodedMatrix, CodedSpool
from adcast.core.compute import threads
from adcast.core.rows import Layout, Rows, places
from adcast.core.stream import Stream

MOST_PLAIN_BYTES = 64 << 20  # less is not worth decoding on every pass
_CELL_BYTES = 8


def compacted(stream: Stream[Rows]) -> Rows:
    """As `Stream.spool`, but coded if the rows are many."""
    chunks = iter(stream)
    first: list[Rows] = []
    size = 0
    for chunk in chunks:
        first.append(chunk)
        size += _CELL_BYTES * len(chunk) * len(chunk.layout.categories + chunk.layout.numbers)
        size += chunk.lists.values.nbytes
        if size > MOST_PLAIN_BYTES:
            return _coded(itertools.chain(_handed_over(first), chunks))
    return Stream(lambda: _handed_over(first)).map(_plain).spool()


def kept(stream: Stream[Rows]) -> Stream[Rows]:
    """Worked out once, for several passes. Rows on a cluster's workers stay there."""
    return stream if stream.remote else Stream(compacted(stream).chunks)


def _handed_over(chunks: list[Rows]) -> Iterator[Rows]:
    """Each in turn, with none kept alive by the list."""
    while chunks:
        yield chunks.pop(0)


def _coded(chunks: Iterator[Rows]) -> "CodedRows":
    keys, numbers = CodedSpool(np.uint64), CodedSpool(np.float64)

    def without_cells() -> Iterator[Rows]:
        for rest, own_keys, own_numbers in threads.ahead(_taken_apart, chunks):
            keys.append(own_keys)
            numbers.append(own_numbers)
            yield rest

    rest = Stream(without_cells).spool()
    coded: dict[str, Any] = {"keys": keys.finish(), "numbers": numbers.finish()}
    return CodedRows(**_fields(rest) | coded)


def _taken_apart(rows: Rows) -> tuple[Rows, CodedMatrix, CodedMatrix]:
    no_cells = np.empty((len(rows), 0))
    keys, numbers = (coded_cells(rows, name).as_one_block() for name in ("keys", "numbers"))
    return rows.but(keys=no_cells, numbers=no_cells), keys, numbers


def coded_cells(rows: Rows, name: Literal["keys", "numbers"]) -> CodedMatrix:
    """As they are held, if that is coded."""
    cells = vars(rows)[name] if isinstance(rows, CodedRows) else getattr(rows, name)
    return cells if isinstance(cells, CodedMatrix) else CodedMatrix.of(cells)


def _plain(rows: Rows) -> Rows:
    return Rows(**_fields(rows))


def _fields(rows: Rows) -> dict[str, Any]:
    return {field.name: getattr(rows, field.name) for field in dataclasses.fields(Rows)}


class _DecodedWhenRead:
    """An attribute that may be set to a CodedMatrix, and is read as an array. `vars` shows it as it is held."""

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __set__(self, rows: Rows, cells: Array | CodedMatrix) -> None:
        vars(rows)[self.name] = cells

    def __get__(self, rows: Rows, owner: type) -> Array:
        if isinstance(cells := vars(rows)[self.name], CodedMatrix):
            cells = vars(rows)[self.name] = cells.decoded()
        return cells


class CodedRows(Rows):
    keys = _DecodedWhenRead()
    numbers = _DecodedWhenRead()

    def __len__(self) -> int:
        return len(vars(self)["keys"])

    def but(self, **changes: Any) -> Self:
        return dataclasses.replace(self, **vars(self) | changes)

    def take(self, rows: slice | Indices) -> Self:
        cells = {name: held[rows] for name, held in vars(self).items()}
        return Rows.take(self.but(keys=None, numbers=None), rows).but(**cells)

    def select(self, layout: Layout) -> Rows:
        if layout == self.layout:
            return self
        return self.but(
            layout=layout,
            keys=vars(self)["keys"].take(places(layout.categories, self.layout.categories), axis=1),
            numbers=vars(self)["numbers"].take(places(layout.numbers, self.layout.numbers), axis=1),
            lists=self.lists.select(places(layout.lists, self.layout.lists)),
        )

    def key_column(self, name: str) -> Keys:
        return self.select(Layout(categories=(name,))).keys[:, 0]

    def number_column(self, name: str) -> Doubles:
        return self.select(Layout(numbers=(name,))).numbers[:, 0]

    def packed(self) -> Rows:
        """They are saved, and sent to other machines, as plain rows."""
        return _plain(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return Rows, tuple(_fields(self).values())
