"""Objects to JSON and arrays, and back, with no pickle.

Only classes marked `@saved` can be built from a file. A tag and its class's field names are part of
the file format.
"""

import dataclasses
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from pydantic import BaseModel

from adcast.core.arrays import Array

C = TypeVar("C", bound=type)

_classes: dict[str, type] = {}
_tags: dict[type, str] = {}


def saved(tag: str) -> Callable[[C], C]:
    """Mark a dataclass or pydantic model as savable. Derived values belong in cached properties."""

    def register(cls: C) -> C:
        _classes[tag], _tags[cls] = cls, tag
        return cls

    return register


def flatten(value: Any, arrays: dict[str, Array], path: str = "model") -> Any:
    """`value` as JSON data, with its arrays moved into `arrays`."""
    match value:
        case np.ndarray():
            arrays[path] = np.require(value, requirements="C")
            return {"array": path}
        case np.generic():
            return value.item()
        case list():
            return [flatten(item, arrays, f"{path}.{index}") for index, item in enumerate(value)]
        case tuple():
            return {"tuple": flatten(list(value), arrays, path)}
        case dict():
            return {"dict": {key: flatten(item, arrays, f"{path}.{key}") for key, item in value.items()}}
        case None | bool() | int() | float() | str():
            return value
        case BaseModel():
            fields = dict(value)
        case _:
            fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    return {"class": _tags[type(value)], "fields": flatten(fields, arrays, path)["dict"]}


def rebuild(data: Any, arrays: dict[str, Array]) -> Any:
    match data:
        case list():
            return [rebuild(item, arrays) for item in data]
        case {"array": path}:
            return arrays[path]
        case {"tuple": items}:
            return tuple(rebuild(items, arrays))
        case {"dict": items}:
            return {key: rebuild(item, arrays) for key, item in items.items()}
        case {"class": tag, "fields": fields}:
            return _classes[tag](**rebuild({"dict": fields}, arrays))
    return data
