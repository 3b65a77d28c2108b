"""Forecasts of campaigns that start, stop and jump, and how they are judged."""

import json
from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest
from helpers import daily_report, restless_report, steady_report
from hypothesis import given, settings
from hypothesis import strategies as st

import adcast
from adcast.exposure.averages import jumping_mean
from adcast.exposure.backtesting import backtest_verdict
from adcast.exposure.forecasting.bid_response import BidResponse
from adcast.exposure.forecasting.budget_response import BudgetResponse
from adcast.exposure.forecasting.evidence import Evidence
from adcast.exposure.options import ExposureOptions
from adcast.exposure.sources import read_history

pytestmark = pytest.mark.filterwarnings("ignore::adcast.AdcastWarning", "error::RuntimeWarning")
REPORT = restless_report()


@pytest.fixture(scope="module")
def backtest():
    return adcast.exposure.backtest(REPORT, days=7, cutoffs=8, parts="rule", threads=1)


def test_restless_campaigns_are_forecast_better_than_by_the_last_week(backtest):
    found = backtest["ads"]["running"]
    assert found["wape"] < 0.95 * found["naive_wape"]["7-day mean"]
    assert found["smape"] < 0.95 * found["naive_smape"]["7-day median"]
    assert found["coverage"] == pytest.approx(0.8, abs=0.05)
    assert backtest["totals"]["campaign and week"]["coverage"] == pytest.approx(0.8, abs=0.12)
    json.dumps(backtest, allow_nan=False)


def test_the_simple_rules_are_scored_on_the_ads_that_were_running(backtest):
    cut = date.fromisoformat(last := max(backtest["cutoffs"]))
    shown = {(ad, (day - cut).days): count for day, ad, count in REPORT.select("date", "ad_id", "impressions").rows()}
    errors = total = 0
    for ad in {ad for (ad, day), count in shown.items() if -14 <= day < 0 and count}:
        first = min(day for own, day in shown if own == ad)
        mean = np.mean([shown.get((ad, day), 0) for day in range(max(first, -7), 0)])
        errors += sum(abs(shown.get((ad, day), 0) - mean) for day in range(7))
        total += sum(shown.get((ad, day), 0) for day in range(7))
    assert backtest["cutoffs"][last]["naive_wape"]["7-day mean"] == pytest.approx(errors / total)


@pytest.mark.parametrize(("wape", "words"), [(0.2, "beats"), (0.301, "is level with"), (0.4, "loses to")])
def test_the_verdict_names_the_winner(wape, words):
    found = {"wape": wape, "coverage": 0.8, "naive_wape": {"last day": 0.5, "7-day mean": 0.3}}
    found |= {"of": "spend", "by": ["total"], "best_rule": "7-day mean", "bias": 0.0, "wins": 1, "cutoffs": 1}
    assert f"the model {words} the best simple rule, the 7-day mean" in backtest_verdict(found, 7)


def test_a_jump_is_followed_and_an_ad_that_fell_silent_is_doubted():
    days_left = (pl.col("date").max() - pl.col("date")).dt.total_days()
    jumped = pl.when((pl.col("ad_id") == "ad0") & (days_left < 5)).then(4).otherwise(1)
    report = steady_report().with_columns(pl.col("impressions", "spend") * jumped)
    model = adcast.exposure.fit(report.filter((pl.col("ad_id") != "ad1") | (days_left >= 5)), parts="rule")
    risen, silent = model.forecast([{"ad_id": "ad0"}, {"ad_id": "ad1"}], days=1)["expected"]
    assert (risen > 3000, silent < 250) == (True, True)


def test_a_jumping_mean_smooths_noise_and_follows_a_jump():
    noise = np.random.default_rng(0).normal(0, 0.1, (200, 56))
    noise[:, 5] = np.nan
    assert jumping_mean(noise).std() < 0.05
    assert jumping_mean(noise + 2 * (np.arange(56) < 1)).mean() > 1.8


def test_an_ad_that_rests_at_weekends_is_back_on_monday():
    report = steady_report(days=74)  # ends on a Sunday
    model = adcast.exposure.fit(
        report.filter((pl.col("ad_id") > "ad1") | (pl.col("date").dt.weekday() < 6)), parts="rule"
    )
    found = model.forecast({"ad_id": "ad0"}, days=7)
    assert found["exposure"].to_list() == pytest.approx([1000] * 5 + [0] * 2, rel=0.1)
    assert found["expected"].to_list() == pytest.approx([1000] * 5 + [0] * 2, abs=150)


def test_a_short_report_of_working_days_is_forecast_as_one():
    report = steady_report(6, 37).filter(pl.col("date").dt.weekday() < 6)  # ends on a Friday
    days = adcast.exposure.fit(report, parts="rule").totals(days=7, by="day")
    assert days["expected"].to_list() == pytest.approx([0, 0, *[6000] * 5], abs=200)


def test_rules_and_traits_know_nothing_of_their_origin_or_later():
    history = read_history(daily_report(8, 60).with_columns(budget=pl.col("bid") * 9), ExposureOptions())
    ads = np.arange(8)
    responses = BidResponse(np.array([0, 0, 0.6, 0, 0])), BudgetResponse()
    whole, cut = (
        Evidence(own, *responses, False, "US").describe(ads, np.full(8, 45), 45 + ads)
        for own in (history, history.span(0, 45))
    )
    for measure, days in whole.items():
        np.testing.assert_allclose(days.matrix, cut[measure].matrix, rtol=1e-4)
        for name, values in days.traits.items():
            np.testing.assert_allclose(values, cut[measure].traits[name], atol=1e-4, err_msg=name)


def test_a_backtest_leads_with_what_was_asked_and_counts_ads_that_began_later():
    report = REPORT.with_columns(spend=pl.col("impressions") / 50)
    found = adcast.exposure.backtest(report, 30, 1, of="spend", by="total", parts="rule")
    cut = report["date"].max() - timedelta(29)
    forecast = adcast.exposure.fit(report.filter(pl.col("date") < cut), parts="rule").totals(days=30)["spend"][0]
    assert found["asked"]["bias"] == pytest.approx(
        forecast / report.filter(pl.col("date") >= cut)["spend"].sum() - 1, abs=1e-4
    )
    assert found["verdict"].startswith("For spend in total, up to 30 days ahead")
    assert f"Its bias is {found['asked']['bias']:+.1%}" in found["verdict"]


def test_the_validation_figure_is_of_days_that_chose_nothing():
    """If they did, the blend would learn that the last days have begun to grow, and score far better on them."""
    growth = 1.1 ** ((pl.col("date") - pl.col("date").max() + timedelta(13)).dt.total_days()).clip(0)
    report = steady_report().with_columns(pl.col("impressions") * growth)
    assert adcast.exposure.fit(report, parts="rule").record["validation"]["coverage"] < 0.3


@settings(max_examples=12)
@given(
    st.lists(
        st.tuples(st.integers(0, 24), st.sampled_from("abc"), st.sampled_from([None, 0, 1, 40, 10**9])), max_size=40
    )
)
def test_any_small_report_gives_sound_forecasts(rows):
    rows = [(0, "a", 5), (1, "a", 5), (2, "a", 5), (3, "a", 5), *rows]
    report = pl.DataFrame(rows, ["date", "ad_id", "impressions"], orient="row")
    report = report.with_columns(pl.col("date").cast(pl.Date), spend=pl.col("impressions") / 9, budget=3, bid=1)
    try:
        model = adcast.exposure.fit(report)
    except adcast.AdcastError as error:
        assert "days apart" in str(error)
        return
    plans = [{"ad_id": ad, "status": "on", "budget": budget} for ad in "abcd" for budget in (None, 1, 9)]
    for found in (model.forecast(plans, 3), model.totals(plans, 3, "ad")):
        assert np.isfinite(found.select("expected", "spend")).all()
        assert found.select(((pl.col("low") >= 0) & (pl.col("low") <= pl.col("high"))).all()).item()
    json.dumps(model.record, allow_nan=False)
