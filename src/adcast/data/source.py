"""A source is a file, a folder, a glob, a frame or a list of these. It is read in chunks of raw cells."""

import csv
import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa

from adcast.core.compute import forks
from adcast.core.errors import AdcastError, quoted
from adcast.core.findings import collected
from adcast.core.io.locations import failing_to, is_remote
from adcast.core.rows import CHUNK_ROWS
from adcast.core.schema import plain_name
from adcast.data.cells.sizes import check_width
from adcast.data.chunk import Chunk, Origin
from adcast.data.folders import files_at, partition_columns
from adcast.data.formats import Reader, format_named, reader_for
from adcast.data.frames import frame_of
from adcast.data.period import Period
from adcast.data.readers.delimited_rows import read_rows
from adcast.data.readers.margins import without_total, without_units
from adcast.data.readers.text import NotText, check_encoding

Data = Any  # a path, a glob, a table in memory, or a list of paths or of dicts

_READ_ERRORS = (UnicodeError, csv.Error, pa.ArrowException, pl.exceptions.PolarsError)


@dataclass
class Source:
    name: str
    parts: list[Path] | list[pl.DataFrame]
    format: str | None = None
    empty_rows_skipped: int = 0  # in the last pass, between rows that have values
    folder: Path | None = None  # when the format names the files in it
    reader: Reader | None = None
    encoding: str | None = None

    @classmethod
    def of(cls, data: Data, format: str | None = None, encoding: str | None = None) -> "Source":
        """`encoding` is that of the text files. Without it, each file's is found."""
        forks.check_polars()
        check_encoding(encoding)
        paths = [data] if isinstance(data, str | os.PathLike) else data
        if not (isinstance(paths, list | tuple) and paths and isinstance(paths[0], str | os.PathLike)):
            return cls("the data", [frame_of(data)], format)
        if strays := [path for path in paths if not isinstance(path, str | os.PathLike)]:
            raise AdcastError(f"a list of paths cannot also hold {quoted(strays[0])}")
        if len(paths) == 1 and (main := format_named(format).main_file) and Path(paths[0]).is_dir():
            return replace(cls.of(Path(paths[0], main), format, encoding), folder=Path(paths[0]))
        patterns = [str(path) if is_remote(path) else os.fspath(path) for path in paths]

        def columns_of(file: Path) -> set[str]:
            """Empty for a file that is no table, or that the user has named too."""
            if str(file) not in patterns:
                with suppress(AdcastError), collected(silently=True):
                    frame = next(cls(str(file), [file], format, encoding=encoding)._read(file, Origin(str(file))))
                    return set(map(plain_name, frame.columns))
            return set()

        files = [file for pattern in patterns for file in files_at(pattern, columns_of)]
        return cls(", ".join(patterns), files, format, encoding=encoding)

    @classmethod
    def headerless(cls, paths: list[Path], names: list[str], encoding: str | None = None) -> "Source":
        """Tab-separated files with these columns."""
        check_encoding(encoding)
        name = ", ".join(map(str, paths))
        return cls(name, paths, reader=lambda path, _, named: read_rows(path, "\t", names, named), encoding=encoding)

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
        forks.check_polars()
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
            check_width(origin.name, frame.width)
            numbers = np.arange(start, start + len(frame))
            is_first = start == 1
            is_last = len(frame) < CHUNK_ROWS
            start += len(frame)
            if origin.separator and frame.width > 1 and all(cells.has_nulls() for cells in frame):
                filled = frame.select(pl.any_horizontal(pl.all().is_not_null())).to_series()
                frame, numbers = frame.filter(filled), numbers[filled.to_numpy()]
            if len(numbers):
                skipped, last_kept = skipped + numbers[-1] - last_kept - len(numbers), numbers[-1]
            chunk = Chunk(frame, origin, numbers)
            if origin.separator and is_first:
                chunk = without_units(chunk)
            if origin.separator and is_last:
                chunk = without_total(chunk, is_whole=is_first)
            if not isinstance(part, pl.DataFrame):
                chunk = replace(chunk, frame=chunk.frame.hstack(partition_columns(part, chunk.frame)))
            chunk.check_row_sizes()
            yield chunk
        self.empty_rows_skipped += int(skipped)

    def _read(self, path: Path, origin: Origin) -> Iterator[pl.DataFrame]:
        try:
            with failing_to(f"read {path}"):
                yield from (self.reader or reader_for(path, self.format))(path, origin, self.encoding)
        except NotText as error:
            raise AdcastError(f"{path} {error.reason}") from None
        except RecursionError:
            raise AdcastError(f"{path} is nested too deeply; a cell is a value or a flat list") from None
        except _READ_ERRORS as error:
            raise AdcastError(f"cannot read {path}: {str(error).strip().splitlines()[0]}") from error


def _even_frames(frames: Iterator[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """Frames of CHUNK_ROWS rows, whatever sizes a reader delivers."""
    pending, started = pl.DataFrame(), False
    for frame in frames:
        pending = pl.concat([pending, frame], how="diagonal", rechunk=False) if len(pending) else frame
        while len(pending) >= CHUNK_ROWS:
            yield pending.head(CHUNK_ROWS)
            pending, started = pending.slice(CHUNK_ROWS), True
    if len(pending) or not started:
        yield pending
