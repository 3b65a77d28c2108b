"""Atomic writes."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from adcast.core.errors import AdcastError
from adcast.core.io.locations import failing_to, is_remote
from adcast.core.io.scratch import lock, scratch_folder, temporary_folder

_locked: ContextVar[frozenset[Path]] = ContextVar("locked", default=frozenset())


def check_writable(target: Path) -> None:
    """Fail before long work, rather than after it."""
    with failing_to(f"write {target}"):
        if is_remote(target):
            with suppress(PermissionError):  # credentials that are limited to a prefix may not ask, and may still write
                _check_bucket(target)
                _refuse_a_folder(target)
            return
        _refuse_a_folder(target)
        if target.parts[0] == "s3:":
            raise AdcastError(f"cannot write {target}: this output has to be a local file")
        folder = next(parent for parent in target.absolute().parents if parent.exists())
        if not folder.is_dir() or not os.access(folder, os.W_OK):
            raise AdcastError(f"cannot write {target}: {folder} is not a writable folder")


def _check_bucket(target: Any) -> None:
    try:
        target.fs.call_s3("head_bucket", Bucket=target.fs.split_path(target.path)[0])
    except FileNotFoundError:
        raise AdcastError(f"cannot write {target}: there is no such bucket") from None


def _refuse_a_folder(target: Path) -> None:
    if target.is_dir():
        raise AdcastError(f"cannot write {target}: it is a folder")


@contextmanager
def replacing(target: Path, check: Callable[[], None] | None = None) -> Iterator[Path]:
    """Yield a local path to write. It becomes `target` once it is whole and stored, or else is removed.

    `check` may look at the present target and refuse. No other such writer gets in between it and the replacement.
    """
    check_writable(target)
    with failing_to(f"write {target}"), (_uploaded if is_remote(target) else _renamed)(target, check) as draft:
        yield draft


@contextmanager
def exclusive(target: Path) -> Iterator[None]:
    """Wait for other processes that are changing this local file. The lock dies with its holder, and may nest."""
    while _can_lock(target) and (name := target.resolve()) not in _locked.get():
        with target.open("rb") as file:
            lock(file, wait=True)
            if os.path.samestat(os.fstat(file.fileno()), target.stat()):  # else it was replaced meanwhile
                outer = _locked.set(_locked.get() | {name})
                try:
                    yield
                finally:
                    _locked.reset(outer)
                return
    yield


def _can_lock(target: Path) -> bool:
    return sys.platform != "win32" and not is_remote(target) and os.access(target, os.R_OK) and target.is_file()


@contextmanager
def _renamed(target: Path, check: Callable[[], None] | None) -> Iterator[Path]:
    target.parent.mkdir(parents=True, exist_ok=True)
    # A folder, so that what a library writes beside the draft goes with it.
    with scratch_folder(target.parent, target.name) as folder:
        draft = folder / "draft"
        yield draft
        with draft.open("rb+") as file:
            os.fsync(file.fileno())
        with exclusive(target) if check else nullcontext():
            if check:
                check()
            draft.replace(target)


@contextmanager
def _uploaded(target: Any, check: Callable[[], None] | None) -> Iterator[Path]:
    """A store shows an object only once all of it has arrived. It has no locks, but takes a write on a condition."""
    with temporary_folder("upload") as folder:
        draft = folder / "draft"
        yield draft
        if check is None or not target.exists():
            target.fs.put_file(str(draft), target.path)
            return
        checked = target.fs.info(target.path)["ETag"]
        check()
        bucket, key, _ = target.fs.split_path(target.path)
        try:
            target.fs.call_s3("put_object", Bucket=bucket, Key=key, Body=draft.read_bytes(), IfMatch=checked)
        except OSError:
            check()  # which names the cause, if another writer came first
            raise
