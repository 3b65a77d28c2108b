"""The migrations of the models and features inside a saved file."""

import functools
import pkgutil
from typing import Any

import numpy as np

from adcast.core.arrays import Array, Floats
from adcast.core.migrations.manifest import Computed, Fields, Manifest, Rules, tagged

_LIBRARIES = {"lightgbm": "adcast.models.trees.lightgbm:LightGBM", "xgboost": "adcast.models.trees.xgboost:XGBoost"}


def _trees_from_2(tag: str, fields: Fields) -> Manifest:
    """Format 1 kept each slice's trees in the library's own format, and saving it again left them so."""
    if dumps := fields.pop("dumps", []):
        fields["forest"] = Computed(_forest_of, (tag, dumps))
    return tagged(tag, fields)


def _forest_of(tag: str, dumps: list[Array]) -> Any:
    return pkgutil.resolve_name(_LIBRARIES[tag]).mean_of(dumps)


def _past_from_2(fields: Fields) -> Manifest:
    """The first histories did not keep their items' ages, so those count as older than any row to come."""
    if fields.get("ages") is None:
        fields["ages"] = Computed(_long_ago, (fields["codes"],))
    return tagged("history.past", fields)


def _long_ago(codes: Array) -> Floats:
    return np.full(len(codes), np.inf, np.float32)


RULES: Rules = {2: {tag: functools.partial(_trees_from_2, tag) for tag in _LIBRARIES} | {"history.past": _past_from_2}}
