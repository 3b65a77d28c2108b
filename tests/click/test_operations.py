"""Labels from other logs, time ranges, training alike, drift, explanations and position bias."""

from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest
from helpers import assert_same_rows, click_log, read, train
from scipy.stats import spearmanr

import adcast


def at(minutes):
    return datetime(2026, 1, 1) + timedelta(minutes=float(minutes))


def test_clicks_label_impressions_within_the_window(caplog):
    caplog.set_level("INFO", "adcast")
    shown = pl.DataFrame(
        {"id": list("abcdef"), "time": [at(m) for m in (0, 10, 20, 30, 200, 290)], "ad": list("xyxyxy")}
    )
    clicks = pl.DataFrame({"id": list("aabczf"), "click_time": [at(m) for m in (5, 6, 71, 80, 90, 300)]})
    assert read(shown, clicks=(clicks, "id"), window="1h").labels.tolist() == [1, 0, 1, 0, 0]
    assert "1 repeats, 1 outside the window, 1 orphans with no impression; left out 1 impressions" in caplog.text


@pytest.mark.slow
def test_late_clicks_do_not_bias_the_scores():
    random, count = np.random.default_rng(0), 300_000
    log = click_log(count).with_columns(
        id=np.arange(count), time=1_767_225_600 + np.linspace(0, 16 * 86_400, count).astype(int)
    )
    arrived = log.filter(click=1).select(
        "id", time=pl.col("time") + random.uniform(0, 8 * 86_400, log["click"].sum()).astype(int)
    )
    clicks, shown = arrived.filter(pl.col("time") <= log["time"].max()), log.drop("click", "truth")
    later = click_log(20_000, seed=1).with_columns(time=log["time"].max())
    careful = adcast.train(shown, clicks=(clicks, "id"), window="8d", model="lr")
    naive = train(shown.with_columns(click=pl.col("id").is_in(clicks["id"].implode())))
    true_rate = (1 / (1 + np.exp(-later["truth"]))).mean()
    assert careful.predict(later).mean() == pytest.approx(true_rate, rel=0.03)
    assert naive.predict(later).mean() < 0.7 * true_rate
    assert careful.evaluate(shown, clicks=clicks)["rows"] == pytest.approx(count / 2, abs=10)


def test_aggregated_rows_are_their_expanded_rows(monkeypatch):
    totals = click_log(500).group_by("ad", "site_id", maintain_order=True).agg(pl.col("click").sum(), shown=pl.len())
    expanded = (
        totals.with_columns(n=pl.int_ranges("shown"))
        .explode("n", empty_as_null=False)
        .select("ad", "site_id", click=pl.col("n") < pl.col("click"))
    )
    assert_same_rows(read(totals, label="click", trials="shown"), read(expanded, label="click"))
    fixed = {"early_stopping": False}  # since the copies of a row of counts are held out together
    from_totals, from_expanded = train(totals, trials="shown", **fixed), train(expanded, **fixed)
    np.testing.assert_array_equal(from_totals.predict(totals), from_expanded.predict(totals))
    monkeypatch.setattr("adcast.data.labels.labelling.MOST_EXPANDED", 100)
    fewer = read(totals, label="click", trials="shown")
    assert len(fewer) < 250
    assert (fewer.weights.sum(), fewer.weights @ fewer.labels) == pytest.approx((500, totals["click"].sum()))
    with pytest.raises(adcast.AdcastError, match=r"row 1, column 'click': 99 clicks in \d+ impressions"):
        read(totals.with_columns(click=99), label="click", trials="shown")


@pytest.mark.parametrize("folder", ["dt=2026-01-0{}", "2026/01/0{}", "year=2026/month=1/day={}"])
def test_a_time_range_skips_folders_outside_it(folder, tmp_path):
    for day in range(1, 5):
        path = tmp_path / folder.format(day) / "part.csv"
        path.parent.mkdir(parents=True)
        click_log(24, day).with_columns(
            time=pl.Series([at(1440 * (day - 1) + 60 * hour) for hour in range(24)])
        ).write_csv(path)
        if day in (1, 4):
            path.write_bytes(b"\xff not read")
    assert len(read(tmp_path, label="click", since="2026-01-02 06:00", until="2026-01-04")) == 18 + 24


def test_like_repeats_a_model_with_no_search(monkeypatch):
    first = train(click_log(1000), "auto", ignore="noise", type={"site_id": "number"})
    monkeypatch.setattr("adcast.training.planning.survey.search_crosses", None)
    second = adcast.train(click_log(1500, seed=1), like=first)
    assert (second.schema, second.scorer.features.adds) == (first.schema, first.scorer.features.adds)
    assert second.record.rows == 1500
    with pytest.raises(adcast.AdcastError, match="cannot take 'model'"):
        adcast.train(click_log(), like=first, model="ffm")


def test_drift_names_the_changed_column_and_is_quiet_on_twenty_unchanged_days(tmp_path):
    log = pl.read_csv(adcast.simulate_click(tmp_path, 46_000)["train"])
    model, days = train(log.head(6000)), list(log.slice(6000).iter_slices(2000))
    assert [adcast.inspect(day, against=model)["drifted"] for day in days] == [[]] * 20
    for name, changed in {
        "price": pl.col("price") * 100,
        "site": pl.col("site").str.to_uppercase(),
        "views": pl.lit(None),
    }.items():
        with pytest.warns(adcast.AdcastWarning, match=name):
            found = adcast.inspect(days[0].with_columns(changed.alias(name)), against=model)
        assert found["drifted"] == [found["columns"][0]["name"]] == [name]


def test_explanations_find_planted_causes(tmp_path):
    model = train(click_log(8000), "blend", members="ffm,lightgbm")
    usual = {"ad": "a1", "site_id": 571, "price": 1.0, "tags": "cars", "noise": "n1"}
    model.write_scores(
        [usual | {"price": 0.08}, usual | {"ad": "a0"}, usual | {"tags": "sport shoes"}],
        tmp_path / "out.csv",
        explain=True,
    )
    found = pl.read_csv(tmp_path / "out.csv")
    assert found["reason_1"].to_list() == ["price", "ad", "tags"]
    assert found["effect_1"].sign().to_list() == [1, -1, 1]


@pytest.mark.parametrize("name", ["lr", "auto"])
def test_position_is_learned_and_then_left_out(name):
    random, count = np.random.default_rng(0), 20_000
    quality, usual_slot, ad = random.normal(0, 0.5, 40), random.integers(4, size=40), random.integers(40, size=count)
    slot = np.where(random.random(count) < 0.7, usual_slot[ad], random.integers(4, size=count))
    log = pl.DataFrame(
        {"ad_id": ad, "slot": slot, "click": random.random(count) < 1 / (1 + np.exp(0.8 * slot - quality[ad]))}
    )
    ads = pl.DataFrame({"ad_id": range(40)})
    fair, biased = train(log, name, position="slot", folds=1), train(log.drop("slot"), "lr")
    assert spearmanr(fair.predict(ads), quality)[0] > 0.9 > 0.75 > spearmanr(biased.predict(ads), quality)[0]
    np.testing.assert_array_equal(fair.predict(ads.with_columns(slot=3)), fair.predict(ads))


def test_a_reports_totals_are_left_out_and_its_results_are_named():
    report = {"ad": ["a", "Total", "b", "Total: Account"], "shown": [50, 20, 30, 100], "click": [5, 1, 6, 12]}
    report = pl.DataFrame(report).with_columns(CTR=pl.col("click") / pl.col("shown"))
    with pytest.warns(adcast.AdcastWarning, match="left out 'CTR', as not known before the event"):
        assert adcast.inspect(report, "click", trials="shown")["rows"] == 100


def test_rows_that_were_learned_cannot_pass_a_gate_and_are_left_out_of_an_update():
    log = click_log(600).drop("truth").with_columns(time=1_767_225_600 + 600 * pl.int_range(600))
    model = train(log[:400])
    with pytest.raises(adcast.AdcastError, match="learned from these rows"):
        adcast.compare(log[:400], models=[model, model], gate=True)
    assert model.update(log).record.rows == 600


def test_like_takes_the_models_own_settings_again():
    model = train(log := click_log(400).drop("truth"), "auto", ignore="noise", trees=5)
    assert adcast.train(log, like=model, model="auto", ignore="noise", device="cpu").record.rows == 400
