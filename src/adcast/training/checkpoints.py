"""Checkpoints on disk. A file is named by a digest of the rows, the settings and the fit, so no other run uses it."""

import json
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from adcast.core.arrays import Array
from adcast.core.errors import AdcastError
from adcast.core.findings import note, warn
from adcast.core.io import storage
from adcast.core.saved import flatten
from adcast.data.dataset import Dataset
from adcast.models.base import Checkpoints
from adcast.training.options.settings import Settings
from adcast.training.splitting import Holdout


@dataclass
class CheckpointFolder(Checkpoints):
    folder: Path
    name: str
    every: float
    resume: bool
    started: float = field(default_factory=time.monotonic)
    written: float = field(default_factory=time.monotonic)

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
            if final:
                self._remove_all_but(self._path(stage))
        self.written = time.monotonic()

    def _remove_all_but(self, kept: Path) -> None:
        for superseded in set(self.folder.glob(f"{self.name}-*")) - {kept}:
            superseded.unlink(missing_ok=True)

    def _path(self, stage: str) -> Path:
        return self.folder / f"{self.name}-{stage}.checkpoint"


def checkpoints_for(dataset: Dataset, holdout: Holdout, settings: Settings) -> Checkpoints:
    folder = settings.checkpoints
    if not folder:
        return Checkpoints()
    sides = [part for side in dataset.sides for part in (side.rows.keys, side.rows.numbers, side.rows.lists.values)]
    sides += [side.snapshots.times for side in dataset.sides if side.snapshots]
    outside = list(holdout.outside.fingerprints) if holdout.outside else []
    asked = settings.but(time_limit=None).lasting()
    name = _digest((list(dataset.fingerprints), outside, sides, repr(asked)))
    if settings.resume and not any(folder.glob(f"{name}-*")):
        warn(f"{folder} has no checkpoint for these rows and settings, so training starts afresh")
    return CheckpointFolder(folder, name, settings.checkpoint_every, settings.resume)


def remove_checkpoints(folder: Path) -> None:
    """Remove them, and the folder too if nothing else is in it."""
    for path in (*folder.glob("*.checkpoint"), *folder.glob(".*.checkpoint.*.partial")):
        path.unlink(missing_ok=True)
    with suppress(OSError):
        folder.rmdir()


def _digest(identity: Any) -> str:
    arrays: list[Array] = []
    return storage.checksum(json.dumps(flatten(identity, arrays)), arrays)
