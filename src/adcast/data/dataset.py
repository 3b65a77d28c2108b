"""Labelled rows, parsed once into a cache that every later pass reads."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
import xxhash

from adcast.core.arrays import Array, Doubles, Floats, Keys
from adcast.core.compact.rows import compacted
from adcast.core.compute import memory, threads
from adcast.core.errors import AdcastError
from adcast.core.findings import note, warn
from adcast.core.rows import Rows, Scored
from adcast.core.schema import Schema, find_name
from adcast.core.stream import Stream
from adcast.data.cells.numbers import NotANumber
from adcast.data.chunk import Chunk
from adcast.data.declarations import Declarations, Reading
from adcast.data.formats import format_named
from adcast.data.inference.common_values import common_values
from adcast.data.inference.redundancy import pruned
from adcast.data.inference.schema import declare_schema
from adcast.data.inference.targets import late_amount
from adcast.data.join import Join, SideTable, joined, joins_of
from adcast.data.labels.labelling import Labelling
from adcast.data.period import Period
from adcast.data.source import Source

ROW_BYTES = 48  # what stays in memory for each row: its score, its fold, and its place in a sort
_FEWEST_TO_RECOGNISE = 10  # fewer rows may well come twice


@dataclass
class Dataset:
    name: str
    schema: Schema
    sides: list[SideTable]
    cache: Rows  # before joins, so that a user's tags are not stored once for each impression
    extras: pl.DataFrame = field(default_factory=pl.DataFrame)  # columns as they were written
    parts: list[tuple[str, int]] = field(default_factory=list)  # runs of rows, and the files that they came from
    label_delay: float = 0.0  # seconds from an impression until its label is known
    whole: "Dataset | None" = None  # that this is a subset of
    common_values: dict[str, list[str]] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.cache)

    @property
    def total(self) -> int:
        """The rows that are learned from. On a cluster, the driver's dataset is only a sample of them."""
        return len(self)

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

    def known(self, place: int) -> Array:
        """Which rows have the label at this place among the schema's."""
        return ~np.isnan(self.cache.outcomes[:, place])

    def for_label(self, place: int) -> "Dataset":
        """The same rows, with only this label. Those that lack it have no weight."""
        if not self.schema.is_multi_task:
            return self
        labels = np.nan_to_num(self.cache.outcomes[:, place])
        cache = self.cache.labelled(labels[:, None], self.weights * self.known(place))
        schema = replace(self.schema, targets=(self.schema.targets[place],))
        one = replace(self, schema=schema, cache=cache, whole=self.whole or self)
        if schema.time:
            vars(one)["times"] = self.times
        return one

    def having(self, place: int) -> "Dataset":
        """The rows that have this label, with it alone."""
        return self.for_label(place).subset(self.known(place))

    def subset(self, wanted: Array) -> "Dataset":
        if wanted.all():
            return self
        cache = compacted(Stream(self.cache.chunks).where(lambda rows: wanted[rows.index]))
        extras = self.extras.filter(wanted) if self.extras.width else self.extras
        ends = np.cumsum([count for _, count in self.parts], dtype=np.int64)
        parts = [
            (name, int(wanted[end - count : end].sum())) for (name, count), end in zip(self.parts, ends, strict=True)
        ]
        cache = cache.but(index=np.arange(len(cache)))
        return replace(self, cache=cache, extras=extras, parts=parts, whole=self.whole or self)

    @cached_property
    def first_copies(self) -> Array:
        """Which rows are the first of those read from one row: all, unless rows of counts were expanded."""
        origin = self.cache.origin
        return np.ones(len(self), bool) if origin is None else np.diff(origin, prepend=-1) != 0

    @cached_property
    def counts(self) -> Array:
        """For each row of counts, by its number: its weighted impressions and clicks."""
        assert self.cache.origin is not None
        return np.column_stack([np.bincount(self.cache.origin, w) for w in (self.weights, self.weights * self.labels)])

    def dealt(self, deal: Callable[[Floats], Array]) -> Array:
        """What `deal` gives each row, such as a fold, from the labels. Copies of a row of counts stay together."""
        if self.cache.origin is None:
            return deal(self.labels)
        return self.for_copies(deal(self.labels[self.first_copies]))

    def for_copies(self, values: Array) -> Array:
        """From a value for each row as it was written to one for each of its copies."""
        return values[np.cumsum(self.first_copies) - 1]

    @cached_property
    def fingerprints(self) -> dict[str, str]:
        """From a digest of each file's parsed rows to its name. Another name or compression does not hide a file."""
        if self.whole:
            return self.whole.fingerprints
        digests: dict[str, Any] = defaultdict(lambda: [xxhash.xxh3_64() for _ in range(4)])
        counts: Counter[str] = Counter()
        ends = itertools.accumulate(count for _, count in self.parts)
        spans = (slice(end - count, end) for (_, count), end in zip(self.parts, ends, strict=True))
        for (name, count), arrays in zip(self.parts, threads.ahead(self._digested, spans), strict=True):
            for digest, array in zip(digests[name], arrays, strict=True):  # apart, so that chunks' sizes do not count
                digest.update(np.ascontiguousarray(array).ravel())
            counts[name] += count
        files = (name for name, count in counts.items() if count >= _FEWEST_TO_RECOGNISE)
        return {xxhash.xxh3_64_hexdigest(b"".join(part.digest() for part in digests[name])): name for name in files}

    def _digested(self, span: slice) -> tuple[Array, ...]:
        rows = self.cache.take(span).select(self.schema.layout)
        labels = np.nan_to_num(rows.outcomes, nan=-0.1)
        return rows.keys, np.where(np.isnan(rows.numbers), -0.1, rows.numbers), rows.lists.values, labels

    @property
    def latest_time(self) -> float | None:
        known = self.times[~np.isnan(self.times)] if self.schema.time else ()
        return float(np.max(known)) if len(known) else None

    @classmethod
    def infer(
        cls, source: Source, joins: list[Join], declared: Declarations, extras: tuple[str, ...] = ()
    ) -> "Dataset":
        """Read data whose schema is not known yet."""
        if source.folder:
            files = format_named(declared.format).side_files
            joins = joins_of({key: source.folder / name for key, name in files.items()}, declared.encoding) + joins
        with suppress(AdcastError):  # a time written as a number has to wait for its column's unit
            period = Period.of(declared.since, declared.until, None, declared.day_first, declared.timezone)
            source = source.within(period, declared.timezone)
        sample = source.sample()
        while True:
            schema = declare_schema(sample, joins, declared)
            sides = [SideTable.read(join, join.name, join.keys, schema) for join in joins]
            try:
                whole = cls.read(source, schema, sides, declared.reading(extras), sample)
                break
            except SampleFellShort as surprise:
                sample.append(surprise.chunk)
            except AdcastError as error:
                if schema.is_multi_task and (label := late_amount(error, declared.type)):
                    declared = declared.but(type=declared.type | {label: "number"})
                    continue
                if not isinstance(error.__cause__, NotANumber) or declared.format:
                    raise
                raise AdcastError(f"{error}; if the column holds ids, say --type COL=category") from None
        names = [column.name for column in schema.columns]
        kept = {find_name(name, names) or name for name in (*declared.type, *format_named(declared.format).types)}
        schema = pruned(schema, whole.rows, len(whole), kept)
        sides = [side.narrowed(schema) for side in sides]
        return replace(whole, schema=schema, sides=sides, common_values=common_values(sample, schema))

    @classmethod
    def read(
        cls,
        source: Source,
        schema: Schema,
        sides: list[SideTable],
        reading: Reading = Reading(),  # noqa: B008
        sample: list[Chunk] | None = None,
    ) -> "Dataset":
        """Read data under a known schema. Rows with no label are left out."""
        schema = replace(schema, weight=reading.weight or schema.weight)
        labelling = Labelling(source, schema, reading)
        sampled = filled_columns(sample or ())

        def chunks() -> Iterator[Rows]:
            count = 0
            for chunk, rows in labelling:
                if sample and has_surprise(chunk, sampled):
                    raise SampleFellShort(chunk)
                yield rows.but(index=np.arange(count, count + len(rows)))
                count += len(rows)
                memory.require(count * ROW_BYTES, f"learning from {count:,} rows or more", "raise --memory")

        cache = compacted(Stream(chunks))
        if not len(cache):
            labelled = " with a label" if labelling.unlabelled or labelling.clicks else ""
            in_period = " between since and until" if labelling.period else ""
            raise AdcastError(f"{source.name} has no rows{labelled}{in_period}")
        extras = pl.concat(labelling.extras, how="vertical_relaxed")
        label_delay = labelling.clicks.window if labelling.clicks else None
        dataset = cls(source.name, schema, sides, cache, extras, labelling.parts, label_delay or 0.0)
        for side in sides:
            report_matches(side, sum(side.matched(rows) for rows in dataset.rows), len(dataset), bool(sample))
        return dataset


def report_matches(side: SideTable, matched: int, rows: int, for_training: bool = False) -> None:
    message = f"join with {side.name} on {', '.join(side.keys)}: {matched / max(rows, 1):.1%} of rows matched"
    doubt = f"{message}; are the keys spelled alike? Letter case and leading zeros count"
    if for_training and not matched:
        raise AdcastError(doubt)
    if matched < rows / 2:
        warn(doubt)
    else:
        note(message)


class SampleFellShort(Exception):
    """A column has its first values beyond the sample."""

    def __init__(self, chunk: Chunk) -> None:
        self.chunk = chunk


def has_surprise(chunk: Chunk, sampled: set[str]) -> bool:
    """Whether it has values in a column that is not among these."""
    return any(not find_name(name, sampled) for name in filled_columns([chunk]))


def filled_columns(chunks: Iterable[Chunk]) -> set[str]:
    return {cells.name for chunk in chunks for cells in chunk.frame if cells.count()}
