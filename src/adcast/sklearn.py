"""scikit-learn estimators."""

from typing import Any, Self

import numpy as np
import polars as pl
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils.multiclass import check_classification_targets, type_of_target
from sklearn.utils.validation import check_consistent_length, check_is_fitted, check_X_y, column_or_1d, validate_data

from adcast.click.training import train
from adcast.core.arrays import Array
from adcast.data.frames import frame_of

__all__ = ["AdcastClassifier", "AdcastRegressor"]

_LABEL = "adcast label"


class _Estimator(BaseEstimator):  # type: ignore[misc]
    def __init__(self, model: str = "auto", options: dict[str, Any] | None = None, random_state: int = 0) -> None:
        self.model, self.options, self.random_state = model, options, random_state

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _train(self, X: Any, labels: Array, objective: str) -> None:
        frame = self._frame(X, reset=True)
        check_consistent_length(frame, labels)
        # An array's columns are amounts, whatever their values look like.
        kinds = {} if hasattr(X, "columns") else dict.fromkeys(frame.columns, "number")
        options: dict[str, Any] = {"objective": objective, "type": kinds, "seed": self.random_state or 0}
        options |= self.options or {}
        self.pipeline_ = train(frame.with_columns(pl.Series(_LABEL, labels)), _LABEL, model=self.model, **options)

    def _scores(self, X: Any) -> Array:
        check_is_fitted(self)
        return self.pipeline_.predict(self._frame(X, reset=False))

    def _frame(self, X: Any, reset: bool) -> pl.DataFrame:
        """A frame keeps its raw columns, text and lists included."""
        if hasattr(X, "columns"):
            return frame_of(validate_data(self, X, reset=reset, skip_check_array=True))
        limits = {"ensure_all_finite": "allow-nan", "ensure_min_samples": 1 + reset}
        values = validate_data(self, X, reset=reset, dtype=np.float64, **limits)
        return pl.DataFrame(values, [str(name) for name in self._names()], orient="row")

    def _names(self) -> Any:
        return getattr(self, "feature_names_in_", range(self.n_features_in_))


def _labels(y: Any, numeric: bool) -> Array:
    y = column_or_1d(y, warn=True) if y is not None else y
    return check_X_y(np.zeros((1 if y is None else len(y), 1)), y, y_numeric=numeric)[1]


class AdcastClassifier(ClassifierMixin, _Estimator):  # type: ignore[misc]
    """For two classes. `options` are those of `adcast.train`, and `pipeline_` is what that returns."""

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags

    def fit(self, X: Any, y: Any) -> Self:
        check_classification_targets(y := _labels(y, numeric=False))
        if type_of_target(y) != "binary":
            raise ValueError("Only binary classification is supported.")
        self.classes_, labels = np.unique(y, return_inverse=True)
        self._train(X, labels, "binary")
        return self

    def predict_proba(self, X: Any) -> Array:
        scores = self._scores(X)
        return np.column_stack((1 - scores, scores))

    def predict(self, X: Any) -> Array:
        positive = self._scores(X) > 0.5
        return self.classes_[positive.astype(int)]


class AdcastRegressor(RegressorMixin, _Estimator):  # type: ignore[misc]
    """`options` are those of `adcast.train`, and `pipeline_` is what that returns."""

    def fit(self, X: Any, y: Any) -> Self:
        self._train(X, _labels(y, numeric=True), "regression")
        return self

    def predict(self, X: Any) -> Array:
        return self._scores(X)
