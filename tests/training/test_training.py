import numpy as np
import polars as pl
import pytest
from helpers import click_log, train

import adcast
from adcast.core.rows import Scored
from adcast.metrics.scores import auc
from adcast.scoring.calibration import Calibration
from adcast.training.calibration.line import fitted_line
from adcast.training.folds import prepare
from adcast.training.options.settings import read_settings
from adcast.training.planning.plans import choose_plan
from adcast.training.reading import read
from adcast.training.splitting import split

LOG, TEST = click_log(), click_log(seed=1).drop("truth")


def history(model):
    return model.record.members[0]["history"]


def test_the_latest_rows_validate_even_in_a_shuffled_file():
    flipped = pl.when(pl.col("time") >= 1700).then(1 - pl.col("click")).otherwise("click")
    timed = LOG.with_row_index("time").with_columns(click=flipped).sample(fraction=1, shuffle=True, seed=0)
    record = train(timed, time="time").record
    assert record.held_out == "the latest 300 rows"
    assert record.validation["auc"] < 0.3


def test_without_early_stopping_epochs_are_exact():
    model = train(LOG, "ffm", epochs=3, early_stopping=False)
    assert [entry["epoch"] for entry in history(model)] == [1, 2, 3]
    assert model.record.held_out is None


def test_the_best_epoch_is_returned_though_patience_never_ran_out():
    random = np.random.default_rng(0)
    ids = pl.DataFrame({name: random.integers(8000, size=20_000) for name in ("user_id", "ad_id")})
    data = ids.with_columns(click=random.integers(2, size=20_000))
    model = train(data.head(16_000), "ffm", valid=data.tail(4000), epochs=10, patience=99, learning_rate=0.5)
    best = min(history(model), key=lambda entry: entry["valid_loss"])
    assert best["epoch"] < len(history(model)) == 10
    assert model.evaluate(data.tail(4000))["auc"] == pytest.approx(best["valid_auc"], abs=1e-6)


@pytest.mark.parametrize("boosting", ["gbdt", "goss", "dart"])
def test_trees_reproduce_their_reported_score(boosting):
    model = train(LOG, "lightgbm", boosting=boosting, valid=TEST, learning_rate=0.5, trees=150)
    best = min(history(model), key=lambda entry: entry["valid_loss"])
    assert best["epoch"] < history(model)[-1]["epoch"]
    assert auc(model.predict(TEST), TEST["click"].to_numpy()) == pytest.approx(best["valid_auc"], abs=1e-5)
    assert model.evaluate(TEST)["log_loss"] == pytest.approx(model.record.validation["log_loss"], abs=1e-6)


def test_one_class_is_refused_in_training_and_undefined_in_evaluation():
    with pytest.raises(adcast.AdcastError, match="'click' has one class"):
        train(LOG.filter(click=0))
    with pytest.warns(adcast.AdcastWarning, match="AUC is undefined"):
        assert train(LOG).evaluate(TEST.filter(click=0))["auc"] is None


def test_a_model_that_cannot_fit_is_refused_with_its_size():
    wide = pl.DataFrame({f"c{field}": ["a", "b"] * 20 for field in range(80)}).with_columns(click=np.arange(40) // 20)
    with pytest.raises(adcast.AdcastError, match=r"80 fields and dim 50 needs [\d,]{14,} bytes"):
        train(wide, "ffm", dim=50, hash_bits=27)


def test_group_auc_is_reported():
    metrics = train(LOG, group="ad").evaluate(TEST)
    assert 0.6 < metrics["group_auc"] < metrics["auc"]


def test_a_time_limit_that_has_passed_still_gives_a_model():
    with pytest.warns(adcast.AdcastWarning, match="time limit cut training short: lightgbm was stopped after 1 tree"):
        model = train(LOG, "lightgbm", time_limit=1e-3)
    assert history(model)[-1]["epoch"] == 1
    metrics = model.evaluate(TEST)
    assert metrics["auc"] > 0.6
    assert metrics["calibration_error"] < 0.05


@pytest.mark.parametrize("name", ["ffm", "xgboost", "mlp", "deepgbm"])
def test_a_time_limit_says_how_far_training_got(name):
    with pytest.warns(adcast.AdcastWarning, match=rf"{name} was stopped after [\d.]+ .*{name} was not fitted again"):
        model = train(LOG, name, time_limit=1e-3)
    assert any("was stopped after" in choice for choice in adcast.inspect(model)["choices"])


@pytest.mark.filterwarnings("error::adcast.AdcastWarning")
def test_a_time_limit_that_was_kept_says_nothing():
    assert train(LOG, "blend", members="lr,lightgbm", time_limit="1h").record.choices == []


def test_a_member_that_is_not_refitted_is_scored_with_the_counts_that_it_learned():
    log = click_log().select("ad", "click")
    model = train(log, "lightgbm", counts="ad", rates="ad", refit=False)
    assert len(model.scorer.features.steps) == 1
    settings = read_settings({"label": "click", "model": "lightgbm", "counts": "ad", "rates": "ad"})
    dataset = read(log, settings)
    holdout = split(dataset, settings)
    folds = prepare(dataset, holdout, choose_plan(dataset, holdout, settings), settings)
    expected = log.select(pl.len().over("ad")).to_series().to_numpy()
    learned = folds.validating[0].train.spool()
    np.testing.assert_array_equal(learned.number_column("count(ad)"), expected[learned.index] - 1)
    scored = model.scorer.extended(model.trained.parse(log))
    np.testing.assert_array_equal(scored.number_column("count(ad)"), expected)


def test_calibration_mends_overconfidence():
    random = np.random.default_rng(0)
    logits = random.normal(-2, 1, 200_000)
    labels = random.random(len(logits)) < 1 / (1 + np.exp(-logits))
    fitted = fitted_line(Calibration("binary"), Scored(2 * logits + 1, labels, np.ones(len(logits))))
    assert (fitted.slope, fitted.shift) == pytest.approx((0.5, -0.5), abs=0.03)


@pytest.mark.parametrize("share", [0.15, 0.4])
def test_the_share_asked_for_is_held_out(share):
    assert train(click_log(), valid_share=share).record.validation["rows"] == pytest.approx(2000 * share, abs=2)


@pytest.mark.parametrize(
    "options",
    [
        {"negatives": 0.5, "label": "price", "objective": "regression"},
        {"quantile": 0.9},
        {"folds": 3, "time": "price"},
        {"valid_share": 0.3, "early_stopping": False},
        {"resume": True},
    ],
    ids=lambda options: next(iter(options)),
)
def test_an_option_with_no_effect_is_refused(options):
    with pytest.raises(adcast.AdcastError, match=f"option {next(iter(options))} has no effect: it needs"):
        train(click_log(200), **options)


def test_auto_holds_out_the_share_that_is_asked_for():
    assert train(click_log(500), "auto", valid_share=0.4, trees=2).record.held_out == "200 random rows"
