"""Filling the cache of kernels. A kernel is compiled for the types that it is called with, so real work is run."""

import logging
import os
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from adcast.core.compute import kernel
from adcast.core.errors import AdcastError, AdcastWarning, can_train
from adcast.core.io import storage
from adcast.core.io.scratch import temporary_folder
from adcast.deploy.rehearsal import rehearse


@dataclass(frozen=True)
class Compiled:
    new: int  # versions of kernels, one for each set of argument types
    cached: int
    folder: Path


def compile_kernels(paths: Sequence[Path]) -> Compiled:
    """Compile what these saved models score with. With none, compile for training, and for every kind of model."""
    if not paths and not can_train():
        raise AdcastError("the slim install compiles for the models that it is given; run: adcast compile MODEL...")
    _cache_folder()  # refused before the work, as well as after it
    models = [storage.read(path)[0] for path in paths]
    with temporary_folder("compile") as scratch, _quietly():
        if not models:
            from adcast.deploy.stand_ins import trained_stand_ins

            models = [storage.read(path)[0] for path in trained_stand_ins(scratch)]
        for model in models:
            rehearse(model)
    return Compiled(*kernel.kernels_in_use(), _cache_folder())


def _cache_folder() -> Path:
    """The folder under which kernels are saved."""
    folders = kernel.cache_folders()
    if None in folders:
        raise AdcastError("no folder for compiled kernels is writable; set NUMBA_CACHE_DIR to one that is")
    return Path(os.path.commonpath([folder.absolute() for folder in folders if folder]))


@contextmanager
def _quietly() -> Iterator[None]:
    """Notes and warnings about made-up rows would mean nothing to the user."""
    notes = logging.getLogger("adcast")
    level = notes.level
    notes.setLevel(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore", category=AdcastWarning):
            yield
    finally:
        notes.setLevel(level)
