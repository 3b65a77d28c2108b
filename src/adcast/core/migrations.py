"""Bringing what an earlier release saved up to the present format. Each step works on the JSON manifest."""

from collections.abc import Callable
from typing import Any

FORMAT_VERSION = 2

Manifest = Any  # JSON data, as `saved.flatten` makes it


def migrated(manifest: Manifest, version: int) -> Manifest:
    for step in _STEPS[version - 1 :]:
        manifest = step(manifest)
    return manifest


def _from_1_to_2(manifest: Manifest) -> Manifest:
    """A click model's `scaling` becomes its `standardisation` and its `sampling`."""
    if not isinstance(manifest, dict) or manifest.get("class") != "pipeline":
        return manifest
    fields = dict(manifest["fields"])
    scaling = dict(fields.pop("scaling")["fields"])
    fields["sampling"] = {"class": "negative_sampling", "fields": {"share": scaling.pop("negatives")}}
    fields["standardisation"] = {"class": "standardisation", "fields": scaling}
    return manifest | {"fields": fields}


_STEPS: list[Callable[[Manifest], Manifest]] = [_from_1_to_2]
