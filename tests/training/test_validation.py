"""The validation figure is one that the user will get, and a gate never sees rows that were learned."""

import numpy as np
import polars as pl
import pytest
from helpers import RELEASED, click_log, read, train

import adcast
from adcast.core.keys import draws
from adcast.features import out_of_fold
from adcast.features.count_encoding import CountEncoding, DistinctCounts
from adcast.features.out_of_fold import FOLDS
from adcast.features.target_encoding import TargetEncoding
from adcast.scoring.learned import LearnedRows
from adcast.training.splitting import NEVER_HELD_OUT, hold_out

DAY, START = 86_400, 1_767_225_600
FORMAT_1 = RELEASED / "format-1"


def late_conversions(days=20):
    """Ads live two days and convert two to three days later, so nothing about a live ad can be known."""
    random, count = np.random.default_rng(0), 1500 * days
    time = np.sort(random.uniform(0, days * DAY, count))
    ad = ((time / DAY + random.uniform(0, 2, count)) * 10).astype(int)
    converts = random.random(count) < random.choice([0.03, 0.6], ad.max() + 1)[ad]
    shown = pl.DataFrame({"id": np.arange(count), "time": START + time.astype(int), "ad_id": ad})
    later = pl.col("time") + random.integers(2 * DAY, 3 * DAY, count)
    return shown, {"clicks": (shown.select("id", later).filter(converts), "id"), "window": "3d"}


@pytest.mark.parametrize(
    "options",
    [{"model": "ffm"}, {"model": "lightgbm", "rates": "ad_id"}, {"model": "lightgbm", "rates": "ad_id", "delay": "1h"}],
    ids=str,
)
def test_no_label_is_used_before_its_window_closed(options):
    shown, labels = late_conversions()
    assert adcast.train(shown, **labels, **options).record.validation["auc"] < 0.6


def test_comparisons_and_replays_wait_for_windows_too():
    shown, labels = late_conversions()
    assert adcast.compare(shown, models="lr", **labels)["models"][0]["auc"] < 0.6
    periods = adcast.replay(shown, models="lr", start=0.5, period="1d", **labels)
    assert np.mean([period["updated"]["auc"] for period in periods]) < 0.6


def test_own_validation_rows_count_from_when_the_windows_closed():
    shown, labels = late_conversions()
    early, late = (shown.filter((pl.col("time") < START + 10 * DAY) == side) for side in (True, False))
    model = adcast.train(early, model="lr", valid=late, **labels)
    assert model.record.validation["rows"] == pytest.approx(len(late) - 3 * 1500, abs=300)
    with pytest.warns(adcast.AdcastWarning, match="window was still open"):
        model.evaluate(late.head(1500), clicks=labels["clicks"])


def test_a_log_too_short_for_a_window_says_that_validation_is_optimistic():
    shown, labels = late_conversions(days=3)
    with pytest.warns(adcast.AdcastWarning, match="too short to leave a window"):
        adcast.train(shown, model="lr", **labels)


def counted_rows(rows=1500):
    """Each row has a click rate of its own, which no column tells."""
    random = np.random.default_rng(0)
    shown = random.integers(10, 40, rows)
    columns = {"x": random.random(rows), "a_id": random.integers(60, size=rows), "b_id": random.integers(60, size=rows)}
    return pl.DataFrame(columns | {"shown": shown, "click": random.binomial(shown, random.beta(1, 4, rows))})


@pytest.mark.parametrize(
    "options",
    [{"model": "lightgbm"}, {"model": "ffm", "folds": 3}, {"model": "lightgbm", "rates": "a_id*b_id,found"}],
    ids=str,
)
def test_rows_of_counts_do_not_validate_on_their_own_copies(options):
    model = train(counted_rows(), trials="shown", **options)
    assert model.record.validation["auc"] == pytest.approx(0.5, abs=0.05)
    assert "rates" not in options or "crosses found: none" in model.record.choices


@pytest.mark.parametrize("folds", [1, 2, 5])
def test_the_copies_of_a_row_stay_in_one_fold(folds):
    dataset = read(counted_rows(60), label="click", trials="shown")
    dealt = hold_out(dataset, 0.3, folds, seed=folds).folds
    assert pl.DataFrame({"x": dataset.cache.number_column("x"), "fold": dealt}).n_unique() == 60
    assert set(dealt) == (set(range(folds)) if folds > 1 else {0, NEVER_HELD_OUT})


def test_features_of_a_counted_row_leave_out_all_its_copies():
    report = counted_rows(200)
    rows, by_a = read(report, label="click", trials="shown").rows, (("a_id",),)
    own = report[np.repeat(np.arange(200), report["shown"])]
    # A count of all other rows would give away how many copies the row has, so its whole fold is left out.
    own = own.with_columns(fold=(draws(rows.spool().units, out_of_fold._FOLD_SALT) * FOLDS).astype(int))
    assert own.n_unique(["x", "fold"]) == 200
    others = own.select((pl.len().over("a_id") - pl.len().over("a_id", "fold")) * FOLDS / (FOLDS - 1)).to_series()
    np.testing.assert_allclose(CountEncoding(by_a).fit(rows).spool().numbers[:, -1], others, rtol=1e-6)
    alone = pl.col("x").n_unique().over("a_id", "b_id") == 1
    distinct = own.select(pl.col("b_id").n_unique().over("a_id") - alone).to_series()
    np.testing.assert_array_equal(DistinctCounts(by_a, counted=("b_id",)).fit(rows).spool().numbers[:, -1], distinct)
    assert own.with_columns(rate=TargetEncoding(by_a).fit(rows).spool().numbers[:, -1]).n_unique(["x", "rate"]) == 200


TIMED = click_log(6000).drop("truth").with_columns(time=START + 60 * pl.int_range(6000))
FEW_VALUES = TIMED.select("ad", "click")


@pytest.mark.parametrize("log", [TIMED, TIMED.drop("time"), FEW_VALUES], ids=["timed", "untimed", "few values"])
def test_the_gate_refuses_any_part_of_the_learned_rows_and_no_others(log, tmp_path):
    champion = train(log[:1000])
    train(log[:4000]).update(log[4000:5000]).save(tmp_path / "m")
    parts = [log[3500:4000], log[4500:5000], log[4900:]]
    if log is not FEW_VALUES:
        parts.append(log[1000:5000].sample(50, shuffle=True, seed=0))
    for part in parts:
        part.write_csv(tmp_path / "part.csv")
        with pytest.raises(adcast.AdcastError, match=r"/m learned from these rows.*a gate needs later ones"):
            adcast.compare(tmp_path / "part.csv", models=[champion, tmp_path / "m"], gate=True)
    assert "passed" in adcast.compare(log[5000:], models=[champion, tmp_path / "m"], gate=True)


def test_new_outcomes_of_the_same_rows_pass_a_gate_and_old_ones_do_not():
    random, people, report = np.random.default_rng(1), TIMED.drop("time"), counted_rows(400)
    mailed_again = people.with_columns(click=people["click"].shuffle(seed=0))
    next_week = report.with_columns(click=random.binomial(report["shown"], report["click"] / report["shown"]))
    for model, learned, new in (
        (train(people), people, mailed_again),
        (train(report, trials="shown"), report, next_week),
    ):
        assert "passed" in adcast.compare(new, models=[model, model], gate=True)
        with pytest.raises(adcast.AdcastError, match="learned from these rows"):
            adcast.compare(learned[100:300], models=[model, model], gate=True)


def test_where_rows_repeat_the_gate_goes_by_the_date():
    log = TIMED.select("ad", "click", time=pl.col("time") // DAY * DAY)
    model = train(log[: 3 * 1440])
    with pytest.raises(adcast.AdcastError, match="may have learned from these rows"):
        adcast.compare(log[: 3 * 1440].sample(500, shuffle=True, seed=0), models=[model, model], gate=True)
    assert "passed" in adcast.compare(log[3 * 1440 :], models=[model, model], gate=True)


def test_since_does_not_hide_learned_rows_from_a_gate_or_from_evaluate():
    model = train(TIMED)
    with pytest.raises(adcast.AdcastError, match="learned from these rows"):
        adcast.compare(TIMED, models=[model, model], gate=True, since=START + 60 * 5000)
    with pytest.warns(adcast.AdcastWarning, match="learned from these rows, which flatters it"):
        model.evaluate(TIMED, since=START + 60 * 5000)


def test_a_model_of_format_1_is_gated_by_its_latest_time():
    with pytest.raises(adcast.AdcastError, match="may have learned from these rows"):
        adcast.compare(TIMED[:100], models=[FORMAT_1 / "lr.model", FORMAT_1 / "ffm.model"], gate=True)


def test_a_large_log_is_recognised_from_a_small_sample_of_its_hashes(monkeypatch):
    monkeypatch.setattr("adcast.scoring.learned._USUAL_ROWS", 16_384)
    dataset = read(click_log(150_000).drop("truth"), label="click")
    index = np.arange(len(dataset))
    learned = LearnedRows().with_more(dataset.subset(index < 100_000))
    assert len(learned.singles.values) < 20_000
    assert learned.share_of(dataset.subset(index >= 100_000)) == 0
    assert learned.share_of(dataset.subset(index >= 50_000)) == pytest.approx(0.5, abs=0.05)


@pytest.mark.parametrize("name", ["lightgbm", "ffm"])
def test_the_order_of_a_timed_log_changes_nothing(name):
    shuffled = TIMED.sample(fraction=1, shuffle=True, seed=0)
    options = {"rates": "all", "counts": "all", "recency": "ad", "distinct": "site_id per ad", "crosses": "found"}
    first, second = (train(log, name, **options) for log in (TIMED, shuffled))
    assert second.record.validation == pytest.approx(first.record.validation)
    np.testing.assert_allclose(second.predict(TIMED[:500]), first.predict(TIMED[:500]), atol=1e-6)


def test_validation_rows_of_one_class_give_way_to_training_rows():
    with pytest.warns(adcast.AdcastWarning, match="training rows validate in its place"):
        model = train(click_log(), valid=click_log(seed=1).drop("truth").with_columns(click=0))
    assert model.record.held_out == "300 random rows"
    assert model.record.validation["auc"] > 0.7
