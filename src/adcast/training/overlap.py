"""Deduplication: each row is learned once, however the exports that bring it overlap."""

import itertools

import numpy as np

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
    files = [sum(count for _, count in parts) for _, parts in itertools.groupby(dataset.parts, lambda part: part[0])]
    if len(files) < 2:
        return dataset
    hashes = RowHashes.of(dataset)
    ends = np.append(0, np.cumsum(dataset.first_copies))[np.cumsum([0, *files])]
    seen, latest_time, repeated = LearnedRows(), np.nan, []
    for start, stop in itertools.pairwise(ends):
        file = hashes.take(slice(start, stop))
        repeated.append(seen.overlap(file, latest_time).rows)
        seen = seen.with_hashes(file.take(np.flatnonzero(~repeated[-1])))
        latest_time = np.fmax.reduce(file.times, initial=latest_time)
    left_out = dataset.for_copies(np.concatenate(repeated))
    if left_out.any():
        note(f"the files of {dataset.name} overlap, so {left_out.sum():,} rows that came again are left out")
    return dataset.subset(~left_out)


def new_rows(model: TrainedModel, dataset: Dataset) -> Dataset:
    """Those that the model has not learned. It refuses if there are none, or if they cannot be told from the others."""
    overlap = model.overlap(dataset)
    if overlap.in_doubt > _MOST_IN_DOUBT:
        raise AdcastError(
            f"{dataset.name} may hold rows that the model has learned, and they cannot be told from new ones; "
            f"{_to_leave_out_old_rows(model)}, or learn from all with --force"
        )
    if overlap.rows.all():
        names = listing(sorted({name for name, _ in dataset.parts}))
        raise AdcastError(f"the model has already learned from the rows of {names}; --force learns them again")
    if overlap.rows.any():
        note(f"left out {overlap.rows.sum():,} rows that the model has already learned")
    return dataset.subset(~overlap.rows)


def _to_leave_out_old_rows(model: TrainedModel) -> str:
    time, latest = model.schema.time, model.record.latest_time
    if time is None or latest is None:
        return "give it the new rows alone"
    end = f"{latest:.15g}" if model.schema[time].unit == STEPS else f"{moment(latest)} UTC"
    return f"take only later rows with --since (it has learned up to {end})"
