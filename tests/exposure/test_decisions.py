"""allocate, pace and target: the optimiser against oracles, and each decision against the forecast of its plans."""

import json
import zipfile
from datetime import date
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest
from helpers import steady_report
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import brentq, linprog

import adcast
from adcast.exposure.decisions.frontier import Curves, Frontier
from adcast.serve.planning import Allocate, Forecast, Pacing, TargetSearch

pytestmark = pytest.mark.filterwarnings("ignore::adcast.AdcastWarning", "error::RuntimeWarning")
HOSTILE = '=HYPERLINK("x")<script>'
RATES = {"best": 0.4, "good": 0.22, "fair": 0.18, HOSTILE: 0.1, "none": 0.0}


def account(rates, seed=0, days=56):
    """Each campaign spends its budget of 100 a day, and converts at its rate. It ends on 2026-02-15."""
    random = np.random.default_rng(seed)
    campaign, day = np.divmod(np.arange(len(rates) * days), days)
    spend = random.normal(100, 3, len(day))
    conversions = random.poisson(spend * np.array(list(rates.values()))[campaign])
    keys = {"date": np.datetime64("2026-02-16") - days + day, "campaign": np.array(list(rates))[campaign]}
    counts = {"impressions": random.poisson(100 * spend), "clicks": random.poisson(2 * spend)}
    return pl.DataFrame(
        keys | counts | {"spend": spend, "conversions": conversions, "revenue": 30 * conversions, "budget": 100.0}
    )


def fitted(report, **options):
    return adcast.exposure.fit(report, parts="response,rule", **options)


def budgets(found):
    return {plan["campaign"]: plan["budget"] for plan in found["plans"]}


def spend_of(model, found, **question):
    return model.totals(found["plans"], **question)["spend"][0]


REPORT = account(RATES)
SPENT = REPORT.filter(pl.col("date") >= date(2026, 2, 1))["spend"].sum()


@pytest.fixture(scope="module")
def model():
    return fitted(REPORT)


@pytest.fixture(scope="module")
def of_ads():
    """Three campaigns of four ads, which each bid 0.5 and spend 10, with no budgets."""
    report = steady_report(days=42).with_columns(bid=0.5)
    return fitted(report.with_columns(pl.col("clicks") * pl.col("campaign").str.slice(1).cast(int).add(1)))


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(0, 10**6), st.floats(0, 1))
def test_the_frontier_is_the_optimum_of_a_linear_programme(seed, position):
    random, factors = np.random.default_rng(seed), np.array([0.25, 0.5, 1, 1.5, 2, 4])
    spend = random.uniform(1, 100, (5, 1)) * factors
    curves = Curves(factors, spend, {})
    values = curves.concave(random.uniform(0.1, 2, spend.shape).cumsum(axis=1))
    low, high = spend[:, 2] * random.uniform(0.3, 1, 5), spend[:, 2] * random.uniform(1, 4, 5)
    split = Frontier(curves, values, low, high)(position)
    # The variables are the five spends, and five values that each lie under every line of their curve.
    slopes = np.diff(values) / np.diff(spend)
    lines = [np.append(-slopes[i, k] * np.eye(5)[i], np.eye(5)[i]) for i in range(5) for k in range(5)]
    heights = (values[:, :-1] - slopes * spend[:, :-1]).ravel()
    total = low.sum() + position * (high - low).sum()
    bounds = [*zip(low, high, strict=True), *[(None, None)] * 5]
    best = linprog([0] * 5 + [-1] * 5, lines, heights, [[1] * 5 + [0] * 5], [total], bounds)
    assert split.sum() == pytest.approx(total)
    assert (split >= low - 1e-9).all() and (split <= high + 1e-9).all()
    assert curves.at(values, split).sum() == pytest.approx(-best.fun)


def test_the_quick_response_is_the_forecasts_own(model, of_ads):
    random = np.random.default_rng(0)
    for own in (model, of_ads):
        planned = own.planned(None, 2)
        bids, amounts = random.uniform(0.2, 2, len(planned)), random.uniform(2, 200, len(planned))
        quick, whole = (
            own.what_if(planned).at(bids, amounts),
            own.predict(planned.with_columns(bid=bids, budget=amounts)),
        )
        for name, means in quick.items():
            assert means == pytest.approx(whole["expected" if name == "exposure" else name].to_numpy(), rel=1e-6)


def test_a_split_is_the_one_with_equal_marginal_returns(model):
    found = model.allocate(3500, max_change=0.5)
    power, rates = model.budget_response.power("conversions", np.array([-1]), False)[0], np.array(list(RATES.values()))

    def split(cost):
        return (100 * (cost * rates * power) ** (1 / (1 - power))).clip(50, 150)

    cost = brentq(lambda cost: split(cost).sum() - 500, 1, 100)

    def gain(spend):
        return 700 * rates @ ((spend / 100) ** power - 1)

    chosen = np.array([budgets(found)[name] for name in RATES])
    assert gain(chosen) > 0.95 * gain(split(cost))
    assert found["gain_low"] < gain(chosen) < found["gain_high"]
    assert found["gain"] == pytest.approx(gain(chosen), rel=0.15)
    assert found["marginal_cost"] == pytest.approx(cost, rel=0.15)
    assert spend_of(model, found, days=7) == pytest.approx(found["totals"]["spend"]) == pytest.approx(3500, rel=0.002)
    assert (
        found["verdict"].startswith("Spend 3,500 in 7 days as listed") and "more than today's split" in found["verdict"]
    )


@pytest.mark.parametrize("seed", range(2))
def test_no_gain_is_promised_where_campaigns_are_alike(seed):
    alike = fitted(account({f"c{number}": 0.03 for number in range(8)}, seed, 28))
    same, more = alike.allocate(), alike.allocate(6400)
    assert (same["gain"], more["gain"], set(budgets(same).values())) == (0, 0, {100})
    assert np.ptp(list(budgets(more).values())) < 3
    assert "no other split is surely better" in same["verdict"]


def test_bounds_and_the_largest_change_hold(model):
    found = budgets(model.allocate(3500, max_change=0.1))
    assert (max(found.values()), min(found.values())) == pytest.approx((110, 90), abs=1.5)
    assert all(90 <= amount <= 110 for amount in found.values())
    bounded = model.allocate(3500, bounds={"BEST": (None, 80), "none": (120, None), "fair": (95, 95)})
    assert [budgets(bounded)[name] for name in ("best", "none", "fair")] == pytest.approx([80, 120, 95], abs=0.011)
    assert spend_of(model, bounded, days=7) == pytest.approx(3500, rel=0.005)


@pytest.mark.parametrize(("total", "words"), [(1e6, "No more than 4,3"), (10, "No less than 2,4")])
def test_a_total_out_of_bounds_says_what_can_be_spent(model, total, words):
    found = model.allocate(total)
    assert not found["reached"] and found["verdict"].startswith(words)
    assert model.allocate(found["totals"]["spend"])["reached"]


def test_a_campaign_with_no_conversions_is_never_raised(model):
    goal = 1.5 * model.totals()["conversions"][0]
    assert budgets(model.allocate(1e6))["none"] == budgets(model.pace(20_000))["none"] == 100
    assert {plan["ad_id"]: plan["budget"] for plan in model.target(goal, of="conversions")["plans"]}["none"] <= 100


def test_a_target_cpa_or_roas_gets_the_largest_total_that_meets_it(model):
    found = model.allocate(cpa=5)
    assert found["totals"]["cpa"] == pytest.approx(5, rel=0.005)
    assert model.allocate(1.05 * found["totals"]["spend"])["totals"]["cpa"] > 5
    assert model.allocate(roas=6)["totals"]["spend"] == pytest.approx(found["totals"]["spend"], rel=0.05)
    hopeless = model.allocate(cpa=1)
    assert not hopeless["reached"] and f"the best is {hopeless['totals']['cpa']:.2f}" in hopeless["verdict"]


def test_campaigns_with_no_budgets_get_one_each_and_the_forecast_agrees(of_ads):
    with pytest.warns(adcast.AdcastWarning, match="assumed to spend what it is given"):
        found = of_ads.allocate(900)
    assert list(budgets(found)) == ["c0", "c1", "c2"] and budgets(found)["c2"] > 50 > 35 > budgets(found)["c0"]
    assert spend_of(of_ads, found, days=7) == pytest.approx(900, rel=0.002)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"total": 5, "cpa": 5}, "only one of"),
        ({"total": -5}, "greater than 0"),
        ({"cpa": 5, "maximize": "clicks"}, "cannot maximize clicks"),
        ({"bounds": {"bests": (1, 2)}}, "did you mean 'best'"),
        ({"bounds": {"best": (3, 2)}}, "min above its max"),
        ({"bounds": [{"campaign": "best", "maxx": 2}]}, "did you mean 'max'"),
        ({"bounds": [{"campaign": "best", "Max (monthly)": 2}]}, "rename or remove it"),
        ({"bounds": [{"campaign": "best", "max": "+20%"}]}, "give the amount itself"),
    ],
)
def test_a_request_that_makes_no_sense_is_refused(model, options, words):
    with pytest.raises(adcast.AdcastError, match=words):
        model.allocate(**options)


@pytest.mark.parametrize(("budget", "chance"), [(12_000, 1), (14_000, 0.5), (16_000, 0)])
def test_pace_projects_the_month_and_its_plans_land_on_the_budget(model, budget, chance):
    found = model.pace(budget)
    totals = found["totals"]
    assert (totals["spent"], totals["straight_line"]) == pytest.approx((SPENT, SPENT * 28 / 15))
    assert totals["projected_low"] < totals["projected"] < totals["projected_high"]
    assert totals["projected"] == pytest.approx(14_000, rel=0.01)
    assert totals["chance_of_overspending"] == pytest.approx(chance, abs=0.25 if chance == 0.5 else 0.02)
    assert 0.997 * budget < SPENT + spend_of(model, found, month="2026-02") < 1.003 * budget
    assert budgets(found)["best"] >= budgets(found)[HOSTILE]


def test_a_budget_that_is_spent_pauses_the_ads_and_one_that_is_over_has_no_plans(model):
    spent, over = model.pace(5000), model.pace(15_000, month="2026-01")
    assert spend_of(model, spent) == 0 and "nothing is left" in spent["verdict"]
    january = REPORT.filter(pl.col("date").dt.month() == 1)["spend"].sum()
    assert (over["plans"], over["totals"]["projected"]) == ([], pytest.approx(january))
    with pytest.raises(adcast.AdcastError, match="what was spent is not known"):
        model.pace(5000, start="2025-11-01")


def test_a_file_of_budgets_is_paced_row_by_row(model, tmp_path):
    (path := tmp_path / "b.csv").write_text(
        "Campaign;Budget;From;To\nbest;3.000,50;;\ngood;1500;10/02/2026;28/02/2026\nTotal;4500,5;;\n"
    )
    found = model.pace(path)
    for own, days in zip(found["budgets"], (13, 13), strict=True):
        spent = REPORT.filter(pl.col("date") >= date.fromisoformat(own["from"]), campaign=own["name"])["spend"].sum()
        plan = {"campaign": own["name"], "budget": budgets(found)[own["name"]]}
        assert own["spent"] == pytest.approx(spent)
        assert spent + model.totals(plan, days=days)["spend"][0] == pytest.approx(own["budget"], rel=0.003)
    assert found["totals"]["budget"] == 4500.5
    with pytest.raises(adcast.AdcastError, match="pace them one at a time"):
        model.pace([{"campaign": None, "budget": 9000}, {"campaign": "best", "budget": 3000}])


@pytest.mark.parametrize(
    "text",
    [
        'Campaign name,Monthly budget (EUR),Owner\nbest,"€3,000.00",Ann\ngood,"€2,500",Bo\n,,\nTotal,"€5,500",\n',
        "Campaign,Budget\nbest,3000\ngood,2500\n,5500\n",
        "Campaign,Month,Budget\nbest,March 2026,9\nbest,Feb-26,3000\ngood,2026-02,2500\ngood,2026-04-01,9\n",
        "Campaign,Budget,From,To\nbest,3000,,\ngood,2500,,\ngood,9,2026-03-01,2026-03-31\n",
    ],
)
def test_a_file_of_budgets_as_people_save_it_is_paced_as_a_clean_one(model, tmp_path, text):
    (path := tmp_path / "b.csv").write_text(text, "utf-8")
    clean = model.pace([{"campaign": "best", "budget": 3000}, {"campaign": "good", "budget": 2500}])
    assert model.pace(path) == clean


def test_a_month_is_picked_from_a_media_plan_and_its_verdict_says_when_it_starts(model):
    plan = [{"month": "2026-02", "budget": 14_000}, {"month": "2026-03", "budget": 16_000}]
    found = model.pace(plan, month="2026-03")
    assert found["totals"]["budget"] == 16_000 and "for the 31 days from 2026-03-01" in found["verdict"]
    with pytest.raises(adcast.AdcastError, match="write a month with its year"):
        model.pace([{"month": "March", "budget": 5}])


def test_accounts_in_two_currencies_are_planned_one_at_a_time():
    is_german = pl.col("campaign").is_in(["best", "good"])
    names = {"account": ("DE", "US"), "currency": ("EUR", "USD")}
    two = fitted(
        REPORT.with_columns(
            pl.when(is_german).then(pl.lit(german)).otherwise(pl.lit(other)).alias(name)
            for name, (german, other) in names.items()
        )
    )
    with pytest.raises(adcast.AdcastError, match="--account"):
        two.allocate()
    split = two.allocate(1400, account="de")
    assert set(budgets(split)) == {"best", "good"} and split["totals"]["spend"] == pytest.approx(1400, rel=0.005)
    spent = REPORT.filter(is_german, pl.col("date") >= date(2026, 2, 1))["spend"].sum()
    assert two.pace(6000, account="DE")["totals"]["spent"] == pytest.approx(spent)
    with pytest.raises(adcast.AdcastError, match="these ads spend in 'USD'"):
        two.pace([{"account": "US", "Budget (EUR)": 6000}])


def test_a_target_raises_the_bid_and_the_budget_where_it_needs_both():
    model = fitted(steady_report(4, 28).with_columns(bid=0.05136, budget=15.0))
    found = model.target(2500, {"ad_id": "ad0"}, days=1)
    (plan,) = found["plans"]
    assert (found["reached"], found["change"]) == (True, "both")
    assert 2500 <= model.totals(plan, days=1)["expected"][0] < 2510
    assert (
        f"the bid at {plan['bid']} (now 0.05136) and the daily budget at {plan['budget']:.2f} (now 15.00)"
        in found["verdict"]
    )
    assert not any(model.target(2500, {"ad_id": "ad0"}, days=1, change=one)["reached"] for one in ("bid", "budget"))
    assert ",0.05136," in Forecast(days=1, csv=True).answer(SimpleNamespace(model=model))["csv"]


def test_a_target_with_no_budgets_in_the_report_says_how_to_reach_it(of_ads):
    goal = 1.2 * of_ads.totals({"ad_id": "ad0"}, days=1)["expected"][0]
    found = of_ads.target(goal, {"ad_id": "ad0"}, days=1, change="budget")
    assert not found["reached"] and "set limited_by_budget to true" in found["verdict"]
    assert found["campaigns"][0]["note"].startswith("the report has no budgets")
    assert of_ads.target(goal, {"ad_id": "ad0", "limited_by_budget": True}, days=1, change="budget")["reached"]


def test_the_routes_answer_as_the_methods_do_and_for_many_days(model, of_ads):
    served = SimpleNamespace(model=model)
    assert Allocate(total=3000).answer(served)["plans"] == model.allocate(3000)["plans"]
    answer = Pacing(budget=12_000, bulk=["google"]).answer(served)
    assert answer["verdict"] == model.pace(12_000)["verdict"] and answer["bulk"]["google"].startswith("Campaign,Budget")
    assert TargetSearch(goal=4e6, days=300).answer(SimpleNamespace(model=of_ads))["reached"]


def test_the_commands_write_plans_workbooks_and_pages_in_which_text_stays_text(run, model):
    model.save("m")
    found = json.loads(
        run("exposure allocate m 3,500 --max-change 20% --json -o p.xlsx --google g.csv --report a.html")[0]
    )
    assert found["plans"] == model.allocate(3500, max_change=0.2)["plans"]
    assert "<f>" not in "".join(
        zipfile.ZipFile("p.xlsx").read(f"xl/worksheets/sheet{n}.xml").decode() for n in (1, 2, 3)
    )
    assert pl.read_excel("p.xlsx").to_dicts() == found["plans"]
    assert model.totals("p.xlsx", days=7)["spend"][0] == pytest.approx(3500, rel=0.002)
    changed = {name.replace("=", "'="): amount for name, amount in budgets(found).items() if amount != 100}
    assert dict(pl.read_csv("g.csv").rows()) == changed
    assert run("exposure pace m 12k -o p.csv --report p.html")[0].startswith(f"With {SPENT:,.0f} of 12,000 spent")
    for page in (Path(name).read_text() for name in ("a.html", "p.html")):
        assert "<svg" in page and "&lt;script&gt;" in page and "<script>" not in page
    assert run("exposure pace m 12.000,00")[0].startswith(f"With {SPENT:,.0f} of 12,000 spent")
    assert "is not an amount" in run("exposure allocate m 3.500.00", status=2)[1]


def test_bulk_files_name_things_as_each_platform_does(tmp_path):
    rows = steady_report(4, 14).with_columns(group=pl.col("ad_id").str.slice(2).cast(int), campaign=pl.lit("Sale"))
    measures = ("impressions", "clicks", "spend")
    google = rows.select("date", "campaign", *measures, ad_group="ad_id", max_cpc=0.5, budget=45.0)
    meta = rows.select(
        "date",
        *measures,
        campaign_id=7,
        campaign_name="campaign",
        adset_id=pl.col("group") + 100,
        adset_name="ad_id",
        daily_budget=1200,
    )

    def written(report, layout, plans):
        fitted(report, platform=layout).write_plans(plans, tmp_path / "out.csv", layout)
        return (tmp_path / "out.csv").read_text().splitlines()

    plans = [
        {"ad_id": "ad0", "budget": 60, "bid": 0.75},
        {"ad_id": "ad1", "status": "off"},
        {"ad_id": "ad2", "bid": 0.5},
    ]
    assert written(google, "google", plans) == [
        "Campaign,Ad Group,Budget,Max CPC,Ad Group Status",
        "Sale,,60.00,,",
        "Sale,ad0,,0.75,",
        "Sale,ad1,,,Paused",
    ]
    assert written(meta, "meta", [{"ad_id": "100", "budget": 20}, {"ad_id": "101", "budget": 12}]) == [
        "Campaign ID,Campaign Name,Ad Set ID,Ad Set Name,Ad Set Daily Budget",
        "cg:7,Sale,c:100,ad0,20.00",
    ]


def test_a_platform_with_no_conversions_keeps_its_share_and_earns_no_gain():
    other = (
        REPORT.filter(campaign="good")
        .drop("conversions", "revenue")
        .with_columns(campaign=pl.lit("other"), platform=pl.lit("meta"))
    )
    both = fitted(pl.concat([REPORT.with_columns(platform=pl.lit("google")), other], how="diagonal"))
    found = both.allocate(1.1 * both.totals(days=7)["spend"][0])
    assert budgets(found)["other"] == pytest.approx(
        113, abs=3
    )  # "none" is not raised, so the rest rise by over a tenth
    assert both.allocate(cpa=1000)["gain"] == 0  # all are at their bounds, where there is only one split
