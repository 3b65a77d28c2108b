"""The learned members of an ensemble: trees, and for a log the winner's network. All use the training sequence."""

import math
from dataclasses import dataclass, field, replace

import numpy as np

from adcast.core.arrays import Array, Doubles
from adcast.core.findings import collected
from adcast.core.ragged import Ragged
from adcast.core.rows import Layout, Rows
from adcast.core.saved import saved, saved_in
from adcast.core.schema import Column, Objective, Schema, Target
from adcast.exposure.forecasting.rules import PlannedDays
from adcast.exposure.forecasting.winner.profiles import Profile
from adcast.exposure.history import History
from adcast.exposure.options import ExposureOptions
from adcast.metrics.scores import logit
from adcast.models.trees.lightgbm import LightGBMOptions
from adcast.scoring.plan import Candidate, Plan
from adcast.scoring.scorer import Scorer

saved_in("adcast.exposure.forecasting.winner.network", "exposure.network", "exposure.network.options")
saved_in("adcast.scoring.model", "scorer")

_TREES = LightGBMOptions(learning_rate=0.06, leaves=24, min_leaf=60, feature_fraction=0.4, max_bin=63)
_TREES_IN_LOGS = _TREES.but(leaves=31, min_leaf=40, feature_fraction=0.35)  # they have more features, and less noise
_EXAMPLES_PER_TREE, _EXAMPLES_PER_TREE_IN_LOGS = 300, 200
_TREE_RANGE = (40, 220)
_MOST_FOR_A_NETWORK = 60_000  # examples; it learns from the latest alone, which bounds its time
_HELD_OUT = 0.15  # of those, which say when it stops
_LARGEST_MISS = 2  # in logs; one wild day counts for no more in the spread
_LEAST_ERROR = 0.04  # in logs; a learned error can come out at zero or below
_LEAST_CHANCE = 1e-4
ERROR_TO_SPREAD = 1.3  # from a logistic variable's mean absolute value to its standard deviation


@saved("exposure.learners")
@dataclass(frozen=True)
class Learners:
    """`trees` and `network` correct the rules. `zero` is the chance of no impression, and `spread` a miss's size."""

    fitted: dict[str, Scorer] = field(default_factory=dict)
    profiles: dict[int, dict[str, Profile]] = field(default_factory=dict)  # by the origin from which they hold

    @classmethod
    def fit(
        cls,
        names: list[str],
        days: PlannedDays,
        actual: Doubles,
        history: History,
        profiles: dict[int, dict[str, Profile]],
        options: ExposureOptions,
    ) -> "Learners":
        """`actual` is as it would have been at the bid and budget for which the days are described."""
        shown = days.where(actual > 0)
        rows = _rows(shown.traits)
        misses = np.log(actual[actual > 0]) - shown.log_rule
        fitted = {}
        if "zero" in names:
            fitted["zero"] = _trees(_rows(days.traits), actual == 0, "binary", history, options.seed)
        if "trees" in names:
            fitted["trees"] = _trees(rows, misses, "quantile", history, options.seed)
        if "spread" in names:
            left = np.abs(misses - fitted["trees"](rows) if "trees" in names else misses)
            fitted["spread"] = _trees(rows, left.clip(0, _LARGEST_MISS), "regression", history, options.seed)
        if "network" in names:
            latest = np.arange(len(misses)) >= len(misses) - _MOST_FOR_A_NETWORK
            fitted["network"] = _network(shown.where(latest), misses[latest], history, profiles, options)
        return cls(fitted, profiles)

    def added_to(self, days: PlannedDays, history: History) -> PlannedDays:
        """The days with these members, and with what `zero` and `spread` say among their traits."""
        if not self.fitted:
            return days
        rows = _rows(days.traits)
        found = {
            name: scorer(_network_rows(days, history, self.profiles) if name == "network" else rows)
            for name, scorer in self.fitted.items()
        }
        traits = {}
        if "zero" in found:
            traits["learned zero"] = logit(found.pop("zero").clip(_LEAST_CHANCE, 1 - _LEAST_CHANCE))
        if "spread" in found:
            traits["learned spread"] = np.log(ERROR_TO_SPREAD * np.maximum(found.pop("spread"), _LEAST_ERROR))
        members = {name: np.maximum(np.exp(days.log_rule + miss), 1) for name, miss in found.items()}
        return replace(days, members=days.members | members).with_traits(traits)


def _rows(traits: dict[str, Array]) -> Rows:
    numbers = np.column_stack(list(traits.values())).astype(np.float64)
    numbers[np.isinf(numbers)] = np.nan
    return Rows(Layout(numbers=tuple(traits)), np.empty((len(numbers), 0), np.uint64), numbers, Ragged.none(np.uint64))


def _network_rows(days: PlannedDays, history: History, profiles: dict[int, dict[str, Profile]]) -> Rows:
    from adcast.exposure.forecasting.winner.network import network_rows

    assert days.plans is not None
    return network_rows(_rows(days.traits), days.plans, history, profiles)


def _trees(rows: Rows, labels: Array, objective: Objective, history: History, seed: int) -> Scorer:
    options, examples = (
        (_TREES, _EXAMPLES_PER_TREE) if history.is_report else (_TREES_IN_LOGS, _EXAMPLES_PER_TREE_IN_LOGS)
    )
    options = options.but(trees=int(np.clip(len(labels) // examples, *_TREE_RANGE)))
    return _trained(Candidate("trees", "lightgbm", options, rows.layout, rows.layout), rows, labels, objective, 0, seed)


def _network(
    days: PlannedDays,
    misses: Doubles,
    history: History,
    profiles: dict[int, dict[str, Profile]],
    options: ExposureOptions,
) -> Scorer:
    from adcast.exposure.forecasting.winner.network import network_options

    rows = _network_rows(days, history, profiles)
    # The profiles' vectors follow the traits. They go in as they are, and all else is embedded.
    vectors = Layout(numbers=rows.layout.numbers[len(days.traits) :])
    embedded = rows.layout.without(vectors.numbers)
    candidate = Candidate("network", "exposure.network", network_options(options), embedded, vectors)
    return _trained(candidate, rows, misses, "quantile", _HELD_OUT, options.seed)


def _trained(
    candidate: Candidate, rows: Rows, labels: Array, objective: Objective, held_out: float, seed: int
) -> Scorer:
    """The last `held_out` share of the rows says how long it is trained."""
    from adcast.data.dataset import Dataset
    from adcast.training.options.settings import Settings
    from adcast.training.splitting import NEVER_HELD_OUT, Holdout
    from adcast.training.steps import fit_plans

    count, layout = len(rows), rows.layout
    rows = rows.labelled(labels.astype(np.float32)[:, None], np.ones(count, np.float32)).but(index=np.arange(count))
    columns = (
        *(Column(name, "category") for name in layout.categories),
        *(Column(name, "number") for name in layout.numbers),
        *(Column(name, "list") for name in layout.lists),
    )
    dataset = Dataset("the history", Schema(columns, (Target("exposure", objective),)), [], rows)
    folds = np.where(rows.index >= count * (1 - held_out), 0, NEVER_HELD_OUT).astype(np.int16)
    holdout = Holdout(folds, int(held_out > 0), None)
    with collected(silently=True):  # they would speak of rows that the user never saw
        model = fit_plans(dataset, holdout, [Plan([], [candidate])], Settings(model="blend", seed=seed), math.inf)
    return model.outcomes[0].scorer
