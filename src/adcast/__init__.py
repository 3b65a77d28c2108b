"""Forecasts, budgets, bids, audiences and lift from raw advertising logs and exports, with no configuration."""

import importlib
from typing import TYPE_CHECKING, Any

from adcast.core.compute import forks as _forks  # noqa: F401  # it has to see every fork from now on
from adcast.core.compute import idle_threads as _idle_threads  # noqa: F401  # before any numerical library
from adcast.core.errors import AdcastError, AdcastWarning

if TYPE_CHECKING:
    from adcast import bidding, exposure
    from adcast.audience.lookalike import lookalike
    from adcast.click.comparison import compare
    from adcast.click.inspection import inspect
    from adcast.click.pipeline import Pipeline, load
    from adcast.click.replaying import replay
    from adcast.click.training import train
    from adcast.click.tuning import tune
    from adcast.incrementality.lift import lift
    from adcast.simulate.bidding import simulate_bidding
    from adcast.simulate.click import simulate_click
    from adcast.simulate.exposure import simulate_exposure
    from adcast.simulate.lift import simulate_lift
    from adcast.simulate.lookalike import simulate_lookalike
    from adcast.training.options.resources import resources

__version__ = "0.2.0"
__all__ = [
    "AdcastError",
    "AdcastWarning",
    "Pipeline",
    "bidding",
    "compare",
    "exposure",
    "inspect",
    "lift",
    "load",
    "lookalike",
    "replay",
    "resources",
    "simulate_bidding",
    "simulate_click",
    "simulate_exposure",
    "simulate_lift",
    "simulate_lookalike",
    "train",
    "tune",
]

# Imported on first use, so that `adcast --help` loads no numerical library.
_HOMES = {
    "Pipeline": "click.pipeline",
    "compare": "click.comparison",
    "inspect": "click.inspection",
    "lift": "incrementality.lift",
    "load": "click.pipeline",
    "lookalike": "audience.lookalike",
    "replay": "click.replaying",
    "resources": "training.options.resources",
    "simulate_bidding": "simulate.bidding",
    "simulate_click": "simulate.click",
    "simulate_exposure": "simulate.exposure",
    "simulate_lift": "simulate.lift",
    "simulate_lookalike": "simulate.lookalike",
    "train": "click.training",
    "tune": "click.tuning",
}


def __getattr__(name: str) -> Any:
    if name in ("bidding", "exposure"):
        return importlib.import_module(f"adcast.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'adcast' has no attribute {name!r}")
    return getattr(importlib.import_module(f"adcast.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
