import json
import tomllib
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from helpers import click_log, train
from sklearn.metrics import roc_auc_score

import adcast
from adcast.core.replay.native import CAN_REPLAY
from adcast.scoring.requests import RequestScorer
from adcast.training import scoring_cost

LOG = click_log(3000).drop("truth")


def test_compare_ranks_models_and_logged_scores_with_intervals(run):
    click_log(3000).with_columns(best=1 / (1 + (-pl.col("truth")).exp()), blind=0.3).drop("truth").write_csv("log.csv")
    command = "compare log.csv --label click --models lr,column:blind,ffm,column:best --set dim=2 --by site_id"
    found = json.loads(run(command, "--json")[0])
    assert [found["models"][place]["model"] for place in (0, -1)] == ["column:best", "column:blind"]
    assert found["models"][0]["auc_gap"] == [0, 0]
    assert (
        found["models"][-1]["auc_gap"][0] < 0.5 - found["models"][0]["auc"] < found["models"][-1]["auc_gap"][1] < -0.2
    )
    assert sum(part["lr"]["rows"] for part in found["by"].values()) == found["rows"] == 600
    assert "auc_gap" in run(command)[0]


def test_tune_writes_options_that_train_takes(run):
    LOG.write_csv("log.csv")
    run("tune log.csv --label click --model ffm --set dim=2 --tries 4 -o t.toml")
    assert tomllib.loads(Path("t.toml").read_text()).items() >= {"model": "ffm", "label": "click"}.items()
    run("train log.csv --config t.toml -o m")
    assert adcast.load("m").scorer.members[0].model.options.dim == 2
    found = adcast.tune(LOG, "click", model="lightgbm", tries=3)
    assert found["tuned"]["log_loss"] <= found["default"]["log_loss"]


def test_a_report_stands_alone_and_keeps_text_as_text(tmp_path):
    log = LOG.rename({"price": "<i>$price$"}).with_columns(pl.col("noise").replace("n1", "<script>alert(1)</script>"))
    model = train(log, "blend", members="ffm,lightgbm")
    metrics = model.evaluate(log, by="noise", report=tmp_path / "r.html")
    page, part = (tmp_path / "r.html").read_text(), log.filter(noise="n2")
    assert metrics["by"]["n2"]["auc"] == pytest.approx(roc_auc_score(part["click"], model.predict(part)))
    assert page.count("<svg") == 4
    assert "&lt;script&gt;" in page
    assert not any(text in page for text in ("<script", "<i>", "src=", 'href="http'))


def test_auto_says_what_it_chose_and_a_passed_limit_leaves_members_out(run):
    LOG.write_csv("log.csv")
    out, _ = run("train log.csv --label click --time-limit 0.01 -o m")
    assert "crosses found:" in out
    assert "finalmlp was left out for lack of time" in out


def test_max_latency_leaves_members_out():
    with pytest.warns(adcast.AdcastWarning, match="no member keeps max_latency"):
        model = train(LOG.head(600), "auto", max_latency="0.001ms")
    assert len(model.scorer.members) == 1


@pytest.mark.parametrize("name", ["ffm", "lightgbm"])
def test_encoded_features_are_what_the_model_reads(name, tmp_path):
    model = train(LOG, name, rates="ad")
    new = click_log(3000, seed=1).drop("truth")
    batch = model.scorer.views[0].encode(model.scorer.extended(model.trained.parse(new.to_dicts())))
    for output in ("out.parquet", "out.ffm"):
        model.encode(new, tmp_path / output)
    table = pl.read_parquet(tmp_path / "out.parquet")
    assert table["click"].to_list() == new["click"].to_list()
    np.testing.assert_array_equal(
        *((table["ad"], batch.ids[:, 0]) if name == "ffm" else (table["rate(ad)"], batch.values[:, -1]))
    )
    assert adcast.train(tmp_path / "out.ffm", format="libffm", model="lr").record.validation["auc"] > 0.72


def test_auto_saves_one_copy_of_each_member_and_reports_the_trade_of_time_for_accuracy():
    model = train(LOG.head(1500), "auto")
    names = [member.name for member in model.scorer.members]
    assert names == [member["name"] for member in model.record.members if member["weight"]]
    ladder = adcast.inspect(model)["tradeoff"]
    assert len(ladder[0]["members"]) == 1
    assert [rung["microseconds"] for rung in ladder] == sorted(rung["microseconds"] for rung in ladder)
    assert max(rung["auc"] for rung in ladder) > model.record.validation["auc"] - 0.005


def test_each_set_of_members_is_timed_by_the_compiled_call_that_serves_requests(monkeypatch):
    timed = []
    monkeypatch.setattr(scoring_cost, "RequestScorer", lambda *parts: timed.append(RequestScorer(*parts)) or timed[-1])
    train(LOG.head(1500), "auto")
    assert len(timed) >= 3
    assert all(score.tapes[1].hits > 20 for score in timed) if CAN_REPLAY else not any(one.tapes[1] for one in timed)


def test_auto_leaves_out_a_member_that_is_not_worth_its_time_and_the_tables_that_it_read(monkeypatch):
    monkeypatch.setattr("adcast.models.trees.base.Trees.microseconds", lambda *_: 1e300)
    log = LOG.head(1500).with_columns(user_id=pl.int_range(1500) % 100)
    model = train(log, "auto")
    assert [member.name for member in model.scorer.members] == ["ffm"]
    assert model.scorer.features.steps == []
    assert model.update(click_log(300).with_columns(user_id=1)).evaluate(log)["auc"] > 0.7


def test_auto_tries_only_trees_on_a_wide_table():
    numbers = np.random.default_rng(0).random((100, 250))
    model = train(pl.DataFrame(numbers).with_columns(click=numbers[:, :2].sum(axis=1) > 1), "auto", search=0, trees=10)
    assert {member["name"] for member in model.record.members} == {"lightgbm", "extra-trees"}
