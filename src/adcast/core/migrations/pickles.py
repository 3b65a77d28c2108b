"""Pickles of format 1, as of scikit-learn estimators. They name modules and attributes, which a manifest does not."""

import importlib
import sys
from types import ModuleType
from typing import Any

_OLD_MODULES = ("adcast.pipeline", "adcast.pipeline.pipeline")


class _OldHome(ModuleType):
    @property
    def Pipeline(self) -> Any:
        return importlib.import_module("adcast").Pipeline


def register_old_modules() -> None:
    """A pickle names its function in `core.saved` first, so this has run by the time that it asks for them."""
    sys.modules.update({name: _OldHome(name) for name in _OLD_MODULES})


def estimator_state(state: dict[str, Any]) -> dict[str, Any]:
    """A fitted estimator kept neither the names of its columns, nor whether it was fitted on a frame."""
    if "pipeline_" not in state or "_columns" in state:
        return state
    names = state.get("feature_names_in_", map(str, range(state["n_features_in_"])))
    return state | {"_columns": list(names), "_takes_raw_values": False}
