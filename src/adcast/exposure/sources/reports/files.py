"""The files of one fit, each as one flat table."""

from dataclasses import replace
from itertools import groupby
from pathlib import PurePath

import numpy as np
import polars as pl

from adcast.core.errors import AdcastError, listing, quoted, suggestion
from adcast.core.findings import note
from adcast.core.schema import find_name
from adcast.data.chunk import Chunk
from adcast.data.frames import is_frame
from adcast.data.source import Data, Source
from adcast.exposure.options import ExposureOptions
from adcast.exposure.platforms import PLATFORMS, letters
from adcast.exposure.sources.names import is_loaders

_ACTION_LISTS = {"actions": "conversions", "actionvalues": "conversion value"}  # and the header that each stands for
_ACTIONS = pl.List(pl.Struct({"action_type": pl.String, "value": pl.String}))
_RECORDS_AS_TEXT = ("metrics", "dimensions", "localspend")  # connectors write these as JSON, even in a CSV file
_PAGES = ("results", "data")
_ABOUT_A_PAGE = ("fieldMask", "requestId", "queryResourceConsumption", "nextPageToken", "summaryRow", "paging")


def read_files(data: Data, options: ExposureOptions) -> list[Chunk]:
    """A chunk for each file or frame, without the columns that the user ignores."""
    files = [_flat(_whole(list(chunks))) for source in _sources(data, options) for chunks in _by_file(source)]
    headers = list(dict.fromkeys(name for file in files for name in file.frame.columns))
    for name in (*options.ignore, *(name for names in options.columns.values() for name in names)):
        if not any(find_name(name, file.frame.columns) for file in files):
            raise AdcastError(f"{title(files)} has no column {quoted(name)}; {suggestion(name, headers)}")
    files = [_without(file, options.ignore) for file in files]
    return _with_actions([file for file in files if len(file)] or files[:1])


def title(files: list[Chunk]) -> str:
    """What findings call these files. It has no folders, since a model keeps it."""
    first = PurePath(files[0].origin.name).name
    return f"{first} and {len(files) - 1:,} more" if len(files) > 1 else first


def _sources(data: Data, options: ExposureOptions) -> list[Source]:
    if not (isinstance(data, list | tuple) and any(map(is_frame, data))):
        return [Source.of(data, encoding=options.encoding)]
    sources = [Source.of(part, encoding=options.encoding) for part in data]
    return [
        replace(source, name=f"table {number}") if is_frame(part) else source
        for number, (source, part) in enumerate(zip(sources, data, strict=True), 1)
    ]


def _by_file(source: Source) -> list[list[Chunk]]:
    return [list(chunks) for _, chunks in groupby(source, lambda chunk: chunk.origin.name)]


def _whole(chunks: list[Chunk]) -> Chunk:
    if len(chunks) == 1:
        return chunks[0]
    frame = pl.concat([chunk.frame for chunk in chunks], how="diagonal_relaxed", rechunk=False)
    return Chunk(frame, chunks[0].origin, np.concatenate([chunk.row_numbers for chunk in chunks]))


def _without(file: Chunk, ignored: tuple[str, ...]) -> Chunk:
    names = [find_name(name, file.frame.columns) for name in ignored]
    return replace(file, frame=file.frame.drop(filter(None, names))) if names else file


def _flat(file: Chunk) -> Chunk:
    """A record's fields become columns such as `metrics.clicks`, as connectors name them."""
    file = _out_of_pages(file)
    frame = file.frame
    for cells in frame:
        if letters(cells.name) in _RECORDS_AS_TEXT and _holds_json(cells, "{"):
            with file.reading(cells.name):
                frame = frame.with_columns(cells.str.json_decode(infer_schema_length=None))
    while records := [name for name, kind in frame.schema.items() if kind == pl.Struct and not is_loaders(name)]:
        with file.reading(records[0]):
            frame = frame.unnest(records, separator=".")
    return file if frame is file.frame else replace(file, frame=frame)


def _out_of_pages(file: Chunk) -> Chunk:
    """An interface answers in pages, each with a list of rows, as Google's `searchStream` and Meta's paging do."""
    lists = [name for name, kind in file.frame.schema.items() if name in _PAGES and kind == pl.List(pl.Struct)]
    if len(lists) != 1 or not {*file.frame.columns} <= {*lists, *_ABOUT_A_PAGE}:
        return file
    rows = file.frame[lists[0]].explode().drop_nulls().struct.unnest()
    return Chunk(rows, file.origin, np.arange(1, len(rows) + 1))


def _holds_json(cells: pl.Series, opening: str) -> bool:
    return cells.dtype == pl.String and cells.count() > 0 and cells.drop_nulls().str.starts_with(opening).all()


def _with_actions(files: list[Chunk]) -> list[Chunk]:
    """Meta's lists of actions become a column of conversions and one of their value, both of one kind of action."""
    lists = [{name: _actions(file, name) for name in _action_lists(file)} for file in files]
    kinds = {kind for own in lists for actions in own.values() for kind in actions["action_type"].drop_nulls().unique()}
    counted = next((kind for kind in PLATFORMS["meta"].actions if kind in kinds), None)
    if counted is None:
        if kinds:
            note(f"no action is a purchase, a lead, a sign-up or an install, so none counts: {listing(sorted(kinds))}")
        return files
    note(f"conversions are the actions of type {quoted(counted)}")
    flat = []
    for file, own in zip(files, lists, strict=True):
        frame = file.frame.drop(list(own))
        for name, actions in own.items():
            chosen = actions.filter(action_type=counted)
            values = pl.repeat("0", len(frame), eager=True).scatter(chosen["row"], chosen["value"].fill_null("0"))
            frame = frame.with_columns(values.alias(f"{_ACTION_LISTS[letters(name)]} ({name})"))
        flat.append(replace(file, frame=frame))
    return flat


def _action_lists(file: Chunk) -> list[str]:
    named = [cells for cells in file.frame if letters(cells.name) in _ACTION_LISTS]
    return [
        cells.name
        for cells in named
        if _holds_json(cells, "[") or (isinstance(cells.dtype, pl.List) and cells.dtype.inner == pl.Struct)
    ]


def _actions(file: Chunk, name: str) -> pl.DataFrame:
    """A row for each action, with the `row` of the file that lists it."""
    cells = file.frame[name]
    with file.reading(name):
        if cells.dtype == pl.String:  # pandas writes single quotes
            cells = cells.str.replace_all("'", '"', literal=True).str.json_decode(_ACTIONS)
        actions = cells.to_frame("action").with_row_index("row").explode("action")
        return actions.select("row", pl.col("action").struct.field("action_type", "value").cast(pl.String))
