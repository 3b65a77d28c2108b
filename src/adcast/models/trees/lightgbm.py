"""LightGBM: plain boosting, GOSS or DART."""

import math
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from pydantic import Field

from adcast.core.arrays import Array, Floats
from adcast.core.compute import threads
from adcast.core.rows import Batch
from adcast.core.saved import saved
from adcast.metrics.scores import logit
from adcast.models.base import Task
from adcast.models.trees.base import TreeOptions, Trees
from adcast.models.trees.matrix import matrix_of

_ROWS_FOR_THREADS = 1000


@saved("lightgbm.options")
class LightGBMOptions(TreeOptions):
    boosting: Literal["gbdt", "goss", "dart"] = "gbdt"
    """Plain boosting, gradient-based sampling of rows, or dropout of trees."""
    min_leaf: int = Field(20, ge=1)
    """The fewest rows in a leaf."""
    category_smoothing: float = Field(50.0, ge=0)
    """Draws the order of a column's categories toward their mean."""
    extra_trees: bool = False
    """Try one random threshold for each column, which is smoother and faster on noisy labels."""


@saved("lightgbm")
@dataclass
class LightGBM(Trees):
    options_type = LightGBMOptions
    cell_bytes = 2

    def grown(self, task: Task) -> Array:
        import lightgbm

        parameters = self._parameters(task)
        codes = list(range(task.space.category_count))

        def dataset(batch: Batch, reference: Any = None) -> Any:
            matrix = matrix_of(batch, self.token_count)
            return lightgbm.Dataset(
                matrix, batch.label, reference, batch.weight, categorical_feature=codes, params=parameters
            )

        train = dataset(task.train)
        booster = lightgbm.Booster(parameters, train)
        if task.valid is not None:
            booster.add_valid(dataset(task.valid, train), "valid")
        best, dart = "", self.options.boosting == "dart"
        patience = self.options.patience * (3 if dart else 1)  # DART's loss wanders
        for _ in self.boost(task, booster.update, lambda: _validation_scores(booster, task), patience):
            # DART rescales earlier trees, so its best model cannot be cut out of a later one.
            best = booster.model_to_string() if dart else ""
        return np.frombuffer((best or booster.model_to_string(self.best_count)).encode(), np.uint8)

    def _parameters(self, task: Task) -> dict[str, Any]:
        options, goss = self.options, self.options.boosting == "goss"
        return {
            "objective": task.objective,
            "alpha": task.quantile,
            "metric": "None",
            "boosting": "gbdt" if goss else options.boosting,
            "data_sample_strategy": "goss" if goss else "bagging",
            "learning_rate": options.learning_rate,
            "num_leaves": options.leaves,
            "min_data_in_leaf": min(options.min_leaf, math.ceil(len(task.train) / 20)),
            "min_data_per_group": min(100, math.ceil(len(task.train) / 20)),
            "feature_fraction": options.feature_fraction,
            "bagging_fraction": 1.0 if goss else options.row_fraction,
            "bagging_freq": int(options.row_fraction < 1 and not goss),
            "lambda_l2": options.l2,
            "cat_smooth": min(options.category_smoothing, len(task.train) / 100),
            "extra_trees": options.extra_trees,
            "max_bin": options.max_bin,
            "seed": task.seed,
            "deterministic": True,
            "force_col_wise": True,
            "num_threads": _threads_for(len(task.train)),
            "verbosity": -1,
        }

    def opened(self, dump: Array) -> Any:
        import lightgbm

        return lightgbm.Booster(model_str=dump.tobytes().decode())

    def scores(self, booster: Any, matrix: Any) -> Array:
        return booster.predict(matrix, raw_score=True, num_threads=_threads_for(matrix.shape[0]))

    def gains(self) -> Array:
        """Each column's summed split gain."""
        return np.sum([booster.feature_importance("gain") for booster in self.boosters], axis=0)


def _threads_for(rows: int) -> int:
    return threads.count() if rows >= _ROWS_FOR_THREADS else 1


def _validation_scores(booster: Any, task: Task) -> Floats:
    """LightGBM keeps them up to date, and shows them only to a metric."""
    shown = []
    booster.eval_valid(lambda scores, _: shown.append(scores.copy()) or ("scores", 0.0, False))  # type: ignore[func-returns-value]
    return np.asarray(logit(shown[0]) if task.objective == "binary" else shown[0], np.float32)
