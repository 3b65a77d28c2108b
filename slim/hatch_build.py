"""Derives the slim distribution's metadata from the full one's, so that each version is written once."""

import tomllib
from pathlib import Path
from typing import Any

from hatchling.metadata.plugin.interface import MetadataHookInterface
from packaging.requirements import Requirement


class SlimMetadata(MetadataHookInterface):
    def update(self, metadata: dict[str, Any]) -> None:
        full = tomllib.loads((Path(self.root).parent / "pyproject.toml").read_text("utf-8"))["project"]
        extras = full["optional-dependencies"]
        kept = [line for line in full["dependencies"] if Requirement(line).name not in self.config["left-out"]]
        included = [line for extra in self.config["included-extras"] for line in extras[extra]]
        metadata["dependencies"] = kept + included
        metadata["optional-dependencies"] = {extra: extras[extra] for extra in self.config["offered-extras"]}
        for field in ("version", "license", "requires-python", "scripts"):
            metadata[field] = full[field]
