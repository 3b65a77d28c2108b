import json
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from helpers import daily_report
from hypothesis import given
from hypothesis import strategies as st

import adcast
from adcast.exposure.contest.score import contest_score, monotonicity
from adcast.exposure.forecasting.bid_response import BidResponse
from adcast.exposure.forecasting.distribution import Distribution, amount_interval
from adcast.exposure.forecasting.origins import PlansAsOf
from adcast.exposure.forecasting.winner.features import describe
from adcast.exposure.metrics import smape
from adcast.exposure.options import ExposureOptions
from adcast.exposure.sources import read_history

pytestmark = pytest.mark.filterwarnings("ignore::adcast.AdcastWarning")
REPORT = daily_report()


@pytest.fixture(scope="module")
def model():
    return adcast.exposure.fit(REPORT, threads=1)


def test_forecasts_keep_the_plans_order_and_start_after_the_history(model, tmp_path):
    model.save(tmp_path / "m")
    plans = [{"ad_id": "ad7"}, {"ad_id": "unheard of", "brand": "b1"}, {"ad_id": "ad2", "bid": 3}]
    found = adcast.exposure.load(tmp_path / "m").forecast(plans, days=2)
    assert found.equals(model.forecast(plans, days=2))
    assert found.columns[:6] == ["ad_id", "date", "exposure", "expected", "low", "high"]
    assert found["ad_id"].to_list() == ["ad7", "ad7", "unheard of", "unheard of", "ad2", "ad2"]
    assert found["date"].head(2).to_list() == [REPORT["date"].max() + timedelta(days) for days in (1, 2)]
    assert found.select(pl.col("exposure").is_between("low", "high").all()).item()
    assert found["clicks"][0] == pytest.approx(0.05 * found["expected"][0], rel=0.3)
    assert found[4:].equals(model.forecast(plans[2], days=2))


def test_the_bid_response_is_learned_and_monotone(model):
    found = model.forecast(
        [{"ad_id": name} for name in ("ad1", "ad20", "new")], bids=np.geomspace(0.01, 100, 50), days=1
    )
    for curve in found.partition_by("ad_id"):
        assert (curve["expected"].diff().drop_nulls() > 0).all()
        assert all(curve[name].is_sorted() for name in ("exposure", "low", "high"))
    low, high = model.forecast({"ad_id": "ad20"}, bids=[1, 2], days=1)["expected"]
    assert high / low == pytest.approx(2**0.6, rel=0.1)


def test_a_budget_caps_the_forecast(model):
    free, capped = model.forecast([{"ad_id": "ad39"}, {"ad_id": "ad39", "budget": 1}], days=1).iter_rows(named=True)
    assert capped["spend"] == pytest.approx(1, rel=0.2)
    assert capped["high"] <= 125 < free["low"]


def test_with_no_bids_a_question_about_them_is_refused():
    model = adcast.exposure.fit(REPORT.select("date", "ad_id", "impressions").filter(pl.col("date") < date(2026, 1, 6)))
    assert model.forecast({"ad_id": "ad30"}, days=1)["exposure"][0] > 0
    for question in ({"plans": {"ad_id": "ad1", "bid": 2}}, {"plans": {"ad_id": "ad1"}, "bids": "1,2"}):
        with pytest.raises(adcast.AdcastError, match="history has no bids"):
            model.forecast(**question)


@given(st.floats(1e-4, 1 - 1e-4), st.floats(1, 1e6), st.floats(0.05, 3), st.floats(0.4, 3))
def test_any_distribution_moves_up_with_the_bid(zero, level, spread, width):
    found = Distribution(np.array(zero), np.array(level), np.array(spread), np.linspace(-8, 8, 200))
    assert all((np.diff(values) > 0).all() for values in (found.mean(), found.rising))
    assert all(
        (np.diff(values) >= 0).all()
        for values in (found.point(0.58), found.quantile(0.1, width), found.quantile(0.9, width))
    )


def test_the_contests_measures():
    assert smape(np.array([0, 0.1, 30]), np.array([0, 0, 10])) == pytest.approx(1)
    assert monotonicity(np.array([5]), np.array([2]), np.array([[4, 5, 6, 1]]), np.array([[1, 3, 4, 5]])) == 0
    assert contest_score(0.6, 1) == pytest.approx(88)


@pytest.mark.slow
def test_a_backtest_beats_naive_rules_and_covers(run):
    REPORT.write_csv("report.csv")
    found = json.loads(
        run("exposure backtest report.csv --days 5 --cutoffs 2 --set parts=response,rule --json --report r.html")[0]
    )["ads"]["all"]
    assert found["smape"] < min(found["naive_smape"].values())
    assert "contest" not in str(found) + Path("r.html").read_text()
    assert found["coverage"] == pytest.approx(0.8, abs=0.1)
    assert abs(found["bias"]) < 0.1
    assert "Bid curves" in Path("r.html").read_text()


@pytest.fixture(scope="module")
def history(tmp_path_factory):
    """Of a log whose market has 1.15 times its usual traffic at weekends, and 0.95 on other days."""
    adcast.simulate_exposure(folder := tmp_path_factory.mktemp("log"), 40_000, ads=100, days=21, layout="preliminary")
    return read_history(folder, ExposureOptions())


def test_a_replay_is_at_the_traffic_of_the_planned_weekday(history):
    ads = np.flatnonzero(history.labelled(20))
    plans = history.plans(ads, np.full(len(ads), 20)).filter(pl.col("periods") == pl.col("periods").mode().first())
    reach = {
        history.weekday(day): PlansAsOf(history, 21, plans.with_columns(day=day)).reach.sum() for day in range(21, 28)
    }
    assert (reach[5] + reach[6]) / (reach[1] + reach[2]) == pytest.approx(1.15 / 0.95, rel=0.07)


def test_features_know_nothing_of_their_own_day_or_later(history):
    plans = history.plans(ads := np.flatnonzero(history.labelled(7)), np.full(len(ads), 7))
    whole, cut = (
        describe(known := PlansAsOf(own, 7, plans), BidResponse(np.full(5, 0.3)), known.bids)
        for own in (history, history.span(0, 7))
    )
    np.testing.assert_equal((whole.members, whole.traits), (cut.members, cut.traits))


@pytest.mark.parametrize(
    ("layout", "plans", "options"),
    [
        pytest.param(
            "preliminary", "test_sample.dat", "blend=winner --set maps=4 --set vector_dim=4", marks=pytest.mark.slow
        ),
        ("final", "Btest_sample_bid.out", "parts=response,replay,trees"),
    ],
)
def test_the_contests_files_become_a_rising_submission(run, layout, plans, options):
    run("simulate exposure --rows 60000 --ads 300 --days 14 -o sim --layout", layout)
    out, _ = run("exposure fit sim -o m --set", options)
    assert "repeated log rows dropped" in out
    assert ("network 0.3" in out) == (layout == "preliminary")
    run(f"exposure forecast m sim/{plans} -o out.csv --submission submission.csv")
    truth, submission = pl.read_csv("sim/truth.csv"), pl.read_csv("submission.csv", has_header=False)
    assert smape(pl.read_csv("out.csv")["exposure"].to_numpy(), truth["exposure"].to_numpy()) < 0.7
    assert submission[:, 0].to_list() == truth["sample_id"].to_list()
    rising, bids = submission[:, 1].to_numpy().reshape(-1, 7), truth["bid"].to_numpy().reshape(-1, 7)
    assert monotonicity(rising[:, 0], bids[:, 0], rising[:, 1:], bids[:, 1:]) > 0.99


def test_an_amounts_interval_is_that_of_a_gamma_variable_with_a_chance_of_zero():
    random = np.random.default_rng(0)
    for spread, zero in ((0.1, 0.0), (0.6, 0.05), (1.0, 0.4)):
        days = random.gamma(spread**-2, 50 * spread**2, 100_000) * (random.random(100_000) > zero)
        bounds = amount_interval(np.array(50), np.array(spread), np.array(zero))
        assert bounds == pytest.approx(np.quantile(days, [0.1, 0.9]), rel=0.03)


def test_options_of_the_network_are_refused_for_a_report():
    with pytest.raises(adcast.AdcastError, match="maps is an option of the network"):
        adcast.exposure.fit(REPORT, maps=4)


def test_the_winners_blend_still_forecasts_a_report():
    found = adcast.exposure.fit(daily_report(8, 20), blend="winner").forecast(
        [{"ad_id": "ad7"}, {"ad_id": "ad7", "budget": 1}], days=1
    )
    assert found["expected"][0] > 500
    assert found["expected"][1] == pytest.approx(100, rel=0.02)


def test_a_row_of_totals_is_no_plan(model):
    plans = pl.DataFrame({"ad_id": ["ad1", "ad2", "Total"], "budget": [5, 7, 12]})
    assert model.forecast(plans, days=1).equals(model.forecast(plans[:2], days=1))


def test_a_short_history_warns_of_days_that_it_could_not_teach():
    model = adcast.exposure.fit(daily_report(8, 20))
    with pytest.warns(adcast.AdcastWarning, match="as far as day 5"):
        model.forecast({"ad_id": "ad1"}, days=15)
