"""Schedules, shared budgets, automated bids and settings as of an export; and reports that lack a measure."""

from datetime import timedelta

import numpy as np
import polars as pl
import pytest
from helpers import steady_report
from polars.testing import assert_frame_equal

import adcast
from adcast.exposure.options import ExposureOptions
from adcast.exposure.sources import read_history
from adcast.exposure.summaries import forecast_verdict

pytestmark = pytest.mark.filterwarnings("ignore::adcast.AdcastWarning")

REPORT = steady_report(4, 21)
LAST = REPORT["date"].max()
BY_CAMPAIGN = REPORT.drop("campaign").rename({"ad_id": "campaign"})


def history_of(source, **options):
    return read_history(source, ExposureOptions(**options))


def fitted(source, **options):
    return adcast.exposure.fit(source, parts="response,rule", **options)


def by_ad(values, default=None, column="ad_id"):
    return pl.col(column).replace_strict(values, default=default)


def test_ads_start_and_end_as_they_are_scheduled():
    ends = by_ad({"ad0": str(LAST + timedelta(2)), "ad1": str(LAST)}, "Ongoing")
    starts = by_ad({"ad2": str(LAST + timedelta(3))}, "2025-12-01")
    waiting = pl.col("impressions", "clicks", "spend") * (pl.col("ad_id") != "ad2")
    model = fitted(REPORT.with_columns(waiting, **{"Start date": starts, "End date": ends}))
    found = model.forecast(days=4)
    runs = {ad: (own["spend"] > 0).to_list() for (ad,), own in found.group_by("ad_id")}
    assert runs == {"ad0": [True, True, False, False], "ad2": [False, False, True, True], "ad3": [True] * 4}
    assert found["note"][3] == "off: it ends on 2026-01-23"
    assert model.ads().filter(ad_id="ad1")["off"][0] == "it ended on 2026-01-21"
    assert_frame_equal(model.forecast(model.ads().filter("live").sort("ad_id"), days=4), found)
    assert model.forecast({"ad_id": "ad0", "end_date": "2026-02-01"}, days=4)["expected"].min() > 900


@pytest.mark.parametrize(
    "end", [pl.col("date"), pl.lit(LAST), pl.lit(LAST - timedelta(9))], ids=["row", "report", "past"]
)
def test_an_end_date_that_is_no_schedule_stops_nothing(end):
    ads = history_of(REPORT.with_columns(**{"End date": end})).ads.frame
    assert ads["live"].all() and "end_date" not in ads.columns


@pytest.fixture(scope="module")
def sharing():
    """Three campaigns spend all of one budget, and the fourth has its own."""
    budgets = {"Budget name": by_ad({"ad3": "Own"}, "Pool", "campaign"), "Budget": by_ad({"ad3": 99}, 30, "campaign")}
    return fitted(BY_CAMPAIGN.with_columns(bid=0.5, **budgets))


def test_a_shared_budget_holds_all_its_campaigns_together(sharing):
    def spend(*changes):
        return sharing.forecast([{"ad_id": f"ad{n}"} | change for n, change in enumerate(changes)], days=1)[
            "spend"
        ].to_list()

    *shared, own = spend(*[{"bid": 1}] * 4)
    assert (sum(shared), own) == pytest.approx((30, 22), rel=0.05)
    raised, other, _ = shared = spend({"bid": 1}, {}, {})
    assert sum(shared) == pytest.approx(30, rel=0.05) and raised > 14 and other < 8
    assert spend({"budget": 15}, {}, {}) == pytest.approx([5, 5, 5], rel=0.06)
    paused, *others = spend({"status": "off"}, {}, {})
    assert paused == 0 and 23 < sum(others) < 30
    assert sharing.totals([{"ad_id": f"ad{n}"} for n in range(3)], days=2, bids=[1, 2])[
        "spend"
    ].to_list() == pytest.approx([60, 60], rel=0.05)


def test_ad_sets_with_no_budget_of_their_own_share_their_campaigns():
    budgets = {
        "Ad set budget": by_ad({"ad0": "10"}, "Using campaign budget"),
        "Campaign budget": by_ad({"ad0": None}, 30),
    }
    history = history_of(REPORT.with_columns(**budgets))
    assert (history.ads.frame["budget"].to_list(), history.budget_groups.tolist()) == ([10, 30, 30, 30], [0, 1, 1, 1])


def test_one_name_on_many_budgets_shares_nothing():
    assert history_of(BY_CAMPAIGN.with_columns(budget=10, budget_name=pl.lit("Default"))).budget_level is None


def test_a_bid_changes_nothing_under_automated_bidding_and_none_is_advised():
    strategies = by_ad({"ad0": "Maximize conversions", "ad1": "LOWEST_COST_WITH_BID_CAP"}, "Manual CPC")
    model = fitted(REPORT.with_columns(bid=0.5, **{"Bid strategy type": strategies}))
    with pytest.warns(adcast.AdcastWarning, match="a bid changes nothing for 'ad0'"):
        found = model.forecast([{"ad_id": "ad0"}, {"ad_id": "ad1"}], bids=[0.5, 1], days=1)
    assert found["spend"][0] == found["spend"][1] and found["spend"][3] > 2 * found["spend"][2]
    assert found["note"][1] == "bid not applied: its bids are set by Maximize conversions"
    assert model.target(500, {"ad_id": "ad0"}, days=1)["change"] == "budget"
    plans = model.target(5000, days=1, change="bid")["plans"]
    assert [plan["bid"] is None for plan in plans] == [True, False, False, False]
    assert model.totals(plans, days=1)["expected"][0] == pytest.approx(5000, rel=0.01)
    with pytest.raises(adcast.AdcastError, match="no bid moves these ads"):
        model.target(5000, {"ad_id": "ad0"}, change="bid")


@pytest.mark.parametrize("as_files", [True, False], ids=["files", "stamps"])
def test_a_bid_as_of_each_export_has_its_edits_dated_between_them(as_files):
    """Each ad's bid is doubled once, in the middle of some week, and that doubles its impressions."""
    day, ad = (pl.col("date") - pl.min("date")).dt.total_days(), pl.col("ad_id").str.slice(2).cast(int)
    edited = 9 + 2 * ad
    report = steady_report(12, 42).with_columns(true_bid=0.5 * (1 + (day >= edited)), week=day // 7)
    report = report.with_columns(
        pl.col("impressions", "spend") * 2 * pl.col("true_bid"),
        CurrentMaxCpc=pl.last("true_bid").over("ad_id", "week"),
        export_date=pl.max("date").over("week") + timedelta(1),
    )
    exports = report.drop("true_bid", "export_date").partition_by("week", include_key=False)
    source = exports if as_files else report.drop("true_bid", "week")
    expected = history_of(report.select("date", "ad_id", "impressions", bid="true_bid"))
    np.testing.assert_array_equal(history_of(source).daily["bid"], expected.daily["bid"])
    if as_files:
        usual, doubled = fitted(source).forecast({"ad_id": "ad0"}, bids=[0.5, 1], days=1)["expected"]
        assert doubled / usual == pytest.approx(2, rel=0.08)


def test_a_raise_of_a_budget_that_is_spent_twice_over_brings_no_less():
    model = fitted(REPORT.with_columns(budget=5))
    found = model.forecast([{"ad_id": "ad0", "budget": budget} for budget in (None, 7.5, 11, 4)], days=1)
    assert found["spend"].to_list() == pytest.approx([found["spend"][0]] * 3 + [4], rel=0.01)
    assert found["note"][1] == "budget below its spend not applied"


def test_a_plan_under_the_reports_own_header_is_in_its_unit():
    model = fitted(REPORT.with_columns(daily_budget=1000).rename({"date": "date_start"}))
    plans = [{"ad_id": "ad0", "daily_budget": 500}, {"ad_id": "ad0", "budget": 5}]
    assert [model.forecast(plan, days=1)["spend"][0] for plan in plans] == pytest.approx([5, 5], rel=0.01)


def test_conversions_that_are_all_blank_are_unknown():
    model = fitted(BY_CAMPAIGN.with_columns(conversions=by_ad({"ad0": None}, 2, "campaign")))
    assert model.totals(days=1, by="campaign")["conversions"].to_list() == [None, *[pytest.approx(2, rel=0.1)] * 3]
    assert model.ads().filter(ad_id="ad0")["conversions"][0] is None


@pytest.mark.parametrize(("kept", "volume", "usual"), [(["clicks", "spend"], "clicks", 50), (["spend"], "spend", 0.1)])
def test_a_report_with_no_impressions_is_forecast(kept, volume, usual):
    report = BY_CAMPAIGN.with_columns(pl.col("spend") / 100).select("date", "campaign", *kept, budget=0.5)
    model = fitted(report)
    rows = model.forecast_rows(None, 2)
    assert tuple(rows[name].mean() for name in ("expected", volume, "spend")) == pytest.approx(
        (usual, usual, 0.1), rel=0.08
    )
    assert rows.select(pl.col("expected").is_between("low", "high").all()).item()
    assert f"{volume} from 4 ads" in forecast_verdict(model, rows)
    assert "impressions" not in model.ads().columns
    assert model.forecast({"ad_id": "ad0", "budget": 0.05}, days=1)["spend"][0] == pytest.approx(0.05, rel=0.02)
    assert model.target(usual, days=1)["total"] == pytest.approx(usual, rel=0.01)


@pytest.mark.parametrize(
    ("columns", "options"),
    [
        ({"year": "%Y", "month": "%m"}, {}),
        ({"month": "%Y-%m"}, {}),
        ({"month": "%B"}, {"year": 2026}),
    ],
)
def test_months_and_days_in_columns_of_their_own(columns, options):
    report = REPORT.with_columns(pl.col("date") - timedelta(10))  # over the turn of a year
    parts = {name: pl.col("date").dt.strftime(form) for name, form in columns.items()}
    history = history_of(report.with_columns(**parts, day=pl.col("date").dt.day()).drop("date"), **options)
    assert (history.first_day, history.days) == (history_of(report).first_day, 21)
