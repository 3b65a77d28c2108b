"""scikit-learn estimators."""

from numbers import Integral
from typing import Any, Self

import numpy as np
import polars as pl
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import check_random_state
from sklearn.utils.multiclass import check_classification_targets, type_of_target
from sklearn.utils.validation import (
    check_array,
    check_consistent_length,
    check_is_fitted,
    check_non_negative,
    check_X_y,
    column_or_1d,
    validate_data,
)

from adcast.click.training import train
from adcast.core.arrays import Array, Doubles
from adcast.core.compute import forks
from adcast.core.migrations.pickles import estimator_state
from adcast.data.frames import frame_of, is_frame, is_pandas, series_of

__all__ = ["AdcastClassifier", "AdcastRegressor"]

_LABEL = "adcast label"
_WEIGHT = "adcast weight"


class _Estimator(BaseEstimator):  # type: ignore[misc]
    def __init__(self, model: str = "auto", options: dict[str, Any] | None = None, random_state: int = 0) -> None:
        self.model = model
        self.options = options
        self.random_state = random_state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(estimator_state(state))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _train(self, X: Any, labels: Array, sample_weight: Any, objective: str) -> None:
        self._takes_raw_values = is_frame(X)
        frame = self._frame(X, reset=True)
        self._columns = frame.columns
        check_consistent_length(frame, labels)
        # An array's columns are amounts, whatever their values look like.
        kinds = {} if is_frame(X) else dict.fromkeys(frame.columns, "number")
        options: dict[str, Any] = {"objective": objective, "type": kinds, "seed": self._seed()}
        if not is_frame(X):  # with no names to go by, a column that tells the label is taken for a good feature
            options["known"] = "all"
        options |= self.options or {}
        frame = frame.with_columns(pl.Series(_LABEL, labels))
        if sample_weight is not None:
            if options.get("weight"):
                raise ValueError("Give sample_weight or the option weight, not both.")
            weights = _weights(sample_weight, len(frame))
            # A row with no weight must not reach the vocabulary or the bins either.
            frame = frame.with_columns(pl.Series(_WEIGHT, weights)).filter(weights > 0)
            options["weight"] = _WEIGHT
        self.pipeline_ = train(frame, _LABEL, model=self.model, **options)

    def _seed(self) -> int:
        if self.random_state is None or isinstance(self.random_state, Integral):
            return int(self.random_state or 0)
        return int(check_random_state(self.random_state).randint(np.iinfo(np.int32).max))

    def _scores(self, X: Any) -> Array:
        check_is_fitted(self)
        frame = self._frame(X, reset=False)
        # scikit-learn has checked the names, if both sides have them. Otherwise columns go by position.
        frame.columns = self._columns
        return self.pipeline_.predict(frame)

    def _frame(self, X: Any, reset: bool) -> pl.DataFrame:
        """A frame keeps its raw columns, text and lists included. A pandas index is no feature."""
        forks.check_polars()
        if is_pandas(X) and is_frame(X):
            validate_data(self, X, reset=reset, skip_check_array=True)
            return frame_of(X.reset_index(drop=True))
        if is_frame(X):
            return validate_data(self, frame_of(X), reset=reset, skip_check_array=True).clone()
        dtype = None if self._takes_raw_values else [np.float64, np.float32, np.float16]
        fewest_rows = 2 if reset else 1
        values = validate_data(
            self, X, reset=reset, dtype=dtype, ensure_all_finite="allow-nan", ensure_min_samples=fewest_rows
        )
        return pl.DataFrame([series_of(str(place), column) for place, column in enumerate(values.T)])


def _labels(y: Any, numeric: bool) -> Array:
    y = column_or_1d(y, warn=True) if y is not None else y
    return check_X_y(np.zeros((1 if y is None else len(y), 1)), y, y_numeric=numeric)[1]


def _weights(sample_weight: Any, rows: int) -> Doubles:
    if np.isscalar(sample_weight):
        sample_weight = np.full(rows, sample_weight)
    weights = check_array(sample_weight, ensure_2d=False, dtype=np.float64, input_name="sample_weight")
    if weights.shape != (rows,):
        raise ValueError(f"sample_weight has the shape {weights.shape}, and there are {rows} rows.")
    check_non_negative(weights, "sample_weight")
    if not weights.any():
        raise ValueError("Sample weights must contain at least one non-zero number.")
    return weights


class AdcastClassifier(ClassifierMixin, _Estimator):  # type: ignore[misc]
    """For two classes. `options` are those of `adcast.train`, and `pipeline_` is what that returns."""

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        check_classification_targets(y := _labels(y, numeric=False))
        if type_of_target(y) != "binary":
            raise ValueError("Only binary classification is supported.")
        self.classes_, labels = np.unique(y, return_inverse=True)
        self._train(X, labels, sample_weight, "binary")
        return self

    def predict_proba(self, X: Any) -> Array:
        scores = self._scores(X)
        return np.column_stack((1 - scores, scores))

    def predict(self, X: Any) -> Array:
        positive = self._scores(X) > 0.5
        return self.classes_[positive.astype(int)]


class AdcastRegressor(RegressorMixin, _Estimator):  # type: ignore[misc]
    """`options` are those of `adcast.train`, and `pipeline_` is what that returns."""

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        self._train(X, _labels(y, numeric=True), sample_weight, "regression")
        return self

    def predict(self, X: Any) -> Array:
        return self._scores(X)
