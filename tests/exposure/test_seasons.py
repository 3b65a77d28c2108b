"""The account's total: the year's shape, the user's calendar, and campaigns that are yet to be created."""

from datetime import date, timedelta

import holidays
import numpy as np
import polars as pl
import pytest

import adcast
from adcast.exposure.forecasting.seasons import _easter
from adcast.exposure.planning.totals import FUTURE

pytestmark = pytest.mark.filterwarnings("ignore::adcast.AdcastWarning", "error::RuntimeWarning")


def report(first, last, lift=1.0, campaigns=3):
    """Each campaign spends about 100 a day, times `lift`."""
    days = pl.date_range(date.fromisoformat(first), date.fromisoformat(last), eager=True).to_frame("date")
    rows = days.join(pl.DataFrame({"campaign": [f"c{n}" for n in range(campaigns)]}), how="cross")
    spend = lift * pl.lit(np.random.default_rng(0).normal(100, 5, len(rows)))
    return rows.with_columns(spend=spend, impressions=(spend * 100).round())


def during(first, last, lift):
    return 1 + (lift - 1) * pl.col("date").is_between(date.fromisoformat(first), date.fromisoformat(last))


def fitted(rows, **options):
    return adcast.exposure.fit(rows, parts="rule", **options)


def spend_on(model, *days, plans=None):
    found = model.totals(plans, 92, "day")
    return [found.filter(date=date.fromisoformat(day))["spend"][0] for day in days]


def test_black_friday_comes_again_on_its_own_day_and_does_not_linger():
    """It fell on 24 November in 2023, and on the 29th in 2024."""
    peaks = during("2023-11-24", "2023-11-27", 5) * during("2024-11-29", "2024-12-02", 5)
    before = fitted(report("2023-06-01", "2024-10-31", peaks))
    assert spend_on(before, "2024-11-24", "2024-11-29", "2024-12-02", "2024-12-10") == pytest.approx(
        [300, 1500, 1500, 300], rel=0.12
    )
    after = fitted(report("2023-06-01", "2024-12-02", peaks))
    assert spend_on(after, "2024-12-04", "2025-01-15") == pytest.approx([300, 300], rel=0.12)


def test_blurring_a_restless_season_keeps_its_sum_and_black_fridays_own_week():
    seasons = fitted(report("2025-08-01", "2025-08-20")).evidence.seasons
    october, black_friday = ((date(2025, *day) - date(2025, 8, 1)).days for day in ((10, 1), (11, 28)))
    factors = np.ones((2, len(seasons.is_sale)))
    factors[:, [october, black_friday]] = 5
    steady, restless = np.exp(seasons._blurred(np.log(factors), np.array([[0], [1]])))
    assert steady == pytest.approx(factors[0])
    assert 1 < restless[october - 5] < restless[october] < 1.5
    assert (restless[black_friday], restless.sum()) == pytest.approx((5, factors[1].sum()))


def test_easter_falls_where_the_holidays_package_has_it():
    for year in range(1991, 2100):
        assert holidays.Germany(years=year, language="en_US")[_easter(year) + timedelta(1)] == "Easter Monday"


@pytest.mark.slow
def test_a_season_of_one_campaign_stays_with_it():
    summer = pl.when(campaign="c0").then(during("2024-07-01", "2024-07-31", 3)).otherwise(1)
    model = fitted(report("2024-01-01", "2025-06-15", summer))
    found = [spend_on(model, "2025-07-15", plans={"campaign": name})[0] for name in ("c0", "c1")]
    assert found == pytest.approx([300, 100], rel=0.12)


@pytest.mark.slow
def test_an_ad_that_seldom_runs_on_some_weekday_still_has_a_season():
    rests = (pl.col("campaign") == "c0") & (pl.col("date").dt.weekday() == 7) & (pl.col("date").dt.day() > 7)
    found = fitted(report("2025-01-01", "2025-08-31").filter(~rests)).forecast()
    assert found.select(pl.col("expected", "spend").is_finite().all(ignore_nulls=False)).row(0) == (True, True)


@pytest.mark.slow
def test_a_lasting_step_is_no_season():
    model = fitted(
        report(
            "2024-01-01", "2025-06-15", during("2024-07-01", "2030-01-01", 2) * during("2025-05-25", "2030-01-01", 0.3)
        )
    )
    assert spend_on(model, "2025-06-20", "2025-07-15", "2025-08-30") == pytest.approx([180] * 3, rel=0.15)


@pytest.mark.parametrize("campaigns", [["c0", "c1", "c2"], ["c0"]], ids=["all", "one"])
def test_one_step_up_is_no_growth(campaigns):
    step = pl.when(pl.col("campaign").is_in(campaigns)).then(during("2026-04-15", "2030-01-01", 4)).otherwise(1)
    found = fitted(report("2026-01-01", "2026-04-30", step)).totals(days=30)["spend"][0]
    assert found == pytest.approx(30 * (300 + 300 * len(campaigns)), rel=0.03)


def test_a_budget_that_is_kept_to_holds_in_a_sale_too():
    rows = report("2026-01-01", "2026-02-28", campaigns=1).with_columns(budget=100)
    model = fitted(rows, calendar={"start": "2026-03-02", "lift": 5})
    found = [spend_on(model, "2026-03-02", plans={"campaign": "c0", "budget": own})[0] for own in (None, 90, 150)]
    assert found == pytest.approx([100, 90, 150], rel=0.04)


def test_a_young_campaigns_budget_gives_way_in_an_account_that_raises_them_for_peaks():
    rows = report("2026-01-01", "2026-02-28", during("2026-01-15", "2026-01-16", 5)).with_columns(budget=100)
    rows = rows.filter((pl.col("campaign") != "c0") | (pl.col("date") > date(2026, 1, 20)))
    model = fitted(rows, calendar=[{"start": "2026-01-15", "end": "2026-01-16"}, {"start": "2026-03-02"}])
    found = [spend_on(model, "2026-03-02", plans={"campaign": "c0", "budget": own})[0] for own in (None, 90)]
    assert found == pytest.approx([500, 90], rel=0.06)


def test_a_peak_that_the_history_has_not_seen_widens_the_range():
    days = fitted(report("2025-08-01", "2025-11-15")).totals(by="day")
    ordinary, peak = (days.filter(date=date(2025, 11, day)).row(0, named=True) for day in (21, 28))
    assert peak["spend"] == pytest.approx(ordinary["spend"], rel=0.03)
    assert peak["spend_high"] > 1.7 * ordinary["spend_high"]


def test_the_users_sales_are_learned_by_name_and_do_not_pass_for_a_level(tmp_path):
    (calendar := tmp_path / "sales.csv").write_text(
        "name,start,end,lift\nflash,2026-02-02,2026-02-04,\nlaunch,2026-03-27,2026-03-31,\n"
        "flash,2026-04-20,2026-04-21,\nclearance,2026-04-25,,1.5\n"
    )
    lifts = during("2026-02-02", "2026-02-04", 3) * during("2026-03-27", "2026-03-31", 2)
    fitted(report("2026-01-01", "2026-03-31", lifts), calendar=calendar).save(tmp_path / "m")
    found = spend_on(adcast.exposure.load(tmp_path / "m"), "2026-04-02", "2026-04-20", "2026-04-22", "2026-04-25")
    assert found == pytest.approx([300, 900, 300, 450], rel=0.08)


@pytest.mark.parametrize(
    ("sale", "words"),
    [
        ({"name": "x"}, "has no column start"),
        ({"start": "2026-02-02", "end": "2026-02-01"}, "cannot end before it starts"),
        ({"start": "2026-02-02", "lift": "+20%"}, "a lift is a factor"),
    ],
)
def test_a_calendar_that_cannot_be_read_is_refused(sale, words):
    with pytest.raises(adcast.AdcastError, match=words):
        fitted(report("2026-01-01", "2026-01-20"), calendar=sale)


@pytest.mark.parametrize("lifetime", [40, pytest.param(1000, marks=pytest.mark.slow)], ids=["replaced", "added"])
def test_the_accounts_total_has_the_campaigns_that_are_yet_to_be_created(lifetime):
    """One begins every five days."""
    age = (pl.col("date") - pl.min("date")).dt.total_days() - 5 * (pl.col("campaign").str.slice(1).cast(int) - 20)
    rows = report("2026-01-01", "2026-06-30", campaigns=57).filter(age.is_between(0, lifetime - 1))
    past, june = rows.filter(pl.col("date") < date(2026, 6, 1)), rows.filter(pl.col("date") >= date(2026, 6, 1))
    model = fitted(past)
    total = model.totals(month="2026-06").row(0, named=True)
    assert total["spend"] == pytest.approx(june["spend"].sum(), rel=0.05)
    assert 0.8 < total["spend_new"] / june.join(past, on="campaign", how="anti")["spend"].sum() < 1.3
    by_campaign = model.totals(month="2026-06", by="campaign")
    assert by_campaign.filter(campaign=FUTURE)["spend"][0] == pytest.approx(total["spend_new"])
    assert [by_campaign["spend"].sum(), model.forecast(month="2026-06")["spend"].sum()] == pytest.approx(
        [total["spend"]] * 2
    )
    assert model.totals(model.ads().filter("live"), month="2026-06")["spend"][0] == pytest.approx(
        total["spend"] - total["spend_new"]
    )
