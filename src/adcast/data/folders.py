"""The files that a path, a folder or a glob names, and the columns that their folders give them."""

import glob
import os
import re
import stat
from collections.abc import Callable
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import polars as pl

from adcast.core.errors import AdcastError, listing, quoted
from adcast.core.findings import warn
from adcast.core.io.locations import failing_to, is_remote, located
from adcast.core.schema import plain_name
from adcast.data.formats import TABLE_EXTENSIONS, WORKBOOK_EXTENSIONS, extension
from adcast.data.readers.archives import is_bookkeeping, is_tools_folder, unpacked_name

_PARTITION = re.compile(r"([^\W\d][\w .%-]*)=(.*)", re.DOTALL)
_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"
_MOST_OPENED = 20  # of the files that a folder passes over
_WILDCARD = re.compile(r"[*?[]")


def files_at(pattern: str, columns_of: Callable[[Path], set[str]] | None = None) -> list[Path]:
    """In order of name. To pass over a file that has the same columns as these, and is no copy of one, is an error."""
    with failing_to(f"read {pattern}"):
        found, seen = _found_at(_located(pattern))
    if not found:
        raise AdcastError(f"no file found at {pattern}")
    if passed_over := sorted({*seen} - {*found}, key=str):
        stems = {_stem(file) for file in found}
        others = [file for file in passed_over if _stem(file) not in stems][:_MOST_OPENED]
        wanted = columns_of(found[0]) if columns_of and others else None
        if columns_of and wanted and (alike := [file.name for file in others if columns_of(file) == wanted]):
            raise AdcastError(
                f"{pattern} also holds {listing(alike)}, with the same columns as {quoted(found[0].name)}; "
                f"name the files to read, as in {Path(pattern, '*' + ''.join(found[0].suffixes[-2:]))}"
            )
        warn(f"{pattern}: passed over {listing(file.name for file in passed_over)}; to read those too, name them")
    return list(dict.fromkeys(found))


def _stem(file: Path) -> str:
    """What `log.csv`, `log.csv.zip` and `log.xlsx` have in common."""
    return str(file.with_name(Path(unpacked_name(file)).stem))


def _located(pattern: str) -> Any:
    return located(os.path.expanduser(pattern))  # noqa: PTH111


def _found_at(path: Any) -> tuple[list[Path], list[Path]]:
    """The files to read, and all that might hold rows."""
    kind = _kind(path)
    if kind == "file":
        return [path], []
    if kind == "directory":
        return _tables_in(path)
    found: list[Path] = []
    seen: list[Path] = []
    for match in sorted(_matches(path), key=str):
        if not _kind(match):
            raise AdcastError(f"cannot read {match}: it does not exist")
        files, others = _found_at(match)
        found += files
        seen += others
    return found, seen


def _kind(path: Any) -> str | None:
    """None if nothing is there. `is_file` would say the same of a store that fails to answer."""
    try:
        if is_remote(path):
            return path.fs.info(path.path)["type"]
        mode = path.stat().st_mode
    except (FileNotFoundError, NotADirectoryError):
        return None
    if stat.S_ISFIFO(mode):
        raise AdcastError(f"cannot read {path}: it is a pipe, and data is read more than once; save it as a file")
    return "directory" if stat.S_ISDIR(mode) else "file"


def _matches(pattern: Any) -> list[Any]:
    if is_remote(pattern):
        return [located(f"s3://{match}") for match in pattern.fs.glob(pattern.path)]
    for parent in pattern.parents:  # glob says nothing of a folder that it cannot look into
        for folder in glob.glob(f"{parent}{os.sep}", recursive=True) if _WILDCARD.search(str(parent)) else ():  # noqa: PTH207
            if not os.access(folder, os.R_OK | os.X_OK):
                raise AdcastError(f"cannot read {pattern}: {folder} cannot be opened")
    return list(map(Path, glob.glob(str(pattern), recursive=True)))  # noqa: PTH207


def _tables_in(folder: Any) -> tuple[list[Path], list[Path]]:
    """Files that are named as tables; failing those, workbooks and archives; failing those, every file."""
    inside = sorted(_listed(folder))
    visible = [file for file in inside if not is_bookkeeping(file)]
    unpacked = set(visible)
    tables = [
        file
        for file in visible
        if extension(file) in TABLE_EXTENSIONS.difference(WORKBOOK_EXTENSIONS)
        and not (file.suffix.lower() == ".zip" and file.with_suffix("") in unpacked)
    ]
    others = [file for file in visible if extension(file) in WORKBOOK_EXTENSIONS or file.suffix.lower() == ".zip"]
    # `_march.csv` is likelier a person's table than a tool's record, unlike `_delta_log/1.json`.
    set_aside = [
        file for file in inside if file.name.startswith("_") and not any(map(is_tools_folder, file.parts[:-1]))
    ]
    seen = visible + [file for file in set_aside if extension(file) in TABLE_EXTENSIONS]
    return [folder / file for file in tables or others or visible], [folder / file for file in seen]


def _listed(folder: Any) -> list[Path]:
    """Every file below a folder, relative to it. A listing that fails in any part is an error."""
    if is_remote(folder):
        root = folder.path.rstrip("/") + "/"
        return [Path(name.removeprefix(root)) for name in folder.fs.find(folder.path) if not name.endswith("/")]

    def fail(error: OSError) -> None:
        raise AdcastError(f"cannot read {error.filename}: {error.strerror}") from error

    files = []
    entered = {Path(folder).resolve()}
    for parent, folders, names in os.walk(folder, onerror=fail, followlinks=True):
        place = Path(parent).relative_to(folder)
        wanted = []
        # Each folder is read once, under its own name if it has one, so a link such as `latest` doubles no rows.
        for name in sorted(folders):
            real = Path(parent, name).resolve()
            is_elsewhere = not any(real.is_relative_to(root) or root.is_relative_to(real) for root in entered)
            if not is_tools_folder(name) and (is_elsewhere or not Path(parent, name).is_symlink()):
                wanted.append(name)
                entered |= {real} if is_elsewhere else set()
        folders[:] = wanted
        files += [place / name for name in names]
    return files


def partition_columns(path: Path, frame: pl.DataFrame) -> list[pl.Series]:
    """A folder named `day=2026-01-31`, anywhere in a file's path, gives it that column, unless it has it."""
    pairs = filter(None, map(_PARTITION.fullmatch, path.parts[:-1]))
    values = {unquote(pair[1]): unquote(pair[2]) for pair in pairs}
    present = set(map(plain_name, frame.columns)) if values else set()
    return [
        pl.repeat(None if value == _HIVE_NULL else value, len(frame), dtype=pl.String, eager=True).alias(name)
        for name, value in values.items()
        if plain_name(name) not in present
    ]
