import pickle

import numpy as np
import pandas as pd
import pytest
from helpers import assert_same_scores, click_log
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.estimator_checks import parametrize_with_checks

from adcast.sklearn import AdcastClassifier, AdcastRegressor

pytestmark = pytest.mark.filterwarnings("ignore::adcast.AdcastWarning")


QUICK = {"trees": 60, "learning_rate": 0.2, "threads": 1}


# As for scikit-learn's own forests, boosting and SGD.
RESAMPLED = {"check_sample_weight_equivalence_on_dense_data": "repeated rows change which rows are held out"}


@parametrize_with_checks(
    [AdcastClassifier("ffm"), AdcastRegressor("lightgbm", QUICK)],
    expected_failed_checks=lambda estimator: RESAMPLED if isinstance(estimator, AdcastRegressor) else {},
    xfail_strict=True,
)
def test_scikit_learns_own_checks(estimator, check):
    check(estimator)


def test_raw_frames_work_in_a_pipeline_and_a_search():
    log = click_log().to_pandas()
    labels = np.where(log.pop("click"), "clicked", "ignored")
    steps = make_pipeline(FunctionTransformer(lambda frame: frame.drop(columns="truth")), AdcastClassifier("lr"))
    grid = {"adcastclassifier__options": [{"ignore": "ad,price"}, None]}
    search = GridSearchCV(steps, grid, cv=2, scoring="roc_auc").fit(log, labels)
    assert search.best_params_ == {"adcastclassifier__options": None}
    assert search.best_score_ > 0.7


def test_a_network_survives_pickling():
    log = click_log(300)
    model = AdcastClassifier("mlp", {"epochs": 1}).fit(log.drop("click", "truth"), log["click"])
    rows = log.drop("click", "truth")
    assert_same_scores(pickle.loads(pickle.dumps(model)).predict_proba(rows), model.predict_proba(rows))


LOG = click_log(600)
X, Y = LOG.select("ad", "site_id", "price"), LOG["click"].to_numpy()
LINEAR = AdcastClassifier("lr", {"threads": 1})


def test_sample_weights_move_the_scores_as_they_move_the_mean():
    weights = np.where(Y, 4.0, 1.0)
    scores = clone(LINEAR).fit(X, Y, sample_weight=weights).predict_proba(X)[:, 1]
    assert np.average(scores, weights=weights) == pytest.approx(np.average(Y, weights=weights), abs=0.05)
    assert scores.mean() > Y.mean() + 0.15


def test_a_row_with_no_weight_is_no_row():
    kept = np.arange(len(Y)) % 3 > 0
    weighted = clone(LINEAR).fit(X, np.where(kept, Y, 1), sample_weight=kept)
    assert_same_scores(weighted.predict_proba(X), clone(LINEAR).fit(X.filter(kept), Y[kept]).predict_proba(X))


@pytest.mark.parametrize("weights", [-np.ones(600), np.full(600, np.nan), np.ones(599), np.zeros(600)], ids=range(4))
def test_unusable_sample_weights_are_refused(weights):
    with pytest.raises(ValueError, match=r"(?i)sample.weight"):
        clone(LINEAR).fit(X, Y, sample_weight=weights)


def test_columns_go_by_position_when_one_side_has_no_names():
    model = clone(LINEAR).fit(X.to_pandas().rename_axis("row"), Y)
    assert model.feature_names_in_.tolist() == X.columns
    expected = model.predict_proba(X)
    assert_same_scores(model.predict_proba(X.to_arrow()), expected)
    with pytest.warns(UserWarning, match="does not have valid feature names"):
        assert_same_scores(model.predict_proba(X.to_pandas().to_numpy()), expected)
    with pytest.raises(ValueError, match="same order"):
        model.predict_proba(X.select(X.columns[::-1]))

    numbers = X.select("site_id", "price").to_numpy()
    model = clone(LINEAR).set_params(random_state=np.random.RandomState(1)).fit(numbers.astype(np.float32), Y)
    with pytest.warns(UserWarning, match="fitted without feature names"):
        named = model.predict_proba(pd.DataFrame(numbers, columns=["b", "a"]))
    assert_same_scores(named, model.predict_proba(numbers.astype(np.float32)))
