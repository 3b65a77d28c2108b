"""check: planted faults are found with their money and their cause, and a quiet account has none."""

from datetime import date
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest
from helpers import steady_report

import adcast
from adcast.serve.planning import Check

pytestmark = pytest.mark.filterwarnings("ignore::adcast.AdcastWarning", "error::RuntimeWarning")

# Three campaigns of four ads, which each spend 10 a day, up to 2026-02-18. The model has all but the last week.
QUIET = steady_report(days=49).with_columns(
    conversions=np.random.default_rng(0).poisson(5, 12 * 49), budget=100.0, bid=0.5, status=pl.lit("Enabled")
)
QUIET = QUIET.rename({"spend": "Outlay"})
IS_NEW, IS_LATE = pl.col("date") > date(2026, 2, 11), pl.col("date") >= date(2026, 2, 14)
NOTHING = dict.fromkeys(("impressions", "clicks", "Outlay", "conversions"), 0)
HALVED = {name: pl.col(name) // 2 for name in ("impressions", "clicks", "conversions")} | {
    "Outlay": pl.col("Outlay") / 2
}
C1, ALL = pl.col("campaign") == "c1", pl.lit(True)


def fitted(report):
    return adcast.exposure.fit(report, parts="response,rule", spend="Outlay")


def broken(where, report=QUIET, **changes):
    return report.with_columns(
        pl.when(where & IS_LATE).then(new).otherwise(name).alias(name) for name, new in changes.items()
    )


@pytest.fixture(scope="module")
def model():
    return fitted(QUIET.filter(~IS_NEW))


@pytest.mark.parametrize(
    ("report", "fault", "name", "money", "cause"),
    [
        (QUIET.filter(~(C1 & IS_LATE)), "delivery stopped", "c1", 200, "disapproved"),
        (broken(C1, **NOTHING, status=pl.lit("Paused")), "delivery stopped", "c1", 200, "its status is Paused"),
        (broken(pl.col("ad_id") == "ad5", **NOTHING), "delivery stopped", "ad5", 50, "disapproved"),
        (broken(ALL, **NOTHING), "delivery stopped", "all ads", 600, "payment method"),
        (broken(C1, conversions=0), "tracking broke", "c1", 200, "landing page"),
        (broken(ALL, conversions=0), "tracking broke", "all ads", 600, "the site's tag"),
        (broken(C1, Outlay=pl.col("Outlay") * 2), "price jumped", "c1", 200, "competition"),
        (broken(C1, Outlay=pl.col("Outlay") * 2, bid=1), "price jumped", "c1", 200, "raised from 0.50 to 1"),
        (broken(C1, **HALVED, budget=5), "budget binds", "c1", 100, "cut from 400 to 20"),
        (broken(C1, **HALVED, bid=0.2), "delivery fell", "c1", 100, "bid was cut"),
    ],
)
def test_a_fault_is_one_row_with_its_money_and_cause(model, report, fault, name, money, cause):
    (found,) = model.check(report.filter(IS_NEW)).to_dicts()
    assert (found["fault"], found["name"], found["since"]) == (fault, name, date(2026, 2, 14))
    assert found["money"] == pytest.approx(money, rel=0.12)
    assert cause in found["cause"]


def test_a_quiet_account_and_late_conversions_bring_no_alarm(model):
    arrived = pl.col("date").replace_strict({date(2026, 2, 18): 0.2, date(2026, 2, 17): 0.5}, default=1.0)
    assert model.check().is_empty() and model.check(QUIET).is_empty()
    assert model.check(QUIET.with_columns(pl.col("conversions") * arrived)).is_empty()


def test_the_models_own_last_week_is_judged_and_the_most_money_comes_first():
    report = broken(pl.col("campaign") == "c0", broken(C1, **NOTHING), Outlay=pl.col("Outlay") * 3)
    assert fitted(report).check().select("fault", "name").rows() == [("price jumped", "c0"), ("delivery stopped", "c1")]


def test_the_gate_and_the_route(run, model):
    model.save("m")
    QUIET.write_csv("quiet.csv")
    (faulty := broken(C1, **NOTHING).filter(IS_NEW)).write_csv("faulty.csv")
    assert run("exposure check m quiet.csv --gate")[0].startswith("Nothing looks broken from 2026-02-12 to 2026-02-18")
    assert "delivery stopped for c1" in run("exposure check m faulty.csv --gate --report c.html -o c.xlsx", status=1)[0]
    assert "<svg" in Path("c.html").read_text() and pl.read_excel("c.xlsx")["name"].to_list() == ["c1"]
    rows = faulty.with_columns(pl.col("date").cast(pl.String)).to_dicts()
    assert [fault["name"] for fault in Check(report=rows).answer(SimpleNamespace(model=model))["faults"]] == ["c1"]


def test_a_report_that_is_no_newer_or_of_other_ads_is_refused(model):
    with pytest.raises(adcast.AdcastError, match="already has the days up to 2026-02-11"):
        model.check(QUIET.filter(~IS_NEW))
    with pytest.raises(adcast.AdcastError, match="none of the model's ads"):
        model.check(QUIET.with_columns(pl.col("ad_id") + "x"))


def test_a_campaign_that_is_newer_than_the_model_is_judged_too():
    is_early = pl.col("date") < date(2026, 1, 21)
    earlier = fitted(QUIET.filter(is_early, ~C1))
    assert earlier.check(QUIET.filter(~is_early), days=7).is_empty()
    found = earlier.check(broken(C1, **NOTHING).filter(~is_early), days=7)
    assert found.select("fault", "name").rows() == [("delivery stopped", "c1")]


@pytest.mark.parametrize("unclear", [IS_NEW, ~IS_NEW], ids=["newer", "older"])
def test_budgets_are_in_cents_if_either_report_shows_it(unclear):
    """Ads spend their budgets of 10 a day. In one of the reports, most budgets are too loose to show their unit."""
    is_cut = pl.col("ad_id") == "ad5"
    cents = pl.when(unclear & ~is_cut).then(5000).otherwise(1000)
    report = QUIET.drop("budget", "campaign").with_columns(daily_budget=cents)
    newer = broken(is_cut, report, **HALVED, daily_budget=500).filter(IS_NEW)
    model = fitted(report.filter(~IS_NEW))
    assert model.history.units["daily_budget"] == (100 if unclear is IS_NEW else 1)
    (found,) = model.check(newer).filter(name="ad5").to_dicts()
    assert found["fault"] == "budget binds" and "cut from 10 to 5" in found["cause"]
