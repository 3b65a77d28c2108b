"""Click prediction from raw advertising logs, with no configuration."""

import importlib
from typing import TYPE_CHECKING, Any

from adcast.core.errors import AdcastError, AdcastWarning

if TYPE_CHECKING:
    from adcast.click.comparison import compare
    from adcast.click.inspection import inspect
    from adcast.click.replaying import replay
    from adcast.click.training import train
    from adcast.click.tuning import tune
    from adcast.pipeline.pipeline import Pipeline, load
    from adcast.simulate.click import simulate_click

__version__ = "0.1.0"
__all__ = [
    "AdcastError",
    "AdcastWarning",
    "Pipeline",
    "compare",
    "inspect",
    "load",
    "replay",
    "simulate_click",
    "train",
    "tune",
]

# Imported on first use, so that `adcast --help` loads no numerical library.
_HOMES = {
    "Pipeline": "pipeline.pipeline",
    "compare": "click.comparison",
    "replay": "click.replaying",
    "tune": "click.tuning",
    "inspect": "click.inspection",
    "load": "pipeline.pipeline",
    "simulate_click": "simulate.click",
    "train": "click.training",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'adcast' has no attribute {name!r}")
    return getattr(importlib.import_module(f"adcast.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
