"""LightGBM: plain boosting, GOSS or DART."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

import numpy as np
from pydantic import Field

from adcast.core import threads
from adcast.core.arrays import Array, Floats
from adcast.core.options import DenseEncoding, Options
from adcast.core.progress import progress
from adcast.core.rows import Batch
from adcast.core.saved import saved
from adcast.metrics.scores import logit
from adcast.models.base import Model, Task
from adcast.models.stopping import Stopping, best_entry
from adcast.models.trees.matrix import matrix_of

_TREES_WITH_STOPPING, _TREES_WITHOUT = 5000, 300
_TREES_PER_CHECK = 10
_ROWS_FOR_THREADS = 1000


@saved("lightgbm.options")
class LightGBMOptions(DenseEncoding):
    boosting: Literal["gbdt", "goss", "dart"] = "gbdt"
    trees: int | None = Field(None, ge=1)
    """The most trees: by default 5,000 with early stopping, and 300 without."""
    patience: int = Field(60, ge=1)
    """Stop after this many trees with no gain."""
    learning_rate: float = Field(0.05, gt=0)
    leaves: int = Field(24, ge=2, le=131_072)
    min_leaf: int = Field(20, ge=1)
    """The fewest rows in a leaf."""
    feature_fraction: float = Field(0.4, gt=0, le=1)
    row_fraction: float = Field(1.0, gt=0, le=1)
    l2: float = Field(10.0, ge=0)
    category_smoothing: float = Field(50.0, ge=0)
    extra_trees: bool = False
    """Try one random threshold for each column, which is smoother and faster on noisy labels."""
    max_bin: int = Field(255, ge=2, le=65_535)


@saved("lightgbm")
@dataclass
class LightGBM(Model):
    options_type = LightGBMOptions
    objectives = ("binary", "regression", "quantile")

    text: Array = field(default_factory=lambda: np.empty(0, np.uint8))  # the trees, in LightGBM's own format
    token_count: int = 0

    def fit(self, task: Task) -> None:
        import lightgbm

        self.token_count, parameters = task.space.token_count, self._parameters(task)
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
        self.text = np.frombuffer(self._boost(booster, task).encode(), np.uint8)

    def _boost(self, booster: Any, task: Task) -> str:
        stopping, best, dart = Stopping(task, self.history), "", self.options.boosting == "dart"
        trees = self.options.trees or (_TREES_WITHOUT if task.valid is None else _TREES_WITH_STOPPING)
        patience = self.options.patience * (3 if dart else 1)  # DART's loss wanders
        with progress("boosting", unit="trees") as advance:
            for count in range(1, trees + 1):
                last = booster.update() or count == trees or task.out_of_time
                advance(1)
                if count % _TREES_PER_CHECK and not last:
                    continue
                scores = None if task.valid is None else _validation_scores(booster, task)
                # DART rescales earlier trees, so its best model cannot be cut out of a later one.
                if stopping.record(count, None, scores) and dart and (scores is not None or last):
                    best = booster.model_to_string()
                if last or stopping.since_best * _TREES_PER_CHECK >= patience:
                    break
        return best or str(booster.model_to_string(num_iteration=int(best_entry(self.history)["epoch"])))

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
            "num_threads": threads.count(),
            "verbosity": -1,
        }

    @cached_property
    def booster(self) -> Any:
        import lightgbm

        return lightgbm.Booster(model_str=self.text.tobytes().decode())

    def predict(self, batch: Batch) -> Floats:
        if not len(batch):
            return np.empty(0, np.float32)
        count = threads.count() if len(batch) >= _ROWS_FOR_THREADS else 1
        scores = self.booster.predict(matrix_of(batch, self.token_count), raw_score=True, num_threads=count)
        return np.asarray(scores, np.float32)

    def settled(self) -> Options:
        return self.options.but(trees=int(best_entry(self.history)["epoch"]))


def _validation_scores(booster: Any, task: Task) -> Floats:
    """LightGBM keeps them up to date, and shows them only to a metric."""
    shown = []
    booster.eval_valid(lambda scores, _: shown.append(scores.copy()) or ("scores", 0.0, False))  # type: ignore[func-returns-value]
    return np.asarray(logit(shown[0]) if task.objective == "binary" else shown[0], np.float32)
