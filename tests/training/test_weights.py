"""Row weights: thinned logs, uneven weights, and their scale, in training and in updates."""

import numpy as np
import polars as pl
import pytest
from helpers import assert_same_scores, click_log, read, train
from scipy.special import expit, logit
from sklearn.metrics import roc_auc_score

from adcast.scoring.row_weights import tempered

LOG, MORE, LATER = click_log(2000), click_log(1500, seed=1).drop("truth"), click_log(2000, seed=2)
THINNED = pl.when(pl.col("click") == 1).then(1.0).otherwise(83.5)
KINDS = {"lr": {}, "ffm": {"crosses": "found"}, "lightgbm": {"rates": "all"}, "mlp": {"epochs": 2}}


def auc(model, log=LATER):
    return roc_auc_score(log["click"], model.predict(log))


@pytest.mark.parametrize("name", KINDS)
def test_a_thinned_log_gives_the_unweighted_model_at_the_weighted_odds(name):
    plain = train(LOG, name, **KINDS[name])
    weighted = train(LOG.with_columns(w=THINNED), name, weight="w", **KINDS[name])
    assert_same_scores(weighted.predict(LATER), expit(logit(plain.predict(LATER)) - np.log(83.5)))
    plain.update(MORE)
    weighted.update(MORE.with_columns(w=THINNED))
    assert_same_scores(weighted.predict(LATER), expit(logit(plain.predict(LATER)) - np.log(83.5)))


def test_a_thinned_log_is_calibrated_to_all_rows():
    whole = click_log(80_000, shift=-5.5)
    kept = whole.filter((pl.col("click") == 1) | (pl.int_range(pl.len()) % 40 == 0))
    model = train(kept.with_columns(w=40 - 39 * pl.col("click")), weight="w")
    later = click_log(5000, seed=1, shift=-5.5)
    assert model.predict(later).mean() == pytest.approx(expit(later["truth"].to_numpy()).mean(), rel=0.1)
    assert model.record.validation["calibration"] == pytest.approx(1, abs=0.2)


def test_an_update_may_be_thinned_though_training_was_not():
    whole, later = click_log(60_000, seed=1, shift=-4.5), click_log(20_000, seed=2, shift=-4.5)
    kept = whole.filter((pl.col("click") == 1) | (pl.int_range(pl.len()) % 30 == 0)).drop("truth")
    model = train(click_log(1500, shift=-4.5).with_columns(w=1), "ffm", weight="w")
    model.update(kept.with_columns(w=30 - 29 * pl.col("click")))
    assert auc(model, later) > roc_auc_score(later["click"], later["truth"]) - 0.02
    assert model.predict(later).mean() == pytest.approx(expit(later["truth"].to_numpy()).mean(), rel=0.12)


@pytest.mark.parametrize(("label", "objective"), [("click", "binary"), ("price", "regression")])
def test_the_scale_of_weights_changes_nothing(label, objective):
    def scores(in_training, in_the_update):
        uneven = 1 + pl.int_range(pl.len()) % 3
        model = train(LOG.with_columns(w=uneven * in_training), label=label, objective=objective, weight="w")
        return model.update(MORE.with_columns(w=uneven * in_the_update)).predict(LATER)

    np.testing.assert_allclose(scores(1000, 0.01), scores(1, 1), rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("name", ["ffm", "lightgbm"])
def test_a_few_heavy_rows_do_not_wreck_a_model(name):
    weights = np.where(np.random.default_rng(0).random(len(LOG)) < 0.02, 1000.0, 1)
    log = LOG.with_columns(w=weights)
    model = train(log, name, weight="w")
    assert auc(model) > auc(train(LOG, name)) - 0.015
    wanted = np.average(log["click"], weights=weights)
    assert model.predict(log).mean() == pytest.approx(wanted, rel=0.15)


def test_uneven_weights_that_follow_a_column_are_kept():
    log = LOG.with_columns(w=pl.when((pl.col("site_id") == 570) & (pl.col("click") == 0)).then(50).otherwise(1))
    dataset = read(log.drop("truth"), label="click", weight="w")
    assert tempered(dataset) is dataset
    scores = train(log, "lightgbm", weight="w").predict(log)
    for own in (log["site_id"] == 570, log["site_id"] != 570):
        rows, wanted = log.filter(own), own.to_numpy()
        rate = np.average(rows["click"], weights=rows["w"])
        assert np.average(scores[wanted], weights=rows["w"]) == pytest.approx(rate, rel=0.3)


def test_a_shared_network_is_calibrated_to_the_weights_for_each_label():
    def with_purchases(log):
        return log.with_columns(buy=pl.col("click") * (pl.int_range(pl.len()) % 3 == 0), w=10 - 9 * pl.col("click"))

    model = train(with_purchases(click_log(4000)), "mmoe", label=["click", "buy"], weight="w", epochs=3)
    for metrics in model.evaluate(with_purchases(LATER))["labels"].values():
        assert metrics["calibration"] == pytest.approx(1, abs=0.2)
        assert metrics["auc"] > 0.7
