"""Data on a cluster: files that its workers read, and rows that stay with them, of which the driver has a sample."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

import numpy as np

from adcast.core.arrays import Array, Doubles, Indices
from adcast.core.compact.rows import compacted
from adcast.core.compute import workers
from adcast.core.io.locations import is_remote
from adcast.core.keys import draws
from adcast.core.rows import Rows
from adcast.core.stream import Stream
from adcast.data.source import Source

R = TypeVar("R")

Rule = Callable[[Rows], Array]  # gives each row a value from that row alone, so it can be applied wherever rows lie

SAMPLE_ROWS = 300_000  # enough to search for crosses, and to hold out as many rows again as `auto` needs
_MOST_SAMPLE_ROWS = 3_000_000
_EVENTS_WANTED = 30_000  # of the rarest label: they tell its rate within about half a percent
_SAMPLE_SALT = -9  # keeps these draws apart from others of the same rows


def files_for_workers(source: Source) -> list[Source]:
    """A source for each file, if a cluster's workers can read them. Otherwise none."""
    paths = [part if is_remote(part) else part.absolute() for part in source.parts if isinstance(part, Path)]
    if type(source) is not Source or not paths or not workers.current().reach(paths):
        return []
    return [replace(source, name=str(path), parts=[path]) for path in paths]


def from_files(source: Source, generate: Callable[[Source], Iterable[R]]) -> Iterator[R]:
    """What `generate` gives for the source. On a cluster it gets each of several files alone, on a worker."""
    files = files_for_workers(source)
    return workers.current().chained(generate, files) if len(files) > 1 else iter(generate(source))


@dataclass(frozen=True)
class RemoteRows:
    """All of a dataset's rows, with what its sample cannot tell of them."""

    rows: Stream[Rows]  # before joins, and numbered from zero
    files: list[str]  # the name of each of the stream's parts
    count: int
    latest_time: float | None
    sampled: Indices  # the numbers of the rows that are in the sample

    @classmethod
    def with_sample(cls, rows: Stream[Rows], files: list[str], times_of: Rule) -> tuple["RemoteRows", Rows]:
        """The sample is uniform. Its size depends on how rare the labels are, and not on how many the rows."""

        def measured(chunk: Rows) -> tuple[int, Array, float]:
            return len(chunk), (np.abs(chunk.outcomes) > 0).sum(axis=0), np.fmax.reduce(times_of(chunk), initial=np.nan)

        lengths, events, times = zip(*rows.results(measured), strict=True)
        count, latest = sum(lengths), float(np.fmax.reduce(times))
        for_events = _EVENTS_WANTED * count / max(np.sum(events, axis=0).min(), 1)
        share = np.clip(for_events, SAMPLE_ROWS, _MOST_SAMPLE_ROWS) / max(count, 1)
        rows = rows.numbered()
        sample = compacted(rows.where(lambda chunk: draws(chunk.index, _SAMPLE_SALT) < share))
        remote = cls(rows, files, count, None if np.isnan(latest) else latest, sample.index)
        return remote, sample.but(index=np.arange(len(sample)))

    def in_sample(self, rows: Stream[Rows]) -> Stream[Rows]:
        """Of some of these rows, those that the sample has: on the driver, and numbered as they are there."""
        place_of = self.looking_up(np.arange(len(self.sampled)), others=-1)
        found = rows.map(lambda chunk: chunk.but(index=place_of(chunk))).where(lambda chunk: chunk.index >= 0)
        return Stream(compacted(found).chunks)

    def looking_up(self, values: Array, others: int) -> Rule:
        """From a value for each row of the sample."""
        sampled = self.sampled

        def rule(rows: Rows) -> Array:
            places = np.searchsorted(sampled, rows.index).clip(max=len(sampled) - 1)
            return np.where(sampled[places] == rows.index, values[places], others).astype(values.dtype)

        return rule


def following_time(values: Array, times: Doubles, times_of: Rule, undated: int) -> Rule:
    """From the values of some rows, which change at a few times: a row gets that of the latest one not after it."""
    order = np.argsort(times)[: np.count_nonzero(~np.isnan(times))]
    changes = order[1:][values[order[1:]] != values[order[:-1]]]
    starts, steps = times[changes], values[np.append(order[0], changes)]

    def rule(rows: Rows) -> Array:
        own = times_of(rows)
        return np.where(np.isnan(own), undated, steps[np.searchsorted(starts, own, side="right")]).astype(steps.dtype)

    return rule


def outside(masks: Iterable[Array]) -> Rule:
    """Which rows are not marked by these masks, laid end to end. It keeps only where each stretch starts and ends."""
    edges, start = [], 0
    for mask in masks:
        edges.append(start + np.flatnonzero(np.diff(mask, prepend=False, append=False)))
        start += len(mask)
    ordered = np.concatenate(edges)
    return lambda rows: np.searchsorted(ordered, rows.index, side="right") % 2 == 0
