"""A planner's questions: the live ads, totals, other bids and budgets, and targets."""

import json
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from helpers import steady_report
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

import adcast
from adcast.exposure.forecasting.dependence import Dependence
from adcast.serve.descriptions import described
from adcast.serve.planning import Forecast
from adcast.serve.served import Served

pytestmark = pytest.mark.filterwarnings("ignore::adcast.AdcastWarning")

# Each ad spends about 10. That is all of ad0's budget, ad1's is of some later day, and ad11 is paused.
REPORT = steady_report().with_columns(
    bid=0.5,
    budget=pl.col("ad_id").replace_strict({"ad0": 10.0, "ad1": 2.0}, default=50.0),
    conversions=pl.when(pl.col("date") < pl.col("date").max() - timedelta(2)).then(pl.col("clicks") / 10).otherwise(0),
    revenue=pl.col("clicks") * 3,
    status=pl.col("ad_id").replace_strict({"ad11": "Paused"}, default="Enabled"),
)


def fitted(report, **options):
    return adcast.exposure.fit(report, parts="response,rule", **options)


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    fitted(REPORT).save(path := tmp_path_factory.mktemp("models") / "m")
    return path


@pytest.fixture(scope="module")
def model(saved):
    return adcast.exposure.load(saved)


def one(model, **plan):
    return model.forecast(plan, days=1).row(0, named=True)


def test_with_no_plans_every_live_ad_is_forecast_in_every_measure(model):
    found = model.forecast(days=2)
    assert set(found["ad_id"]) == {f"ad{n}" for n in range(11)}
    assert found["note"].count() == 0
    usual = {"expected": 1000, "clicks": 50, "spend": 10, "conversions": 5, "revenue": 150, "bid": 0.5}
    assert found.select(*usual).mean().row(0, named=True) == pytest.approx(usual, rel=0.04)


def test_the_list_of_ads_says_how_each_stands_and_is_itself_a_plan(model):
    ads = model.ads()
    assert ads["live"].to_list() == [True] * 11 + [False]
    assert ads.select("ad_id", "campaign", "off", "bid", "budget").row(-1) == (
        "ad11",
        "c2",
        "its status is Paused",
        0.5,
        50,
    )
    assert ads.filter(ad_id="ad1")["budget"][0] is None
    found = model.forecast(ads, days=1)
    assert_frame_equal(found.head(11).sort("ad_id"), model.forecast(days=1))
    assert found.select("expected", "note").row(-1) == (0, "off: its status is Paused")


def test_a_new_setting_turns_a_paused_ad_on_and_says_so(model):
    with pytest.warns(adcast.AdcastWarning, match="as if their new settings turned them on: 'ad11'"):
        found = one(model, ad_id="ad11", budget=40)
    assert found["expected"] == pytest.approx(1000, rel=0.1)
    assert found["note"] == "as if turned on: its status is Paused"


def test_an_unknown_id_gets_a_warning_with_the_nearest_names(model):
    with pytest.warns(adcast.AdcastWarning, match=r"does not have 'AD 10' \(nearest: 'ad10'"):
        found = one(model, ad_id="AD 10")
    assert found["note"] == "new ad"
    assert found["high"] > 3 * found["low"]


def test_a_budget_that_binds_gives_a_range_around_what_it_buys(model):
    for ad in ("ad0", "ad5"):
        found = one(model, ad_id=ad, budget=4)
        assert (found["expected"], found["spend"]) == pytest.approx((400, 4), rel=0.01)
        assert 280 < found["low"] < 390 < 410 < found["high"] < 520
        assert found["note"] == "held back by budget"
    assert 0.88 < one(model, ad_id="ad5", budget=10)["spend"] / 10 < 0.95  # weak days cannot borrow from strong ones


def test_dearer_impressions_are_fewer_under_a_budget(model):
    usual, doubled = model.forecast({"ad_id": "ad5", "budget": 4}, bids=[0.5, 1], days=1)["expected"]
    assert doubled / usual == pytest.approx(2**-0.5, rel=0.01)


@settings(max_examples=12)
@given(st.sampled_from(["ad0", "ad1", "ad5", "new"]), st.floats(0.05, 5))
def test_more_budget_never_buys_less_and_spend_keeps_within_it(model, ad, bid):
    budgets = np.geomspace(0.1, 500, 40)
    found = model.forecast([{"ad_id": ad, "bid": bid, "budget": budget} for budget in budgets], days=1)
    assert (found["expected"].diff().drop_nulls() > -1e-6).all()
    outspent = one(model, ad_id=ad)["spend"] * (ad == "ad1") * (budgets >= 2)  # no raise brings less than it spends now
    assert (found["spend"] <= 1.05 * np.maximum(budgets, outspent)).all()
    assert found.select(pl.col("exposure").is_between("low", "high").all()).item()


def test_with_no_evidence_of_a_response_the_assumption_is_stated(model):
    with pytest.warns(adcast.AdcastWarning, match="0 raises.*assumed that doubling one brings 62% more"):
        raised = one(model, ad_id="ad0", budget=20)
    assert raised["expected"] / one(model, ad_id="ad0")["expected"] == pytest.approx(2**0.7, abs=0.01)
    with pytest.warns(adcast.AdcastWarning, match="more is assumed to buy nothing"):
        assert one(model, ad_id="ad5", budget=100)["expected"] == pytest.approx(one(model, ad_id="ad5")["expected"])
    with pytest.warns(adcast.AdcastWarning, match="0 bid edits.*assumed") as caught:
        usual, doubled = model.forecast({"ad_id": "ad5"}, bids=[0.5, 1], days=1)["expected"]
    assert f"brings {doubled / usual - 1:.0%} more" in str(caught[0].message)


def test_the_response_to_a_budget_is_learned_from_its_edits():
    factor = pl.Series(np.repeat(np.random.default_rng(0).choice([0.5, 1, 2], 12 * 7), 10))
    report = steady_report().with_columns(
        pl.col("impressions") * factor**0.5, pl.col("spend") * factor, budget=10 * factor
    )
    model = fitted(report)
    now, doubled = (one(model, ad_id="ad0", budget=10 * factor[69] * times) for times in (1, 2))
    assert now["expected"] == pytest.approx(1000 * factor[69] ** 0.5, rel=0.06)
    assert doubled["expected"] / now["expected"] == pytest.approx(2**0.5, rel=0.05)
    assert doubled["note"] is None


@pytest.mark.parametrize("stated", [{}, {"Campaign budget": 40.0}], ids=["no budgets", "shared budgets"])
def test_a_campaigns_budget_is_for_all_its_ads(stated):
    totals = fitted(steady_report(days=30).with_columns(**stated)).totals({"campaign": "c1", "budget": 20}, days=1)
    assert totals.select("ads", "expected", "spend").row(0) == pytest.approx((4, 2000, 20), rel=0.01)


def test_totals_are_the_sums_of_their_rows(model):
    rows = model.forecast(days=10).join(model.ads().select("ad_id", "campaign"), on="ad_id")
    keys = "campaign", pl.col("date").dt.truncate("1w").alias("week")
    sums = rows.group_by(keys).agg(pl.col("expected", "spend", "low", "high").sum()).sort("campaign", "week")
    totals = model.totals(days=10, by="campaign,week")
    assert totals.select("campaign", "week").equals(sums.select("campaign", "week"))
    np.testing.assert_allclose(totals.select("expected", "spend"), sums.select("expected", "spend"))
    assert (totals["low"] > sums["low"]).all() and (totals["high"] < sums["high"]).all()
    single = model.totals(days=10, by=["ad", "day"])
    assert single.select("low", "high").equals(rows.select("low", "high"))
    assert model.totals({"ad_id": "ad5"}, bids=[0.4, 0.6])["bid"].to_list() == [0.4, 0.6]
    with pytest.raises(adcast.AdcastError, match="cannot add up by 'campain'; did you mean 'campaign'"):
        model.totals(by="campain")


@pytest.mark.parametrize("shares", [(0, 0, 0, 0, 1), (0.4, 0, 0.2, 0.2, 0.2), (0, 0.5, 0, 0.3, 0.2)])
def test_totals_cover_however_errors_move_together(shares):
    """The parts of each error are drawn with known shares, which fitting must find."""
    random = np.random.default_rng(0)
    origin, ad, ahead = np.indices((500, 12, 7)).reshape(3, -1)
    groups = 0, ad // 4, ahead, ad, ad * 7 + ahead
    error = sum(
        share**0.5 * random.normal(size=(500, 84))[origin, own] for share, own in zip(shares, groups, strict=True)
    )
    keys = {"origin": origin * 7, "day": origin * 7 + ahead, "ad": ad, "family": ad // 4}
    trials = pl.DataFrame(keys | {"actual": 1000 + 100 * error}).with_columns(expected=1000.0, low=872, high=1128)
    dependence = Dependence.fit(trials.head(len(trials) // 2))
    assert dependence.shares["expected"] == pytest.approx(shares, abs=0.07)
    for by in (["origin"], ["origin", "family"], ["origin", "ad"], ["day"]):
        totals = dependence.add_up(trials.tail(len(trials) // 2), by)
        assert totals.select(pl.col("actual").is_between("low", "high").mean()).item() == pytest.approx(0.8, abs=0.07)


@pytest.mark.parametrize(
    ("ad", "goal", "of", "change"),
    [("ad5", 3000, "impressions", "bid"), ("ad0", 150, "clicks", "budget"), ("ad5", 5, "spend", "bid")],
)
def test_a_targets_plans_reach_it(model, ad, goal, of, change):
    found = model.target(goal, {"ad_id": ad}, days=2, of=of)
    assert (found["reached"], found["change"]) == (True, change)
    total = model.totals(found["plans"], days=2)["expected" if of == "impressions" else of][0]
    assert goal <= total < 1.002 * goal


def test_a_target_out_of_reach_is_called_so(model):
    found = model.target(5000, {"ad_id": "ad5"}, days=2, change="budget")
    assert (found["reached"], found["plans"]) == (False, [{"ad_id": "ad5", "budget": 50}])
    assert found["total"] == pytest.approx(2000, rel=0.03)
    assert found["verdict"].startswith("No budget reaches 5,000 impressions in 2 days")


def test_public_holidays_are_learned_and_foreseen():
    holidays = [date(2026, 4, 3), date(2026, 4, 6), date(2026, 5, 1)]
    report = steady_report(days=130)  # ends four days before Ascension
    report = report.with_columns(pl.col("impressions") // pl.when(pl.col("date").is_in(holidays)).then(2).otherwise(1))
    by_day = fitted(report, country="de").totals(days=5, by="day")
    assert by_day["date"][3] == date(2026, 5, 14)
    assert (by_day["expected"] / 12).to_list() == pytest.approx([1000, 1000, 1000, 540, 1000], rel=0.1)
    with pytest.raises(adcast.AdcastError, match="not the code of a country"):
        fitted(report, country="Narnia")


def test_the_commands_answer_with_no_file_of_plans(run, saved):
    out, _ = run("exposure forecast", saved)
    assert out.startswith("Expect 15") and "from 11 ads between 2026-03-12 and 2026-03-25" in out
    run("exposure forecast", saved, "--by campaign -o totals.csv")
    assert pl.read_csv("totals.csv")["ads"].to_list() == [4, 4, 3]
    assert "its status is Paused" in run("exposure ads", saved)[0]
    found = json.loads(
        run("exposure target", saved, "2000 --campaign c1 --days 1 --change budget --json -o plans.csv")[0]
    )
    assert found["verdict"].startswith("To expect 2,000 impressions")
    assert run("exposure forecast", saved, "plans.csv --days 1")[0].startswith("Expect 2,00")
    assert "needs --ad or --campaign" in run("exposure forecast", saved, "--budget 5", status=2)[1]


def test_the_page_has_totals_first_and_keeps_names_as_text(run):
    names = {"ad0": "<script>$x^$"}
    fitted(steady_report(2, 20).with_columns(pl.col("ad_id").replace(names))).save("m")
    run("exposure forecast m --days 3 --report page.html")
    page = Path("page.html").read_text()
    assert page.index("Expect ") < page.index("All ads") < page.index("By week") < page.index("&lt;script&gt;$x^$")
    assert "<script>" not in page
    assert page.count("<svg") == 4  # the total, also at a phone's width, and both ads


def test_the_server_lists_ads_and_adds_up(model):
    served = Served("m", model, "", Path(), {})
    assert described(served)["standing"][-1]["off"] == "its status is Paused"
    answer = Forecast(days=2, by=["campaign"]).answer(served)
    assert (len(answer["forecasts"]), answer["totals"]) == (22, model.totals(days=2, by="campaign").to_dicts())


def test_a_budget_of_zero_is_never_passed_over_in_silence(model):
    plans = pl.DataFrame({"ad_id": ["ad2", "ad11"], "budget": 0})
    with pytest.warns(adcast.AdcastWarning, match="a budget of zero does not stop 'ad2'"):
        running, paused = model.forecast(plans, days=1).to_dicts()
    assert running["expected"] == pytest.approx(one(model, ad_id="ad2")["expected"])
    assert running["note"] == "budget of zero not applied"
    assert paused["expected"] == 0
    assert model.target(500, plans[0], days=1, change="budget")["total"] == pytest.approx(500, rel=0.01)


@pytest.mark.parametrize(
    ("goal", "ad", "change", "words"),
    [
        (1, "ad2", "bid", "Even with the bid at 0.01562 (now 0.5), expect"),
        (1e6, "ad2", "budget", "since the history shows no budget that holds these ads back"),
        (1e6, "ad0", "budget", "No budget that was tried reaches 1,000,000 impressions in 1 day: the most is"),
        (1e6, "ad0", "budget", "with the daily budget at 640.00 (now 10.00)"),
    ],
)
def test_a_verdict_claims_no_more_than_was_tried(model, goal, ad, change, words):
    assert words in model.target(goal, {"ad_id": ad}, days=1, change=change)["verdict"]


@pytest.mark.parametrize("change", ["+20%", "120 %", "+0.1"])
def test_a_change_is_not_taken_for_an_amount(model, change):
    with pytest.raises(adcast.AdcastError, match="give the new amount itself"):
        one(model, ad_id="ad2", bid=change)


@pytest.mark.parametrize("name", ["budgt", "New budget", "bids"])
def test_a_mistyped_setting_is_refused(model, name):
    with pytest.raises(adcast.AdcastError, match="did you mean 'b"):
        model.forecast({"ad_id": "ad2", name: 5}, days=1)


def test_a_plans_point_beside_a_report_with_decimal_commas(tmp_path):
    steady_report(2, 20).write_csv(tmp_path / "report.csv", separator=";", decimal_comma=True)
    model = fitted(tmp_path / "report.csv")
    (tmp_path / "plans.csv").write_text("ad_id,budget\nad0,1.125\n")
    assert model.forecast(tmp_path / "plans.csv", days=1)["spend"][0] == pytest.approx(1.125, rel=0.01)
    with pytest.raises(adcast.AdcastError, match="write 1125 or 1,125"):
        one(model, ad_id="ad0", budget="1.125")


def test_the_list_of_ads_has_amounts_as_they_were_written():
    assert fitted(steady_report(2, 20).with_columns(bid=1.32)).ads()["bid"].to_list() == [1.32, 1.32]


def test_a_budget_that_binds_on_some_days_is_not_called_idle():
    quiet = pl.when(pl.col("date").dt.weekday() > 5).then(0.5).otherwise(1)
    report = steady_report(2, 28).with_columns((pl.col("impressions", "spend") * quiet).round())
    notes = fitted(report).forecast({"ad_id": "ad0", "budget": 8}, days=7)["note"]
    assert set(notes) == {"held back by budget", None}
