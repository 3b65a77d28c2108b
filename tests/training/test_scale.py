"""The memory budget, slices and checkpoints."""

import numpy as np
import polars as pl
import pytest
from helpers import assert_near_the_truth, click_log, train
from scipy.special import expit, logit

import adcast
from adcast.core.compute import disk, memory
from adcast.core.keys import draws
from adcast.core.ragged import Ragged
from adcast.core.rows import Batch, Space
from adcast.core.stream import Stream
from adcast.features import ledger
from adcast.features.views.census import Census, census_of, most_counted
from adcast.models.base import Task
from adcast.models.trees.slices import Slicing
from adcast.training.checkpoints import CheckpointFolder

LOG, TEST = click_log(6000), click_log(500, seed=1)


def with_users(rows=30_000):
    users = np.random.default_rng(0).zipf(1.1, rows) % 20_000
    return click_log(rows).with_columns(user=pl.format("u{}", pl.lit(users)))


def test_a_census_past_its_budget_keeps_frequent_values_and_accounts_for_every_cell():
    values = np.random.default_rng(0).zipf(1.2, 200_000)
    keys = (draws(values, 0) * 2**53).astype(np.uint64) + 1

    def counted(part):
        (census := Census()).count(part, part, np.zeros(len(part), np.int32))
        return census.counted()

    with memory.limit(10**6):
        parts = Stream(lambda: np.array_split(keys, 100))
        (kept, _, counts), forgotten = census_of(parts, counted, 1, most_counted(), lambda census: census)
    distinct, truth = np.unique(keys, return_counts=True)
    assert len(kept) < 2500 < len(distinct) / 10
    assert counts.sum() + forgotten.sum() == len(keys)
    found = dict(zip(kept, counts, strict=True))
    assert all(found[key] == count for key, count in zip(distinct, truth, strict=True) if count > 1000)


def test_ids_past_the_budget_are_pooled_and_the_record_says_so():
    model = train(with_users(), "ffm", dim=64, memory="5MB")
    assert model.record.choices == ["the 1,000 most frequent values got ids; the rest are pooled"]
    assert model.record.validation["auc"] > 0.7


def test_what_cannot_fit_is_refused():
    with pytest.raises(adcast.AdcastError, match=r"30,000 rows or more needs .* raise --memory"):
        train(with_users(), memory="1MB")
    with pytest.raises(adcast.AdcastError, match="lower dim or max_ids"):
        train(with_users(), "ffm", dim=64, min_count=1, memory="5MB")
    with pytest.raises(adcast.AdcastError, match="option memory = 'lots'"):
        train(LOG, memory="lots")


def test_counts_and_rates_on_disk_equal_those_in_memory(monkeypatch):
    options = {"counts": "all", "rates": "ad,ad*noise", "trees": 10}
    expected = train(LOG, "lightgbm", **options).predict(TEST)
    monkeypatch.setattr(ledger, "_SHARE_IN_MEMORY", 0)
    monkeypatch.setattr(disk, "_SPAN", 1000)
    np.testing.assert_array_equal(train(LOG, "lightgbm", **options).predict(TEST), expected)


def test_rates_past_the_budget_pool_their_rarest_values(caplog, monkeypatch):
    caplog.set_level("INFO", "adcast")
    monkeypatch.setattr(memory, "allowed", lambda: 2_600_000)  # of which the budget is the usual three quarters
    model = train(with_users(), "lightgbm", rates="user", trees=5, memory="2MB")
    assert "counts and rates pool the rarest values of 'user'" in caplog.text
    assert model.scorer.features.steps[-1].table.size < 7000


@pytest.mark.parametrize("name", ["lightgbm", "xgboost"])
def test_trees_past_the_budget_are_sliced(name, tmp_path):
    train(LOG, name, memory="3MB").save(tmp_path / "m")
    model = adcast.load(tmp_path / "m")
    assert "slices of the rows, and their scores are averaged" in model.record.choices[0]
    trees = model.scorer.members[0].model
    assert len(trees.forest.sizes) > trees.best_count  # those of one slice
    assert_near_the_truth(model)


@pytest.mark.parametrize("rate", [0.02, 0.25, 0.5, 0.9])
def test_slices_fit_the_budget_hold_every_row_and_shift_the_odds_by_their_offset(rate):
    rows = np.arange(40_000)
    label = (draws(rows, 1) < rate).astype(np.float32)
    none, values = Ragged.none(np.int32), rows[:, None].astype(np.float32)
    task = Task(
        Batch(np.empty((len(rows), 0), np.int32), none, values, none, label, np.ones_like(label)), None, Space()
    )
    with memory.limit(10**6):
        slicing = Slicing.of(task, 36, None)
    parts = [part.train for part in slicing.tasks(task)]
    assert max(map(len, parts)) < 1.05 * 0.5 * 10**6 / (64 + 36)
    held = np.bincount(np.concatenate([part.values[:, 0] for part in parts]).astype(int), minlength=len(rows))
    assert held.min() == 1
    assert (held[label != slicing.rare_label] == 1).all()
    for part in parts:
        assert logit(part.label.mean()) - slicing.offset == pytest.approx(logit(label.mean()), abs=0.1)


@pytest.mark.parametrize("name", ["lightgbm", "xgboost"])
def test_sliced_trees_keep_the_click_rate_before_calibration(name):
    log = click_log(12_000, shift=-3.0)
    model = train(log, name, slices=4, refit=False)
    raw = model.scorer.raw(model.scorer.extended(model.trained.parse(log.to_dicts())))
    assert expit(raw).mean() == pytest.approx(log["click"].mean(), rel=0.15)


class Killed(Exception):
    pass


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("ffm", {}),
        ("deepfm", {"epochs": 5}),
        ("lightgbm", {"slices": 4}),
        pytest.param("deepgbm", {"epochs": 3, "trees": 10}, marks=pytest.mark.slow),
    ],
)
@pytest.mark.parametrize("survived", [2, pytest.param(5, marks=pytest.mark.slow)])
def test_a_resumed_run_equals_an_unbroken_one(name, options, survived, tmp_path, monkeypatch, caplog):
    caplog.set_level("INFO", "adcast")
    log, offer, offers = LOG.head(2000), CheckpointFolder.offer, []
    expected = train(log, name, **options).predict(TEST)
    options = options | {"checkpoints": tmp_path, "checkpoint_every": 0}

    def offer_and_die(*arguments, **named):
        offers.append(offer(*arguments, **named))
        if len(offers) == survived:
            raise Killed

    with monkeypatch.context() as patch, pytest.raises(Killed):
        patch.setattr(CheckpointFolder, "offer", offer_and_die)
        train(log, name, **options)
    np.testing.assert_allclose(train(log, name, resume=True, **options).predict(TEST), expected, atol=1e-6)
    assert "resuming from" in caplog.text


def test_checkpoints_of_other_rows_are_not_used(tmp_path):
    train(LOG, checkpoints=tmp_path, checkpoint_every=0)
    other = LOG.with_columns(click=1 - pl.col("click"))
    with pytest.warns(adcast.AdcastWarning, match="no checkpoint for these rows"):
        resumed = train(other, checkpoints=tmp_path, resume=True)
    np.testing.assert_array_equal(resumed.predict(TEST), train(other).predict(TEST))


def test_the_command_removes_its_checkpoints(run, tmp_path):
    LOG.write_csv("log.csv")
    run("train log.csv --label click --model lr --memory 1GB --set checkpoint_every=0 -o m")
    assert {path.name for path in tmp_path.iterdir()} == {"log.csv", "m"}


def test_a_table_grows_in_place_while_it_has_room():
    table = memory.aligned_zeros(1000, 3, 4)
    table[:] = values = np.random.default_rng(0).random(table.shape, np.float32)
    near, far = memory.lengthened(table, 1200), memory.lengthened(table, 5000)
    assert np.shares_memory(near, table)
    assert not np.shares_memory(far, table)
    assert (len(near), len(far), far.ctypes.data % 64) == (1200, 5000, 0)
    assert np.array_equal(near[:1000], values)
    assert np.array_equal(far[:1000], values)


def test_a_table_of_a_model_file_never_grows_into_its_neighbour():
    file = np.frombuffer(bytearray(4000), np.float32)
    assert not np.shares_memory(memory.lengthened(file[:400].reshape(100, 4), 110), file)
