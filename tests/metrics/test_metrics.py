import numpy as np
import pytest
import sklearn.metrics
from hypothesis import given
from hypothesis import strategies as st

from adcast.core.rows import Scored
from adcast.core.schema import Target
from adcast.metrics.summary import summarise


@given(st.integers(0, 999))
def test_metrics_equal_scikit_learns(seed):
    random = np.random.default_rng(seed)
    scores, labels, weights = random.integers(1, 10, 60) / 10, random.integers(2, size=60), random.uniform(0.1, 3, 60)
    groups = random.integers(12, size=60).astype(np.uint64)
    found = summarise(Scored(scores, labels, weights, groups), Target("y"))

    def oracle(name, rows=slice(None), given=scores):
        return getattr(sklearn.metrics, name)(labels[rows], given[rows], sample_weight=weights[rows])

    mixed = [groups == group for group in set(groups) if 0 < labels[groups == group].mean() < 1]
    constant = np.full(60, np.average(labels, weights=weights))
    assert found["auc"] == pytest.approx(oracle("roc_auc_score"))
    assert found["group_auc"] == pytest.approx(np.mean([oracle("roc_auc_score", rows) for rows in mixed]))
    assert found["log_loss"] == pytest.approx(oracle("log_loss"))
    assert found["normalized_entropy"] == pytest.approx(oracle("log_loss") / oracle("log_loss", given=constant))
    assert found["calibration"] == pytest.approx(weights @ scores / (weights @ labels))
    found = summarise(Scored(scores, labels, weights), Target("y", "quantile"))
    for ours, theirs in (
        ("rmse", "root_mean_squared_error"),
        ("r2", "r2_score"),
        ("pinball_loss", "mean_pinball_loss"),
    ):
        assert found[ours] == pytest.approx(oracle(theirs))
