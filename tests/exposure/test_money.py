"""Spend, conversions and revenue: their own evidence, their ranges, diminishing returns, and plans with dates."""

import re
from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest

import adcast

pytestmark = pytest.mark.filterwarnings("ignore::adcast.AdcastWarning", "error::RuntimeWarning")
DAYS_LEFT = (pl.max("date") - pl.col("date")).dt.total_days()


def account(campaigns=2, days=56, seed=0):
    """Each campaign spends about 100 a day, its whole budget, for 10 conversions of 30. It ends on 2026-02-25."""
    random = np.random.default_rng(seed)
    campaign, day = np.divmod(np.arange(campaigns * days), days)
    spend = random.normal(100, 3, len(day))
    conversions = random.poisson(spend / 10)
    return pl.DataFrame(
        {
            "date": np.datetime64("2026-02-26") - days + day,
            "campaign": [f"c{n}" for n in campaign],
            "impressions": random.poisson(100 * spend),
            "clicks": random.poisson(2 * spend),
            "spend": spend,
            "conversions": conversions,
            "revenue": random.gamma(4 * conversions + 1e-9, 7.5),
            "budget": 100.0,
        }
    )


def fitted(report, **options):
    return adcast.exposure.fit(report, parts="response,rule", **options)


def total(model, plans=None, **question):
    return model.totals(plans, **question).row(0, named=True)


@pytest.fixture(scope="module")
def model():
    return fitted(account())


def test_every_measure_and_ratio_has_a_range_around_its_true_value(model):
    found = total(model)
    truth = {"clicks": 5600, "spend": 2800, "conversions": 280, "revenue": 8400, "cpc": 0.5, "cpa": 10, "roas": 3}
    for name, value in truth.items():
        assert 0.7 * value < found[f"{name}_low"] < value < found[f"{name}_high"] < 1.4 * value, name
    assert found["spend_high"] / found["spend_low"] < found["conversions_high"] / found["conversions_low"]
    assert {"spend_low", "revenue_high"} <= {*model.forecast().columns}


def test_ranges_hold_later_days_as_often_as_they_say():
    report = account(24, 98)
    model = fitted(report.filter(DAYS_LEFT >= 14))
    later = report.filter(DAYS_LEFT < 14).rename({"campaign": "ad_id"})
    days = model.forecast().join(later, on=["ad_id", "date"], suffix="_actual")
    sums = later.group_by("ad_id", week=pl.col("date").dt.truncate("1w")).agg(pl.sum("spend", "conversions", "revenue"))
    sums = sums.with_columns(cpa=pl.col("spend") / pl.col("conversions"))
    weeks = model.totals(by="ad,week").join(sums, on=["ad_id", "week"], suffix="_actual")
    for rows, names in ((days, ("spend", "conversions", "revenue")), (weeks, ("spend", "revenue", "cpa"))):
        for name in names:
            held = rows.select(pl.col(f"{name}_actual").is_between(f"{name}_low", f"{name}_high").mean()).item()
            assert held == pytest.approx(0.82, abs=0.07 if rows is days else 0.12), name


@pytest.mark.parametrize("fallen", [["impressions"], ["impressions", "clicks"]])
def test_money_follows_its_own_past_when_impressions_fall(fallen):
    found = total(fitted(account().with_columns(pl.col(fallen) // (1 + 2 * (DAYS_LEFT < 7)))), days=7)
    assert found["spend"] == pytest.approx(1400, rel=0.02)
    assert found["conversions"] == pytest.approx(140, rel=0.1)
    assert found["expected"] < 0.45 * 140_000


def test_conversions_get_cheaper_as_a_budget_is_cut_and_dearer_as_it_is_raised(model):
    cut, same, raised = (total(model, {"campaign": "c0", "budget": budget}) for budget in (10, 100, 200))
    assert (cut["spend"], raised["spend"]) == pytest.approx((140, 2800), rel=0.03)
    assert (cut["cpa"] / same["cpa"], raised["cpa"] / same["cpa"]) == pytest.approx((0.1**0.4, 2**0.4), rel=0.02)
    assert cut["roas"] > same["roas"] > raised["roas"]


def test_the_range_widens_with_the_size_of_a_change_of_budget(model):
    cut, same, doubled, tenfold = (total(model, {"campaign": "c0", "budget": own}) for own in (10, 100, 200, 1000))
    for low, high in (("low", "high"), ("spend_low", "spend_high"), ("conversions_low", "conversions_high")):
        widths = [own[high] / own[low] for own in (same, doubled, tenfold)]
        assert widths[0] < widths[1] < widths[2] / 1.2, low
    assert tenfold["spend_high"] == pytest.approx(10 * same["spend_high"], rel=0.02)
    assert cut["conversions_high"] / cut["conversions_low"] > 1.5 * same["conversions_high"] / same["conversions_low"]


def test_a_report_of_spend_alone_spends_a_raised_budget():
    model = fitted(account().select("date", "campaign", "spend", "budget"))
    assert total(model, {"campaign": "c0", "budget": 200})["spend"] == pytest.approx(2800, rel=0.03)


def test_a_ratio_is_of_the_ads_that_have_both_its_measures():
    model = fitted(account().with_columns(pl.when(campaign="c0").then(pl.col("conversions", "revenue"))))
    whole, known = total(model), total(model, {"campaign": "c0"})
    assert whole["spend"] == pytest.approx(2800, rel=0.02)
    for name in ("cpa", "roas", "cpa_low", "roas_high"):
        assert whole[name] == pytest.approx(known[name], rel=0.05)


def test_a_target_takes_money_from_the_campaign_that_converts_worst():
    is_poor = pl.col("campaign") == "c1"
    report = account().with_columns(pl.col("conversions", "revenue") / (1 + 9 * is_poor), budget=100 + 400 * is_poor)
    model = fitted(report)
    found = [model.target(goal, days=1, of="spend") for goal in (50, 100, 150, 200, 250, 400)]
    assert all(own["reached"] for own in found)
    assert (np.diff([own["totals"]["cpa"] for own in found]) > 0).all()
    good, poor = (plan["budget"] for plan in found[2]["plans"])
    assert good > poor


def test_returns_are_learned_from_edits_of_budgets_and_not_from_demand():
    """Demand moves spend and conversions alike, and budgets follow it. What a budget itself buys is its square root."""
    random = np.random.default_rng(1)
    demand = np.exp(np.cumsum(random.normal(0, 0.05, 140)))
    edits = np.repeat(random.choice([0.5, 1, 2], (12, 10)), 14, axis=1)
    edits = np.array([np.roll(own, 3 * place) for place, own in enumerate(edits)])
    budgets = (edits * np.repeat(demand[::14], 14)).round(2)
    outcome = random.poisson(100 * np.sqrt(budgets * demand)).ravel()
    report = account(12, 140).with_columns(
        pl.col("spend") * budgets.ravel(), budget=100 * budgets.ravel(), conversions=outcome
    )
    model = fitted(report)
    now, doubled = (total(model, {"campaign": "c0", "budget": 100 * budgets[0, -1] * times}) for times in (1, 2))
    assert np.log2(doubled["conversions"] / now["conversions"]) == pytest.approx(0.5, abs=0.09)


def test_conversions_that_have_yet_to_arrive_are_allowed_for():
    report = account(8)
    arrived = 1 - 0.8 * 0.6**DAYS_LEFT
    late = fitted(report.with_columns(pl.col("conversions", "revenue") * arrived))
    for name in ("conversions", "revenue"):
        assert total(late)[name] == pytest.approx(total(fitted(report))[name], rel=0.03)
    assert any("have yet to arrive" in finding.message for finding in late.findings)


def test_a_week_with_no_conversions_is_said_to_look_like_broken_tracking(model):
    with pytest.warns(adcast.AdcastWarning, match="tracking may be broken"):
        silent = fitted(account().with_columns(pl.col("conversions", "revenue") * (DAYS_LEFT >= 7)))
    with pytest.warns(adcast.AdcastWarning, match="tracking may be broken"):
        assert set(silent.forecast()["note"]) == {"tracking may be broken"}
    assert total(silent)["conversions"] == pytest.approx(280, rel=0.1)
    assert not any("tracking" in finding.message or "to arrive" in finding.message for finding in model.findings)


def test_a_new_campaign_that_has_never_converted_is_not_given_the_others_conversions():
    is_new = pl.col("campaign") == "c1"
    model = fitted(
        account().filter(~is_new | (DAYS_LEFT < 12)).with_columns(pl.col("conversions", "revenue") * ~is_new)
    )
    assert total(model, {"campaign": "c1"})["conversions"] < 14
    assert not any("tracking" in finding.message for finding in model.findings)


def test_a_few_silent_days_of_one_campaign_do_not_top_up_the_others():
    report = account(3).with_columns(pl.col("conversions", "revenue") * 10)
    is_silent = (pl.col("campaign") == "c0") & (DAYS_LEFT < 5)
    broken = fitted(report.with_columns(pl.col("conversions", "revenue") * ~is_silent))
    whole, found = (model.totals(by="ad")["conversions"].to_list() for model in (fitted(report), broken))
    assert found[1:] == pytest.approx(whole[1:], rel=0.02)
    assert found[0] == pytest.approx(1400, rel=0.1)


def test_a_page_warns_of_tracking_once_and_by_name(run, tmp_path):
    report = account().with_columns(pl.col("conversions", "revenue") * (DAYS_LEFT >= 7))
    fitted(report.with_columns(campaign_id=pl.col("campaign").str.replace("c", "90"))).save("m")
    run(f"exposure forecast m --report {tmp_path / 'page.html'}")
    [warning] = re.findall("there has been no conversion.*?earlier days", (tmp_path / "page.html").read_text())
    assert "c0 (900)" in warning


def test_a_long_silence_does_not_lower_the_rate_that_fills_it():
    silent = fitted(account().with_columns(pl.col("conversions", "revenue") * (DAYS_LEFT >= 30)))
    assert total(silent)["conversions"] == pytest.approx(280, rel=0.1)


def test_a_campaign_that_ended_long_ago_restarts_from_its_own_past():
    is_ended = pl.col("campaign") == "c1"
    report = account(days=200).filter(~is_ended | (DAYS_LEFT > 150))
    model = fitted(report.with_columns(pl.col("impressions", "clicks", "spend") * (1 + 4 * is_ended)).drop("budget"))
    found = total(model, {"campaign": "c1", "status": "on"}, days=1)
    assert (found["spend"], found["expected"]) == pytest.approx((500, 50_000), rel=0.15)


def test_two_accounts_have_one_total_with_a_range():
    model = fitted(account(4).with_columns(account=pl.col("campaign").is_in(["c0", "c1"]).cast(str)))
    [whole], each = model.totals().to_dicts(), model.totals(by="account")
    assert whole["spend"] == pytest.approx(each["spend"].sum())
    assert each["spend_low"].sum() < whole["spend_low"] < 5600 < whole["spend_high"] < each["spend_high"].sum()


def test_a_budget_holds_from_one_day_to_another(model):
    plans = [
        {"campaign": "c0", "budget": 50, "from": "2026-02-27", "to": "2026-02-28"},
        {"campaign": "c0", "status": "off", "from": "2026-03-02"},
        {"campaign": "c1", "budget": 200, "to": "2026-02-26"},
        {"campaign": "c1", "budget": 20},
    ]
    spend = model.forecast(plans, days=6).sort("ad_id", "date")["spend"].to_list()
    assert spend == pytest.approx([100, 50, 50, 100, 0, 0, 200, *[20] * 5], rel=0.04)


@pytest.mark.parametrize(
    ("plans", "words"),
    [
        ([{"from": "2026-03-02", "to": "2026-03-01"}], "cannot end before it starts"),
        ([{"from": "2026-06-01"}], "outside the days that are forecast, 2026-02-26 to 2026-03-11"),
        ([{"to": "2026-03-03"}, {"from": "2026-03-03", "budget": 7}], "two plans give 'c0' a budget on 2026-03-03"),
    ],
)
def test_dates_that_cannot_be_meant_are_refused(model, plans, words):
    with pytest.raises(adcast.AdcastError, match=words):
        model.forecast([{"campaign": "c0", "budget": 5} | plan for plan in plans])


def test_a_target_does_not_lose_a_plans_dates(model):
    with pytest.raises(adcast.AdcastError, match="cannot have from and to"):
        model.target(500, {"campaign": "c0", "budget": 5, "from": "2026-03-03"})


def test_a_month_is_its_days_that_are_still_to_come(model, run):
    assert model.forecast(month="2026-04")["date"].unique().sort().to_list() == [
        date(2026, 4, 1) + timedelta(day) for day in range(30)
    ]
    assert total(model, month="2026-02")["days"] == 3
    for question, words in (({"month": "2026-01"}, "is over"), ({"month": "March"}, "not a month")):
        with pytest.raises(adcast.AdcastError, match=words):
            model.totals(**question)
    model.save("m")
    run("exposure forecast m --month 2026-03 --campaign c0 --budget 10 --from 2026-03-11 --by month -o month.csv")
    assert pl.read_csv("month.csv")["spend"].to_list() == pytest.approx([10 * 100 + 21 * 10], rel=0.03)


@pytest.mark.parametrize("days", [4, 8, 14])
def test_a_few_days_are_enough_for_a_total(days):
    assert total(fitted(account(days=days)), days=7)["spend"] == pytest.approx(1400, rel=0.06)
