"""Each platform's reports, as it means them; and several platforms and currencies in one model."""

import json
import re
from datetime import timedelta
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from helpers import steady_report

import adcast
from adcast.core.findings import collected
from adcast.exposure.options import ExposureOptions
from adcast.exposure.platforms import PLATFORMS
from adcast.exposure.sources import read_history
from adcast.serve.planning import Ad, Forecast
from adcast.serve.served import Served

pytestmark = pytest.mark.filterwarnings("ignore:bids were edited", "ignore:the model learned to look")

# Every export has the same two made-up ads over five days.
EXPORTS = Path(__file__).parent / "exports"
TOTALS = {"exposure": 10_200, "clicks": 320, "spend": 233.75, "conversions": 20, "revenue": 953.75}
REPORT = steady_report(4, 21)
LAST = REPORT["date"].max()


def history_of(source, **options):
    return read_history(source, ExposureOptions(**options))


def fitted(source, **options):
    return adcast.exposure.fit(source, parts="response,rule", **options)


def sums(history):
    return {name: np.nansum(history.daily[name], dtype=float) for name in TOTALS if name in history.daily}


@pytest.mark.filterwarnings("ignore:.*footer")
@pytest.mark.parametrize("path", sorted(EXPORTS.iterdir()), ids=lambda path: path.stem)
def test_an_export_has_its_known_totals(path):
    platform = path.stem.split("-")[0]
    history = history_of(path)
    lacking = ["revenue"] * (platform in ("apple", "dv360"))
    assert sums(history) == pytest.approx({name: total for name, total in TOTALS.items() if name not in lacking})
    ads = history.ads.frame
    assert ads.select("platform", "live").rows() == [(platform, True)] * 2
    assert (str(np.datetime64(history.first_day, "D")), history.days) == ("2026-03-12", 5)
    if re.search("(?i)budget|spend_cap", path.read_text("utf-8")):
        assert sorted(ads["budget"]) == [15, 40]


def test_every_platform_has_an_export_and_is_in_the_manual():
    assert {path.stem.split("-")[0] for path in EXPORTS.iterdir()} == PLATFORMS.keys()
    manual = (EXPORTS.parents[2] / "docs" / "platforms.md").read_text("utf-8")
    assert [key for key in PLATFORMS if f"`{key}`" not in manual] == []


def test_metas_results_are_conversions_only_as_their_indicator_says():
    kinds = {"ad0": "actions:offsite_conversion.fb_pixel_purchase", "ad1": "actions:lead", "ad2": "reach"}
    report = REPORT.with_columns(
        Results=2, Indicator=pl.col("ad_id").replace_strict(kinds, default="actions:link_click")
    )
    found = history_of(report.rename({"Indicator": "Result indicator"})).daily["conversions"][:, 0]
    np.testing.assert_array_equal(found, [2, 2, np.nan, np.nan])
    unmarked = REPORT.with_columns(Results=pl.when(ad_id="ad0").then(2).otherwise("clicks"))
    np.testing.assert_array_equal(history_of(unmarked).daily["conversions"][:, 0], [2, np.nan, np.nan, np.nan])


def test_microsofts_hours_add_up_to_days():
    hours = REPORT.join(pl.DataFrame({"hour": [0, 7, 23]}), how="cross")
    hourly = hours.select(pl.exclude("date", "hour"), TimePeriod=pl.format("{}|{}", "date", "hour"))
    np.testing.assert_array_equal(history_of(hourly).daily["exposure"], 3 * history_of(REPORT).daily["exposure"])


@pytest.mark.parametrize(
    ("columns", "options"),
    [
        ({"spend": pl.col("spend") * 1e6}, {}),
        ({"spend": pl.col("spend") * 1e6 + 7, "currency": pl.lit("EUR")}, {}),
        ({"spend": pl.col("spend") * 1e6 + 7}, {"unit": "spend=micros"}),
        ({"spend": pl.col("spend") * 100}, {"unit": {"spend": "cents"}}),
        ({"revenue": 3e7, "bid": 5e5, "budget": pl.col("budget") * 1e6}, {}),
        ({"budget": pl.col("budget") * 100}, {}),
        ({"swipes": "clicks"}, {}),  # Snapchat's headers, on amounts that someone has converted already
        ({"date_start": "date", "daily_budget": "budget"}, {"ignore": "date,budget"}),  # Meta's, likewise
    ],
)
def test_amounts_come_to_whole_units(columns, options):
    budgets = pl.col("ad_id").replace_strict({"ad0": 9.0, "ad1": 11.0}, default=10.0)
    report = REPORT.with_columns(revenue=30.0, bid=0.5, budget=budgets)
    found, expected = history_of(report.with_columns(**columns), **options), history_of(report)
    for name in ("spend", "revenue", "bid", "budget"):
        np.testing.assert_allclose(found.daily[name], expected.daily[name], rtol=1e-5, err_msg=name)


def test_a_currency_of_small_units_is_no_millionths():
    dong = REPORT.with_columns((pl.col("spend") * 25_013).round(), currency=pl.lit("VND"))
    assert sums(history_of(dong))["spend"] == pytest.approx(dong["spend"].sum())


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        ({"spend": pl.col("spend") * 1e6 + 7}, {}, "--unit spend=micros, or with --currency"),
        ({"spend": pl.col("spend") * 100, "budget": 10}, {}, "give --unit spend=cents"),
        ({"clicks": "impressions", "impressions": "clicks"}, {}, "more clicks in 'clicks' .* row 1; .*--impressions"),
        ({"status": pl.lit("Parked")}, {}, "row 21, column 'status': .*--status 'Parked'=on"),
        ({"status": 3}, {}, "with the status '3'"),
        ({"ad_id": pl.col("ad_id").replace("ad0", "1.20211E+17")}, {}, "rounded the ids in 'ad_id'.*--ad-id"),
        ({}, {"unit": "cost=cents"}, "unit 'cost' names no column of money"),
        ({}, {"status": "Parked=off"}, "no ad has the status 'Parked'"),
        ({}, {"rate": "JPY=0.007"}, "currencies are not stated"),
        ({}, {"year": 2020}, "so year would change nothing"),
        ({"currency": pl.lit("EUR")}, {"currency": "USD"}, "so currency would change nothing"),
        ({}, {"ignore": "campain"}, "did you mean 'campaign'"),
    ],
)
def test_what_could_be_either_stops_and_names_the_flag(columns, options, message):
    with pytest.raises(adcast.AdcastError, match=message):
        history_of(REPORT.with_columns(**columns), **options)


def test_statuses_as_googles_numbers_and_as_the_users_own_words():
    numbers = pl.col("ad_id").replace_strict({"ad1": 3, "ad2": 4}, default=2).alias("campaign.status")
    assert history_of(REPORT.with_columns(numbers)).ads.frame["live"].to_list() == [True, False, False, True]
    words = REPORT.with_columns(status=pl.col("ad_id").replace_strict({"ad1": "Parked"}, default="Enabled"))
    assert history_of(words, status="parked=off").ads.frame["live"].to_list() == [True, False, True, True]
    assert history_of(words, ignore="status").ads.frame["live"].all()


def test_an_unknown_layout_is_inferred_and_nothing_is_passed_over_in_silence():
    names = {"date": "when", "ad_id": "flight", "impressions": "served_imps", "clicks": "n_clicks", "spend": "net_cost"}
    state = pl.col("ad_id").replace_strict({"ad3": "paused"}, default="active")
    report = REPORT.drop("campaign").with_columns(mode=state, likes="clicks", cost_per_click=0.2).rename(names)
    with collected() as findings:
        history = history_of(report)
    assert {role: history.names[role] for role in names} == names
    assert history.ads.frame["live"].to_list() == [True, True, True, False]
    assert "the data: not used: 'likes', 'cost_per_click'" in [finding.message for finding in findings]


@pytest.mark.parametrize("empty", [0, None, '[{"action_type": "contact_total", "value": "1"}]'])
def test_a_column_of_conversions_with_no_figures_gives_way_to_one_with_some(empty):
    assert history_of(REPORT.with_columns(conversions=pl.lit(empty), purchases=2)).names["conversions"] == "purchases"


def test_a_value_is_no_count_of_conversions():
    report = REPORT.with_columns(conversion=pl.col("clicks") * 3.07)
    assert "conversions" not in history_of(report).daily
    assert sums(history_of(report, revenue="conversion"))["revenue"] == pytest.approx(report["conversion"].sum())


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Google's export ends a day before the others. Meta's has no bids, and Microsoft's no impressions."""
    folder = tmp_path_factory.mktemp("exports")
    report = REPORT.drop("ad_id").with_columns(campaign=REPORT["ad_id"].replace("ad0", "Brand"))
    names = {"date": "Day", "impressions": "Impr.", "spend": "Cost"}
    report.filter(pl.col("date") < LAST).with_columns(bid=0.5, conv=2).rename(names).write_csv(folder / "a.csv")
    meta = report.with_columns(pl.col("spend") * 2).rename({"date": "Reporting starts", "spend": "Amount spent (EUR)"})
    meta.write_csv(folder / "b.csv", separator=";", decimal_comma=True)
    bing = report.drop("impressions").with_columns(pl.col("spend") * 3).rename({"date": "TimePeriod"})
    bing.write_csv(folder / "c.csv", date_format="%-m/%-d/%Y")
    return folder


@pytest.fixture(scope="module")
def model(folder):
    return fitted(folder)


def test_several_platforms_make_one_model(model):
    totals = model.totals(days=2, by="platform")
    assert totals["platform"].to_list() == ["google", "meta", "microsoft"]
    assert totals["spend"].to_list() == pytest.approx([80, 160, 240], rel=0.06)
    assert totals["expected"].to_list() == [pytest.approx(8000, rel=0.04)] * 2 + [None]
    assert totals["conversions"].to_list() == [pytest.approx(16, rel=0.08), None, None]
    assert model.totals(days=2)["expected"][0] == pytest.approx(totals["expected"].sum())


def test_one_name_on_two_platforms_is_two_campaigns(model):
    assert model.totals(days=1, by="campaign").filter(campaign="Brand")["platform"].n_unique() == 3
    assert model.forecast({"campaign": "Brand", "platform": "meta"}, days=1)["ad_id"].to_list() == ["meta / Brand"]
    with pytest.raises(adcast.AdcastError, match="each have 'Brand'; say which with --platform"):
        model.forecast({"campaign": "Brand"}, days=1)


@pytest.mark.filterwarnings("ignore:the history does not have")
def test_a_new_ad_is_like_those_of_its_platform(model):
    found = model.forecast([{"ad_id": "new", "platform": name} for name in ("google", "meta", "microsoft")], days=1)
    assert (found["spend"] / found["spend"][0]).to_list() == pytest.approx([1, 2, 3], rel=0.1)
    assert found["exposure"].to_list() == [pytest.approx(1000, rel=0.2)] * 2 + [None]


def test_a_platform_with_no_bids_is_advised_none(model):
    with pytest.warns(adcast.AdcastWarning):
        plans = model.target(9000, days=1, change="bid")["plans"]
    assert {plan["ad_id"].split(" /")[0] for plan in plans if plan["bid"]} == {"google"}


@pytest.mark.parametrize(
    ("column", "values", "ads"),
    [
        ("platform", ["google", "meta"], 8),
        ("source", ["bing", "tiktok"], 8),
        ("Platform", ["facebook", "instagram"], 4),
    ],
)
def test_a_column_of_platforms_is_a_level_unless_it_is_a_placement(column, values, ads):
    history = history_of(REPORT.join(pl.DataFrame({column: values}), how="cross"))
    assert (len(history.ads.frame), sums(history)["exposure"]) == (ads, 2 * REPORT["impressions"].sum())


def test_files_with_the_same_headers_are_told_apart_by_their_names(tmp_path):
    for name in ("tiktok.csv", "reddit_march.csv", "criteo-1.csv", "criteo-2.csv"):
        REPORT.write_csv(tmp_path / name)
    assert set(history_of(tmp_path).ads.frame["platform"]) == {"tiktok", "reddit", "criteo"}
    frames = [REPORT.rename({"clicks": "swipes"}), REPORT.rename({"clicks": "taps"})]
    assert set(history_of(frames).ads.frame["platform"]) == {"snapchat", "apple"}


OTHER_HEADERS = {"date": "Day", "impressions": "Imps", "spend": "Cost"}
GOOGLES_HEADERS = {"date": "Day", "impressions": "Impr.", "spend": "Cost"}


@pytest.mark.parametrize("headers", [OTHER_HEADERS, GOOGLES_HEADERS])
@pytest.mark.parametrize("days_in_both", [0, 1, 8])
def test_one_account_in_files_with_different_headers_counts_once(headers, days_in_both):
    earlier = REPORT.filter(pl.col("date") <= LAST - timedelta(10 - days_in_both))
    later = REPORT.filter(pl.col("date") > LAST - timedelta(10)).rename(headers)
    for files in ([earlier, later], [later, earlier]):
        np.testing.assert_array_equal(history_of(files).daily["exposure"], history_of(REPORT).daily["exposure"])


def test_the_same_names_with_other_figures_are_another_platforms_ads():
    other = REPORT.with_columns(pl.col("impressions").reverse() + 50)
    history = history_of([REPORT, other.rename(OTHER_HEADERS)])
    assert len(history.ads.frame) == 8
    assert sums(history)["exposure"] == REPORT["impressions"].sum() + other["impressions"].sum()


def test_one_account_under_other_names_or_at_another_level_is_refused():
    renamed = REPORT.drop("campaign").with_columns(pl.col("ad_id") + "x").rename(OTHER_HEADERS)
    with pytest.raises(adcast.AdcastError, match=r"the same 'impressions' each day under different names.*--ad-id"):
        history_of([REPORT, renamed])
    by_campaign = REPORT.group_by("date", "campaign").agg(pl.sum("impressions", "spend")).rename(OTHER_HEADERS)
    with pytest.raises(adcast.AdcastError, match="both have 'c0'"):
        history_of([REPORT, by_campaign])


def test_an_export_with_only_names_takes_the_ids_of_a_later_one():
    named = REPORT.drop("campaign").rename(GOOGLES_HEADERS | {"ad_id": "Campaign"})
    later = named.filter(pl.col("Day") > LAST - timedelta(9)).with_columns(campaign_id=pl.col("Campaign").str.slice(2))
    history = history_of([named.filter(pl.col("Day") < LAST - timedelta(3)), later])
    assert history.ads.frame.select("ad_id", "campaign").rows() == [(str(n), f"ad{n}") for n in range(4)]
    np.testing.assert_array_equal(history.daily["exposure"], history_of(REPORT).daily["exposure"])


def test_a_measure_that_an_earlier_export_lacks_is_unknown_on_its_days():
    is_late = pl.col("date") > LAST - timedelta(5)
    history = history_of([REPORT.filter(~is_late), REPORT.filter(is_late).with_columns(conversions=2)])
    np.testing.assert_array_equal(history.daily["conversions"][0], [np.nan] * 16 + [2] * 5)


def test_the_pages_of_an_interface_are_one_report(tmp_path):
    rows = [
        {"campaign": {"name": ad}, "segments": {"date": str(day)}, "metrics": {"impressions": str(shown)}}
        for day, ad, shown in REPORT.select("date", "ad_id", "impressions").rows()
    ]
    (tmp_path / "stream.json").write_text(
        json.dumps([{"results": page, "fieldMask": ""} for page in (rows[:9], rows[9:])])
    )
    np.testing.assert_array_equal(history_of(tmp_path).daily["exposure"], history_of(REPORT).daily["exposure"])


# Each ad spends 10 a day for 21 days, so all four have spent 840.
PACED = REPORT.with_columns(spend=10.0)
BY_AD_SET = PACED.rename({"ad_id": "adset_name", "date": "date_start"})


def test_a_peak_in_the_last_days_does_not_make_a_budget_in_cents_seem_whole():
    spend = pl.when(pl.col("date_start") > LAST - timedelta(9)).then(120.0).otherwise(10.0)
    report = BY_AD_SET.with_columns(spend=spend, daily_budget=1000)
    assert history_of(report, platform="meta").units["daily_budget"] == 100


@pytest.mark.parametrize(
    ("report", "days_left"),
    [
        (BY_AD_SET.with_columns(budget=260, budget_type=pl.lit("Lifetime")), 5),
        (BY_AD_SET.with_columns(daily_budget=0, lifetime_budget=26_000), 5),  # in cents
        (BY_AD_SET.with_columns(lifetime_budget=260, currency=pl.lit("JPY")), 5),  # which have no cents
        (BY_AD_SET.with_columns(campaign_lifetime_budget=96_000), 3),
        (BY_AD_SET.with_columns(budget=None, campaign_budget=960, campaign_budget_type=pl.lit("Lifetime")), 3),
        (PACED.with_columns(total_budget=960), 3),  # ads have none of their own
        (BY_AD_SET.with_columns(lifetime_budget=8000, start_time=LAST - timedelta(1)), 6),
        (BY_AD_SET.with_columns(lifetime_budget=26_000, stop_time=LAST + timedelta(2)), 2),
        (BY_AD_SET.with_columns(lifetime_budget=21_000), 0),
        (PACED.with_columns(total_budget=400), None),  # plainly that of another flight
        (PACED.with_columns(total_budget=10**12), None),
    ],
)
def test_ads_end_when_their_lifetime_budget_is_spent(report, days_left):
    ads = history_of(report).ads.frame
    assert ads["off"].to_list() == ["its lifetime budget is spent" if days_left == 0 else None] * 4
    ends = ads["end_date"].to_list() if "end_date" in ads.columns else [None] * 4
    assert ends == [LAST + timedelta(days_left) if days_left else None] * 4


def test_a_forecast_spends_what_is_left_of_a_lifetime_budget():
    assert fitted(PACED.with_columns(total_budget=1000)).totals(days=14)["spend"].sum() == pytest.approx(160, rel=0.05)


def test_a_unit_for_one_file_leaves_the_others_alone(tmp_path):
    REPORT.filter(pl.col("ad_id") < "ad2").write_csv(tmp_path / "a.csv")
    REPORT.filter(pl.col("ad_id") >= "ad2").with_columns(pl.col("spend") * 100).write_csv(tmp_path / "b.csv")
    assert sums(history_of(tmp_path, unit="b.csv:spend=cents"))["spend"] == pytest.approx(REPORT["spend"].sum())


def test_the_same_campaigns_at_two_levels_are_refused_or_read_by_campaign():
    frames = [REPORT, REPORT.group_by("date", "campaign").agg(pl.sum("impressions", "clicks", "spend"))]
    frames = [frame.rename({"date": "segments.date"}) for frame in frames]
    with pytest.raises(adcast.AdcastError, match=r"both have 'c0'; .*--ad-id 'campaign'"):
        history_of(frames)
    assert sums(history_of(frames, ad_id="campaign"))["exposure"] == REPORT["impressions"].sum()


def test_the_findings_are_one_list_everywhere(folder, run):
    out, _ = run("exposure fit", *sorted(folder.iterdir()), "--set parts=rule --unit meta:spend=cents -o m")
    model = adcast.exposure.load("m")
    notes = [finding.message for finding in model.findings if finding.level == "note"]
    assert "a.csv ends on 2026-01-20, before the others; its later days are unknown, not zero" in notes
    assert "\n".join(notes) in out
    assert [one["message"] for one in json.loads(run("inspect m --json")[0])["findings"]] == [
        finding.message for finding in model.findings
    ]
    run("exposure forecast m --platform meta --days 1 --by platform -o totals.csv --report page.html")
    assert pl.read_csv("totals.csv")["spend"][0] == pytest.approx(0.8, rel=0.06)
    assert "its later days are unknown, not zero" in Path("page.html").read_text()


IS_YEN = pl.col("ad_id") < "ad2"
MIXED = REPORT.with_columns(
    pl.col("spend") * pl.when(IS_YEN).then(150).otherwise(1), bid=pl.when(IS_YEN).then(75).otherwise(0.5)
)
MIXED = MIXED.with_columns(currency=pl.when(IS_YEN).then(pl.lit("JPY")).otherwise(pl.lit("USD")))


@pytest.mark.filterwarnings("ignore:the history has 0 bid edits")
def test_currencies_are_never_added():
    model = fitted(MIXED)
    totals = model.totals(days=1)
    assert any(re.search(r"spend JPY [\d,.]+ and USD", finding.message) for finding in model.findings)
    assert dict(totals.select("currency", "spend").rows()) == pytest.approx({"JPY": 3000, "USD": 20}, rel=0.04)
    doubled = model.forecast([{"ad_id": "ad0", "bid": 150}, {"ad_id": "ad2", "bid": 1}], days=1)["expected"]
    usual = model.forecast([{"ad_id": "ad0"}, {"ad_id": "ad2"}], days=1)["expected"]
    assert doubled[0] / usual[0] == pytest.approx(doubled[1] / usual[1])
    with pytest.raises(adcast.AdcastError, match="several currencies"):
        model.target(100, of="spend")
    with pytest.raises(adcast.AdcastError, match="several currencies"):
        model.forecast({"campaign": "c0", "budget": 10}, days=1)
    served = Served("m", model, "", Path(), {})
    assert "spend" not in Forecast(summary=True).answer(served)["summary"]["total"] | Ad().answer(served)["past"][0]


def test_currencies_show_in_signs_too_and_rates_convert_them():
    signs = pl.format("{}{}", pl.col("currency").replace({"JPY": "¥", "USD": "$"}), pl.col("spend").round(2))
    for report in (MIXED, MIXED.with_columns(spend=signs).drop("currency")):
        history = history_of(report, rate={"JPY": 1 / 150})
        assert sums(history)["spend"] == pytest.approx(REPORT["spend"].sum())
        assert history.ads.frame.select("currency", "bid").rows() == [("USD", pytest.approx(0.5))] * 4


def test_a_report_that_states_no_currency_joins_the_others_only_if_its_prices_are_like_theirs():
    unstated = REPORT.rename({"clicks": "taps"})
    for header, factor, currencies in (("spend (EUR)", 2, {"EUR"}), ("spend (JPY)", 150, {"JPY", "unknown"})):
        stated = REPORT.with_columns(pl.col("spend") * factor).rename({"spend": header, "date": "Reporting starts"})
        assert set(history_of([stated, unstated]).ads.frame["currency"]) == currencies
    assert set(history_of([stated, unstated], currency="usd").ads.frame["currency"]) == {"JPY", "USD"}


@pytest.mark.slow
def test_two_real_exports_fit_in_one_call_and_keep_last_weeks_spend(shared_data):
    files = {"google": ("segments_date", "metrics_cost_micros", 1e6), "meta": ("date_start", "spend", 1)}
    paths = {platform: shared_data / "exposure" / f"{platform}_ads.csv" for platform in files}
    model = adcast.exposure.fit(list(paths.values()), parts="rule")
    for platform, (date, spend, unit) in files.items():
        rows = pl.read_csv(paths[platform], columns=[date, spend], try_parse_dates=True)
        week = rows.filter(pl.col(date) > pl.col(date).max() - timedelta(7))[spend].sum() / unit
        assert 7 * model.ads().filter(platform=platform)["spend"].sum() == pytest.approx(week, rel=1e-6)
    assert model.totals(by="platform")["conversions"].is_null().to_list() == [False, True]
    meta = model.ads().filter(platform="meta", live=True).select("ad_id", "budget")
    assert sorted(meta["budget"]) == [15, 15, 25, 25, 40]
    with pytest.warns(adcast.AdcastWarning, match="a budget holds some forecasts back"):
        halved = model.totals(meta.with_columns(pl.col("budget") / 2))["spend"][0]
    assert halved < 0.7 * model.totals(meta)["spend"][0]
