"""Scoring files and frames of any size, a chunk at a time."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import polars as pl

from adcast.core.arrays import Array, Doubles
from adcast.core.compute import workers
from adcast.core.errors import AdcastError, quoted
from adcast.core.findings import note, warn
from adcast.core.io.progress import progress
from adcast.core.rows import Rows
from adcast.core.stream import Stream
from adcast.data.chunk import Chunk
from adcast.data.chunk_parser import parse_chunk
from adcast.data.dataset import report_matches
from adcast.data.events.user_rows import users_in
from adcast.data.join import joined
from adcast.data.labels.labelling import kept_column
from adcast.data.source import Source
from adcast.data.writer import write_table
from adcast.scoring.mismatch import FEWEST_ROWS, described, spread_sample
from adcast.scoring.model import TrainedModel

_COLUMNS_NOTED = 3


def scores_of(model: TrainedModel, source: Source) -> Doubles:
    """(rows, labels)"""
    chunks = (rows for _, rows in rows_of(model, source))
    return np.concatenate([*workers.current().stream(model.scorers, chunks)])


def write_scores(model: TrainedModel, source: Source, path: Path, keep: Sequence[str], explain: bool) -> None:
    def frame(part: tuple[dict[str, pl.Series], Rows]) -> pl.DataFrame:
        kept, rows = part
        own = model.named_scores(model.scorers(rows)) | (_reasons(model, rows) if explain else {})
        if clash := own.keys() & kept.keys():
            raise AdcastError(f"cannot keep a column named {quoted(clash.pop())}, since the output has its own")
        return pl.DataFrame(kept | own)

    parts = (({name: kept_column(chunk, name) for name in keep}, rows) for chunk, rows in rows_of(model, source))
    write_table(workers.current().stream(frame, parts), path)


def _reasons(model: TrainedModel, rows: Rows) -> dict[str, Array]:
    """`reason_1` and so on for the first label, and `reason_1_LABEL` for each of the others."""
    columns = model.explainer.reasons(rows)
    for label in model.labels[1:]:
        columns |= {f"{name}_{label}": cells for name, cells in model.by_label[label].explainer.reasons(rows).items()}
    return columns


def rows_of(model: TrainedModel, source: Source) -> Iterator[tuple[Chunk, Rows]]:
    """As `unchecked_rows_of`, and then a warning if they plainly differ from those of training."""
    samples = []
    for chunk, rows in unchecked_rows_of(model, source):
        samples.append(spread_sample(rows))
        yield chunk, rows
    warn_of_mismatches(model, source.name, samples)


def warn_of_mismatches(model: TrainedModel, name: str, samples: list[Rows]) -> None:
    """`samples` has the `spread_sample` of each chunk."""
    if sum(map(len, samples)) < FEWEST_ROWS:
        return
    sample = samples[0] if len(samples) == 1 else Stream(lambda: iter(samples)).spool()
    if found := model.expectations.mismatches(sample):
        warn(f"{name} differs from training, so its scores may be wrong: {described(found)}")


def unchecked_rows_of(model: TrainedModel, source: Source) -> Iterator[tuple[Chunk, Rows]]:
    """Unlabelled rows, parsed and joined, beside their raw cells."""
    count = 0
    matched = np.zeros(len(model.sides), np.int64)
    first = None
    with progress(f"scoring {source.name}") as advance:
        for chunk in source:
            parsed = users_in(model.events, model.schema, chunk) if model.events else parse_chunk(chunk, model.schema)
            rows = joined(parsed, model.sides)
            matched += np.array([side.matched(rows) for side in model.sides], np.int64)
            count += len(rows)
            first = first or rows
            advance(len(rows))
            yield chunk, rows
    if source.empty_rows_skipped:
        warn(f"{source.name}: {source.empty_rows_skipped:,} empty rows got no score; line rows up with --keep")
    if first:
        for side, hits in zip(model.sides, matched.tolist(), strict=True):
            report_matches(side, hits, count)
        _note_unseen(model, first)


def _note_unseen(model: TrainedModel, rows: Rows) -> None:
    worst = Counter(model.scorer.unseen(rows)).most_common(_COLUMNS_NOTED)
    if shares := [f"{name} {count / len(rows):.1%}" for name, count in worst if count]:
        note("rare or unseen values: " + ", ".join(shares))
