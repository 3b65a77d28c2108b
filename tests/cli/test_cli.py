import json
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest
from helpers import click_log
from sklearn.metrics import roc_auc_score

import adcast


@pytest.fixture(autouse=True)
def log(run):
    click_log(500).drop("truth").write_csv("log.csv")


@pytest.mark.slow
def test_the_demo_comes_near_the_truth(run):
    out, _ = run("demo -o demo")
    clicks = pl.read_csv("demo/test.csv")["click"]
    found, best = (roc_auc_score(clicks, pl.read_csv(f"demo/{name}.csv")[:, -1]) for name in ("scores", "truth"))
    assert best - 0.09 < found < best
    assert f"{found:.4f}" in out
    to_open = out.split("Open these in a browser:")[1].split()
    assert [word for word in to_open if word.endswith(".html:")] == [
        f"demo/{name}.html:" for name in ("click", "audience", "forecast", "split", "bidding", "lift")
    ]
    assert all(Path(word.rstrip(":")).exists() for word in to_open if word.startswith("demo/"))


def test_a_model_remembers_its_format(run):
    run("simulate click --layout criteo --rows 2000 --click-rate 0.3 -o sim")
    run("train sim/train.tsv --format criteo --model fm -o m")
    metrics = json.loads(run("evaluate m sim/test.tsv --json")[0])
    assert metrics["rows"] == 500
    assert metrics["mean_label"] == pytest.approx(0.3, abs=0.06)
    assert "C26" in run("inspect m")[0]


def test_flags_and_set_override_toml(run):
    Path("c.toml").write_text('model = "lr"\nlabel = "click"\nepochs = 9\nearly_stopping = false\n')
    run("train log.csv --config c.toml --model fm --set epochs=2 --set fm.dim=3 --type site_id=number -o m")
    model = adcast.load("m")
    assert (len(model.record.members[0]["history"]), model.scorer.members[0].model.options.dim) == (2, 3)
    assert model.schema["site_id"].kind == "number"


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("train log.csv -o m", "--label"),
        ("train log.csv --label clik -o m", "did you mean 'click'"),
        ("train nothing.csv --label click -o m", "no file found at nothing.csv"),
        ("train log.csv --label click --model fmm -o m", "did you mean"),
        ("train log.csv --label click --model fm --set dim=-1 -o m", "dim = '-1'"),
        ("train log.csv --label click --set dim -o m", "KEY=VALUE"),
        ("train log.csv --label click --type ad=number -o m", "row 1, column 'ad'"),
        ("train log.csv --label click --config log.csv -o m", "not valid TOML"),
        ("train log.csv --label click -o log.csv", "also an input"),
        ("train log.csv --label click -o .", "is a folder"),
        ("evaluate log.csv log.csv", "not an adcast model"),
        ("simulate click --drift weather -o m", "no drift 'weather'"),
    ],
)
def test_a_mistake_is_one_line_and_status_two(run, command, message):
    out, err = run(command, status=2)
    assert (out, err.count("\n")) == ("", 1)
    assert message in err
    assert not Path("m").exists()


def test_a_warning_is_one_line(run):
    click_log(500).with_columns(paid=pl.col("click") * 1.5).write_csv("leaky.csv")
    assert run("inspect leaky.csv --label click")[1].startswith("warning: left out 'paid', as not known before")


def test_kept_text_stays_text_in_a_spreadsheet(run):
    run("train log.csv --label click --model lr -o m")
    click_log(3).with_columns(name=pl.Series(["=1+1", "007", "-5"])).write_csv("new.csv")
    run("predict m new.csv --keep name -o scores.csv")
    assert pl.read_csv("scores.csv")["name"].to_list() == ["'=1+1", "007", "-5"]


def test_help_loads_no_numerical_library():
    command = [sys.executable, "-X", "importtime", "-m", "adcast", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "train" in done.stdout
    assert "numpy" not in done.stderr


@pytest.mark.parametrize("command", ["train log.csv --label click", "predict m log.csv", "encode m log.csv"])
def test_an_output_cannot_replace_a_side_table(run, command):
    Path("ads.csv").write_text("ad,size\na1,2\n")
    assert "it is also an input" in run(f"{command} --join ads.csv:ad -o ads.csv", status=2)[1]


@pytest.mark.parametrize(
    "command",
    [
        *(f"exposure {job} m" for job in ("allocate", "pace", "target")),
        "exposure allocate m --cpa",
        "exposure forecast m --campaign c --budget",
        *(f"bid replay log.csv {flag}" for flag in ("--budget", "--max-bid", "--cost-cap")),
        "bid prices m log.csv -o out.csv --bid",
        *(f"lift test.csv --outcome won {flag}" for flag in ("--value", "--cost", "--total-cost", "--size")),
    ],
)
def test_no_command_takes_thirty_five_thousand_for_thirty_five(run, command):
    assert "write 35000 or 35" in run(f"{command} 35.000", status=2)[1]


def test_the_cost_of_one_arm_is_read_as_other_amounts_are(run):
    assert "write 35000 or 35" in run("lift test.csv --outcome won --total-cost mail=35.000", status=2)[1]
