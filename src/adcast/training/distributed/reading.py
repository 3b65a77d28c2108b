"""Step one on a cluster: each file is read by one worker, and its rows stay there."""

import functools
import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, cast

from adcast.cluster.blocks import Blocks, StoredRows
from adcast.cluster.remote_calls import Reply, on_a_worker, on_each_node
from adcast.core.compact.rows import compacted
from adcast.core.compute import memory
from adcast.core.errors import AdcastError, quoted
from adcast.core.findings import warn
from adcast.core.io.locations import is_remote
from adcast.core.io.progress import progress
from adcast.core.rows import CHUNK_ROWS, Rows
from adcast.core.schema import Schema
from adcast.data.chunk import Chunk
from adcast.data.dataset import ROW_BYTES, Dataset, SampleFellShort, filled_columns, has_surprise, report_matches
from adcast.data.declarations import Reading
from adcast.data.join import SideTable, joined
from adcast.data.labels.labelling import Labelling
from adcast.data.source import Source

_MOST_TOLD = 10  # files whose warnings and notes are passed on


class SharedSource(Source):
    """Files under names that mean the same on every node. The driver opens none of them."""

    @classmethod
    def like(cls, source: Source) -> "SharedSource":
        parts = [file if is_remote(file) else file.absolute() for file in _files(source)]
        return replace(cls(**vars(source)), parts=parts)

    def sample(self, rows: int = CHUNK_ROWS) -> list[Chunk]:
        return on_a_worker(functools.partial(Source.sample, self, rows))


def _files(source: Source) -> list[Path]:
    return cast(list[Path], source.parts)


def seen_by_all_nodes(source: Source) -> bool:
    """Whether each node finds files of the same sizes under these names."""
    local = [file for file in _files(source) if not is_remote(file)]

    def sizes() -> list[int | None]:
        return [path.stat().st_size if os.access(path, os.R_OK) else None for path in local]

    here = sizes()
    return all(there == here for there in on_each_node(sizes))


@dataclass
class DistributedDataset(Dataset):
    """Its cache is empty, so it answers for its length and its stream of rows, and for no whole column."""

    stored: Any = None

    def __len__(self) -> int:
        return sum(self.stored.counts)

    @property
    def unjoined(self) -> Blocks:
        layout = self.schema.layout
        return self.stored.rows.map(lambda rows: rows.select(layout))

    @property
    def rows(self) -> Blocks:
        sides = self.sides
        return self.unjoined.map(lambda rows: joined(rows, sides))

    def gathered(self) -> Dataset:
        """With all its rows on the driver."""
        memory.require(len(self) * ROW_BYTES, f"learning from {len(self):,} rows", "raise --memory")
        with progress("gathering the rows"):
            cache = compacted(self.unjoined)
        return Dataset(self.name, self.schema, self.sides, cache, parts=self.parts, common_values=self.common_values)

    @classmethod
    def read(
        cls,
        source: Source,
        schema: Schema,
        sides: list[SideTable],
        reading: Reading = Reading(),  # noqa: B008
        sample: list[Chunk] | None = None,
    ) -> "DistributedDataset":
        labelling = Labelling(source, schema, reading)
        files = [replace(source, name=str(part), parts=[part]) for part in _files(labelling.source)]
        sampled = filled_columns(sample or ())
        with progress(f"reading {source.name} on the workers"):
            stored, replies = StoredRows.read(files, lambda file: _chunks_of(file, schema, reading, sampled))
        _pass_on(replies)
        parts = [(file.name, count) for file, count in zip(files, stored.counts, strict=True)]
        dataset = cls(source.name, schema, sides, Rows.missing(schema.layout, 0), parts=parts, stored=stored)
        if not len(dataset):
            in_period = " between since and until" if labelling.period else ""
            raise AdcastError(f"{source.name} has no rows with a label{in_period}")
        for side in sides:
            report_matches(side, sum(dataset.rows.results(side.matched)), len(dataset), bool(sample))
        return dataset


def _pass_on(replies: list[Reply]) -> None:
    """Raise what reading the files in order would have raised first, or give the warnings."""
    for reply in replies:
        if isinstance(reply.value, Chunk):
            raise SampleFellShort(reply.value)
        if reply.error:
            reply.result()
    telling = [reply for reply in replies if reply.findings]
    for reply in telling[:_MOST_TOLD]:
        reply.result()
    untold = telling[_MOST_TOLD:]
    if others := sum(any(finding.level == "warning" for finding in reply.findings) for reply in untold):
        warn(f"{others:,} more files gave warnings")


def _chunks_of(file: Source, schema: Schema, reading: Reading, sampled: set[str]) -> Iterator[Rows | Chunk]:
    """A file's labelled rows. It ends with a raw chunk if that shows a column that the sample did not."""
    labelling = Labelling(file, schema, reading)
    for chunk, rows in labelling:
        yield chunk if has_surprise(chunk, sampled) else rows
    if labelling.unlabelled and not any(count for _, count in labelling.parts):
        warn(f"{file.name}: left out all its rows, which have no label in {quoted(schema.target.column)}")
