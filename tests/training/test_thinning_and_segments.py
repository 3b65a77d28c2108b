"""`negatives_kept` and `calibrate_by`."""

import numpy as np
import polars as pl
import pytest
from helpers import click_log, train
from sklearn.metrics import log_loss

import adcast

SHARE = 0.05


def thinned(log, seed=0):
    return log.filter((pl.col("click") == 1) | (np.random.default_rng(seed).random(len(log)) < SHARE)).drop("truth")


@pytest.fixture(scope="module")
def logs():
    return [click_log(20_000, seed, shift=-5) for seed in (0, 1)]


def test_a_thinned_log_gives_the_scores_and_metrics_of_the_whole(logs, run):
    earlier, later = logs
    thinned(earlier).write_csv("a.csv")
    (test := thinned(later)).write_csv("b.csv")
    run(f"train a.csv --label click --model lr --negatives-kept {SHARE} -o m.model")
    model = adcast.load("m.model")
    assert model.predict(later).mean() == pytest.approx(later["click"].mean(), rel=0.15)

    expected = log_loss(test["click"], model.predict(test), sample_weight=np.where(test["click"], 1, 1 / SHARE))
    assert model.evaluate("b.csv")["log_loss"] == pytest.approx(expected, rel=1e-4)
    compared = adcast.compare("b.csv", models=["m.model", train(earlier)])["models"]
    assert {line["model"]: line["log_loss"] for line in compared}["m.model"] == pytest.approx(expected, rel=1e-4)
    assert all(line["calibration"] == pytest.approx(1, abs=0.2) for line in compared)
    assert not adcast.inspect("b.csv", against=model)["drifted"]

    run("update m.model b.csv")
    assert adcast.load("m.model").predict(later).mean() == pytest.approx(later["click"].mean(), rel=0.15)


def test_a_whole_log_is_not_taken_for_a_thinned_one(logs):
    model, whole = train(thinned(logs[0]), negatives_kept=SHARE), logs[1].drop("truth")
    for call in (model.evaluate, model.update, lambda log: adcast.compare(log, models=[model])):
        with pytest.raises(adcast.AdcastError, match="--negatives-kept 1"):
            call(whole)
    found = model.evaluate(whole, negatives_kept=1)
    assert found["log_loss"] == pytest.approx(log_loss(whole["click"], model.predict(whole)), rel=1e-4)
    model.update(whole, negatives_kept=1)
    assert model.predict(whole).mean() == pytest.approx(whole["click"].mean(), rel=0.15)


@pytest.mark.parametrize(
    "options",
    [
        {"negatives_kept": 0},
        {"negatives_kept": 12},
        {"negatives_kept": 0.5, "objective": "regression"},
        {"calibrate_by": "nobody"},
        {"calibrate_by": "tags"},
        {"calibrate_by": "click"},
        {"calibrate_by": "ad", "objective": "quantile", "model": "lightgbm"},
    ],
)
def test_bad_options_are_refused(options):
    with pytest.raises(adcast.AdcastError):
        train(click_log(200), **options)


def advertisers(shifts, seed=0, rows=12_000):
    """Advertisers 0 to 3 have a quarter of the rows each, but for the few of the advertisers from 4 on."""
    random = np.random.default_rng(seed)
    advertiser, x = np.append(random.integers(4, size=rows - 60), np.arange(60) // 3 + 4), random.normal(size=rows)
    truth = x - 1.5 + np.append(shifts, np.zeros(20))[advertiser]
    click = random.random(rows) < 1 / (1 + np.exp(-truth))
    return pl.DataFrame({"advertiser": [f"v{n}" for n in advertiser], "x": x, "click": click.astype(int)})


def log_odds(model, names):
    scores = model.predict([{"advertiser": name, "x": 0.0} for name in names])
    return np.log(scores / (1 - scores))


def test_large_segments_get_their_own_level_and_small_ones_that_of_the_whole(tmp_path):
    shifts = [-0.6, -0.2, 0.2, 0.6]
    train(advertisers(shifts), ignore="advertiser", calibrate_by="advertiser").save(tmp_path / "m.model")
    model = adcast.load(tmp_path / "m.model")
    [unseen] = log_odds(model, ["new"])
    np.testing.assert_allclose(log_odds(model, ["v0", "v1", "v2", "v3"]) - unseen, shifts, atol=0.13)
    assert np.abs(log_odds(model, [f"v{n}" for n in range(4, 24)]) - unseen).max() < 0.35

    later = advertisers([0.4, -0.2, 0.2, 0.6], seed=1)
    by = model.update(later).evaluate(advertisers([0.4, -0.2, 0.2, 0.6], seed=2), by="advertiser")["by"]
    assert [by[f"v{n}"]["calibration"] for n in range(4)] == pytest.approx([1] * 4, abs=0.12)


def test_segments_that_differ_only_by_chance_are_left_alone():
    model = train(advertisers([0, 0, 0, 0]), ignore="advertiser", calibrate_by="advertiser")
    assert np.ptp(log_odds(model, ["v0", "v1", "v2", "v3", "v4"])) == 0


def test_amounts_are_calibrated_by_segment_too():
    log = advertisers([0, 0, 0, 0]).with_columns(click=50 + 10 * pl.col("x") + 20 * (pl.col("advertiser") == "v1"))
    model = train(log, objective="regression", ignore="advertiser", calibrate_by="advertiser")
    scores = model.predict([{"advertiser": name, "x": 0.0} for name in ("v0", "v1")])
    assert scores[1] - scores[0] == pytest.approx(20, abs=1)
