"""Daily reports as platforms export them, and as people keep them."""

from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest
from helpers import restless_report, steady_report
from hypothesis import given, settings
from hypothesis import strategies as st

import adcast
from adcast.exposure.options import ExposureOptions
from adcast.exposure.sources import read_history
from adcast.exposure.sources.reports.categorical import encoded, first_rows
from adcast.exposure.sources.reports.partial_day import leave_out_partial_day
from adcast.exposure.sources.statuses import is_live

REPORT = steady_report()
LAST = REPORT["date"].max()
SMALL = steady_report(ads=4, days=16).with_columns(bid=0.5, budget=1200.5, conversions=1.25, revenue=30.5)


def history_of(source, **options):
    return read_history(source, ExposureOptions(**options))


def fitted(source, **options):
    return adcast.exposure.fit(source, parts="response,rule", **options)


def assert_same_days(found, expected):
    assert (found.first_day, found.daily.keys()) == (expected.first_day, expected.daily.keys())
    for name, values in expected.daily.items():
        np.testing.assert_allclose(found.daily[name], values, rtol=1e-6, err_msg=name)


def assert_about_a_thousand(model):
    found = model.forecast(days=3)
    assert len(found) == 3 * 12
    assert found["date"].min() == LAST + timedelta(1)
    assert found["expected"].to_list() == pytest.approx([1000] * len(found), rel=0.12)


def named(*names):
    """SMALL under these names, in the order of its columns."""
    return SMALL.rename(dict(zip(SMALL.columns, names, strict=True)))


def googles_export(path):
    table = named(
        "Day", "Ad group", "Campaign", "Impr.", "Clicks", "Cost", "Max. CPC", "Budget", "Conversions", "Conv. value"
    )
    table = table.with_columns(
        pl.col("Day").dt.strftime("%a, %b %-d, %Y"),
        pl.col("Impr.").map_elements("{:,}".format, pl.String),
        Budget=pl.lit("1,200.50"),
        **{"Ad group status": pl.lit("Enabled"), "Cost / conv.": pl.lit(" --")},
    )
    totals = "Total: Account\t --\t --\t64,000" + "\t --" * (table.width - 4)
    path.write_text(f"Ad group report\nAll time\n{table.write_csv(separator=chr(9))}{totals}\n", "utf-16")


def googles_interface(path):
    measures = "metrics.impressions", "metrics.clicks", "metrics.cost_micros", "ad_group.cpc_bid_micros"
    rest = "campaign_budget.amount_micros", "metrics.conversions", "metrics.conversions_value"
    table = named("segments.date", "ad_group.name", "campaign.name", *measures, *rest)
    table.with_columns((pl.col("^.*micros$") * 1e6).round().cast(pl.Int64)).write_csv(path)


def metas_export(path):
    measures = "Impressions", "Link clicks", "Amount spent (EUR)", "Bid", "Ad set budget", "Results"
    table = named("Reporting starts", "Ad set name", "Campaign name", *measures, "Purchases conversion value")
    table = table.with_columns(**{"Reporting ends": "Reporting starts", "Ad set budget type": pl.lit("Daily")})
    totals = table.head(1).with_columns(pl.col("^.* name$").replace_strict({}, default=None), Impressions=64_000)
    pl.concat([totals, table], how="vertical_relaxed").write_csv(path, separator=";", decimal_comma=True)


def microsofts_export(path):
    measures = "Impressions", "Clicks", "Spend", "CurrentMaxCpc", "Budget", "Conversions", "Revenue"
    table = named("TimePeriod", "AdGroupId", "CampaignId", *measures)
    rows = table.write_csv(quote_style="always", date_format="%-m/%-d/%Y")
    titles = '"Report Name: Ad groups"\n"Report Time: 1/1/2026,1/16/2026"\n"Rows: 64"\n\n'
    path.write_text(f'{titles}{rows}\n"©2026 Microsoft Corporation. All rights reserved. "\n', "utf-8-sig")


def microsofts_export_saved_by_a_spreadsheet(path):
    microsofts_export(path)
    lines = path.read_text("utf-8-sig").splitlines()
    path.write_text("\n".join(line if '","' in line else line + "," * 9 for line in lines), "utf-8")


@pytest.mark.filterwarnings("ignore:.*footer")
@pytest.mark.parametrize(
    "write",
    [googles_export, googles_interface, metas_export, microsofts_export, microsofts_export_saved_by_a_spreadsheet],
)
def test_a_platforms_export_reads_as_the_clean_file(write, tmp_path):
    write(tmp_path / "export.csv")
    history = history_of(tmp_path / "export.csv")
    assert_same_days(history, history_of(SMALL))
    assert history.ads.frame["ad_id"].to_list() == ["ad0", "ad1", "ad2", "ad3"]


def test_fit_says_what_it_took_and_what_it_left_out(run):
    SMALL.with_columns(CTR=pl.col("clicks") / pl.col("impressions")).rename({"spend": "Cost"}).write_csv("report.csv")
    out, _ = run("exposure fit report.csv -o m")
    assert "spend from 'Cost'" in out
    assert "not used: 'CTR'" in out


def test_blank_impressions_are_unknown():
    blank = REPORT.with_columns(pl.when(pl.col("date") <= LAST - timedelta(5)).then("impressions"))
    assert_about_a_thousand(fitted(blank))


def test_blank_spend_in_the_last_days_does_not_make_impressions_free():
    blank = REPORT.with_columns(pl.when(pl.col("date") <= LAST - timedelta(5)).then("spend"))
    found = fitted(blank).forecast(days=1)
    np.testing.assert_allclose(found["spend"], found["expected"] / 100, rtol=0.04)


def test_a_blank_cell_is_no_clicks_but_unknown_spend():
    daily = history_of(SMALL.with_columns(pl.when(pl.int_range(pl.len()) > 0).then(pl.col("clicks", "spend")))).daily
    np.testing.assert_array_equal([daily["clicks"][0, 0], daily["spend"][0, 0]], [0, np.nan])


def test_days_that_an_export_missed_are_unknown_but_days_off_are_zeros():
    missed = history_of(REPORT.filter(~pl.col("date").is_between(LAST - timedelta(4), LAST - timedelta(2))))
    assert np.isnan(missed.daily["exposure"][:, -5:-2]).all()
    weekdays = history_of(REPORT.filter(pl.col("date").dt.weekday() < 6))
    assert (weekdays.daily["exposure"][:, weekdays.weekday(np.arange(weekdays.days)) >= 5] == 0).all()


@pytest.mark.parametrize("devices", [["all"], ["mobile", "desktop"]])
def test_the_latest_of_overlapping_exports_counts_once(devices, tmp_path):
    divided = SMALL.join(pl.DataFrame({"kind": devices}), how="cross")
    exports = []
    for back in range(10):
        last = SMALL["date"].max() - timedelta(back)
        is_revised_later = (pl.col("date") > last - timedelta(6)) & (back > 0)
        week = divided.filter(pl.col("date").is_between(last - timedelta(6), last))
        exports.append(week.with_columns(pl.col("impressions") - is_revised_later * back))
        exports[-1].write_csv(tmp_path / f"export ({back}).csv")  # the names are in the wrong order
    assert_same_days(history_of(tmp_path), history_of(divided))
    appended = pl.concat(own.with_columns(export_date=own["date"].max()) for own in exports)
    assert_same_days(history_of(appended), history_of(divided))
    if len(devices) == 1:
        assert_same_days(history_of(appended.drop("export_date")), history_of(divided))


@pytest.mark.parametrize("stamp", ["_sdc_batched_at", "_airbyte_emitted_at", "updated_at", "sync_time", "etl_ts"])
def test_of_days_that_a_loader_wrote_again_the_latest_counts(stamp):
    early = SMALL.tail(30).with_columns(pl.col("impressions") * 3, pl.lit("2026-01-17 09:29:55").alias(stamp))
    rows = pl.concat([SMALL.with_columns(pl.lit("2026-01-17T09:30:00Z").alias(stamp)), early])
    assert_same_days(
        history_of(rows.with_columns(_airbyte_ab_id=pl.format("k{}", pl.int_range(pl.len())))), history_of(SMALL)
    )


def test_the_hours_of_a_day_are_no_loaders_stamps():
    hours = SMALL.join(pl.DataFrame({"slot": ["03:00:00", "15:00:00"]}), how="cross")
    hours = hours.with_columns(
        pl.col("impressions") + pl.int_range(pl.len()) % 2, slot=pl.format("{} {}", "date", "slot")
    )
    assert history_of(hours).daily["exposure"].sum() == hours["impressions"].sum()


def test_days_written_again_with_other_figures_and_no_stamp_need_a_choice():
    again = SMALL.filter(pl.col("date") > date(2026, 1, 10))
    rows = pl.concat([again.with_columns(pl.col("impressions") * 0.7), SMALL], how="vertical_relaxed")
    with pytest.raises(adcast.AdcastError, match=r"on some days only, such as 2026-01-11.*--repeats add"):
        history_of(rows)
    assert_same_days(history_of(rows, repeats="latest"), history_of(SMALL))
    assert history_of(rows, repeats="add").daily["exposure"].sum() == pytest.approx(rows["impressions"].sum())


def test_small_segments_that_are_alike_by_chance_are_added_but_a_day_written_twice_is_not():
    split = pl.concat([SMALL.select("date", "ad_id")] * 3)
    split = split.with_columns(impressions=np.random.default_rng(0).poisson(2, len(split)))
    summed = history_of(split.group_by("date", "ad_id").sum())
    assert_same_days(history_of(split), summed)
    assert_same_days(history_of(pl.concat([split, split.filter(date=date(2026, 1, 9))])), summed)


@pytest.mark.parametrize(("column", "conversions"), [("Conversion action", 2.5), ("Label", 1.25)])
def test_segments_that_repeat_the_same_impressions_count_them_once(column, conversions):
    repeated = SMALL.drop("revenue").join(pl.DataFrame({column: ["first", "second"]}), how="cross")
    assert_same_days(history_of(repeated), history_of(SMALL.drop("revenue").with_columns(conversions=conversions)))


def test_files_of_different_devices_are_added_and_unmarked_ones_need_a_choice(tmp_path):
    for device, factor in (("desktop", 1), ("mobile", 3)):
        SMALL.with_columns(pl.col("impressions") * factor, Device=pl.lit(device)).write_csv(tmp_path / f"{device}.csv")
    np.testing.assert_array_equal(history_of(tmp_path).daily["exposure"], 4 * history_of(SMALL).daily["exposure"])
    for path in tmp_path.iterdir():
        pl.read_csv(path).drop("Device").write_csv(path)
    with pytest.raises(adcast.AdcastError, match=r"desktop.csv and .*mobile.csv give different impressions"):
        history_of(tmp_path)
    assert history_of(tmp_path, repeats="add").daily["exposure"].sum() == 4 * SMALL["impressions"].sum()


def test_a_missing_export_is_unknown_and_an_account_that_ends_earlier_has_not_stopped():
    one = SMALL.filter(ad_id="ad0")
    assert np.isnan(history_of([one[:5], one[10:]]).daily["exposure"][0, 5:10]).all()
    ends = history_of([one[:-2], SMALL.filter(ad_id="ad1")]).daily["exposure"][:, -2:]
    assert np.isnan(ends).tolist() == [[True, True], [False, False]]


def test_one_file_settles_the_order_of_day_and_month_for_the_others(tmp_path):
    for (early,), part in SMALL.group_by(pl.col("date").dt.day() < 10):
        part.write_csv(tmp_path / f"{early}.csv", date_format="%d/%m/%Y")
    assert_same_days(history_of(tmp_path), history_of(SMALL))


@pytest.mark.parametrize("zone", [None, "America/New_York"])
@pytest.mark.parametrize("offset", ["+02:00", "-0800", "+14"])
def test_a_midnight_with_an_offset_is_that_calendar_day(offset, zone):
    stamped = SMALL.with_columns(pl.col("date").dt.strftime(f"%FT00:00:00{offset}"))
    assert_same_days(history_of(stamped, timezone=zone), history_of(SMALL))


def test_typed_times_keep_their_own_zone_and_a_named_zone_converts():
    local = SMALL.with_columns(pl.col("date").cast(pl.Datetime).dt.replace_time_zone("Asia/Tokyo"))
    assert_same_days(history_of(local), history_of(SMALL))
    in_utc = local.with_columns(pl.col("date").dt.convert_time_zone("UTC").dt.strftime("%FT%TZ"))
    assert_same_days(history_of(in_utc, timezone="Asia/Tokyo"), history_of(SMALL))


@pytest.mark.parametrize("share", [0.2, 0.7])
def test_a_partial_last_day_is_left_out_and_said(share):
    model = fitted(REPORT.with_columns(pl.col("impressions") * pl.when(date=LAST).then(share).otherwise(1)))
    assert_about_a_thousand(model)
    assert any(f"last day, {LAST}, has" in finding.message for finding in model.findings)


def test_a_last_day_that_is_partial_for_large_ads_only_is_left_out_for_those_unless_they_were_cut():
    is_large = pl.col("ad_id").is_in(["ad0", "ad1", "ad10"])
    size = pl.when(is_large, pl.col("date") < LAST).then(5).otherwise(1)
    fallen = REPORT.with_columns(pl.col("impressions") * size)
    assert np.isnan(history_of(fallen).daily["exposure"][:, -1]).tolist() == [True] * 3 + [False] * 9
    assert np.isfinite(history_of(fallen.with_columns(budget=size * 10)).daily["exposure"][:, -1]).all()


def test_earlier_outages_do_not_hide_a_partial_last_day():
    is_outage = pl.col("date").is_in([LAST - timedelta(20), LAST - timedelta(33)])
    share = pl.when(is_outage).then(0.05).when(date=LAST).then(0.7).otherwise(1)
    assert np.isnan(history_of(REPORT.with_columns(pl.col("impressions") * share)).daily["exposure"][:, -1]).all()


def test_a_low_last_day_is_whole_if_it_was_exported_days_later_or_one_large_ad_stopped():
    low = REPORT.with_columns(pl.col("impressions") * pl.when(date=LAST).then(0.5).otherwise(1))
    for days, is_partial in ((0, True), (2, False)):
        history = history_of(low.with_columns(_fivetran_synced=LAST + timedelta(days)))
        assert np.isnan(history.daily["exposure"][:, -1]).tolist() == [is_partial] * 12
    size = pl.when(pl.col("ad_id") == "ad0", pl.col("date") < LAST).then(20).otherwise(1)
    assert np.isfinite(history_of(REPORT.with_columns(pl.col("impressions") * size)).daily["exposure"][:, -1]).all()


def test_a_restless_account_keeps_nearly_all_its_whole_last_days_and_few_partial_ones():
    exposure = history_of(restless_report()).daily["exposure"]

    def share_left_out(share):
        reports = [{"exposure": exposure[:, :days].copy()} for days in range(30, exposure.shape[1])]
        for daily in reports:
            daily["exposure"][:, -1] *= share
            leave_out_partial_day(daily, np.isnan(daily["exposure"][:, -1]), "report", 0)
        return np.mean([np.isnan(daily["exposure"][:, -1]).all() for daily in reports])

    assert share_left_out(1) < 0.01
    assert share_left_out(0.5) > 0.9


def test_ads_that_give_way_to_new_ones_on_the_last_day_are_no_partial_day():
    replaced = (
        pl.when(pl.col("date") == LAST, pl.col("campaign") != "c0").then(pl.col("ad_id") + "b").otherwise("ad_id")
    )
    assert np.isfinite(history_of(REPORT.with_columns(ad_id=replaced)).daily["exposure"][:, -1]).all()


def test_a_quiet_weekday_or_one_quiet_ad_is_no_partial_day():
    for is_quiet in (
        pl.col("date").dt.weekday() == LAST.isoweekday(),
        (pl.col("date") == LAST) & (pl.col("ad_id") == "ad1"),
    ):
        history = history_of(REPORT.with_columns(pl.col("impressions") // pl.when(is_quiet).then(5).otherwise(1)))
        assert np.isfinite(history.daily["exposure"][:, -1]).all()


@pytest.mark.filterwarnings("ignore:.*has no row for")
@pytest.mark.parametrize("days_ago", [20, 540])
def test_an_ad_that_has_ended_gets_nothing_and_the_reason(days_ago):
    old = REPORT.filter(ad_id="ad0").with_columns(pl.col("date") - timedelta(days_ago), ad_id=pl.lit("old"))
    model = fitted(pl.concat([old, REPORT]))
    assert_about_a_thousand(model)
    with pytest.warns(adcast.AdcastWarning, match="are off"):
        found = model.forecast({"ad_id": "old"}, days=1).row(0, named=True)
    assert (found["expected"], found["high"], found["spend"]) == (0, 0, 0)
    assert found["note"] == f"off: it has had no impressions since {LAST - timedelta(days_ago)}"


def test_statuses():
    off = ["Deleted", "Ended", "not_delivering", "CAMPAIGN_PAUSED", "Ad set off", "Not eligible", "recently_completed"]
    on = ["Enabled", "ACTIVE", "Eligible (Limited)", "BudgetPaused", "Learning limited"]
    assert is_live(pl.Series([*off, *on, "Offer", None])).to_list() == [False] * 7 + [True] * 5 + [None] * 2


def test_only_the_latest_status_counts_and_one_live_row_is_enough():
    is_last = pl.col("date") == SMALL["date"].max()
    is_off = is_last & (pl.col("ad_id") == "ad0") | ~is_last & (pl.col("ad_id") == "ad1")
    is_off |= (pl.col("ad_id") == "ad2") & (pl.col("device") == "tv")
    divided = SMALL.join(pl.DataFrame({"device": ["tv", "mobile"]}), how="cross")
    ads = history_of(
        divided.with_columns(Delivery=pl.when(is_off).then(pl.lit("Deleted")).otherwise(pl.lit("Active")))
    ).ads
    assert ads.frame["off"].to_list() == ["its Delivery is Deleted", None, None, None]


def test_one_name_in_two_campaigns_is_two_ads():
    names = pl.col("ad_id").replace({"ad0": "Video", "ad11": "Video"})
    model = fitted(REPORT.with_columns(names).rename({"ad_id": "Ad name", "campaign": "Campaign name"}))
    assert_about_a_thousand(model)
    found = model.forecast({"Campaign name": "c2", "Ad name": "Video"}, days=1)
    assert found["ad_id"].to_list() == ["c2 / Video"]
    assert model.forecast([{"ad_id": "c0 / Video"}, {"ad_id": "ad5"}], days=1)["note"].count() == 0
    with pytest.raises(adcast.AdcastError, match="2 ads are called 'Video'; add the column 'Campaign name'"):
        model.forecast({"Ad name": "Video"}, days=1)


def test_plans_name_ads_and_campaigns_by_id_or_by_name():
    ids = {"Ad ID": pl.col("ad_id").str.slice(2).cast(int) + 70, "CampaignId": pl.lit(5)}
    model = fitted(SMALL.with_columns(**ids).drop("campaign").rename({"ad_id": "Ad name"}))
    for plan in ({"ad_id": 72}, {"ad_id": "ad2"}, {"Ad name": "ad2"}, {"Ad ID": "72", "campaign": 5}):
        assert model.forecast(plan, days=1).select("ad_id", "note").rows() == [("72", None)]
    for plan in ({"campaign": 5}, {"CampaignId": 5}, {"ad_id": 5}, model.ads()):
        assert sorted(model.forecast(plan, days=1)["ad_id"]) == ["70", "71", "72", "73"]


def test_a_renamed_campaign_keeps_its_ads():
    renamed = pl.when(pl.col("date") > date(2026, 1, 8)).then(pl.col("campaign") + " v2").otherwise("campaign")
    history = history_of(SMALL.with_columns(campaign=renamed))
    assert_same_days(history, history_of(SMALL))
    assert history.ads.frame["campaign"][0] == "c0 v2"


def test_a_campaign_of_the_brand_total_is_no_total():
    names = {"ad0": "Total - Gym", "ad1": "Total: Search", "ad2": "Total - all campaigns"}
    assert history_of(SMALL.with_columns(pl.col("ad_id").replace(names))).ads.frame["ad_id"].to_list() == [
        "Total - Gym",
        "ad3",
    ]


def test_budgets_that_are_words_or_for_a_lifetime_are_no_daily_budgets():
    budgets = pl.col("ad_id").replace_strict({"ad0": "Using campaign budget"}, default="CA$1,200.50")
    kinds = pl.col("ad_id").replace_strict({"ad1": "Lifetime"}, default="Daily")
    history = history_of(SMALL.with_columns(budget=budgets, budget_type=kinds, bid=pl.lit("auto: 0.50")))
    np.testing.assert_array_equal(history.ads.frame.select("budget", "bid"), [[np.nan, 0.5]] * 2 + [[1200.5, 0.5]] * 2)


def test_row_numbers_are_no_ids_and_a_report_may_have_no_ids():
    by_campaign = SMALL.drop("campaign").rename({"ad_id": "campaign"})
    assert_same_days(history_of(by_campaign.with_row_index("id")), history_of(SMALL))
    assert history_of(SMALL.filter(ad_id="ad0").drop("ad_id", "campaign")).ads.frame["ad_id"].to_list() == ["account"]
    devices = (
        SMALL.filter(ad_id="ad0").drop("ad_id", "campaign").join(pl.DataFrame({"device": ["a", "b"]}), how="cross")
    )
    assert history_of(devices).ads.frame["ad_id"].to_list() == ["account"]
    with pytest.raises(adcast.AdcastError, match="name it with --ad-id"):
        history_of(SMALL.drop("ad_id", "campaign"))


def test_an_export_with_no_breakdown_by_day_is_refused():
    whole = SMALL.head(4).rename({"date": "Reporting starts"}).with_columns(**{"Reporting ends": date(2026, 2, 28)})
    with pytest.raises(adcast.AdcastError, match="breakdown by day"):
        history_of(whole)


@settings(max_examples=15)
@given(
    st.lists(st.tuples(st.integers(0, 5), st.sampled_from("ab"), st.sampled_from("xy"), st.integers(0, 9)), max_size=30)
)
def test_each_ads_day_is_the_sum_of_its_rows(rows):
    rows = [(0, "a", "x", 1), (1, "a", "x", 1), (5, "a", "x", 1), *rows]
    frame = pl.DataFrame(rows, ["date", "ad_name", "campaign", "impressions"], orient="row")
    history = history_of(frame.with_columns((pl.col("date") + 20_000).cast(pl.Date)), repeats="add")
    ads = history.ads.frame.select("own_id", "campaign").rows()
    expected = np.zeros((len(ads), 6))
    for day, name, campaign, impressions in rows:
        expected[ads.index((name, campaign)), day] += impressions
    np.testing.assert_array_equal(np.nan_to_num(history.daily["exposure"]), expected)


def test_a_pivot_tables_subtotals_do_not_count_twice():
    plain = REPORT.select(pl.col("date").cast(pl.String), "campaign", "ad_id", "impressions")
    ages = pl.concat(plain.with_columns(Age=pl.lit(age)) for age in ("18-24", "25-34"))
    sums = [
        ages.with_columns(pl.lit("All").alias(name) for name in summed)
        .group_by("date", "campaign", "ad_id", "Age")
        .sum()
        .select(ages.columns)
        for summed in (["Age"], ["Age", "ad_id"], ["Age", "ad_id", "date"])
    ]
    assert_same_days(history_of(pl.concat([*sums, ages])), history_of(ages))
    really_called_so = plain.with_columns(pl.col("ad_id").replace("ad0", "All"))
    assert_same_days(history_of(really_called_so), history_of(plain))


@pytest.mark.parametrize(
    ("names", "on", "off"),
    [
        ("Jour|Campagne|Impr.|Valeur de conv.|État de la campagne", "Activée", "Mise en veille"),
        ("Inicio del informe|Campaña|Impresiones|Valor de conv.|Estado de la campaña", "Habilitada", "En pausa"),
        ("Dia|Campanha|Impr.|Valor conv.|Status da campanha", "Ativada", "Pausada"),
        ("Giorno|Campagna|Impr.|Valore conv.|Stato della campagna", "Attivata", "In pausa"),
        ("Berichtsstart|Kampagnenname|Impressionen|Umsatz|Auslieferung der Kampagne", "active", "inactive"),
    ],
)
def test_a_paused_campaign_is_off_in_other_languages_too(names, on, off):
    status = pl.col("ad_id").replace_strict({"ad3": off}, default=on).alias("status")
    report = SMALL.select("date", "ad_id", "impressions", "revenue", status)
    report.columns = names.split("|")
    history = history_of(report)
    assert history.ads.frame["live"].to_list() == [True, True, True, False]
    assert history.left_out == history.attributes == ()


def test_a_campaign_whose_rows_name_no_ad_is_one_ad_but_its_subtotal_is_none():
    plain = REPORT.select("date", "campaign", "ad_id", "impressions").rename({"ad_id": "Ad group"})
    sums = plain.group_by("date", "campaign").agg(pl.lit(" --").alias("Ad group"), pl.sum("impressions"))
    of_account = sums.group_by("date").agg(pl.lit(" --").alias("campaign"), pl.first("Ad group"), pl.sum("impressions"))
    history = history_of(pl.concat([plain.filter(pl.col("campaign") != "c1"), sums, of_account]))
    assert history.daily["exposure"].sum() == plain["impressions"].sum()
    assert [ad for ad in history.ads.frame["ad_id"] if not ad.startswith("ad")] == ["c1"]


def test_a_last_row_that_is_the_sum_of_the_others_is_a_total_in_any_language():
    total = SMALL.tail(1).with_columns(ad_id=pl.lit("Yhteensä"), impressions=SMALL["impressions"].sum())
    assert_same_days(history_of(pl.concat([SMALL, total], how="vertical_relaxed")), history_of(SMALL))


def test_names_stand_in_for_ids_that_a_spreadsheet_has_rounded():
    history = history_of(SMALL.rename({"ad_id": "Ad name"}).with_columns(**{"Ad ID": pl.lit("1.20211E+17")}))
    assert_same_days(history, history_of(SMALL))


def test_dates_that_are_daily_in_one_order_only_are_read_in_it():
    early = SMALL.filter(pl.col("date").dt.day() < 10).with_columns(pl.col("date") + timedelta(59))
    for form in ("%d/%m/%Y", "%m/%d/%Y"):
        assert_same_days(history_of(early.with_columns(pl.col("date").dt.strftime(form))), history_of(early))


@pytest.mark.parametrize(("column", "cell"), [("spend", "12..5"), ("date", "2026-13-45"), ("clicks", "-3")])
def test_a_bad_cell_far_into_a_file_is_named(column, cell, tmp_path):
    rows = pl.concat([SMALL.cast(pl.String)] * 1100)
    rows[70_000, column] = cell
    rows.write_csv(tmp_path / "big.csv")
    with pytest.raises(adcast.AdcastError, match=f"big.csv, row 70001, column '{column}'"):
        history_of(tmp_path / "big.csv")


@pytest.mark.parametrize("ending", [[], ["a"], ["b", None, "--", "a", "c"]])
def test_long_runs_of_one_text_are_encoded_as_any_others(ending):
    texts = [None if text == "--" else text for text in ["a"] * 3000 + ending]
    cells = encoded(pl.Series(["a"] * 3000 + ending))
    assert cells.to_list() == texts
    assert first_rows(cells).to_list() == sorted({texts.index(text) for text in {*texts}})


def test_a_mistyped_year_is_named():
    with pytest.raises(adcast.AdcastError, match="has a row for 2062-01-05"):
        history_of(pl.concat([REPORT, REPORT.head(1).with_columns(date=date(2062, 1, 5))]))
