"""The bytes inside a file that may be compressed."""

import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePath, PurePosixPath
from typing import IO

import pyarrow as pa

from adcast.core.errors import AdcastError, listing
from adcast.core.io.locations import opened

CODECS = {".gz": "gzip", ".zst": "zstd", ".bz2": "bz2"}
_DOCUMENTS = ("readme", "license", "licence")


def is_packed(path: Path) -> bool:
    return path.suffix.lower() in (*CODECS, ".zip")


def unpacked_name(path: Path) -> str:
    return path.stem if is_packed(path) else path.name


def content_name(path: Path) -> str:
    """The name of the table that a file holds. A zip archive has its own record of that."""
    if path.suffix.lower() != ".zip":
        return unpacked_name(path)
    with _zip_member(path) as (_, member):
        return PurePosixPath(member).name


@contextmanager
def unpacked(path: Path) -> Iterator[IO[bytes]]:
    """A stream of a file's content. An archive that is cut off or damaged raises OSError."""
    suffix = path.suffix.lower()
    if suffix == ".zip":
        with _zip_member(path) as (archive, member), archive.open(member) as stream:
            yield stream
        return
    with opened(path) as file:
        yield pa.CompressedInputStream(file, CODECS[suffix]) if suffix in CODECS else file


def is_tools_folder(name: str) -> bool:
    """Such as `.git`, `_temporary` or `__MACOSX`, but not the partition `_day=1`."""
    return name.startswith(".") or (name.startswith("_") and "=" not in name)


def is_bookkeeping(file: PurePath) -> bool:
    """Whether a file within a folder or an archive is one that tools and people keep beside their data."""
    is_document = file.stem.lower() in _DOCUMENTS and file.suffix.lower() in ("", ".md", ".txt")
    return is_document or file.name.startswith((".", "_", "~$")) or any(map(is_tools_folder, file.parts[:-1]))


@contextmanager
def _zip_member(path: Path) -> Iterator[tuple[zipfile.ZipFile, str]]:
    try:
        with opened(path) as file, zipfile.ZipFile(file) as archive:
            files = [member for member in archive.infolist() if not member.is_dir()]
            tables = [member for member in files if not is_bookkeeping(PurePosixPath(member.filename))] or files
            if not tables:
                raise AdcastError(f"{path} is empty")
            if len(tables) > 1:
                names = listing(member.filename for member in tables)
                raise AdcastError(f"{path} holds {names}; unpack it, and name one of them or their folder")
            if tables[0].flag_bits & 1:
                raise AdcastError(f"{path} has a password; unpack it first")
            yield archive, tables[0].filename
    except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError) as error:
        raise OSError(f"the archive is cut off, damaged or of an unknown kind ({error})") from error
