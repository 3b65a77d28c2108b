"""The model file: safetensors, with a JSON manifest and a checksum in its metadata."""

import json
import mmap
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import safetensors
import safetensors.numpy
import xxhash

from adcast.core.arrays import Array
from adcast.core.errors import AdcastError
from adcast.core.io.files import replacing
from adcast.core.io.locations import failing_to, local_copy
from adcast.core.migrations import FORMAT_VERSION, migrated
from adcast.core.saved import flatten, rebuild, saved_in

_MARK = b'"adcast_format"'
_LARGEST_HEADER = 100_000_000  # safetensors' own limit
_KINDS = {"F": "f", "I": "i", "U": "u"}

saved_in("adcast.scoring.model", "pipeline")
saved_in("adcast.bidding", "bidding.market", "bidding.bidder")
saved_in("adcast.exposure", "exposure.forecaster")
saved_in("adcast.exposure.refitting", "exposure.unfitted")


def write(value: Any, path: Path, in_place_of: str | None = None) -> str:
    """Save the object, and return its checksum. With `in_place_of`, a file at `path` must still have that checksum."""
    arrays: list[Array] = []
    manifest = json.dumps(flatten(value, arrays), separators=(",", ":"))
    metadata = {"adcast_format": str(FORMAT_VERSION), "manifest": manifest, "checksum": checksum(manifest, arrays)}

    def check() -> None:
        if path.exists() and _checksum_at(path) != in_place_of:
            raise AdcastError(
                f"{path} has been saved by another since this model was opened from it, and saving would undo that; "
                "open it and update it again, or in Python, save with overwrite=True"
            )

    with replacing(path, check if in_place_of else None) as draft:
        draft.touch()
        mode = draft.stat().st_mode
        try:
            safetensors.numpy.save_file({str(index): array for index, array in enumerate(arrays)}, draft, metadata)
        except safetensors.SafetensorError as error:
            raise OSError(str(error)) from error
        draft.chmod(mode)  # safetensors leaves a file that only its owner can read
    return metadata["checksum"]


def _checksum_at(path: Path) -> str | None:
    with path.open("rb") as file, suppress(ValueError, KeyError):
        return json.loads(_header(file))["__metadata__"]["checksum"]
    return None


def read(path: Path, mapped: bool = False) -> tuple[Any, str]:
    """The saved object, and its checksum.

    Processes share a file that is `mapped`, but whoever writes over it then changes their arrays or crashes them.
    """
    with failing_to(f"read the model {path}"), local_copy(path) as local, local.open("rb") as file:
        header = _header(file)
        if _MARK not in header:
            raise AdcastError(f"{path} is not an adcast model")
        content = _mapped(file) if mapped else _in_memory(file)
    try:
        entries = json.loads(header)
        metadata = entries.pop("__metadata__")
        version = int(metadata["adcast_format"])
        newer = version > FORMAT_VERSION
        arrays = [] if newer else [_array(content, 8 + len(header), entries[str(i)]) for i in range(len(entries))]
        whole = checksum(metadata["manifest"], arrays) == metadata["checksum"]
    except (ValueError, KeyError, TypeError, IndexError, OverflowError):
        newer = whole = False
    if newer:
        raise AdcastError(f"{path} was saved by a newer adcast; upgrade to open it")
    if not whole:
        raise AdcastError(f"{path} is damaged: it does not match its checksum")
    return rebuild(migrated(json.loads(metadata["manifest"]), version), arrays), metadata["checksum"]


def is_model(path: Path) -> bool:
    with failing_to(f"read {path}"):
        if not path.is_file():
            return False
        with path.open("rb") as file:
            return _MARK in _header(file)


def _header(file: BinaryIO) -> bytes:
    length = int.from_bytes(file.read(8), "little")
    return file.read(length) if length <= _LARGEST_HEADER else b""


def _mapped(file: BinaryIO) -> Array:
    return np.frombuffer(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY), np.uint8)


def _in_memory(file: BinaryIO) -> Array:
    file.seek(0)
    return np.fromfile(file, np.uint8)


def _array(content: Array, start: int, entry: dict[str, Any]) -> Array:
    name = entry["dtype"]
    dtype = np.dtype(bool if name == "BOOL" else f"<{_KINDS[name[0]]}{int(name[1:]) // 8}")
    first, last = entry["data_offsets"]
    return np.frombuffer(content.data, dtype, (last - first) // dtype.itemsize, start + first).reshape(entry["shape"])


def checksum(manifest: str, arrays: list[Array]) -> str:
    digest = xxhash.xxh3_64(manifest.encode())
    for array in arrays:
        digest.update(f"{array.dtype.name}{array.shape}".encode())
        digest.update(array.reshape(-1).view(np.uint8).data)
    return digest.hexdigest()
