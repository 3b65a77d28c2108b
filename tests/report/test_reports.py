"""Every report, opened in a browser at the width of a desktop and of a phone."""

import re

import polars as pl
import pytest
from browser import DESKTOP, PHONE, chromium, clipped, opened
from helpers import click_log, train

import adcast
from adcast.cli.main import main
from adcast.core.io.text import moment
from adcast.metrics.summary import verdict

LONG_NAME = "Summer_sale_2026_Brand_Exact_UK_Search_Mobile_<b>$5_off$"
START = 1_772_323_200
LOG = click_log(1200).rename({"noise": LONG_NAME}).with_columns(time=START + 600 * pl.int_range(pl.len()))
BASELINES = {
    "evaluation": "against 50% by chance",
    "replay": "frozen",
    "audience": "random user|chance",
    "forecast": "last week's pace",
    "backtest": "simple rule",
}


@pytest.fixture(scope="module")
def reports(tmp_path_factory):
    folder = tmp_path_factory.mktemp("reports")
    train(LOG[:900], "lr").evaluate(LOG[900:], by=LONG_NAME, report=folder / "evaluation.html")
    adcast.replay(LOG.drop("truth"), "click", models="lr", period="2d", report=folder / "replay.html")
    users = LOG.with_row_index("id")
    seeds = users.filter(click=1)["id"].head(150).to_list()
    adcast.lookalike(
        users.drop("click", "truth", "time"), seeds, id="id", size=50, model="lr", report=folder / "audience.html"
    )
    daily = adcast.simulate_exposure(folder, ads=20, days=28, layout="report")["report"]
    pl.read_csv(daily).with_columns(pl.col("Ad ID") + LONG_NAME).write_csv(daily)
    adcast.exposure.fit(daily).save(folder / "model")
    adcast.exposure.backtest(daily, days=3, cutoffs=2, report=folder / "backtest.html")
    with pytest.raises(SystemExit):
        main(["exposure", "forecast", str(folder / "model"), "--report", str(folder / "forecast.html")])
    return folder


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.mark.parametrize("name", BASELINES)
def test_a_report_opens_with_its_verdict_explains_each_chart_and_fits_the_screen(browser, reports, name):
    with opened(browser, (reports / f"{name}.html").as_uri()) as page:
        assert re.search(BASELINES[name], page.inner_text("h1 + .verdict"))
        assert page.locator("section:has(svg)").count() == page.locator("section:has(svg):has(p)").count() > 0
        assert "mathdefault" not in page.content()
        assert page.locator("b").count() == 0
        for width in (DESKTOP, PHONE):
            page.set_viewport_size({"width": width, "height": 900})
            assert clipped(page) == []


def test_each_label_has_a_verdict(tmp_path):
    log = LOG.select("ad", "price", "click", sale=(pl.col("price") > 1) ^ (pl.int_range(pl.len()) % 3 == 0))
    adcast.train(log[:900], ["click", "sale"], model="lr").evaluate(log[900:], report=tmp_path / "page.html")
    assert re.findall(r"(\w+): A positive row", (tmp_path / "page.html").read_text()) == ["click", "sale"]


def test_a_replay_ends_with_its_last_row(reports):
    assert f"<dt>to</dt><dd>{moment(LOG['time'].max())}</dd>" in (reports / "replay.html").read_text()


def test_a_verdict_says_when_the_model_loses():
    binary = {"auc": 0.48, "log_loss": 0.4, "normalized_entropy": 1.1, "calibration": 1.3, "mean_label": 0.1}
    assert re.search("48.0% of the time.*10.0% above.*30% too high", verdict(binary))
    assert "error is 50.0% below" in verdict({"r2": 0.75, "calibration": 1.0, "mean_label": 3.0})
    assert verdict({"coverage": 0.84}, 0.9) == "84.0% of the labels lie at or below their score, where 90% should."
    assert "no ranking to judge" in verdict(binary | {"auc": None, "normalized_entropy": None, "calibration": None})
