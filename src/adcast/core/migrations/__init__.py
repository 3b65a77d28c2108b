"""Old formats, all in one place. What an earlier release saved is brought up to date as it is opened.

A migration rewrites the JSON manifest, in which an object is a tag and its fields, before any object is built. So the
rest of adcast knows one shape of each class. A module here has the rules for one kind of object, in `RULES`.
"""

from adcast.core.migrations import click_models, columns, exposure_models, members, pickles
from adcast.core.migrations.manifest import Manifest, rewritten

FORMAT_VERSION = 3

_MODULES = (columns, click_models, members, exposure_models)

pickles.register_old_modules()


def migrated(manifest: Manifest, version: int) -> Manifest:
    for old in range(version, FORMAT_VERSION):
        for module in _MODULES:
            manifest = rewritten(manifest, module.RULES.get(old, {}))
    return manifest
