"""XGBoost: gradient-boosted trees, here grown leaf by leaf on histograms. It is an extra, which only training needs.

    score = base + sum_t leaf_t(x)
    a leaf's value = -learning_rate x sum g / (sum h + l2)

g and h are the loss's first and second derivatives at the leaf's rows.

Shapes: x is (rows, category codes + numbers + frequent list values). The trees are kept as a `Forest`.
Source: Chen and Guestrin, 2016, "XGBoost: A Scalable Tree Boosting System".
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from adcast.core.arrays import Array
from adcast.core.compute import threads
from adcast.core.errors import import_extra
from adcast.core.rows import Batch
from adcast.core.saved import saved
from adcast.models.base import Task
from adcast.models.trees.base import TreeOptions, Trees, matrix_of
from adcast.models.trees.dumps import xgboost_forest
from adcast.models.trees.forest import Forest

if TYPE_CHECKING:
    from xgboost import DMatrix

_OBJECTIVES = {"binary": "binary:logistic", "regression": "reg:squarederror", "quantile": "reg:quantileerror"}


@saved("xgboost.options")
class XGBoostOptions(TreeOptions):
    pass


@saved("xgboost")
@dataclass
class XGBoost(Trees):
    options_type = XGBoostOptions
    cell_bytes = 12

    def grown(self, task: Task) -> Array:
        xgboost = import_extra("xgboost", "xgboost")
        space = task.space
        amounts = len(space.value_names) - space.category_count + self.token_count
        kinds = ["c"] * space.category_count + ["q"] * amounts  # categorical, then quantitative

        def matrix(batch: Batch) -> "DMatrix":
            values = matrix_of(batch, self.token_count)
            return xgboost.DMatrix(
                values, batch.label, weight=batch.weight, feature_types=kinds, enable_categorical=True
            )

        matrices = [matrix(batch) for batch in (task.train, task.valid) if batch is not None]
        booster = xgboost.Booster(self._parameters(task), matrices)

        def grow() -> bool:
            booster.update(matrices[0], booster.num_boosted_rounds())
            return False  # XGBoost never says that it can grow no more

        def validation_scores() -> Array:
            return booster.predict(matrices[1], output_margin=True)

        for _ in self.boost(task, grow, validation_scores, self.options.patience):
            pass  # the best model is cut out of the last one
        return np.frombuffer(booster[: self.best_count].save_raw("ubj"), np.uint8)

    def _parameters(self, task: Task) -> dict[str, Any]:
        options = self.options
        return {
            "objective": _OBJECTIVES[task.objective],
            **({"quantile_alpha": task.quantile} if task.objective == "quantile" else {}),
            "grow_policy": "lossguide",
            "max_depth": 0,
            "max_leaves": options.leaves,
            "learning_rate": options.learning_rate,
            "colsample_bytree": options.feature_fraction,
            "subsample": options.row_fraction,
            "reg_lambda": options.l2,
            "max_bin": options.max_bin,
            "seed": task.seed,
            "seed_per_iteration": True,
            "nthread": threads.for_openmp(),
        }

    @staticmethod
    def forest_of(dump: Array) -> Forest:
        booster = import_extra("xgboost", "xgboost").Booster({"nthread": 1}, model_file=bytearray(dump))
        return xgboost_forest(booster.save_raw("json").decode())
