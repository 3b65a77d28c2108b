"""What each distribution asks for, and a Python that sees only the slim one's libraries."""

import os
import subprocess
import sys
import tomllib
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[1]
FULL = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
SLIM = tomllib.loads((ROOT / "slim" / "pyproject.toml").read_text())["tool"]["hatch"]["metadata"]["hooks"]["custom"]


def name_of(line):
    return canonicalize_name(Requirement(line).name)


def slim_requirements():
    kept = [line for line in FULL["dependencies"] if name_of(line) not in SLIM["left-out"]]
    return kept + [line for extra in SLIM["included-extras"] for line in FULL["optional-dependencies"][extra]]


def brought_by(lines):
    """The installed distributions that these requirements bring, directly or not."""
    seen, waiting = set(), [(line, "") for line in lines]
    while waiting:
        line, asking_extra = waiting.pop()
        wanted = Requirement(line)
        if wanted.marker and not wanted.marker.evaluate({"extra": asking_extra}):
            continue
        for extra in {"", *wanted.extras}:
            if (name_of(line), extra) not in seen:
                seen.add((name_of(line), extra))
                waiting += [(own, extra) for own in metadata.requires(wanted.name) or ()]
    return {name for name, _ in seen}


def slim_python(folder):
    """A function that runs Python with links to the slim install's libraries in place of site-packages."""
    for distribution in map(metadata.distribution, brought_by(slim_requirements())):
        for top in {file.parts[0] for file in distribution.files} - {"..", "__pycache__"}:
            if not (folder / top).exists():
                (folder / top).symlink_to(distribution.locate_file(top))

    def run(*arguments, **environment):
        environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(ROOT / "src"), str(folder)])} | environment
        command = [sys.executable, "-S", *map(str, arguments)]
        return subprocess.run(command, env=environment, capture_output=True, text=True)

    return run
