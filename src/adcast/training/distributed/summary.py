"""What a model remembers of all its rows. Each worker sums up its own files, and the summaries are merged."""

import functools
from dataclasses import dataclass

import numpy as np

from adcast.core.compact.rows import compacted
from adcast.core.rows import Rows
from adcast.core.stream import Stream
from adcast.data.dataset import Dataset
from adcast.scoring.learned import LearnedRows
from adcast.training.distributed.reading import DistributedDataset


@dataclass(frozen=True)
class Summary:
    rows: int
    positives: int  # rows whose label is not zero
    fingerprints: dict[str, str]
    latest_time: float | None
    learned: LearnedRows
    files_overlap: bool = False


def summary_of(dataset: DistributedDataset) -> Summary:
    schema, sides, parts = dataset.schema, dataset.sides, dataset.parts
    ends = np.cumsum([count for _, count in parts])

    def of_file(chunks: Stream[Rows]) -> Summary:
        rows = compacted(chunks)
        if not len(rows):
            return Summary(0, 0, {}, None, LearnedRows())
        part = parts[np.searchsorted(ends, rows.index[0], side="right")]
        file = Dataset(part[0], schema, sides, rows.but(index=np.arange(len(rows))), parts=[part])
        positives = int(np.count_nonzero(file.labels))
        return Summary(len(file), positives, file.fingerprints, file.latest_time, LearnedRows().with_more(file))

    return dataset.unjoined.combined(of_file, lambda parts: functools.reduce(_both, parts), lambda summary: summary)


def _both(first: Summary, second: Summary) -> Summary:
    times = [time for time in (first.latest_time, second.latest_time) if time is not None]
    return Summary(
        first.rows + second.rows,
        first.positives + second.positives,
        first.fingerprints | second.fingerprints,
        max(times, default=None),
        first.learned.merged(second.learned),
        first.files_overlap or second.files_overlap or first.learned.overlaps(second.learned),
    )
