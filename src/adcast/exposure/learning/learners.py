"""What turns described plans into a distribution: trees, the winner's network and rule, and their calibration."""

from dataclasses import dataclass, field

import numpy as np
import polars as pl

from adcast.core.arrays import Array, Doubles
from adcast.core.ragged import Ragged
from adcast.core.rows import Layout, Rows
from adcast.core.saved import saved, saved_in
from adcast.core.schema import Objective, Target
from adcast.exposure.forecasting.distribution import Distribution
from adcast.exposure.forecasting.winner.profiles import Profile
from adcast.exposure.history import History
from adcast.features.views.view import View
from adcast.metrics.scores import sigmoid
from adcast.models.base import Model
from adcast.scoring.plan import Candidate
from adcast.training.cross_validation import fit_on_rows

saved_in("adcast.exposure.forecasting.winner.network", "exposure.network", "exposure.network.options")
_ERROR_TO_SPREAD = 1.3  # from a logistic variable's mean absolute value to its standard deviation
_LEAST_ERROR = 0.04  # in logs; a learned error can come out at zero or below
_LEAST_CHANCE = 1e-4  # neither a zero nor an impression is ever certain


@saved("exposure.learner")
@dataclass
class Learner:
    """A fitted model with its encoding. Calling it gives raw predictions."""

    model: Model
    view: View

    @classmethod
    def fit(cls, candidate: Candidate, objective: Objective, train: Rows, valid: Rows | None, seed: int) -> "Learner":
        fitted = fit_on_rows(candidate, Target("exposure", objective), train, valid, seed)
        return cls(fitted.model, fitted.view)

    def __call__(self, rows: Rows) -> Doubles:
        return np.concatenate(
            [self.model.predict(self.view.encode(chunk)) for chunk in rows.chunks()], dtype=np.float64
        )


@saved("exposure.learners")
@dataclass(frozen=True)
class Learners:
    """Pairs are for old ads and then for new ones."""

    fitted: dict[str, Learner] = field(default_factory=dict)  # zero, spread, and those of the level
    weights: tuple[dict[str, float], ...] = ({"trees": 1.0}, {"trees": 1.0})
    profiles: dict[str, Profile] = field(default_factory=dict)
    response_scales: tuple[float, ...] = (1.0, 1.0)
    mean_scales: tuple[float, ...] = (1.0, 1.0)
    widths: tuple[float, ...] = (1.0, 1.0)
    threshold: float = 0.58  # the least chance of an impression at which the point is above zero

    @property
    def members(self) -> list[str]:
        """Those that have a weight, for old ads or for new ones."""
        return list(dict.fromkeys(name for weights in self.weights for name in weights))

    def levels(self, rows: Rows, plans: pl.DataFrame, history: History) -> dict[str, Doubles]:
        """Each member's log of the median exposure, if there is any."""
        levels = {name: rule_level(rows) for name in self.members}
        if "trees" in levels:
            levels["trees"] += self.fitted["trees"](rows)
        if "network" in levels:
            from adcast.exposure.forecasting.winner.network import network_rows

            levels["network"] += self.fitted["network"](network_rows(rows, plans, history, self.profiles))
        return levels

    def distribution(self, rows: Rows, levels: dict[str, Doubles], shift: Doubles) -> Distribution:
        """Blend the members' levels, and add the chance of zero and the spread."""
        new = is_new(rows)
        weights = {name: np.array([group.get(name, 0) for group in self.weights])[new] for name in levels}
        level = sum(weights[name] * levels[name] for name in levels)
        zero = sigmoid(self.fitted["zero"](rows)) if "zero" in self.fitted else np.full(len(rows), 0.5)
        return Distribution(
            usual_zero=zero.clip(_LEAST_CHANCE, 1 - _LEAST_CHANCE),
            usual_level=np.exp(np.maximum(level, 0)),
            usual_spread=_ERROR_TO_SPREAD * np.maximum(self.fitted["spread"](rows), _LEAST_ERROR),
            shift=shift * np.array(self.response_scales)[new],
        )


def rows_of(columns: dict[str, Array]) -> Rows:
    numbers = np.column_stack(list(columns.values())).astype(np.float64)
    numbers[np.isinf(numbers)] = np.nan
    return Rows(Layout(numbers=tuple(columns)), np.empty((len(numbers), 0), np.uint64), numbers, Ragged.none(np.uint64))


def rule_level(rows: Rows) -> Doubles:
    """The log of the rule's forecast, which the trees and the network learn to correct."""
    return np.log(np.maximum(rows.number_column("rule"), 1))


def is_new(rows: Rows) -> Array:
    """1 for an ad with no recent live day and 0 for others: its place in the pairs of `Learners`."""
    return (rows.number_column("live days") == 0).astype(np.int64)
