"""A saved object as JSON data, which `saved.flatten` makes, and rewriting the objects in it by their tags."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

Manifest = Any
Fields = dict[str, Manifest]
Rule = Callable[[Fields], Manifest]  # from an object's old fields, which it may change, to the new object
Rules = dict[int, dict[str, Rule]]  # by the format that they start from, and then by tag


@dataclass(frozen=True)
class Computed:
    """A field that depends on arrays, which a rule cannot read. It becomes `function(*parts)` when it is built."""

    function: Callable[..., Any]
    parts: tuple[Manifest, ...]


def tagged(tag: str, fields: Fields) -> Manifest:
    return {"class": tag, "fields": fields}


def rewritten(manifest: Manifest, rules: Mapping[str, Rule]) -> Manifest:
    """A copy, with each object that has a rule put through it. An object's parts go first."""
    if isinstance(manifest, list):
        return [rewritten(item, rules) for item in manifest]
    if not isinstance(manifest, dict):
        return manifest
    if "class" not in manifest:
        return {name: rewritten(part, rules) for name, part in manifest.items()}
    fields = {name: rewritten(part, rules) for name, part in manifest["fields"].items()}
    rule = rules.get(manifest["class"])
    return manifest | (rule(fields) if rule else {"fields": fields})
