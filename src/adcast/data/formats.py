"""Which reader a file gets: by its extension, or by a named format."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import polars as pl

from adcast.core.errors import AdcastError, suggestion
from adcast.data.chunk import Origin
from adcast.data.readers import criteo, delimited, sparse_text, tencent2018, typed

Reader = Callable[[Path, Origin], Iterator[pl.DataFrame]]


@dataclass(frozen=True)
class Format:
    read: Reader
    label: str | None = None
    types: Mapping[str, str] = field(default_factory=dict)
    sparse: bool = False  # rows name only the columns that they have, and labels above zero are positive
    main_file: str | None = None  # of a folder in this format, which also holds `side_files`, by key
    side_files: Mapping[str, str] = field(default_factory=dict)
    group: str | None = None


FORMATS = {
    "criteo": Format(criteo.read_criteo, "label", criteo.TYPES),
    "libffm": Format(sparse_text.read_libffm, "label", sparse=True),
    "libsvm": Format(sparse_text.read_libsvm, "label", sparse=True),
    "tencent2018": Format(
        delimited.read_delimited,
        "label",
        tencent2018.TYPES,
        main_file="train.csv",
        side_files={"uid": "userFeature.data", "aid": "adFeature.csv"},
        group="aid",
    ),
}
_TYPED_READERS = {
    ".parquet": typed.read_parquet,
    ".pq": typed.read_parquet,
    ".jsonl": typed.read_json_lines,
    ".ndjson": typed.read_json_lines,
    ".json": typed.read_json_lines,
}
TABLE_EXTENSIONS = {".csv", ".tsv", ".tab", ".txt", *_TYPED_READERS}


def format_named(name: str | None) -> Format:
    if name is None:
        return Format(delimited.read_delimited)
    if name not in FORMATS:
        raise AdcastError(f"there is no format {name!r}; {suggestion(name, FORMATS)}")
    return FORMATS[name]


def extension(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def reader_for(path: Path, format_name: str | None) -> Reader:
    if extension(path) in (".xlsx", ".xls", ".ods", ".zip"):
        raise AdcastError(f"cannot read {path}: save the table as CSV or Parquet")
    if path.name.lower().startswith("userfeature.data"):
        return tencent2018.read_users
    return _TYPED_READERS.get(extension(path), format_named(format_name).read)
