"""Labelled rows, parsed once into a cache that every later pass reads."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from adcast.core.arrays import Array, Doubles, Floats, Keys
from adcast.core.errors import AdcastError, note, quoted, warn
from adcast.core.progress import progress
from adcast.core.rows import Rows, Scored
from adcast.core.schema import Schema, find_name
from adcast.core.stream import Stream
from adcast.data.chunk import Chunk
from adcast.data.declare import Declarations, declare_schema
from adcast.data.formats import format_named
from adcast.data.join import Join, SideTable, joined
from adcast.data.parse_chunk import parse_chunk
from adcast.data.prune import pruned
from adcast.data.source import Source


@dataclass
class Dataset:
    name: str
    schema: Schema
    sides: list[SideTable]
    cache: Rows  # before joins, so that a user's tags are not stored once for each impression

    def __len__(self) -> int:
        return len(self.cache)

    @property
    def rows(self) -> Stream[Rows]:
        return Stream(self.cache.chunks).map(lambda rows: joined(rows.select(self.schema.layout), self.sides))

    @property
    def labels(self) -> Floats:
        return self.cache.label

    @property
    def weights(self) -> Floats:
        return self.cache.weight

    @cached_property
    def times(self) -> Doubles:
        return self.rows.column(lambda rows: rows.number_column(str(self.schema.time)))

    def keys(self, name: str) -> Keys:
        return self.rows.column(lambda rows: rows.key_column(name))

    def beside(self, scores: Array) -> Scored:
        return Scored(scores, self.labels, self.weights, self.keys(self.schema.group) if self.schema.group else None)

    @classmethod
    def infer(cls, source: Source, joins: list[Join], declared: Declarations) -> "Dataset":
        """Read data whose schema is not known yet."""
        sample = source.sample()
        while True:
            schema = declare_schema(sample, joins, declared)
            sides = [SideTable.read(join, join.name, join.keys, schema) for join in joins]
            try:
                whole = cls.read(source, schema, sides, sample)
                break
            except _SampleFellShort as surprise:
                sample.append(surprise.chunk)
        names = [column.name for column in schema.columns]
        kept = {find_name(name, names) or name for name in (*declared.type, *format_named(declared.format).types)}
        schema = pruned(schema, whole.rows, len(whole), kept)
        return replace(whole, schema=schema, sides=[side.narrowed(schema) for side in sides])

    @classmethod
    def read(
        cls, source: Source, schema: Schema, sides: list[SideTable], sample: list[Chunk] | None = None
    ) -> "Dataset":
        """Read data under a known schema. Rows with no label are left out."""
        unlabelled = 0
        sampled = {name for chunk in sample or () for name in _filled_columns(chunk)}

        def chunks() -> Iterator[Rows]:
            nonlocal unlabelled
            with progress(f"reading {source.name}") as advance:
                for chunk in source:
                    if sample and any(not find_name(name, sampled) for name in _filled_columns(chunk)):
                        raise _SampleFellShort(chunk)
                    rows = parse_chunk(chunk, schema, schema.labelled)
                    if schema.labelled and np.isnan(rows.label).any():
                        rows = rows.take(np.flatnonzero(~np.isnan(rows.label)))
                    unlabelled += len(chunk) - len(rows)
                    advance(len(chunk))
                    yield rows

        cache = Stream(chunks).spool()
        if not len(cache):
            raise AdcastError(f"{source.name} has no rows" + (" with a label" if unlabelled else ""))
        if unlabelled:
            warn(f"{source.name}: left out {unlabelled:,} rows with no label in {quoted(schema.target.column)}")
        dataset = cls(source.name, schema, sides, replace(cache, index=np.arange(len(cache))))
        for side in sides:
            report_matches(side, sum(side.matched(rows) for rows in dataset.rows), len(dataset))
        return dataset


def report_matches(side: SideTable, matched: int, rows: int) -> None:
    message = f"join with {side.name} on {', '.join(side.keys)}: {matched / max(rows, 1):.1%} of rows matched"
    (warn if matched < rows / 2 else note)(message)


class _SampleFellShort(Exception):
    """A column has its first values beyond the sample."""

    def __init__(self, chunk: Chunk) -> None:
        self.chunk = chunk


def _filled_columns(chunk: Chunk) -> list[str]:
    return [cells.name for cells in chunk.frame if cells.count()]
