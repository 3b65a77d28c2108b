"""Checkpoints on disk. A file is named by a digest of the rows, the settings and the fit, so no other run uses it."""

import json
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from adcast.core.arrays import Array
from adcast.core.errors import AdcastError, note, warn
from adcast.core.io import storage
from adcast.core.saved import flatten
from adcast.models.base import Checkpoints
from adcast.pipeline.settings import Settings


@dataclass
class CheckpointFolder(Checkpoints):
    folder: Path
    name: str
    every: float
    resume: bool
    started: float = field(default_factory=time.monotonic)
    written: float = field(default_factory=time.monotonic)

    @classmethod
    def of(cls, settings: Settings, *identity: Any) -> "CheckpointFolder":
        folder, name = settings.checkpoints, _digest(identity)
        assert folder
        if settings.resume and not any(folder.glob(f"{name}-*")):
            warn(f"{folder} has no checkpoint for these rows and settings, so training starts afresh")
        return cls(folder, name, settings.checkpoint_every, settings.resume)

    def within(self, *identity: Any) -> Checkpoints:
        return replace(self, name=f"{self.name}-{_digest(identity)}", written=time.monotonic())

    def load(self, stage: str) -> Any:
        if not (self.resume and self._path(stage).exists()):
            return None
        note(f"resuming from {self._path(stage)}")
        return storage.read(self._path(stage))[0]

    def offer(self, stage: str, state: Callable[[], Any], final: bool = False) -> None:
        if time.monotonic() - (self.started if final else self.written) < self.every:
            return
        try:
            storage.write(state(), self._path(stage))
        except AdcastError as error:
            warn(f"training goes on without a checkpoint: {error}")
        else:
            for superseded in set(self.folder.glob(f"{self.name}-*")) - {self._path(stage)} if final else ():
                superseded.unlink(missing_ok=True)
        self.written = time.monotonic()

    def _path(self, stage: str) -> Path:
        return self.folder / f"{self.name}-{stage}.checkpoint"


def remove_checkpoints(folder: Path) -> None:
    """And the folder, if nothing else is in it."""
    for path in (*folder.glob("*.checkpoint"), *folder.glob(".*.checkpoint.*.partial")):
        path.unlink(missing_ok=True)
    with suppress(OSError):
        folder.rmdir()


def _digest(identity: Any) -> str:
    arrays: list[Array] = []
    return storage.checksum(json.dumps(flatten(identity, arrays)), arrays)
