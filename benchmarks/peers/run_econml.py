"""EconML's learners on each training file, with their uplifts for the rows of its test file."""

import json
import sys
import time
import warnings

import numpy as np
import pandas as pd
from econml.dml import CausalForestDML, LinearDML
from econml.dr import DRLearner
from econml.metalearners import SLearner, TLearner, XLearner
from lightgbm import LGBMRegressor
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.preprocessing import StandardScaler

warnings.simplefilter("ignore")
asked = json.loads(sys.argv[1])


class Chance(LogisticRegression):
    def predict(self, x):
        return self.predict_proba(x)[:, 1]


def trees(count=150, leaves=15):
    return LGBMRegressor(n_estimators=count, learning_rate=0.05, num_leaves=leaves, min_child_samples=100, verbose=-1)


def learners(binary):
    """The arms were drawn at random, so the propensity is a constant."""
    constant = DummyClassifier()
    nuisances = {"model_y": trees(), "model_t": constant, "discrete_treatment": True, "random_state": 0}
    found = {
        "T, linear": TLearner(models=Chance(max_iter=500) if binary else LinearRegression()),
        "S, LightGBM": SLearner(overall_model=trees()),
        "T, LightGBM": TLearner(models=trees()),
        "X, LightGBM": XLearner(models=trees(), cate_models=trees(60, 4), propensity_model=constant),
        "DR, LightGBM": DRLearner(
            model_regression=trees(), model_propensity=constant, model_final=trees(60, 4), random_state=0
        ),
        "LinearDML": LinearDML(**nuisances),
    }
    return found | ({"causal forest": CausalForestDML(**nuisances, min_samples_leaf=50)} if asked["forest"] else {})


seconds = {}
for files in asked["runs"]:
    train, test = pd.read_parquet(files["train"]), pd.read_parquet(files["test"])
    both = pd.get_dummies(pd.concat([train, test])[asked["traits"]], dtype=float)
    scaler = StandardScaler().fit(both[: len(train)])
    x, later = scaler.transform(both[: len(train)]), scaler.transform(both[len(train) :])
    y, treated = train["y"].to_numpy(float), (train["arm"] != "control").to_numpy(int)
    uplifts = {}
    for name, learner in learners(set(y) <= {0, 1}).items():
        started = time.process_time()
        uplifts[name] = np.ravel(learner.fit(y, treated, X=x).effect(later))
        seconds[name] = seconds.get(name, 0) + time.process_time() - started
    pd.DataFrame(uplifts).to_parquet(files["uplifts"])
print(json.dumps(seconds))
