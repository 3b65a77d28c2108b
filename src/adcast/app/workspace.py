"""The folder in which the browser's work is kept.

files/SHELF/NAME    what the user dropped in
results/TASK/       what each task last wrote, with an account of that run
running/TASK/       the same for a run that has not ended
drafts/NAME.json    what has been typed into the page
"""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from adcast.core.errors import AdcastError, quoted
from adcast.core.io.files import replacing
from adcast.core.io.locations import failing_to
from adcast.core.io.scratch import lock

# The limits of docs/limits.md.
MOST_FILE_BYTES = 4 << 30
MOST_FILES = 500  # on a shelf
MOST_DRAFT_BYTES = 4 << 20

_MARK = ".adcast-workspace"
_LONGEST_NAME = 200  # bytes
_UNUSABLE_IN_A_NAME = re.compile(r'^[.\s]|[\x00-\x1f/\\:*?"<>|]')  # on some system or other


@dataclass(frozen=True)
class Workspace:
    folder: Path

    @classmethod
    @contextmanager
    def opened(cls, folder: Path) -> Iterator["Workspace"]:
        """Made if need be, for its owner's eyes only. One process at a time works in it."""
        mark = folder / _MARK
        with failing_to(f"open the workspace {folder}"):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            if not mark.exists():
                if any(folder.iterdir()):
                    raise AdcastError(f"{folder} holds other files; name a new or empty folder for the workspace")
                folder.chmod(0o700)
            claim = mark.open("ab")
        with claim:
            if not lock(claim, wait=False) and _is_locked_elsewhere(folder):
                raise AdcastError(f"the workspace {folder} is already open; use the address that it printed")
            yield cls(folder.absolute())

    def files(self, shelf: str) -> list[Path]:
        """Hidden ones are uploads that have not ended."""
        return sorted(self._shelf(shelf).glob("[!.]*"))

    def file(self, shelf: str, name: str) -> Path:
        if _UNUSABLE_IN_A_NAME.search(name) or not 0 < len(name.encode()) <= _LONGEST_NAME:
            raise AdcastError(f"{quoted(name)} cannot be a file's name here; rename the file")
        return self._shelf(shelf) / name

    def results(self, task: str) -> Path:
        return self.folder / "results" / task

    def running(self, task: str) -> Path:
        return self.folder / "running" / task

    def draft(self, name: str) -> Path:
        return self.folder / "drafts" / f"{name}.json"

    def _shelf(self, shelf: str) -> Path:
        return self.folder / "files" / shelf


def _is_locked_elsewhere(folder: Path) -> bool:
    """A lock also fails where the system has none, and then it fails on a file that nobody holds too."""
    with (folder / f"{_MARK}-probe").open("ab") as probe:
        return lock(probe, wait=False)


def read_json(path: Path) -> Any:
    """None if there is no such file."""
    with suppress(FileNotFoundError):
        return json.loads(path.read_bytes())
    return None


def write_json(path: Path, content: Any) -> None:
    with replacing(path) as draft:
        draft.write_text(json.dumps(content))
