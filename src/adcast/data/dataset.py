"""Labelled rows, parsed once into a cache that every later pass reads.

On a cluster the rows stay on the workers, and the cache is a uniform sample of them. The same steps serve both places,
since whatever learns from every row reads `all_rows`, and whatever chooses or measures reads the cache.
"""

import itertools
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, TypeVar

import numpy as np
import polars as pl
import xxhash

from adcast.core.arrays import Array, Doubles, Floats, Keys
from adcast.core.compact.rows import compacted
from adcast.core.compute import memory, threads, workers
from adcast.core.errors import AdcastError
from adcast.core.findings import note, warn
from adcast.core.io.progress import progress
from adcast.core.rows import Layout, Rows, Scored
from adcast.core.schema import Schema, find_name
from adcast.core.stream import Stream
from adcast.data.cells.numbers import NotANumber
from adcast.data.chunk import Chunk
from adcast.data.declarations import Declarations, Reading
from adcast.data.distributed import RemoteRows, Rule, files_for_workers, following_time, outside
from adcast.data.formats import format_named
from adcast.data.inference.common_values import common_values
from adcast.data.inference.redundancy import pruned
from adcast.data.inference.schema import declare_schema
from adcast.data.inference.targets import late_amount
from adcast.data.join import Join, SideTable, joined, joins_of
from adcast.data.labels.labelling import FileAccount, Labelling
from adcast.data.period import Period
from adcast.data.source import Source

R = TypeVar("R")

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
    remote: RemoteRows | None = None  # on a cluster

    def __len__(self) -> int:
        return len(self.cache)

    @property
    def total(self) -> int:
        """The number of `all_rows`."""
        return self.remote.count if self.remote else len(self)

    @property
    def rows(self) -> Stream[Rows]:
        """Those of the cache, joined. A row's `index` is its place in `labels`, `weights` and `times`."""
        return Stream(self.cache.chunks).map(self._joined)

    @property
    def all_rows(self) -> Stream[Rows]:
        """Those that are learned from, wherever they lie. Select among them by a `Rule`, and never by an array."""
        return self.remote.rows.map(self._joined) if self.remote else self.rows

    def in_cache(self, rows: Stream[Rows]) -> Stream[Rows]:
        """Of a stream that was made from `all_rows`, those that the cache has, with their `index` there."""
        return self.remote.in_sample(rows) if self.remote else rows

    @property
    def _joined(self) -> Callable[[Rows], Rows]:
        return partial(_joined, self.schema, self.sides)

    @property
    def _times_of(self) -> Rule:
        time = self.schema.time
        return lambda rows: rows.number_column(time) if time else np.full(len(rows), np.nan)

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

        def alone(rows: Rows) -> Rows:
            labels = rows.outcomes[:, place]
            return rows.labelled(np.nan_to_num(labels)[:, None], rows.weight * ~np.isnan(labels))

        schema = replace(self.schema, targets=(self.schema.targets[place],))
        remote = self.remote and replace(self.remote, rows=self.remote.rows.map(alone))
        one = replace(self, schema=schema, cache=alone(self.cache), remote=remote, whole=self.whole or self)
        if schema.time:
            vars(one)["times"] = self.times
        return one

    def having(self, place: int) -> "Dataset":
        """The rows that have this label, with it alone."""
        return self.for_label(place).subset(self.known(place))

    def relabelled(self, change: Callable[[Rows], Rows]) -> "Dataset":
        """With the labels and weights that `change` gives to each chunk of joined rows."""
        join = self._joined

        def taking(rows: Rows, changed: Rows) -> Rows:
            return rows.but(label=changed.label, weight=changed.weight, outcomes=changed.outcomes)

        cache = taking(self.cache, self.rows.map(lambda rows: change(rows).select(Layout())).spool())
        if remote := self.remote:
            remote = replace(remote, rows=remote.rows.map(lambda rows: taking(rows, change(join(rows)))))
        return replace(self, cache=cache, remote=remote, whole=self.whole or self)

    def rule(self, values: Array, others: int, by_time: bool = False) -> Rule:
        """From a value for each row of the cache, such as its fold, a value for each of `all_rows`.

        Rows that the cache lacks get `others`. Or, where the values follow the time, those of their time.
        """
        if not self.remote:
            return lambda rows: values[rows.index]
        if by_time:
            return following_time(values, self.times, self._times_of, others)
        return self.remote.looking_up(values, others)

    def where(self, wanted: Rule) -> "Dataset":
        """Those of `all_rows` that the rule keeps."""
        if not self.remote:
            return self.subset(self.rows.column(wanted))
        join = self._joined
        kept = replace(self, whole=self.whole or self)
        return kept._on_workers(self.remote.rows.where(lambda rows: wanted(join(rows))), self.remote.files)

    def without(self, masks: Iterable[Array]) -> "Dataset":
        """Laid end to end, the masks mark the rows to leave out, among all as they were written."""
        if self.remote:
            return self.where(outside(masks))
        return self.subset(~self.for_copies(np.concatenate(list(masks))))

    def by_part(self, function: Callable[["Dataset"], R]) -> Iterator[R]:
        """Of datasets that have all the rows between them: this one, or on a cluster, each file on a worker."""
        if not self.remote:
            return iter([function(self)])
        schema, sides, files = self.schema, self.sides, self.remote.files

        def of_file(number: int, rows: Stream[Rows]) -> R:
            cache = compacted(rows.numbered())
            return function(Dataset(files[number], schema, sides, cache, parts=[(files[number], len(cache))]))

        return self.remote.rows.by_part(of_file)

    def _on_workers(self, rows: Stream[Rows], files: list[str]) -> "Dataset":
        """With these rows in place of its own. If they are few, it takes them all."""
        join, times_of = self._joined, self._times_of
        remote, cache = RemoteRows.with_sample(rows, files, lambda chunk: times_of(join(chunk)))
        if len(cache) < remote.count or remote.count >= workers.FEWEST_ROWS:
            return replace(self, cache=cache, remote=remote, parts=[])
        counts = rows.by_part(lambda _, file: file.count())
        return replace(self, cache=cache, remote=None, parts=list(zip(files, counts, strict=True)))

    def subset(self, wanted: Array) -> "Dataset":
        """Those rows of the cache. On a cluster, `where` is for all rows."""
        if wanted.all():
            return self
        cache = compacted(Stream(self.cache.chunks).where(lambda rows: wanted[rows.index]))
        extras = self.extras.filter(wanted) if self.extras.width else self.extras
        ends = np.cumsum([count for _, count in self.parts], dtype=np.int64)
        parts = [
            (name, int(wanted[end - count : end].sum())) for (name, count), end in zip(self.parts, ends, strict=True)
        ]
        cache = cache.but(index=np.arange(len(cache)))
        return replace(self, cache=cache, extras=extras, parts=parts, remote=None, whole=self.whole or self)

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
        if self.remote:
            return {
                digest: name for file in self.by_part(lambda own: own.fingerprints) for digest, name in file.items()
            }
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
        if self.remote:
            return self.remote.latest_time
        known = self.times[~np.isnan(self.times)] if self.schema.time else ()
        return float(np.max(known)) if len(known) else None

    @classmethod
    def infer(
        cls,
        source: Source,
        joins: list[Join],
        declared: Declarations,
        extras: tuple[str, ...] = (),
        in_place: bool = False,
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
                whole = cls.read(source, schema, sides, declared.reading(extras), sample, in_place)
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
        schema = pruned(schema, whole.all_rows, whole.total, kept)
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
        in_place: bool = False,
    ) -> "Dataset":
        """Read data under a known schema. Rows with no label are left out.

        With `in_place`, a cluster's workers keep the rows, if they can read them.
        """
        schema = replace(schema, weight=reading.weight or schema.weight)
        labelling = Labelling(source, schema, reading)
        label_delay = labelling.clicks.window if labelling.clicks else None
        empty = cls(source.name, schema, sides, Rows.missing(schema.layout, 0), label_delay=label_delay or 0.0)
        sampled = filled_columns(sample) if sample else None
        files = _files_to_leave(labelling) if in_place else []
        dataset = empty._read_on_workers(labelling, files, sampled) if files else empty._read_here(labelling, sampled)
        labelling.report(bool(dataset.total))
        if not dataset.total:
            labelled = " with a label" if labelling.unlabelled or labelling.clicks else ""
            in_period = " between since and until" if labelling.period else ""
            raise AdcastError(f"{source.name} has no rows{labelled}{in_period}")
        for side in sides:
            report_matches(side, sum(dataset.all_rows.results(side.matched)), dataset.total, bool(sample))
        return dataset

    def _read_here(self, labelling: Labelling, sampled: set[str] | None) -> "Dataset":
        def within_budget(rows: Rows) -> Rows:
            count = int(rows.index.max(initial=-1)) + 1
            memory.require(count * ROW_BYTES, f"learning from {count:,} rows or more", "raise --memory")
            return rows

        cache = compacted(Stream(lambda: _labelled(labelling, sampled)).numbered().map(within_budget))
        extras = pl.concat(labelling.extras, how="vertical_relaxed")
        return replace(self, cache=cache, extras=extras, parts=labelling.parts)

    def _read_on_workers(self, labelling: Labelling, files: list[Source], sampled: set[str] | None) -> "Dataset":
        def read(file: Source) -> Iterator[Rows | FileAccount]:
            own = labelling.of_file(file)
            yield from _labelled(own, sampled)
            yield own.account

        with progress(f"reading {self.name} on the workers"):
            rows, accounts = workers.current().stored(read, files)
            dataset = self._on_workers(rows, [file.name for file in files])
        for account in accounts:
            labelling.add(account)
        if dataset.remote:
            note(
                f"the cluster's workers keep the {dataset.total:,} rows, and this machine has {len(dataset):,} of them"
            )
        return dataset


def _joined(schema: Schema, sides: list[SideTable], rows: Rows) -> Rows:
    return joined(rows.select(schema.layout), sides)


def _files_to_leave(labelling: Labelling) -> list[Source]:
    """The files that a cluster's workers are to read and keep, if any."""
    if not workers.current().remote:
        return []
    if labelling.schema.target.trials:
        note("this machine reads and keeps all rows, since rows of counts are expanded to a few million at most")
        return []
    if not (files := files_for_workers(labelling.source)):
        note("this machine reads and keeps all rows, since they are not in files that every node finds")
    return files


def _labelled(labelling: Labelling, sampled: set[str] | None) -> Iterator[Rows]:
    """`sampled` are the columns that had values when the schema was inferred, if it just was."""
    for chunk, rows in labelling.labelled():
        if sampled is not None and any(not find_name(name, sampled) for name in filled_columns([chunk])):
            raise SampleFellShort(chunk)
        yield rows


def report_matches(side: SideTable, matched: int, rows: int, for_training: bool = False) -> None:
    message = f"join with {side.name} on {', '.join(side.keys)}: {matched / max(rows, 1):.1%} of rows matched"
    doubt = f"{message}; are the keys spelled alike? Letter case and leading zeros count"
    if for_training and not matched:
        raise AdcastError(doubt)
    if matched < rows / 2:
        warn(doubt)
    else:
        note(message)


class SampleFellShort(AdcastError):
    """A column has its first values beyond the sample."""

    def __init__(self, chunk: Chunk) -> None:
        self.chunk = chunk


def filled_columns(chunks: Iterable[Chunk]) -> set[str]:
    return {cells.name for chunk in chunks for cells in chunk.frame if cells.count()}
