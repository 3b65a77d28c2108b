"""Folders for unfinished files. One that a killed process leaves is cleared by the next that needs its like."""

import errno
import functools
import glob
import os
import secrets
import shutil
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from adcast.core.errors import AdcastError

NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_LONGEST_NAME = 50  # characters of up to four bytes, in a file name of at most 255
_TOKEN_BYTES = 4
_RETRY_SECONDS = 0.02
_IN_MEMORY = ("tmpfs", "ramfs")
_CHOOSING_VARIABLES = ("TMPDIR", "TEMP", "TMP")  # as `tempfile` reads them
_FOR_LARGE_FILES = "/var/tmp"  # by the convention of systems that keep /tmp in memory


@contextmanager
def scratch_folder(parent: Path, name: str) -> Iterator[Path]:
    """Yield a private, hidden folder in `parent`. A locked file beside it shows that its owner is alive."""
    prefix = f".{name[:_LONGEST_NAME]}."
    for claim in parent.glob(glob.escape(prefix) + "[0-9a-f]" * 2 * _TOKEN_BYTES + ".partial"):
        with suppress(OSError), claim.open("rb+") as file:
            if lock(file, wait=False):
                _remove(claim)
    with _claimed(parent, prefix) as claim:
        _folder_of(claim).mkdir(mode=0o700)
        yield _folder_of(claim)


@contextmanager
def temporary_folder(purpose: str) -> Iterator[Path]:
    """A scratch folder on the temporary disk, which is named if it fills."""
    try:
        with scratch_folder(Path(temporary_disk()), f"adcast-{purpose}") as folder:
            yield folder
    except OSError as error:
        # Libraries in other languages pass on the system's words, but not its number.
        if not any(os.strerror(number) in str(error) for number in NO_ROOM):
            raise
        raise temporary_disk_error("keep a temporary file", error) from error


def temporary_disk() -> str:
    """The folder for large temporary files: the system's, unless that is in memory and the user did not choose it."""
    usual = tempfile.gettempdir()
    if not is_in_memory(usual) or any(os.environ.get(name) for name in _CHOOSING_VARIABLES):
        return usual
    return _FOR_LARGE_FILES if os.access(_FOR_LARGE_FILES, os.W_OK) and not is_in_memory(_FOR_LARGE_FILES) else usual


@functools.cache
def is_in_memory(folder: str) -> bool:
    """Whether its files take memory, as they do in /tmp on many Linux systems."""
    import psutil  # slow to import

    path = Path(folder).resolve()
    above = [mount for mount in psutil.disk_partitions(all=True) if path.is_relative_to(mount.mountpoint)]
    # Of several at one place, the last hides the others.
    return bool(above) and max(reversed(above), key=lambda mount: len(mount.mountpoint)).fstype in _IN_MEMORY


def temporary_disk_error(action: str, error: OSError) -> AdcastError:
    try:
        folder = temporary_disk()
    except OSError:  # no folder can be written at all
        folder = "the temporary folder"
    return AdcastError(f"cannot {action} in {folder}: {error.strerror or error}; point TMPDIR at a larger disk")


def lock(file: IO[bytes], wait: bool) -> bool:
    """Lock a file until it is closed or its holder dies. False if it is taken, or if the file system has no locks."""
    if sys.platform == "win32":
        return False
    import fcntl

    while True:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            if not wait:
                return False
            time.sleep(_RETRY_SECONDS)  # Ctrl-C would not end a wait inside flock, once Polars has set up signals
        except OSError:
            return False
        else:
            return True


@contextmanager
def _claimed(parent: Path, prefix: str) -> Iterator[Path]:
    while True:
        claim = parent / f"{prefix}{secrets.token_hex(_TOKEN_BYTES)}.partial"
        try:
            with claim.open("xb") as file:
                lock(file, wait=True)
                if claim.exists():  # else another process cleared it before it was locked
                    yield claim
                    return
        finally:
            _remove(claim)


def _folder_of(claim: Path) -> Path:
    return claim.with_suffix(".draft")


def _remove(claim: Path) -> None:
    shutil.rmtree(_folder_of(claim), ignore_errors=True)
    claim.unlink(missing_ok=True)
