"""Deduplication: each row is learned once, however the exports that bring it overlap."""

import itertools
from collections.abc import Iterable, Iterator

import numpy as np

from adcast.core.arrays import Array
from adcast.core.errors import AdcastError, listing
from adcast.core.findings import note
from adcast.core.io.text import moment
from adcast.data.cells.times import STEPS
from adcast.data.dataset import Dataset
from adcast.scoring.learned import LearnedRows
from adcast.scoring.model import TrainedModel
from adcast.scoring.row_hashes import RowHashes

_MOST_IN_DOUBT = 0.05  # of the rows; so few, learned twice or never, hardly move a model


def without_repeated_rows(dataset: Dataset) -> Dataset:
    """Without the rows that an earlier file of the dataset holds too, as daily exports of the last week do."""
    if not _files_may_overlap(dataset):
        return dataset
    kept = dataset.without(_repeats(itertools.chain.from_iterable(dataset.by_part(_hashes_of_each_file))))
    if left_out := dataset.total - kept.total:
        note(f"the files of {dataset.name} overlap, so {left_out:,} rows that came again are left out")
    return kept


def _files_may_overlap(dataset: Dataset) -> bool:
    """On a cluster, samples of the files' hashes tell, which spares the driver a hash of every row."""
    if not dataset.remote:
        return len(_sizes_of_files(dataset)) > 1
    seen = LearnedRows()
    for file in seen.of_each_part(dataset):
        if seen.overlaps(file):
            return True
        seen = seen.merged(file)
    return False


def _sizes_of_files(dataset: Dataset) -> list[int]:
    return [sum(count for _, count in parts) for _, parts in itertools.groupby(dataset.parts, lambda part: part[0])]


def _hashes_of_each_file(dataset: Dataset) -> list[RowHashes]:
    hashes = RowHashes.of(dataset)
    ends = np.append(0, np.cumsum(dataset.first_copies))[np.cumsum([0, *_sizes_of_files(dataset)])]
    return [hashes.take(slice(start, stop)) for start, stop in itertools.pairwise(ends)]


def _repeats(files: Iterable[RowHashes]) -> Iterator[Array]:
    """For each file, which of its rows an earlier one holds."""
    seen, latest_time = LearnedRows(), np.nan
    for file in files:
        yield (repeated := seen.overlap(file, latest_time).rows)
        seen = seen.with_hashes(file.take(np.flatnonzero(~repeated)))
        latest_time = np.fmax.reduce(file.times, initial=latest_time)


def new_rows(model: TrainedModel, dataset: Dataset) -> Dataset:
    """Those that the model has not learned. It refuses if there are none, or if they cannot be told from the others."""

    def learned_in(part: Dataset) -> tuple[Array, float]:
        if not len(part):
            return np.empty(0, bool), 0.0
        overlap = model.overlap(part)
        return overlap.rows[part.first_copies], overlap.in_doubt * len(part)

    in_doubt = 0.0  # rows

    def learned() -> Iterator[Array]:
        nonlocal in_doubt
        for rows, doubtful in dataset.by_part(learned_in):
            in_doubt += doubtful
            yield rows

    new = dataset.without(learned())
    if in_doubt > _MOST_IN_DOUBT * dataset.total:
        raise AdcastError(
            f"{dataset.name} may hold rows that the model has learned, and they cannot be told from new ones; "
            f"{_to_leave_out_old_rows(model)}, or learn from all with --force"
        )
    if not new.total:
        names = listing(sorted(dataset.remote.files if dataset.remote else {name for name, _ in dataset.parts}))
        raise AdcastError(f"the model has already learned from the rows of {names}; --force learns them again")
    if left_out := dataset.total - new.total:
        note(f"left out {left_out:,} rows that the model has already learned")
    return new


def _to_leave_out_old_rows(model: TrainedModel) -> str:
    time, latest = model.schema.time, model.record.latest_time
    if time is None or latest is None:
        return "give it the new rows alone"
    end = f"{latest:.15g}" if model.schema[time].unit == STEPS else f"{moment(latest)} UTC"
    return f"take only later rows with --since (it has learned up to {end})"
