"""Atomic writes."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from adcast.core.errors import AdcastError


def check_writable(target: Path) -> None:
    """Fail before long work, rather than after it."""
    if target.is_dir():
        raise AdcastError(f"cannot write {target}: it is a folder")
    folder = next(parent for parent in target.absolute().parents if parent.exists())
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        raise AdcastError(f"cannot write {target}: {folder} is not a writable folder")


@contextmanager
def replacing(target: Path) -> Iterator[Path]:
    """Yield a path to write. It becomes `target` once it is whole and on disk, or else is removed."""
    check_writable(target)
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".{target.name}.{secrets.token_hex(4)}.partial")
    try:
        yield draft
        with draft.open("rb+") as file:
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        raise AdcastError(f"cannot write {target}: {error.strerror or error}") from error
    finally:
        draft.unlink(missing_ok=True)
