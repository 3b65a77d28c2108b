"""`encode` gives learned rows features that leave their own labels out, and new rows those of scoring."""

import numpy as np
import polars as pl
import pytest
from helpers import train
from sklearn.metrics import roc_auc_score

import adcast


def noise(seed, rows=3000):
    random = np.random.default_rng(seed)
    columns = {"user": random.integers(400, size=rows), "ad": random.integers(20, size=rows)}
    log = pl.DataFrame(columns).select(pl.format("v{}", name).alias(name) for name in columns)
    times = 1_767_225_600 + 60 * (np.arange(rows) + seed * rows)
    return log.with_columns(time=times, price=random.random(rows), click=(random.random(rows) < 0.3).astype(int))


def trained(log, **options):
    return train(log, "lightgbm", **{"rates": ["user", "user*ad"], "counts": "user", "trees": 3} | options)


@pytest.fixture
def encoded(tmp_path):
    def encode(model, data, keep=()):
        model.encode(data, tmp_path / "features.parquet", keep)
        return pl.read_parquet(tmp_path / "features.parquet")

    return encode


def assert_no_leak(features, label="click"):
    for name in (name for name in features.columns if name.startswith("rate(")):
        assert roc_auc_score(features[label], features[name]) == pytest.approx(0.5, abs=0.045), name


def as_scored(model, log):
    return model.scorer.extended(model.trained.parse(log)).number_column("rate(user)")


@pytest.mark.parametrize("dropped", [(), ("time",), ("time", "price")], ids=["timed", "untimed", "repeating"])
def test_learned_rows_hold_no_trace_of_their_labels(encoded, tmp_path, dropped):
    log, new = noise(0).drop(dropped), noise(1).drop(dropped)
    model = trained(log)
    assert roc_auc_score(log["click"], as_scored(model, log)) > 0.68
    features = encoded(model, log)
    assert_no_leak(features)
    log.sample(fraction=1, shuffle=True, seed=0).write_csv(tmp_path / "shuffled.csv")
    shuffled = encoded(model, tmp_path / "shuffled.csv")
    assert shuffled.sort(pl.all()).equals(features.sort(pl.all()))
    assert_no_leak(encoded(model, log.sample(fraction=0.6, shuffle=True, seed=1)))
    for rows in (new, new.drop("click")):
        np.testing.assert_allclose(encoded(model, rows)["rate(user)"], as_scored(model, new), rtol=1e-6)


def test_rates_in_a_timed_log_are_those_of_earlier_rows(encoded):
    log = noise(0)
    features = encoded(trained(log, delay=0, smoothing=5), log.reverse()).reverse()
    earlier, count = pl.col("click").cum_sum() - pl.col("click"), pl.int_range(pl.len())
    prior = (earlier + 0.5) / (count + 1)
    wanted = log.select((earlier.over("user") + 5 * prior) / (count.over("user") + 5)).to_series()
    np.testing.assert_allclose(features["rate(user)"], wanted, rtol=1e-5)


def test_a_file_may_mix_learned_rows_with_new_and_unlabelled_ones(encoded):
    log, updated, new = (noise(seed).drop("time") for seed in range(3))
    model = trained(log).update(updated)
    unlabelled = new[:500].with_columns(click=None)
    features = encoded(model, pl.concat([unlabelled, log, new[500:], updated], how="vertical_relaxed"))
    assert_no_leak(features[500:3500])
    assert_no_leak(features[6000:])
    np.testing.assert_allclose(pl.concat([features[:500], features[3500:6000]])["rate(user)"], as_scored(model, new))


def test_weights_several_labels_and_rows_of_counts_are_left_out_too(encoded):
    log = noise(0).drop("time").with_columns(like=noise(1)["click"], w=9 - 8 * pl.col("click"))
    features = encoded(trained(log, label=["click", "like"], weight="w"), log.reverse())
    assert_no_leak(features)
    assert_no_leak(features, "like")
    report = log.drop("like", "w").with_columns(shown=2)
    features = encoded(trained(report, trials="shown"), report)
    assert_no_leak(features.with_columns(click=report["click"]))


def test_learned_rows_are_refused_without_their_labels(encoded):
    model = trained(log := noise(0))
    with pytest.raises(adcast.AdcastError, match="would hold their own labels"):
        encoded(model, log.drop("click"))
    as_new = encoded(model, log.with_columns(click=None))
    np.testing.assert_allclose(as_new["rate(user)"], as_scored(model, log), rtol=1e-6)
