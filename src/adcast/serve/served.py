"""The served models, reloaded when their files change."""

import gc
import logging
import os
import secrets
import shutil
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

from adcast.core.errors import AdcastError
from adcast.core.io import storage
from adcast.core.io.files import replacing
from adcast.scoring.model import TrainedModel
from adcast.serve import metrics


@runtime_checkable
class SelfDescribing(Protocol):
    """What the server needs of any saved model but a click model or a forecaster."""

    kind: str  # its routes are the questions of this kind

    def warm_up(self) -> None:
        """Answer made-up questions, so that no request waits for a kernel."""

    def described(self) -> dict[str, Any]:
        """What `GET /v1/models/NAME` says of it."""


@dataclass
class Served:
    name: str
    model: Any  # a TrainedModel, a Forecaster, or one that is SelfDescribing
    checksum: str
    journals: Path  # the folder of a market's bidders
    neighbours: Mapping[str, "Served"] = field(repr=False)  # all the server's models, by name
    bidders: dict[str, Any] = field(default_factory=dict)  # those that this worker has read from their journals
    seconds: float = 1.0  # a running mean of the time that a small request takes
    checked_at: float = 0.0  # when rows were last looked at for unseen values

    @cached_property
    def kind(self) -> str:
        if isinstance(self.model, SelfDescribing):
            return self.model.kind
        return "click" if isinstance(self.model, TrainedModel) else "exposure"


class ServedModels:
    def __init__(self, paths: list[Path], folder: Path, bidders: Path | None = None) -> None:
        """`folder` is for this run alone. `bidders` holds journals, which by default lie beside their market."""
        self.paths, self.folder, self.bidders = {path.stem: path for path in paths}, folder, bidders
        self.stamps = {name: _stamp(path) for name, path in self.paths.items()}
        self.models: dict[str, Served] = {}
        for name in (name for name, stamp in self.stamps.items() if stamp):  # the others once they exist
            self.models[name] = self._first(name)

    @property
    def is_behind(self) -> bool:
        """Whether a file has changed, and has yet to be loaded or refused."""
        return any(_stamp(path) != self.stamps[name] for name, path in self.paths.items())

    def refresh(self) -> None:
        for name, path in self.paths.items():
            if (stamp := _stamp(path)) == self.stamps[name]:
                continue
            before = self.models[name].checksum if name in self.models else None
            try:
                self.models[name] = self._load(name, path)
            except Exception as error:  # whatever is wrong with the new model, the old one must go on
                metrics.RELOADS.labels(name, "refused").inc()
                logging.getLogger("uvicorn.error").warning("kept the old %s: %s", name, error)
                continue
            finally:
                self.stamps[name] = stamp
            metrics.RELOADS.labels(name, "loaded").inc()
            if before and before != self.models[name].checksum:
                _discard(self.folder / before)
            gc.collect()

    def _first(self, name: str) -> Served:
        """A worker that starts while the file is damaged takes what the others serve. Failing would stop them all."""
        try:
            return self._load(name, self.paths[name])
        except AdcastError:
            if not self._latest(name).exists():
                raise
            return self._load(name, self.folder / self._latest(name).read_text(encoding="ascii"))

    def _latest(self, name: str) -> Path:
        """It holds the checksum of what was last loaded under this name."""
        return self.folder / f"{name}.latest"

    def _load(self, name: str, path: Path) -> Served:
        """From a copy that all workers map. The file itself may be written over, which would reach a memory map."""
        copy = self.folder / f"copy-{secrets.token_hex(8)}"
        try:
            shutil.copyfile(path, copy)
            model, checksum = storage.read(copy, mapped=True)
            try:
                os.link(copy, self.folder / checksum)
            except FileExistsError:
                with suppress(AdcastError):
                    model = storage.read(self.folder / checksum, mapped=True)[0]
        except AdcastError as error:
            raise AdcastError(str(error).replace(str(copy), str(path))) from None
        finally:
            _discard(copy)
        _warm_up(model)
        with replacing(self._latest(name)) as latest:
            latest.write_text(checksum, encoding="ascii")
        journals = self.bidders / name if self.bidders else Path(f"{self.paths[name]}.bidders")
        return Served(name, model, checksum, journals, self.models)


def _discard(path: Path) -> None:
    """Windows keeps a file for as long as it is mapped. It then goes with the server's folder."""
    with suppress(FileNotFoundError, PermissionError):
        path.unlink()


def _warm_up(model: Any) -> None:
    if isinstance(model, SelfDescribing):
        model.warm_up()
    elif isinstance(model, TrainedModel):
        blank = dict.fromkeys([*model.schema.layout.names, *filter(None, (c.weights for c in model.schema.columns))])
        model.scorers(model.parse([{}, {}], blank))
        one = model.parse([blank])
        model.score.record(one)
        model.score(one)
        model.scorer.unseen(one)
        if model.events:
            model.parse([blank | {table.name: [dict.fromkeys(table.inputs)] for table in model.events.tables}])
    else:
        model.forecast([{"ad_id": model.ads()["ad_id"][0], "status": "on"}])


def _stamp(path: Path) -> tuple[int, ...]:
    with suppress(OSError):
        status = path.stat()
        return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
    return ()
