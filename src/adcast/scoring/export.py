"""A model's features, written out for other tools."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa

from adcast.core.arrays import Array
from adcast.core.errors import AdcastError
from adcast.core.io.files import replacing
from adcast.core.ragged import Ragged
from adcast.core.rows import Rows
from adcast.core.schema import Schema, Target
from adcast.data.chunk import Chunk
from adcast.data.chunk_parser import parse_chunk
from adcast.data.declarations import Reading
from adcast.data.labels.labelling import kept_column
from adcast.data.source import Source
from adcast.data.writer import write_table
from adcast.scoring.batch import rows_of
from adcast.scoring.model import TrainedModel
from adcast.scoring.out_of_fold_export import OutOfFold
from adcast.scoring.scorer import Scorer


def export_features(
    model: TrainedModel, source: Source, path: Path, keep: Sequence[str], reading: Reading | None = None
) -> None:
    """Write a table, or libffm text if the path ends in .ffm or .libffm.

    Rows that the model learned get out-of-fold features, for which `reading` finds their labels.
    """
    schema = model.schema
    scorer = replace(model.scorer, views=[view for each in model.scorers.each for view in each.views])
    as_text = path.suffix.lower() in (".ffm", ".libffm")
    if as_text and keep:
        raise AdcastError("libffm text has no place for kept columns; write Parquet")

    learned = OutOfFold.of(model, source, reading or Reading())

    def extended() -> Iterator[tuple[Chunk, Rows]]:
        start = 0
        for chunk, rows in rows_of(model, source):
            yield chunk, learned.laid_over(scorer.extended(rows), start) if learned else scorer.extended(rows)
            start += len(rows)

    def frame(chunk: Chunk, rows: Rows) -> pl.DataFrame:
        fields = _fields(scorer, rows)
        labels = {target.column: _label(chunk, target, schema) for target in schema.targets}
        if as_text:
            label = labels[schema.target.column]
            return _libffm(fields, np.zeros(len(rows)) if label is None else np.nan_to_num(label))
        columns = {f"raw({name})" if name in fields else name: kept_column(chunk, name) for name in keep}
        columns |= {name: pl.Series(label, nan_to_null=True) for name, label in labels.items() if label is not None}
        for name, (values, _) in fields.items():
            columns |= _columns(name, values)
        return pl.DataFrame(columns)

    frames = (frame(chunk, rows) for chunk, rows in extended())
    if not as_text:
        write_table(frames, path)
        return
    with replacing(path) as draft, draft.open("wb") as file:
        for lines in frames:
            lines.write_csv(file, include_header=False, quote_style="never")


def _label(chunk: Chunk, target: Target, schema: Schema) -> Array | None:
    if target.click_keys or chunk.find(target.column) is None:
        return None
    return parse_chunk(chunk, Schema((), (target,), conventions=schema.conventions), labelled=True).outcomes[:, 0]


def _fields(scorer: Scorer, rows: Rows) -> dict[str, tuple[Array | Ragged, int]]:
    """By name: ids, lists of ids, or numbers, and where their range of libffm ids starts."""
    fields: dict[str, tuple[Array | Ragged, int]] = {}
    start = 0
    if ids := next((view.ids for view in scorer.views if view.ids), None):
        (singles, bags), space = ids.encode(rows), ids.space
        binned = len(ids.vocabulary.categories)
        names = space.id_fields[:binned] + tuple(f"bin({name})" for name in space.id_fields[binned:])
        fields |= {name: (column, 0) for name, column in zip(names, singles.T, strict=True)}
        for place, name in enumerate(space.bag_fields):
            fields[name if place < space.list_count else f"bin({name})"] = bags.select(np.array([place])), 0
        start = space.size
    if dense := next((view.dense for view in scorer.views if view.dense), None):
        (values, tokens), space = dense.encode(rows), dense.space
        for place, (name, column) in enumerate(zip(space.value_names, values.T, strict=True)):
            if place >= space.category_count:
                fields[f"value({name})" if name in fields else name] = column, start
                start += 1
            elif not ids:
                fields[name] = np.nan_to_num(column + 1).astype(np.int32), start
                start += dense.options.max_categories + 2  # with the codes for missing and rare values
        if tokens.width and not ids:
            fields["tokens"] = tokens, start
    return fields


def _columns(name: str, field: Array | Ragged) -> dict[str, pl.Series]:
    if not isinstance(field, Ragged):
        return {name: pl.Series(np.ascontiguousarray(field), nan_to_null=True)}
    parts = {name: field.values, f"{name}_weights": field.weights}
    return {key: pl.Series(pa.LargeListArray.from_arrays(field.offsets, values)) for key, values in parts.items()}


def _libffm(fields: dict[str, tuple[Array | Ragged, int]], labels: Array) -> pl.DataFrame:
    cells = [_texts(labels).str.strip_suffix(".0")]
    for number, (field, start) in enumerate(fields.values()):
        if isinstance(field, Ragged):
            terms = f"{number}:" + _texts(field.values + start) + ":" + _texts(field.weights)
            lists = pl.Series(pa.LargeListArray.from_arrays(field.offsets, terms.to_arrow()))
            cells.append(lists.list.join(" ").replace("", None))
        elif field.dtype.kind == "f":
            cells.append(f"{number}:{start}:" + _texts(field))
        else:
            cells.append(f"{number}:" + _texts(field + start) + ":1")
    frame = pl.DataFrame({str(place): column for place, column in enumerate(cells)})
    return frame.select(pl.concat_str(pl.all(), separator=" ", ignore_nulls=True))


def _texts(values: Array) -> pl.Series:
    return pl.Series(np.ascontiguousarray(values), nan_to_null=True).cast(pl.String)
