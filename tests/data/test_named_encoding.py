"""`--encoding` reaches every file that a command reads."""

import json
from pathlib import Path

import polars as pl
import pytest
from helpers import assert_same_scores, click_log, daily_report

import adcast

NAMED = "--encoding shift_jis"


def save(frame, name):
    Path(name).write_text(frame.write_csv(), "shift_jis")


def in_japanese(name):
    return (pl.lit("広告") + pl.col(name).cast(pl.String)).alias(name)


@pytest.fixture
def log(run):
    log = click_log(400).drop("truth").with_row_index("id").with_columns(in_japanese("ad"), in_japanese("id"))
    save(log, "log.csv")
    save(log.filter(click=1).select("id"), "clicks.csv")
    save(log.select("ad").unique().with_columns(brand=pl.col("ad").str.tail(1)), "ads.csv")
    return log


def test_click_commands(run, log):
    given = f"log.csv --join ads.csv:ad --clicks clicks.csv:id {NAMED}"
    run(f"train {given} --model lr --valid log.csv -o m")
    model = adcast.load("m")
    assert "encoding" not in model.record.options
    run(f"predict m log.csv --join ads.csv:ad {NAMED} --keep ad -o out.csv")
    written = pl.read_csv("out.csv")
    assert written["ad"].equals(log["ad"])
    assert_same_scores(written["score"], model.predict(log))
    assert_same_scores(model.predict("log.csv", encoding="shift_jis"), written["score"])
    assert model.explain("log.csv", encoding="shift_jis").equals(model.explain(log))
    assert json.loads(run(f"inspect {given} --json")[0])["mean_label"] == pytest.approx(log["click"].mean())
    for line in (
        f"evaluate m {given}",
        f"compare {given} --models m",
        f"update m {given} --force -o newer",
        f"train {given} --like m -o newer",
        f"encode m log.csv --join ads.csv:ad {NAMED} -o out.csv",
        f"inspect log.csv --against m --join ads.csv:ad {NAMED} --gate",
    ):
        errors = run(line)[1]
        assert "100.0% of rows matched" in errors
        assert "not UTF-8" not in errors
        assert "--clicks" not in line or " 0 orphans" in errors


def test_lookalike(run, log):
    save(log.drop("click"), "users.csv")
    Path("options.toml").write_text('encoding = "shift_jis"')
    run("lookalike users.csv --seeds clicks.csv --id id --size 20 --model lr --config options.toml -o out.csv")
    assert pl.read_csv("out.csv")["id"].is_in(log.filter(click=0)["id"].implode()).sum() == 20


def test_exposure(run):
    report = daily_report(6, 20).with_columns(in_japanese("ad_id"))
    save(report, "report.csv")
    save(plans := report.select("ad_id").unique(), "plans.csv")
    run(f"exposure fit report.csv {NAMED} --set parts=rule -o m")
    errors = run(f"exposure forecast m plans.csv {NAMED} --days 1 -o out.csv --submission contest.csv")[1]
    assert pl.read_csv("out.csv")["ad_id"].equals(plans["ad_id"])
    assert "does not have" not in errors
    assert "there is no encoding 'morse'" in run("exposure forecast m plans.csv --encoding morse -o x.csv", status=2)[1]
