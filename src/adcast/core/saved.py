"""Objects to JSON and arrays, and back, with no pickle.

Only classes marked `@saved` can be built from a file. A tag and its class's field names are part of
the file format. An object with a method `packed` is saved as what that returns, and one with a method
`unpacked` is opened as what that returns.
"""

import dataclasses
import importlib
import os
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from pydantic import BaseModel

from adcast.core.arrays import Array
from adcast.core.errors import AdcastError
from adcast.core.findings import Finding
from adcast.core.migrations import FORMAT_VERSION, migrated
from adcast.core.migrations.manifest import Computed

C = TypeVar("C", bound=type)

USERS = "user:"  # keeps the tags of users' own classes apart from any that we may add
IMPORTS = "ADCAST_IMPORT"

_classes: dict[str, type] = {}
_tags: dict[type, str] = {}
_homes: dict[str, str] = {}
_written_once: set[str] = set()


class Preparing:
    """A saved object with work to do before it is written to a file."""

    def prepare(self) -> None:
        pass


def saved(tag: str) -> Callable[[C], C]:
    """Mark a dataclass or pydantic model as savable. Derived values belong in cached properties."""

    def register(cls: C) -> C:
        _classes[tag], _tags[cls] = cls, tag
        return cls

    return register


saved("finding")(Finding)  # here, so that telling the user something imports no numerical library


def saved_by_user(name: str) -> Callable[[C], C]:
    """Mark a dataclass of your own as savable. The name stands for it in model files, so keep it."""
    return saved(USERS + name)


def import_users_modules() -> None:
    """Those that define the user's own networks and features. The variable reaches a server's workers too."""
    for module in filter(None, os.environ.get(IMPORTS, "").split(",")):
        try:
            importlib.import_module(module)
        except ImportError as error:
            raise AdcastError(f"cannot import {module}: {error}; is its folder in PYTHONPATH?") from error


def saved_in(module: str, *tags: str) -> None:
    """Say which module defines these tags, so that it is imported only if one is wanted."""
    _homes.update(dict.fromkeys(tags, module))


def written_once(*tags: str) -> None:
    """An object with one of these tags is one object again when it is opened, however many others hold it."""
    _written_once.update(tags)


def is_tag(tag: str) -> bool:
    return tag in _classes or tag in _homes


def class_tagged(tag: str) -> Any:
    if tag in _homes:
        importlib.import_module(_homes[tag])
    if tag not in _classes and tag.startswith(USERS):
        raise AdcastError(f"the model holds your own {tag.removeprefix(USERS)!r}; import its module, or set {IMPORTS}")
    if tag not in _classes:
        raise _newer(tag)
    return _classes[tag]


def flatten(value: Any, arrays: list[Array], prepare: bool = True) -> Any:
    """`value` as JSON data, with its arrays moved into `arrays`. Most of what is held twice is written twice.

    With `prepare`, a model is first given its turn to get ready for scoring.
    """
    written: dict[int, dict[str, Any]] = {}  # by the identity of the object

    def flat(value: Any) -> Any:
        match value:
            case np.ndarray():
                arrays.append(np.require(value, requirements="C"))
                return {"array": len(arrays) - 1}
            case np.generic():
                return value.item()
            case list():
                return [flat(item) for item in value]
            case tuple():
                return {"tuple": flat(list(value))}
            case dict():
                return {"dict": [[flat(key), flat(item)] for key, item in value.items()]}
            case None | bool() | int() | float() | str():
                return value
        if id(value) in written:
            return {"same": written[id(value)].setdefault("number", list(written).index(id(value)))}
        tag, fields = _taken_apart(value, prepare)
        data = {"class": tag, "fields": {name: flat(item) for name, item in fields.items()}}
        if tag in _written_once:
            written[id(value)] = data
        return data

    return flat(value)


def _taken_apart(value: Any, prepare: bool) -> tuple[str, dict[str, Any]]:
    """Its tag and its fields."""
    if isinstance(value, BaseModel):
        return _tags[type(value)], dict(value)
    if prepare and isinstance(value, Preparing):
        value.prepare()
    value = value.packed() if hasattr(value, "packed") else value
    return _tags[type(value)], {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}


def rebuild(data: Any, arrays: list[Array]) -> Any:
    numbered: dict[int, Any] = {}

    def built(data: Any) -> Any:
        match data:
            case list():
                return [built(item) for item in data]
            case {"array": index}:
                return arrays[index]
            case {"tuple": items}:
                return tuple(built(items))
            case {"dict": items}:
                return {built(key): built(item) for key, item in items}
            case Computed():
                return data.function(*map(built, data.parts))
            case {"same": number}:
                return numbered[number]
            case {"class": tag, "fields": fields}:
                kind = class_tagged(tag)
                known = getattr(kind, "model_fields", None) or kind.__dataclass_fields__
                if unknown := fields.keys() - known.keys():
                    raise _newer(f"{tag}.{unknown.pop()}")
                value = kind(**{name: built(item) for name, item in fields.items()})
                value = value.unpacked() if hasattr(value, "unpacked") else value
                if "number" in data:
                    numbered[data["number"]] = value
                return value
        return data

    return built(data)


def _newer(part: str) -> AdcastError:
    return AdcastError(f"the model holds {part!r}, so it was saved by a newer adcast; upgrade to open it")


def reduced(value: Any) -> tuple[Any, ...]:
    """A `__reduce__`, so that other libraries can pass a saved object between processes."""
    arrays: list[Array] = []
    return _unpickled, (type(value), FORMAT_VERSION, flatten(value, arrays, prepare=False), arrays)


def _unpickled(_: type, version: int, data: Any, arrays: list[Array]) -> Any:
    """Passing the class imports its module. joblib hands over read-only arrays, which kernels refuse."""
    writable = [np.require(np.asarray(array), requirements="W") for array in arrays]
    return rebuild(migrated(data, version), writable)


def _rebuild_writable(kind: type, data: Any, arrays: list[Array]) -> Any:
    """What pickles of format 1 call. There, a Pipeline was itself the saved object that it now holds."""
    value = _unpickled(kind, 1, data, arrays)
    return value if isinstance(value, kind) else kind(value)
