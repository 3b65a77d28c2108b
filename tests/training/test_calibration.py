"""The mean score of the model that is saved, against rates that are known."""

import numpy as np
import polars as pl
import pytest
from helpers import train
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

import adcast
from adcast.core.rows import Scored
from adcast.scoring.calibration import Calibration
from adcast.training.calibration.level import latest_level
from adcast.training.calibration.line import FREE, fitted_line

DAY = 86_400
MORE_SEEDS = [*(("lightgbm", seed) for seed in range(1, 5)), ("xgboost", 6)]
QUICK = {"mlp": {"hidden": 8, "epochs": 1, "batch_size": 2048}, "auto": {"epochs": 1, "hidden": 8, "hidden2": 8}}


def days(first, last, seed, rate):
    """10,000 rows a day, of 30 ads whose mean is the rate. That may be a function of the day."""
    random, count = np.random.default_rng(seed), 10_000 * (last - first)
    day = np.sort(random.uniform(first, last, count))
    columns = {"time": 1_767_225_600 + (day * DAY).astype(int), "ad_id": random.permutation(count) % 30}
    rates = (rate(day) if callable(rate) else rate) * np.linspace(0.5, 1.5, 30)[columns["ad_id"]]
    return pl.DataFrame(columns | {"click": random.random(count) < rates})


def next_days_mean(model):
    return model.predict(days(10, 11, 99, 0.1)).mean()


@pytest.mark.parametrize(
    ("name", "seed"),
    [("lightgbm", 0), ("ffm", 5), *(pytest.param(*case, marks=pytest.mark.slow) for case in MORE_SEEDS)],
)
def test_with_no_drift_the_next_day_is_within_three_percent(name, seed):
    assert next_days_mean(train(days(0, 10, seed, 0.1), name, seed=seed)) == pytest.approx(0.1, rel=0.03)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        *((name, QUICK.get(name, {})) for name in ("lr", "ffm", "lightgbm", "mlp", "auto")),
        *(
            ("lightgbm", options)
            for options in ({"refit": False}, {"negatives": 0.3, "trees": 200}, {"rates": "ad_id"})
        ),
        ("lr", {"early_stopping": False}),
    ],
    ids=str,
)
def test_after_a_step_the_next_day_is_near_the_new_rate(name, options):
    log = days(0, 10, 0, lambda day: np.where(day < 8.5, 0.05, 0.1))
    assert next_days_mean(train(log, name, **options)) == pytest.approx(0.1, rel=0.1)


@pytest.mark.parametrize("name", ["ffm", "lightgbm"])
def test_members_that_are_too_large_to_refit_follow_a_step_too(name, monkeypatch):
    monkeypatch.setattr("adcast.training.budget._MOST_ROWS_TO_REFIT", 0)
    log = days(0, 10, 1, lambda day: np.where(day < 8.5, 0.2, 0.1))
    assert next_days_mean(train(log, name, **{"lightgbm": {"trees": 200}}.get(name, {}))) == pytest.approx(0.1, rel=0.1)


@pytest.mark.parametrize("name", ["lr", "lightgbm"])
@pytest.mark.parametrize("rows_at_once", [10_000, 250])
def test_updates_of_any_size_follow_a_step(name, rows_at_once):
    model = train(days(7, 9, 0, 0.05), name)
    for part in days(9, 10, 1, 0.1).iter_slices(rows_at_once):
        model.update(part)
    assert next_days_mean(model) == pytest.approx(0.1, rel=0.1)


@pytest.mark.parametrize("seed", range(3))
def test_a_step_is_not_put_down_to_the_weekday_in_a_week_with_a_daily_cycle(seed):
    def rate(day):
        return np.where(day < 8.95, 0.05, 0.1) * (1 + 0.4 * np.sin(2 * np.pi * day))

    model = train(days(3, 10, seed, rate))
    assert next_days_mean(model) == pytest.approx(0.1, rel=0.1)
    assert any("scores follow the latest" in choice for choice in model.record.choices)


@pytest.mark.parametrize("rows_at_once", [1000, 250])
def test_counts_that_outgrow_frozen_trees_do_not_move_the_level(rows_at_once):
    def log(rows, seed):
        """One row in five is a click, and fewer of those of common ads."""
        random = np.random.default_rng(seed)
        ads = (300 * random.random(rows) ** 2).astype(int)
        chances = 0.1 + 0.2 * np.sqrt(ads / 300)
        clicks = np.diff(np.cumsum(chances).astype(int), prepend=0)
        return pl.DataFrame({"ad_id": [f"a{ad}" for ad in ads], "click": clicks})

    model, later = train(log(3000, 0), "lightgbm", counts="ad_id"), log(5000, 2)
    before = model.predict(later).mean()
    for part in log(1000, 1).iter_slices(rows_at_once):
        model.update(part)
    assert model.predict(later).mean() == pytest.approx(before, rel=0.025)


def test_an_hour_that_matters_only_within_ads_is_kept():
    log, random = days(0, 3, 0, 0.1), np.random.default_rng(0)
    suits = (log["time"].to_numpy() % DAY < DAY / 2) == (log["ad_id"].to_numpy() % 2 == 0)
    log = log.with_columns(click=random.random(len(log)) < np.where(suits, 0.16, 0.04))
    assert train(log[:20_000], "ffm").evaluate(log[20_000:])["auc"] > 0.63


def test_a_tail_whose_clicks_have_not_arrived_is_named_and_left_out():
    log = days(0, 10, 0, lambda day: np.where(day < 9.5, 0.1, 0))
    with pytest.warns(adcast.AdcastWarning, match=r"the latest [45],\d{3} rows have next to no 'click'"):
        model = train(log.with_columns(ad_id=pl.col("ad_id") + 30 * (pl.int_range(len(log)) > 96_000)))
    assert model.record.rows == pytest.approx(95_000, abs=600)
    assert next_days_mean(model) == pytest.approx(0.1, rel=0.05)
    assert model.predict(log[-10:].with_columns(ad_id=45)).mean() == pytest.approx(0.1, rel=0.2)


def test_only_the_label_that_has_not_arrived_is_left_out():
    log = days(0, 2, 0, 0.3)
    log = log.with_columns(buy=pl.col("click") & (pl.int_range(len(log)) % 2 == 0) & (pl.int_range(len(log)) < 16_000))
    with pytest.warns(adcast.AdcastWarning, match="next to no 'buy'"):
        model = train(log, label=["click", "buy"])
    assert model.record.rows == 20_000
    assert model.predict(days(2, 3, 1, 0.3), label="buy").mean() == pytest.approx(0.15, rel=0.1)


def test_a_day_whose_clicks_are_missing_is_not_learned_unless_forced():
    model, broken = train(days(0, 1, 0, 0.1)), days(1, 2, 1, 0.0)
    with pytest.raises(adcast.AdcastError, match=r"next to no 'click'.*--force"):
        model.update(broken)
    assert model.update(broken[:20]).update(broken[20:], force=True).record.rows == 20_000


def test_a_cycle_that_the_labels_show_is_kept_and_followed():
    def rate(day):
        return np.where(day.astype(int) % 7 == 3, 0.05, 0.1)

    model = train(days(0, 10, 0, rate))
    assert model.record.choices == ["left out hour(time): the label shows no such cycle"]
    assert next_days_mean(model) == pytest.approx(0.05, rel=0.15)
    assert model.predict(days(11, 12, 1, 0.1)).mean() == pytest.approx(0.1, rel=0.1)


@pytest.mark.parametrize("name", ["lr", "fm", "ffm", "lightgbm", pytest.param("mlp", marks=pytest.mark.slow)])
def test_skewed_amounts_keep_their_mean_in_every_segment(name):
    random, count = np.random.default_rng(0), 60_000
    segment = random.integers(2, size=count)
    revenue = (random.random(count) < np.where(segment, 0.018, 0.002)) * random.lognormal(3, 1.5, count)
    log = pl.DataFrame({"segment_id": segment, "ad_id": random.integers(10, size=count), "click": revenue})
    scores = train(log, name, objective="regression", **{"mlp": {"hidden": 8, "epochs": 3}}.get(name, {})).predict(log)
    assert scores.mean() == pytest.approx(revenue.mean(), rel=0.02)
    assert scores[segment == 1].mean() == pytest.approx(revenue[segment == 1].mean(), rel=0.25)


@given(st.integers(0, 99), st.floats(0.1, 8), st.floats(-3, 3))
def test_with_free_priors_the_line_is_a_logistic_regression(seed, slope, shift):
    random = np.random.default_rng(seed)
    raw, weights = random.normal(size=2000) / slope, random.uniform(0.5, 1.5, 2000)
    labels = random.random(2000) < expit(slope * raw + shift)
    ours = fitted_line(Calibration("binary"), Scored(raw, labels, weights), FREE, FREE)
    theirs = LogisticRegression(C=1e9, tol=1e-9).fit(raw[:, None], labels, weights)
    np.testing.assert_allclose(ours(raw), theirs.predict_proba(raw[:, None])[:, 1], atol=1e-3)


def test_scores_that_are_all_certain_get_a_finite_line():
    raw = Scored(np.array([-900.0, 900.0] * 50), np.arange(100) % 3 == 0, np.ones(100))
    line = fitted_line(Calibration("binary"), raw)
    assert np.isfinite([line.slope, line.shift]).all()


def level_of(labels, objective="binary"):
    raw = Scored(np.zeros(len(labels)), labels, np.ones(len(labels)))
    return latest_level(Calibration(objective), raw, np.arange(len(labels), dtype=float), False).calibration(
        np.zeros(1)
    )[0]


def test_steady_rows_all_count_toward_the_level():
    for seed in range(20):
        labels = np.random.default_rng(seed).random(50_000) < 0.1
        assert level_of(labels) == pytest.approx(labels.mean(), rel=1e-3)


def test_one_huge_amount_at_the_end_is_no_change():
    amounts = np.random.default_rng(0).lognormal(size=20_000)
    amounts[-5] = 20_000
    assert level_of(amounts, "regression") == pytest.approx(amounts.mean(), rel=1e-3)


MONDAY = 4  # the day of `days`


def weekly(first, last, seed, hours_late=0, days=2):
    """Weekends click 1.5 times as often. Days count from a Monday, and `chance` is each row's own."""
    random, count = np.random.default_rng(seed), 5000 * (last - first)
    day = np.sort(random.uniform(first, last, count))
    ad, weekend = (200 * random.random(count) ** 2).astype(int), (day - 5 - hours_late / 24) % 7 < days
    chance = 0.1 * np.linspace(0.5, 1.5, 200)[ad * 7 % 200] * np.where(weekend, 1.5, 1)
    columns = {"ad_id": ad, "user_id": random.integers(5000, size=count), "click": random.random(count) < chance}
    time = 1_767_225_600 + ((MONDAY + day) * DAY).astype(int)
    return pl.DataFrame(columns | {"time": time, "truth": chance, "weekend": weekend})


def assert_right_all_week(model, *weekend):
    later = weekly(14, 21, 99, *weekend)
    totals = later.with_columns(score=model.predict(later)).group_by("weekend").agg(pl.sum("score", "truth"))
    np.testing.assert_allclose(totals["score"], totals["truth"], rtol=0.1)


@pytest.mark.parametrize(
    ("name", "first", "last", "hours_late"),
    [("auto", 0, 7, 0), ("lightgbm", 0, 6, 0), ("ffm", 5, 12, 0), ("lr", 3, 7, 0), ("lr", 0, 7, 7)],
)
def test_a_busy_weekend_is_not_taken_for_a_new_level(name, first, last, hours_late, tmp_path):
    train(weekly(first, last, 1, hours_late).drop("weekend"), name).save(tmp_path / "m")
    assert_right_all_week(adcast.load(tmp_path / "m"), hours_late)


@pytest.mark.parametrize("days_at_once", [1, 2])
def test_updates_through_a_first_weekend_leave_monday_right(days_at_once):
    model = train(weekly(0, 5, 0).drop("weekend"))
    for day in range(5, 7, days_at_once):
        model.update(weekly(day, day + days_at_once, day))
    assert_right_all_week(model)


@pytest.mark.parametrize("first_busy_day", [2, 3, 4, 6])
def test_a_step_on_another_day_of_a_single_week_is_still_followed(first_busy_day):
    model = train(days(MONDAY, MONDAY + 7, 0, lambda day: np.where(day < MONDAY + first_busy_day, 0.05, 0.1)))
    assert model.predict(days(MONDAY + 7, MONDAY + 9, 1, 0.1)).mean() == pytest.approx(0.1, rel=0.1)


@pytest.mark.parametrize(("first", "length"), [(-1, 2), (0, 3)])
def test_a_weekend_may_begin_on_friday(first, length):
    assert_right_all_week(train(weekly(first, first + 7, 1, -24, length).drop("weekend")), -24, length)


def test_a_collapse_on_a_saturday_is_more_than_a_weekend():
    model = train(days(MONDAY, MONDAY + 7, 0, lambda day: np.where(day < MONDAY + 5, 0.2, 0.05)))
    assert model.predict(days(MONDAY + 7, MONDAY + 9, 1, 0.1)).mean() == pytest.approx(0.05, rel=0.1)


def test_a_step_that_was_taken_for_a_weekend_is_put_right_by_monday():
    model = train(days(MONDAY, MONDAY + 7, 0, lambda day: np.where(day < MONDAY + 5, 0.1, 0.15)))
    model.update(days(MONDAY + 7, MONDAY + 8, 1, 0.15))
    for day in (MONDAY + 8, MONDAY + 12):
        assert model.predict(days(day, day + 1, 2, 0.1)).mean() == pytest.approx(0.15, rel=0.1)


def test_daily_updates_keep_a_weekend_through_a_step():
    model = train(weekly(0, 7, 0).drop("weekend").with_columns(pl.col("click") & (pl.int_range(35_000) % 2 == 0)))
    for day in range(7, 15):
        model.update(weekly(day, day + 1, day))
    assert_right_all_week(model)
