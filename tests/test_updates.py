import gzip
import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from helpers import click_log, train

import adcast
from adcast.metrics.scores import auc


def new_ads(seed):
    random = np.random.default_rng(seed)
    ads = random.integers(100, size=10_000)
    return click_log(10_000, seed).with_columns(
        ad=pl.Series([f"new{n}" for n in ads]), click=random.random(10_000) < 0.1 + 0.6 * (ads % 2)
    )


@pytest.mark.parametrize(
    "options", [{"model": "lr", "optimizer": "ftrl"}, {"model": "ffm"}, {"model": "deepfm"}, {"model": "auto"}]
)
def test_new_ads_become_learnable_and_old_ids_keep_their_rows(options):
    model, test = train(click_log(), **options), new_ads(2).head(2000)
    view, rows = model.scorer.views[0], model.trained.parse(click_log(50).to_dicts())
    ids = view.encode(model.scorer.extended(rows)).ids
    assert model.update(new_ads(1)).record.updates[-1]["before"]["auc"] < 0.55
    assert model.evaluate(test)["auc"] > 0.7
    np.testing.assert_array_equal(view.encode(model.scorer.extended(rows)).ids, ids)


def test_growth_has_a_cap():
    model = train(click_log(), "fm", max_ids=60).update(new_ads(1))
    assert model.scorer.views[0].vocabulary.table.size == 60


@pytest.mark.parametrize("name", ["lightgbm", "ffm"])
def test_calibration_follows_the_base_rate(name):
    model, later = train(click_log(), name), click_log(4000, seed=2, shift=-2.5)
    assert model.evaluate(later)["calibration"] > 2
    assert model.update(click_log(4000, seed=1, shift=-2.5)).evaluate(later)["calibration"] == pytest.approx(
        1, abs=0.15
    )


def test_a_learned_file_is_refused_under_any_name_and_a_failure_changes_nothing(run):
    Path("days").mkdir()
    for day in range(3):
        click_log(300, day).drop("truth").write_csv(f"days/{day}.csv" if day < 2 else "new.csv")
    run("train days --label click --model blend --set members=ffm,lightgbm -o m")
    Path("copy.csv.gz").write_bytes(gzip.compress(Path("days/1.csv").read_bytes()))
    Path("bad.csv").write_text(Path("new.csv").read_text() + "a1,570,dear,,n1,0\n")
    before = Path("m").read_bytes()
    assert "already learned from the rows of 'copy.csv.gz'" in run("update m copy.csv.gz -o m", status=2)[1]
    assert "row 301, column 'price'" in run("update m bad.csv -o m", status=2)[1]
    assert Path("m").read_bytes() == before
    out, _ = run("update m new.csv -o m")
    assert "before learning from 300 new rows: auc 0." in out
    assert "trees stay frozen (lightgbm)" in out
    run("update m new.csv", status=2)
    run("update m new.csv --force")
    assert adcast.load("m").record.rows == 1200


def test_replay_shows_updates_winning_under_drift(run):
    run("simulate click --rows 30000 --click-rate 0.3 --drift ads,numbers,rate -o sim")
    results = json.loads(
        run("replay sim/train.csv --label click --time time --models ffm --period 3d --json --report r.html")[0]
    )
    assert len(results) == 6
    assert results[0]["frozen"] == results[0]["updated"]
    assert results[-1]["updated"]["auc"] > results[-1]["frozen"]["auc"] + 0.02
    assert "ffm, frozen" in Path("r.html").read_text()


def test_threads_learn_as_well_as_one():
    log = click_log(30_000).sample(400_000, with_replacement=True, seed=0)
    test = click_log(5000, seed=1)
    one, two = (train(log, "ffm", epochs=1, early_stopping=False, threads=count).predict(test) for count in (1, 2))
    assert not np.array_equal(one, two)
    assert auc(two, test["click"].to_numpy()) == pytest.approx(auc(one, test["click"].to_numpy()), abs=0.004)
