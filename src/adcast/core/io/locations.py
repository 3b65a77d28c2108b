"""Where files are: on this machine, or in an S3-compatible store, which s3fs reaches with the usual AWS settings."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from adcast.core.errors import AdcastError, import_extra

Location = str | os.PathLike[str]


def located(location: Location) -> Path:
    """A path, or for an s3:// address, an object that acts as one."""
    if "://" not in str(location):
        return Path(location)
    if not str(location).startswith("s3://"):
        raise AdcastError(f"cannot reach {location}: only local files and s3:// addresses work")
    import_extra("s3fs", "s3")
    return import_extra("upath", "s3").UPath(str(location), use_listings_cache=False)


def is_remote(location: Location) -> bool:
    return str(location).startswith("s3://")


@contextmanager
def failing_to(action: str) -> Iterator[None]:
    """Turn a failure of the disk or of the store into an error that says what could not be done."""
    try:
        yield
    except Exception as error:
        if not isinstance(error, OSError) and "botocore" not in type(error).__module__:
            raise
        reason = "it does not exist" if isinstance(error, FileNotFoundError) else getattr(error, "strerror", None)
        raise AdcastError(f"cannot {action}: {reason or error}") from error


@contextmanager
def local_copy(path: Path) -> Iterator[Path]:
    """For readers that map a file into memory."""
    if not is_remote(path):
        yield path
        return
    with path.open("rb") as remote, tempfile.NamedTemporaryFile() as copy:
        shutil.copyfileobj(remote, copy)
        copy.flush()
        yield Path(copy.name)
