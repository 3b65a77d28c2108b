"""LightGBM: gradient-boosted trees, each grown leaf by leaf on histograms to mend the errors of those before it.

    score = base + sum_t leaf_t(x)
    a leaf's value = -learning_rate x sum g / (sum h + l2)

g and h are the loss's first and second derivatives at the leaf's rows. With GOSS a tree sees the rows with large
gradients and a sample of the rest. With DART it is fitted while some earlier trees are dropped.

Shapes: x is (rows, category codes + numbers + frequent list values). The trees are kept as a `Forest`.
Source: Ke et al., 2017, "LightGBM: A Highly Efficient Gradient Boosting Decision Tree".
Rashmi and Gilad-Bachrach, 2015, "DART: Dropouts meet Multiple Additive Regression Trees".
"""

import math
import socket
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from pydantic import Field

from adcast.core.arrays import Array, Doubles, Floats
from adcast.core.compute import threads
from adcast.core.compute.team import Team
from adcast.core.errors import MissingLibraryError
from adcast.core.rows import Batch
from adcast.core.saved import saved
from adcast.metrics.scores import logit
from adcast.models.base import Task
from adcast.models.trees.base import TreeOptions, Trees, dense_matrix_of, matrix_of
from adcast.models.trees.dumps import lightgbm_forest, lightgbm_gains
from adcast.models.trees.forest import Forest

if TYPE_CHECKING:
    from lightgbm import Booster, Dataset

_ROWS_FOR_THREADS = 1000  # fewer get one thread
_ROWS_TO_BIN, _ROWS_TO_BIN_IF_WIDE, _MOST_COLUMNS_FOR_A_FULL_SAMPLE = 200_000, 35_000, 150
_DART_PATIENCE = 3  # times the usual, since DART's loss wanders

# On small data, the least sizes of a leaf and of a group of categories shrink, or no tree could split.
_ROWS_PER_MINIMUM = 20  # neither is above the rows divided by this
_MIN_GROUP = 100  # LightGBM's default
_ROWS_PER_SMOOTHING = 100  # category_smoothing is at most the rows divided by this


@saved("lightgbm.options")
class LightGBMOptions(TreeOptions):
    boosting: Literal["gbdt", "goss", "dart"] = "gbdt"
    """Plain boosting, gradient-based sampling of rows, or dropout of trees."""
    min_leaf: int = Field(20, ge=1)
    """The fewest rows in a leaf."""
    min_gain: float = Field(0.0, ge=0)
    """The least gain of a split. Noise gains about as a chi-squared does, so near 10, trees stop by themselves."""
    category_smoothing: float = Field(50.0, ge=0)
    """Draws the order of a column's categories toward their mean."""
    extra_trees: bool = False
    """Try one random threshold for each column, which is smoother and faster on noisy labels."""

    def unused(self) -> dict[str, str]:
        return {"row_fraction": "goss samples the rows itself"} if self.boosting == "goss" else {}


@saved("lightgbm")
@dataclass
class LightGBM(Trees):
    options_type = LightGBMOptions
    cell_bytes = 2

    column_gains: Doubles = field(default_factory=lambda: np.empty(0))

    def grown(self, task: Task) -> Array:
        lightgbm = _library()
        network = _distributed_parameters(task.team)
        parameters = self._parameters(task) | network
        codes = list(range(task.space.category_count))

        def dataset(batch: Batch, reference: "Dataset | None" = None) -> "Dataset":
            has_few_tokens = 0 < self.token_count <= len(task.space.value_names)  # dense is then smaller, and quicker
            matrix = (dense_matrix_of if has_few_tokens else matrix_of)(batch, self.token_count)
            return lightgbm.Dataset(
                matrix, batch.label, reference, batch.weight, categorical_feature=codes, params=parameters
            )

        train = dataset(task.train)
        booster = lightgbm.Booster(parameters, train)
        if task.valid is not None:
            booster.add_valid(dataset(task.valid, train), "valid")
        dart = self.options.boosting == "dart"
        patience = self.options.patience * (_DART_PATIENCE if dart else 1)
        best = ""
        for _ in self.boost(task, booster.update, lambda: _validation_scores(booster, task), patience):
            # DART rescales earlier trees, so its best model cannot be cut out of a later one.
            best = booster.model_to_string() if dart else ""
        if network:
            booster.free_network()
        return np.frombuffer((best or booster.model_to_string(self.best_count)).encode(), np.uint8)

    def _parameters(self, task: Task) -> dict[str, Any]:
        options = self.options
        goss = options.boosting == "goss"
        rows = task.rows
        largest_minimum = math.ceil(rows / _ROWS_PER_MINIMUM)
        return {
            "objective": task.objective,
            "alpha": task.quantile,
            "metric": "None",
            "boosting": "gbdt" if goss else options.boosting,
            "data_sample_strategy": "goss" if goss else "bagging",
            "learning_rate": options.learning_rate,
            "num_leaves": options.leaves,
            "min_data_in_leaf": min(options.min_leaf, largest_minimum),
            "min_gain_to_split": options.min_gain,
            "min_data_per_group": min(_MIN_GROUP, largest_minimum),
            "feature_fraction": options.feature_fraction,
            "bagging_fraction": 1.0 if goss else options.row_fraction,
            "bagging_freq": int(options.row_fraction < 1 and not goss),
            "lambda_l2": options.l2,
            "cat_smooth": min(options.category_smoothing, rows / _ROWS_PER_SMOOTHING),
            "extra_trees": options.extra_trees,
            "max_bin": options.max_bin,
            "bin_construct_sample_cnt": _rows_to_bin(task),
            "seed": task.seed,
            "deterministic": True,
            "force_col_wise": True,
            "num_threads": _threads_for(len(task.train)),
            "verbosity": -1,
        }

    @staticmethod
    def forest_of(dump: Array) -> Forest:
        return lightgbm_forest(dump.tobytes().decode())

    def keep(self, dumps: list[Array]) -> None:
        super().keep(dumps)
        self.column_gains = np.sum([lightgbm_gains(dump.tobytes().decode()) for dump in dumps], axis=0)

    def gains(self) -> Doubles:
        """Each column's summed split gain."""
        return self.column_gains


def booster_of(dump: Array) -> "Booster":
    return _library().Booster(model_str=dump.tobytes().decode())


def _library() -> Any:
    try:
        import lightgbm
    except OSError as error:  # its wheels link to OpenMP, but do not bring it
        raise MissingLibraryError(
            "LightGBM cannot be loaded, most likely for lack of OpenMP; run `brew install libomp` on macOS, or "
            f"`apt-get install libgomp1` on Debian or Ubuntu. The system said: {str(error).splitlines()[0]}"
        ) from error
    return lightgbm


def _rows_to_bin(task: Task) -> int:
    """The thresholds come from a sample. On a wide table, sorting LightGBM's usual one takes as long as the trees."""
    is_wide = len(task.space.value_names) > _MOST_COLUMNS_FOR_A_FULL_SAMPLE
    return _ROWS_TO_BIN_IF_WIDE if is_wide else _ROWS_TO_BIN


def _threads_for(rows: int) -> int:
    return threads.for_openmp() if rows >= _ROWS_FOR_THREADS else 1


def _validation_scores(booster: "Booster", task: Task) -> Floats:
    """The raw scores of the validation rows. LightGBM keeps them up to date, and shows them only to a metric."""
    shown = []

    def metric(scores: Array, _: "Dataset") -> tuple[str, float, bool]:
        shown.append(scores.copy())
        return "scores", 0.0, False

    booster.eval_valid(metric)
    return np.asarray(logit(shown[0]) if task.objective == "binary" else shown[0], np.float32)


def _distributed_parameters(team: Team) -> dict[str, Any]:
    """Those of LightGBM's data-parallel training, in which the team's boosters all-reduce their histograms."""
    if team.size == 1:
        return {}
    with socket.socket() as probe:  # held until all have one, so that two members on one host get different ports
        probe.bind((team.address(), 0))
        host, port = probe.getsockname()
        machines = team.all_gather(f"{host}:{port}")
    team.all_gather(None)  # nobody calls a port before its probe has let it go
    return {
        "tree_learner": "data",
        "pre_partition": True,
        "machines": ",".join(machines),
        "num_machines": team.size,
        "local_listen_port": port,
    }
