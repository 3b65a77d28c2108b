"""Which reader a file gets: by its extension, or by a named format."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import polars as pl

from adcast.core.errors import AdcastError, suggestion
from adcast.data.chunk import Origin
from adcast.data.readers import criteo, delimited, sparse_text, tencent2018, typed, workbook
from adcast.data.readers.archives import content_name, unpacked_name

Reader = Callable[[Path, Origin, str | None], Iterator[pl.DataFrame]]  # the last argument overrides the encoding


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
WORKBOOK_EXTENSIONS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_TEXT_EXTENSIONS = (".csv", ".tsv", ".tab")
_TYPED_READERS: dict[str, Reader] = {
    ".parquet": typed.read_parquet,
    ".pq": typed.read_parquet,
    ".jsonl": typed.read_json,
    ".ndjson": typed.read_json,
    ".json": typed.read_json,
    **dict.fromkeys(WORKBOOK_EXTENSIONS, workbook.read_workbook),
}
TABLE_EXTENSIONS = {*_TEXT_EXTENSIONS, *_TYPED_READERS}


def format_named(name: str | None) -> Format:
    if name is None:
        return Format(delimited.read_delimited)
    if name not in FORMATS:
        raise AdcastError(f"there is no format {name!r}; {suggestion(name, FORMATS)}")
    return FORMATS[name]


def extension(path: Path) -> str:
    """The extension that tells a table's type, which for `log.csv.gz` is `.csv`."""
    return Path(unpacked_name(path).lower()).suffix


def reader_for(path: Path, format_name: str | None) -> Reader:
    name = content_name(path).lower()
    suffix = Path(name).suffix
    if name.startswith("userfeature.data"):
        return tencent2018.read_users
    if suffix in _TYPED_READERS:
        return _TYPED_READERS[suffix]
    if suffix not in _TEXT_EXTENSIONS and typed.is_parquet(path):
        return typed.read_parquet
    return format_named(format_name).read
