import copy
import gzip
import html
import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from helpers import click_log, train
from sklearn.metrics import log_loss, roc_auc_score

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
    rows = model.trained.parse(click_log(50).to_dicts())
    ids = model.scorer.views[0].encode(model.scorer.extended(rows)).ids
    assert model.update(new_ads(1)).record.updates[-1]["before"]["auc"] < 0.55
    assert model.evaluate(test)["auc"] > 0.7
    np.testing.assert_array_equal(model.scorer.views[0].encode(model.scorer.extended(rows)).ids, ids)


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


@pytest.mark.slow
def test_one_thread_repeats_a_large_fit_and_several_say_that_they_do_not():
    log = click_log(3000).sample(400_000, with_replacement=True, seed=0)
    first, second, side_by_side = (train(log, "fm", epochs=1, early_stopping=False, threads=n) for n in (1, 1, 2))
    np.testing.assert_array_equal(first.predict(log[:500]), second.predict(log[:500]))
    assert first.record.choices == []
    assert "the seed does not repeat this model" in side_by_side.record.choices[0]


def one_ad(name, seed, rate, rows=200):
    return click_log(rows, seed).with_columns(ad=pl.lit(name), click=np.random.default_rng(seed).random(rows) < rate)


@pytest.mark.parametrize(
    ("name", "least_rise"), [("lr", 0.25), ("ffm", 0.25), pytest.param("mlp", 0.1, marks=pytest.mark.slow)]
)
def test_many_small_updates_learn_what_one_large_one_does(name, least_rise, tmp_path):
    at_once = train(click_log(4000, shift=-3), name)
    by_row, new = copy.deepcopy(at_once), one_ad("fresh", 1, 0.8)

    def means(model):
        return [model.predict(one_ad(ad, 2, 0)).mean() for ad in ("fresh", "another new one")]

    before = means(at_once)[0]
    at_once.update(new)
    by_row.update(new[:1]).save(tmp_path / "m")
    by_row = adcast.load(tmp_path / "m")
    for row in new[1:].iter_slices(1):
        by_row.update(row)
    assert means(by_row) == pytest.approx(means(at_once), abs=0.08)
    fresh, other = means(by_row)
    assert fresh - before > least_rise
    # A network has no weight that is one ad's alone, so it takes many more rows to tell the ad from the others.
    assert other < fresh if name == "mlp" else other - before < (fresh - before) / 2


@pytest.mark.parametrize("name", ["lr", "lightgbm"])
@pytest.mark.parametrize("rows_at_once", [1200, 40])
def test_an_update_of_one_ad_leaves_the_others_alone_though_training_found_no_signal(name, rows_at_once):
    flat = click_log(6000).with_columns(click=np.random.default_rng(1).random(6000) < 0.1)
    model = train(flat.select("ad", "price", "click"), name)
    for part in one_ad("fresh", 1, 0.8, rows=1200).iter_slices(rows_at_once):
        model.update(part)
    fresh, *others = (model.predict(one_ad(ad, 2, 0)).mean() for ad in ("fresh", "a1", "another new one"))
    assert max(others) < 0.2
    assert fresh > 0.7 or name == "lightgbm"


def test_values_that_are_rare_in_each_update_still_add_up_to_a_count(monkeypatch):
    monkeypatch.setattr("adcast.features.context._ROWS_TO_DROP_SINGLES", 0)
    model = train(click_log(500), "lightgbm", counts="ad", trees=2)
    for row in one_ad("fresh", 1, 0.8, rows=5).iter_slices(1):
        model.update(row)
    rows = model.scorer.extended(model.trained.parse(row.to_dicts()))
    assert rows.number_column("count(ad)").tolist() == [5]


@pytest.mark.parametrize("options", [{"model": "ffm", "rates": "ad"}, {"model": "mlp", "epochs": 1}], ids=str)
def test_scoring_beside_an_update_gives_a_whole_models_scores(options):
    model, rows = train(click_log(), **options), new_ads(2)[:20].to_dicts()
    wholes, seen = [model.predict(rows)], []
    with ThreadPoolExecutor(1) as pool:
        updating = pool.submit(model.update, new_ads(1))
        while not updating.done():
            seen.append(model.predict(rows))
    wholes.append(updating.result().predict(rows))
    assert len(seen) > 1
    assert all(any(np.allclose(scores, whole, rtol=0, atol=1e-6) for whole in wholes) for scores in seen)


def test_an_update_that_is_interrupted_changes_nothing(monkeypatch):
    model, test = train(click_log(), "ffm", rates="ad"), new_ads(2)[:100]
    before = model.predict(test)

    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("adcast.training.updating.level_of", interrupt)
    with pytest.raises(KeyboardInterrupt):
        model.update(new_ads(1))
    np.testing.assert_array_equal(model.predict(test), before)


def test_updates_from_two_threads_are_both_learned():
    model = train(click_log(500))
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(model.update, (click_log(3000, seed) for seed in (1, 2))))
    assert model.record.rows == 6500


DAY = 86_400


def day_of(number, rows=1500, shift=-1.0, grain=1):
    """Day 0 is a Monday."""
    seconds = np.sort(np.random.default_rng(number).integers(DAY, size=rows)) // grain * grain
    return click_log(rows, number, shift).drop("truth").with_columns(time=1_772_409_600 + number * DAY + seconds)


LAYOUTS = {
    "seconds": lambda number: day_of(number),
    "no time": lambda number: day_of(number).drop("time"),
    "dates and few values": lambda number: day_of(number, grain=DAY).select("time", "ad", "click"),
    "few values alone": lambda number: day_of(number).select("ad", "site_id", "click"),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_overlapping_exports_teach_what_each_day_alone_does(layout):
    days = [LAYOUTS[layout](number) for number in range(5)]
    once = train(pl.concat(days[:3]))
    overlapping = copy.deepcopy(once)
    for last in (3, 4):
        once.update(days[last])
        overlapping.update(pl.concat(days[last - 2 : last + 1]))
    if layout == "few values alone":  # only runs of rows tell, and they place an edge within a few rows
        assert overlapping.record.rows == pytest.approx(7500, abs=20)
    else:
        assert overlapping.record.rows == 7500
        np.testing.assert_allclose(overlapping.predict(days[0]), once.predict(days[0]), atol=1e-6)
    with pytest.raises(adcast.AdcastError, match="already learned"):
        overlapping.update(days[3][100:900])


def test_rows_that_an_earlier_export_lacked_are_found_among_shuffled_learned_ones():
    week = pl.concat(map(day_of, range(3))).sample(fraction=1, shuffle=True, seed=0)
    assert train(week[:4000]).update(week).record.rows == 4500


def test_a_large_log_is_deduplicated_by_its_sample_or_refused(monkeypatch):
    monkeypatch.setattr("adcast.scoring.learned._USUAL_ROWS", 300)
    days = [day_of(number) for number in range(5)]
    assert train(pl.concat(days[:3])).update(pl.concat(days[1:])).record.rows == 7500
    forgetful = train(pl.concat([days[0], days[2]])).update(pl.concat(days[:3]))
    assert forgetful.record.rows == pytest.approx(4500, abs=60)
    with pytest.raises(adcast.AdcastError, match=r"cannot be told from new ones.*--since.*--force"):
        train(pl.concat(days[:3]).gather_every(2)).update(pl.concat(days[:3]))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_training_takes_overlapping_files_once_and_shards_whole(layout, tmp_path):
    days = [LAYOUTS[layout](number) for number in range(4)]
    for first in range(3):
        pl.concat(days[first : first + 2]).write_parquet(tmp_path / f"exports/{first}.parquet", mkdir=True)
        pl.concat(days).gather_every(3, first).write_parquet(tmp_path / f"shards/{first}.parquet", mkdir=True)
    assert train(tmp_path / "exports").record.rows == pytest.approx(6000, abs=20 * (layout == "few values alone"))
    assert train(tmp_path / "shards").record.rows == 6000


@pytest.mark.parametrize("options", [{"model": "ffm"}, {"model": "lightgbm", "rates": "ad"}], ids=str)
def test_a_forgotten_day_leaves_the_level_of_later_ones(options):
    days = [day_of(number, 5000, -3 if number < 3 else -2.2) for number in range(5)]
    in_order = train(pl.concat(days[:2]), **options)
    late = copy.deepcopy(in_order).update(days[3]).update(days[2])
    ours, wanted = late.evaluate(days[4]), in_order.update(days[2]).update(days[3]).evaluate(days[4])
    assert ours["calibration"] == pytest.approx(wanted["calibration"], abs=0.04)
    assert ours["log_loss"] == pytest.approx(wanted["log_loss"], rel=0.01)
    assert late.record.rows == 20_000
    assert "5,000 rows are older" in late.record.updates[-1]["findings"][0]["message"]


def test_a_forgotten_day_of_amounts_leaves_the_level_too():
    days = [day_of(n).with_columns(click=pl.col("price").log1p() * (1 + (n > 2))) for n in range(5)]
    model = train(pl.concat(days[:2]), objective="regression", known="price").update(days[3])
    before = model.predict(days[4]).mean()
    assert model.update(days[2]).predict(days[4]).mean() == pytest.approx(before, rel=0.02)


def test_late_rows_of_a_new_ad_still_teach_its_rate():
    model = train(day_of(1, 4000, shift=-3))
    model.update(one_ad("fresh", 1, 0.8, rows=400).with_columns(day_of(0, 400)["time"]))
    fresh, other = (model.predict(day_of(2).with_columns(ad=pl.lit(ad))).mean() for ad in ("fresh", "a1"))
    assert fresh > 0.4 > 0.2 > other


def test_histories_end_alike_in_whatever_order_the_days_come():
    days = [day_of(n, 400).with_columns(user_id=pl.int_range(400) % 40).drop("tags") for n in range(3)]
    in_order = train(days[0], "lightgbm", user="user_id", item="ad", history_length=15, trees=2)
    late = copy.deepcopy(in_order).update(days[2]).update(days[1])
    in_order.update(days[1]).update(days[2])
    users = in_order.trained.parse(days[0][:40].to_dicts()).key_column("user_id")
    kept = [
        next(step for step in model.scorer.features.steps if hasattr(step, "past")).past.lists_of(users, 2)
        for model in (in_order, late)
    ]
    np.testing.assert_array_equal(kept[0].values, kept[1].values)
    assert kept[0].lengths[:, 0].tolist() == [15] * 40


def test_a_report_on_learned_rows_says_what_the_terminal_says(run):
    click_log(500).drop("truth").write_csv("log.csv")
    run("train log.csv --label click --model lr -o m")
    told = run("evaluate m log.csv --report r.html")[1]
    assert "warning: the model learned from these rows" in told
    for line in told.splitlines():
        assert html.escape(line.removeprefix("warning: ")) in Path("r.html").read_text()


def test_evaluate_takes_weights_that_training_did_not_have():
    model, test = train(click_log(500)), click_log(1000, 1).with_columns(w=1 + 9 * (pl.col("ad") == "a1"))
    scores, found = model.predict(test), model.evaluate(test, weight="w")
    assert found["auc"] == pytest.approx(roc_auc_score(test["click"], scores, sample_weight=test["w"]))
    assert found["log_loss"] == pytest.approx(log_loss(test["click"], scores, sample_weight=test["w"]))


def test_what_would_give_wrong_labels_or_no_join_stops_training():
    shown = day_of(0, 500).with_row_index("id")
    clicks = shown.filter(click=1).select("id", pl.col("time") + 5 * 3600)
    with pytest.raises(adcast.AdcastError, match=r"outside the window.*--window.*time zone"):
        adcast.train(shown.drop("click"), clicks=(clicks, "id"), model="lr")
    with pytest.raises(adcast.AdcastError, match="no time column, which --window needs"):
        adcast.train(shown.drop("click"), clicks=(clicks.drop("time"), "id"), window="1h", model="lr")
    with pytest.raises(adcast.AdcastError, match=r"0\.0% of rows matched"):
        train(shown, join=[(pl.DataFrame({"ad": ["A1", "A2"], "brand": ["x", "y"]}), "ad")])


def test_learned_rows_are_known_when_shuffled_though_their_values_often_repeat():
    random = np.random.default_rng(0)
    columns = {"user_id": random.integers(300, size=6000), "ad_id": random.integers(20, size=6000)}
    log = pl.DataFrame(columns | {"click": random.random(6000) < 0.3})
    model = train(log[:3000])
    with pytest.raises(adcast.AdcastError, match="already learned"):
        model.update(log[:3000].sample(2000, shuffle=True, seed=0))
    assert model.update(log[3000:]).record.rows == 6000
