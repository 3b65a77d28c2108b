"""Where files are: on this machine, or in an S3-compatible store, which s3fs reaches with the usual AWS settings."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, cast

from adcast.core.errors import AdcastError, import_extra
from adcast.core.io.scratch import temporary_folder

Location = str | os.PathLike[str]

_NETWORK_LIBRARIES = ("botocore", "aiobotocore", "aiohttp")


def located(location: Location) -> Path:
    """A path, or for an s3:// address, an object that acts as one."""
    if "://" not in str(location):
        return Path(location)
    if not str(location).startswith("s3://"):
        raise AdcastError(f"cannot reach {location}: only local files and s3:// addresses work")
    import_extra("s3fs", "s3")
    return import_extra("upath", "s3").UPath(str(location), use_listings_cache=False)


def full_name(path: Path) -> str:
    """The same for every way of writing the path."""
    return str(path if is_remote(path) else path.resolve())


def is_remote(location: Location) -> bool:
    return str(location).startswith("s3://")


@contextmanager
def failing_to(action: str) -> Iterator[None]:
    """Turn a failure of the disk or of the store into an error that says what could not be done."""
    try:
        yield
    except Exception as error:
        if not isinstance(error, OSError) and not type(error).__module__.startswith(_NETWORK_LIBRARIES):
            raise
        reason = "it does not exist" if isinstance(error, FileNotFoundError) else getattr(error, "strerror", None)
        raise AdcastError(f"cannot {action}: {reason or error}") from error


@contextmanager
def opened(path: Path) -> Iterator[IO[bytes]]:
    """A file's bytes. A download that stops short is an error, not the end of the file."""
    with path.open("rb") as file:
        yield cast(IO[bytes], _Download(file)) if is_remote(path) else file


@contextmanager
def local_copy(path: Path) -> Iterator[Path]:
    """For readers that map a file into memory, or read it twice."""
    if not is_remote(path):
        yield path
        return
    with opened(path) as remote, copied(remote) as copy:
        yield copy


@contextmanager
def copied(stream: IO[bytes]) -> Iterator[Path]:
    """The rest of a stream, as a temporary file."""
    with temporary_folder("copy") as folder:
        with (folder / "copy").open("wb") as file:
            shutil.copyfileobj(stream, file)
        yield folder / "copy"


class _Download:
    """A remote file that checks each read against the size that the store gave."""

    def __init__(self, file: Any) -> None:
        self._file = file

    def __getattr__(self, name: str) -> Any:
        return getattr(self._file, name)

    def read(self, count: int = -1) -> bytes:
        left = max(self._file.size - self._file.tell(), 0)
        data = self._file.read(count)
        if len(data) < (left if count < 0 else min(count, left)):
            raise OSError(f"the download stopped after {self._file.tell():,} of {self._file.size:,} bytes")
        return data
