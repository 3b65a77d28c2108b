import pickle

import numpy as np
import pytest
from helpers import assert_same_scores, click_log
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.estimator_checks import parametrize_with_checks

from adcast.sklearn import AdcastClassifier, AdcastRegressor

pytestmark = pytest.mark.filterwarnings("ignore::adcast.AdcastWarning")


QUICK = {"trees": 60, "learning_rate": 0.2, "threads": 1}


@parametrize_with_checks([AdcastClassifier("ffm"), AdcastRegressor("lightgbm", QUICK)])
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
