"""Options as the user gives them: a TOML file, with flags or arguments laid over it."""

import os
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from adcast.core.errors import AdcastError

Config = str | os.PathLike[str] | None


def merged(config: Config, options: Mapping[str, Any]) -> dict[str, Any]:
    """A TOML file's options under the given ones. `a.b = 1` and `a = {b = 1}` are the same."""
    result = {} if config is None else _read_toml(Path(config))
    for name, value in options.items():
        table, dot, key = name.partition(".")
        value = {key: value} if dot else value
        if value is not None:
            both_tables = isinstance(value, dict) and isinstance(result.get(table), dict)
            result[table] = result[table] | value if both_tables else value
    return result


def _read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text("utf-8-sig"))
    except OSError as error:
        raise AdcastError(f"cannot read {path}: {error.strerror}") from error
    except (ValueError, RecursionError) as error:
        raise AdcastError(f"{path} is not valid TOML: {error}") from error
