"""A source is a file, a folder, a glob, a frame or a list of these. It is read in chunks of raw cells."""

import csv
import glob
import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa

from adcast.core.errors import AdcastError
from adcast.core.io.locations import failing_to, is_remote, located
from adcast.core.rows import CHUNK_ROWS
from adcast.data.chunk import Chunk, Origin
from adcast.data.formats import TABLE_EXTENSIONS, Reader, extension, format_named, reader_for
from adcast.data.frames import frame_of
from adcast.data.labels.period import Period
from adcast.data.readers.delimited import read_rows

Data = Any  # a path, a glob, a Polars or pandas frame, or a list of paths or of dicts

MAX_COLUMNS = 10_000
_READ_ERRORS = (OSError, csv.Error, pa.ArrowException, pl.exceptions.PolarsError)


@dataclass
class Source:
    name: str
    parts: list[Path] | list[pl.DataFrame]
    format: str | None = None
    empty_rows_skipped: int = 0  # in the last pass, between rows that have values
    folder: Path | None = None  # when the format names the files in it
    reader: Reader | None = None

    @classmethod
    def of(cls, data: Data, format: str | None = None) -> "Source":
        data = (
            data[0]
            if isinstance(data, list | tuple) and len(data) == 1 and isinstance(data[0], str | os.PathLike)
            else data
        )
        if isinstance(data, str | os.PathLike) and (main := format_named(format).main_file) and Path(data).is_dir():
            return replace(cls.of(Path(data, main), format), folder=Path(data))
        if isinstance(data, str | os.PathLike):
            return cls(os.fspath(data), _files(os.fspath(data)), format)
        if isinstance(data, list | tuple) and data and isinstance(data[0], str | os.PathLike):
            files = [file for path in data for file in _files(os.fspath(path))]
            return cls(", ".join(map(os.fspath, data)), files, format)
        return cls("the data", [frame_of(data)], format)

    @classmethod
    def headerless(cls, paths: list[Path], names: list[str]) -> "Source":
        """Tab-separated files with these columns."""
        return cls(", ".join(map(str, paths)), paths, reader=lambda path, _: read_rows(path, "\t", names, skipped=0))

    def within(self, period: Period, zone: str) -> "Source":
        """Without the files in date-partitioned folders that are out of range."""
        files = [Path(str(part)).absolute() for part in self.parts if not isinstance(part, pl.DataFrame)]
        if not period or len(files) < 2:
            return self
        # A folder that all files share says when they were exported, unless it is part of a partition's name.
        root = Path(os.path.commonpath(files))
        while (root.name.isdecimal() and len(root.name) <= 4) or root.name.startswith(("year=", "month=")):
            root = root.parent
        kept = [part for part, file in zip(self.parts, files, strict=True) if period.may_reach(file, root, zone)]
        if not kept:
            raise AdcastError(f"every folder of {self.name} is for a day outside since and until")
        return replace(self, parts=kept)  # type: ignore[arg-type]

    def __iter__(self) -> Iterator[Chunk]:
        """At least one chunk for each part, though it may have no rows."""
        self.empty_rows_skipped = 0
        for part in self.parts:
            yield from self._chunks(part)

    def sample(self, rows: int = CHUNK_ROWS) -> list[Chunk]:
        """The first rows of a few files spread over the source, or rows spread over a frame."""
        chosen = self.parts[:: -(-len(self.parts) // 8)]
        share, chunks = rows // len(chosen), []
        for part in chosen:
            if isinstance(part, pl.DataFrame):
                places = np.linspace(0, len(part), min(share, len(part)), endpoint=False).astype(np.int64)
                return [Chunk(part[places], Origin(self.name), places + 1)]
            first = next(self._chunks(part))
            chunks.append(Chunk(first.frame.head(share), first.origin, first.row_numbers[:share]))
        return chunks

    def _chunks(self, part: Path | pl.DataFrame) -> Iterator[Chunk]:
        origin = Origin(self.name if isinstance(part, pl.DataFrame) else str(part))
        start, last_kept, skipped = 1, 0, 0
        for frame in _even_frames(iter([part]) if isinstance(part, pl.DataFrame) else self._read(part, origin)):
            if frame.width > MAX_COLUMNS:
                raise AdcastError(f"{origin.name} has {frame.width:,} columns, and the limit is {MAX_COLUMNS:,}")
            numbers = np.arange(start, start + len(frame))
            start += len(frame)
            if origin.separator and frame.width > 1:
                filled = frame.select(pl.any_horizontal(pl.all().is_not_null())).to_series()
                frame, numbers = frame.filter(filled), numbers[filled.to_numpy()]
            if len(numbers):
                skipped, last_kept = skipped + numbers[-1] - last_kept - len(numbers), numbers[-1]
            if not isinstance(part, pl.DataFrame):
                frame = frame.with_columns(**_partition_columns(part, frame.columns))
            yield Chunk(frame, origin, numbers)
        self.empty_rows_skipped += int(skipped)

    def _read(self, path: Path, origin: Origin) -> Iterator[pl.DataFrame]:
        try:
            with failing_to(f"read {path}"):
                yield from (self.reader or reader_for(path, self.format))(path, origin)
        except UnicodeDecodeError:
            raise AdcastError(f"{path} is not UTF-8 text; save it as UTF-8") from None
        except _READ_ERRORS as error:
            raise AdcastError(f"cannot read {path}: {str(error).strip().splitlines()[0]}") from error


def _even_frames(frames: Iterator[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """Frames of CHUNK_ROWS rows, whatever sizes a reader delivers."""
    pending, started = pl.DataFrame(), False
    for frame in frames:
        pending = pl.concat([pending, frame], how="diagonal", rechunk=False) if pending.width else frame
        while len(pending) >= CHUNK_ROWS:
            yield pending.head(CHUNK_ROWS)
            pending, started = pending.slice(CHUNK_ROWS), True
    if len(pending) or not started:
        yield pending


def _partition_columns(path: Path, present: list[str]) -> dict[str, pl.Expr]:
    """A folder named `day=2026-01-31` gives its files that column."""
    pairs = (folder.partition("=") for folder in path.parts[:-1])
    return {name: pl.lit(value) for name, mark, value in pairs if mark and name and name not in present}


def _files(pattern: str) -> list[Path]:
    with failing_to(f"read {pattern}"):
        found = _found_at(located(os.path.expanduser(pattern)))  # noqa: PTH111
    if not found:
        raise AdcastError(f"no file found at {pattern}")
    return list(dict.fromkeys(found))


def _found_at(path: Any) -> list[Path]:
    if path.is_file():
        return [path]
    if path.is_dir():
        inside = [Path(*file.parts[len(path.parts) :]) for file in path.rglob("*") if file.is_file()]
        files = sorted(path / file for file in inside if not any(part[0] in "._" for part in file.parts))
        tables = [file for file in files if extension(file) in TABLE_EXTENSIONS - {".txt"}]
        return tables or files
    if is_remote(path):
        matches = [located(f"s3://{match}") for match in path.fs.glob(path.path)]
    else:
        matches = list(map(Path, glob.glob(str(path), recursive=True)))  # noqa: PTH207
    return [file for match in sorted(matches, key=str) if match != path for file in _found_at(match)]
