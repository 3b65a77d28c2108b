"""Scoring files and frames of any size, a chunk at a time."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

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
from adcast.data.distributed import from_files
from adcast.data.events.user_rows import users_in
from adcast.data.join import joined
from adcast.data.labels.labelling import kept_column
from adcast.data.source import Source
from adcast.data.writer import write_table
from adcast.scoring.mismatch import FEWEST_ROWS, described, spread_sample
from adcast.scoring.model import TrainedModel

R = TypeVar("R")

_COLUMNS_NOTED = 3


def scores_of(model: TrainedModel, source: Source) -> Doubles:
    """(rows, labels)"""
    return np.concatenate([*_for_each_chunk(model, source, lambda _, rows: model.scorers(rows))])


def write_scores(model: TrainedModel, source: Source, path: Path, keep: Sequence[str], explain: bool) -> None:
    def frame(chunk: Chunk, rows: Rows) -> pl.DataFrame:
        kept = {name: kept_column(chunk, name) for name in keep}
        own = model.named_scores(model.scorers(rows)) | (_reasons(model, rows) if explain else {})
        if clash := own.keys() & kept.keys():
            raise AdcastError(f"cannot keep a column named {quoted(clash.pop())}, since the output has its own")
        return pl.DataFrame(kept | own)

    write_table(_for_each_chunk(model, source, frame), path)


def _reasons(model: TrainedModel, rows: Rows) -> dict[str, Array]:
    """`reason_1` and so on for the first label, and `reason_1_LABEL` for each of the others."""
    columns = model.explainer.reasons(rows)
    for label in model.labels[1:]:
        columns |= {f"{name}_{label}": cells for name, cells in model.by_label[label].explainer.reasons(rows).items()}
    return columns


@dataclass
class _Account:
    """What reading some files has found, which is told once all are read."""

    count: int = 0
    matched: Counter[int] = field(default_factory=Counter)  # by the side table's place
    empty_rows: int = 0
    unseen: str | None = None  # the columns with the most such values, in the first chunk
    samples: list[Rows] = field(default_factory=list)

    def add(self, later: "_Account") -> None:
        self.count += later.count
        self.matched += later.matched
        self.empty_rows += later.empty_rows
        self.unseen = later.unseen if self.unseen is None else self.unseen
        self.samples += later.samples

    def read(self, model: TrainedModel, source: Source) -> Iterator[tuple[Chunk, Rows]]:
        with progress(f"scoring {source.name}") as advance:
            for chunk in source:
                parsed = (
                    users_in(model.events, model.schema, chunk) if model.events else parse_chunk(chunk, model.schema)
                )
                rows = joined(parsed, model.sides)
                matched = Counter({place: side.matched(rows) for place, side in enumerate(model.sides)})
                unseen = _unseen(model, rows) if self.unseen is None and len(rows) else None
                self.add(_Account(len(rows), matched, 0, unseen, [spread_sample(rows)]))
                advance(len(rows))
                yield chunk, rows
        self.empty_rows += source.empty_rows_skipped

    def tell(self, model: TrainedModel, name: str, of_mismatches: bool = True) -> None:
        if self.empty_rows:
            warn(f"{name}: {self.empty_rows:,} empty rows got no score; line rows up with --keep")
        for place, side in enumerate(model.sides if self.count else ()):
            report_matches(side, self.matched[place], self.count)
        if self.unseen:
            note(f"rare or unseen values: {self.unseen}")
        if of_mismatches:
            warn_of_mismatches(model, name, self.samples)


def _for_each_chunk(model: TrainedModel, source: Source, work: Callable[[Chunk, Rows], R]) -> Iterator[R]:
    """On a cluster, each file is read and worked on by a worker, and only the results come here."""

    def results(files: Source) -> Iterable[R | _Account]:
        account = _Account()
        yield from workers.current().stream(lambda part: work(*part), account.read(model, files))
        yield account

    whole = _Account()
    for result in from_files(source, results):
        if isinstance(result, _Account):
            whole.add(result)
        else:
            yield result
    whole.tell(model, source.name)


def rows_of(model: TrainedModel, source: Source, checked: bool = True) -> Iterator[tuple[Chunk, Rows]]:
    """Unlabelled rows, parsed and joined, beside their raw cells. Then, if `checked`, a warning of any mismatch."""
    account = _Account()
    yield from account.read(model, source)
    account.tell(model, source.name, checked)


def warn_of_mismatches(model: TrainedModel, name: str, samples: list[Rows]) -> None:
    """`samples` has the `spread_sample` of each chunk."""
    if sum(map(len, samples)) < FEWEST_ROWS:
        return
    sample = samples[0] if len(samples) == 1 else Stream(lambda: iter(samples)).spool()
    if found := model.expectations.mismatches(sample):
        warn(f"{name} differs from training, so its scores may be wrong: {described(found)}")


def _unseen(model: TrainedModel, rows: Rows) -> str:
    worst = Counter(model.scorer.unseen(rows)).most_common(_COLUMNS_NOTED)
    return ", ".join(f"{name} {count / len(rows):.1%}" for name, count in worst if count)
