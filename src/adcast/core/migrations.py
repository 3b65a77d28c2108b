"""Bringing what an earlier release saved up to the present format. Each step works on the JSON manifest."""

from collections.abc import Callable
from typing import Any

from adcast.core.personal import is_like_a_name, may_show

FORMAT_VERSION = 3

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


def _from_2_to_3(manifest: Manifest) -> Manifest:
    """A click model loses those of its common values that may be a person's. No score depends on them."""
    if not isinstance(manifest, dict) or manifest.get("class") != "pipeline":
        return manifest
    fields = manifest["fields"]
    reference, time = fields["reference"], fields["schema"]["fields"]["time"]
    # Who shared a value can no longer be counted, so only the column's name can clear it.
    common = [
        [name, [text for text in texts if name == time or (may_show(name, text) and not is_like_a_name(text))]]
        for name, texts in reference["fields"].get("common_values", {"dict": []})["dict"]
    ]
    reference = reference | {"fields": reference["fields"] | {"common_values": {"dict": common}}}
    return manifest | {"fields": fields | {"reference": reference}}


_STEPS: list[Callable[[Manifest], Manifest]] = [_from_1_to_2, _from_2_to_3]
