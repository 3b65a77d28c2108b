from datetime import datetime
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl
import pytest
from helpers import daily_report
from hypothesis import given
from hypothesis import strategies as st

import adcast
from adcast.data.cells.per_cell import BadCell
from adcast.exposure.hours import periods_of
from adcast.exposure.options import ExposureOptions
from adcast.exposure.sources import read_history, tencent2019
from adcast.exposure.targeting import clauses_of

NAN = np.nan


def history_of(source, **options):
    return read_history(source, ExposureOptions(**options))


@pytest.mark.parametrize(
    "text",
    [
        "date,ad_id,impressions,spend\n2026-03-13,a,1200,1.5\n2026-03-14,a,7,2\n2026-03-14,b,5,1\n2026-03-17,b,9,3",
        "Ad report\n\nDay;Ad ID;Impr.;Cost (EUR)\n17.03.2026;b;9;3\n"
        "13.03.2026;a;1.200;1,5\n14.03.2026;a;7;2\n;;;\n14.03.2026;b;5;1\nTotal;;1.221;7,5",
        'Date,Ad,Impressions,Spend\n3/13/2026,a,"1,200",$1.50\n3/14/2026,a,3,$1\n3/14/2026,a,4,$1\n'
        "3/14/2026,b,5,$1\n3/17/2026,b,9,$3\n3/17/2026,b,9,$3",
    ],
    ids=["clean", "german", "split"],
)
def test_reports_read_alike_and_days_with_no_row_are_zeros(text, tmp_path):
    (tmp_path / "report.csv").write_text(text)
    history = history_of(tmp_path / "report.csv")
    np.testing.assert_array_equal(history.daily["exposure"], [[1200, 7, 0, 0, 0], [NAN, 5, 0, 0, 9]])
    assert history.daily["spend"][0, 0] == 1.5
    # A short history never borrows from the ad beside it.
    np.testing.assert_array_equal(
        history.window("exposure", np.array([1, -1]), 5, 6), [[9, 0, 0, 5, NAN, NAN], [NAN] * 6]
    )


def test_flags_choose_among_columns_and_results_are_no_attributes():
    report = pl.DataFrame(
        {
            "when": [f"2026-01-0{day}" for day in range(1, 6)] * 2,
            "ad_id": ["a"] * 5 + ["b"] * 5,
            "impressions": range(10),
        }
    )
    with pytest.raises(adcast.AdcastError, match="could be any of 'when', 'billed'; choose with --date"):
        history_of(report.with_columns(billed="when"))
    assert history_of(report.with_columns(ctr="impressions", brand="ad_id"), date="when").attributes == ("brand",)


@pytest.fixture
def mapped(tmp_path):
    hours = [f"2026-01-0{day} {hour:02}:30" for day in range(1, 6) for hour in range(24)]
    log = pl.DataFrame(
        {"ts": hours, "creative": "a", "auction": range(120), "user": ["u1", "u2", "u2"] * 40, "paid": 10.0}
    )
    pl.concat([log, log.head(2)]).write_csv(tmp_path / "log.csv")
    (tmp_path / "ads.csv").write_text("ad_id,bid,targeting,brand\na,10,all,x\nb,5,age:young,y\n")
    edits = ["b,2026-01-04,status,off", "a,2026-01-02 18:00,bid,20", "a,2026-01-04,bid,30", "a,2026-01-05,colour,red"]
    edits.append("b,2026-01-01,bid,5")
    (tmp_path / "edits.csv").write_text("\n".join(["ad_id,time,field,value", *edits]))
    (tmp_path / "users.csv").write_text("uid,age\nu1,Young\nu2,old\n")
    tables = "".join(f'[{name}]\nfile = "{name}.csv"\n' for name in ("ads", "edits", "users"))
    (tmp_path / "log.toml").write_text(
        f'timezone = "Asia/Tokyo"\n[impressions]\nfile = "log.csv"\nrequest_id = "auction"\nprice = "paid"\n{tables}'
    )
    return tmp_path / "log.toml"


def test_edits_are_replayed(mapped):
    history = history_of(mapped)
    np.testing.assert_array_equal(history.daily["exposure"], [[24] * 5, [0, 0, 0, NAN, NAN]])
    np.testing.assert_array_equal(history.daily["bid"][0], [10, 10, 20, 30, 30])
    np.testing.assert_array_equal(history.labelled(slice(None))[0], [True, False, True, True, True])
    assert history.ads.frame["live"].to_list() == [True, False]
    assert history.cleaning["repeated log rows dropped"] == 2
    assert history.cleaning["edits with an unknown field or an unreadable value dropped"] == 1


def test_replay_counts_the_impressions_that_a_plan_could_reach(mapped):
    replay, morning = history_of(mapped).market.replay, 2**24 - 1
    counts = [
        replay(0, targeting, periods, None).sum()
        for targeting in ("all", "age:young", "age:young,old")
        for periods in (2**48 - 1, morning)
    ]
    assert counts == [24, 12, 8, 4, 24, 12]


def test_a_log_refuses_the_options_of_reports(mapped):
    with pytest.raises(adcast.AdcastError, match="rate is an option of daily reports"):
        history_of(mapped, rate="JPY=0.007")


def test_a_log_must_state_its_time_zone(mapped):
    mapped.write_text(mapped.read_text().split("\n", 1)[1])
    with pytest.raises(adcast.AdcastError, match="needs a timezone"):
        history_of(mapped)


def test_the_contests_log_is_counted_by_days_in_china_without_its_dirt(tmp_path):
    files = adcast.simulate_exposure(tmp_path, 20_000, ads=100, days=15, layout="preliminary")
    history = history_of(tmp_path)
    log = pl.read_csv(files["totalExposureLog"], separator="\t", has_header=False).unique()
    start = datetime(2019, 2, 16, tzinfo=ZoneInfo("Asia/Shanghai")).timestamp()
    counts = np.zeros((101, 15))
    np.add.at(counts, (log[:, 4], ((log[:, 1] - start) // 86_400).cast(int)), 1)
    np.testing.assert_array_equal(
        np.nan_to_num(history.daily["exposure"]), counts[history.ads.frame["ad_id"].cast(int)]
    )
    assert history.cleaning["edits on a day that does not exist moved to the next"] > 0


def test_real_candidates_have_their_fields_in_the_expected_order(shared_data):
    tracks = tencent2019.files(shared_data / "formats" / "tencent2019-final", "tracks")
    chunk = next(tencent2019.chunks(tracks, "request_id time user_id position candidates", None))
    rows = tencent2019._candidates(chunk, "UTC")[0].frame.with_columns(pl.col("bid", "pctr", "quality").cast(float))
    assert rows.group_by("row").agg(pl.col("won").sum())["won"].max() == 1
    by_click, by_view = (pl.col("price") - pl.col("quality") - pl.col("bid") * rate for rate in (pl.col("pctr"), 1))
    assert rows.select(((by_click.abs() < 1) | (by_view.abs() < 1)).mean()).item() > 0.9


@given(st.text("al:|,0129 -"))
def test_targeting_and_periods_parse_or_say_why_not(text):
    for parse, is_sound in (
        (clauses_of, lambda found: all(values for _, values in found)),
        (periods_of, lambda found: len(found) == 7),
    ):
        try:
            assert is_sound(parse(text))
        except BadCell as error:
            assert "is not" in str(error)


def test_a_weekly_report_is_refused():
    with pytest.raises(adcast.AdcastError, match="7 days apart"):
        adcast.exposure.fit(daily_report().filter(pl.col("date").dt.weekday() == 1))


def test_a_paused_ad_gets_nothing_until_its_plan_turns_it_on():
    status = pl.when(ad_id="ad30").then(pl.lit("Paused")).otherwise(pl.lit("Enabled")).alias("Ad status")
    model = adcast.exposure.fit(daily_report(days=20).with_columns(status), parts="response,rule")
    with pytest.warns(adcast.AdcastWarning, match="are off"):
        standing = model.forecast([{"ad_id": "ad30"}, {"ad_id": "ad31"}], days=1)
        at_a_bid = model.forecast([{"ad_id": "ad30"}, {"ad_id": "ad31", "status": "off"}], bids=1.5, days=1)
    assert [*(standing["expected"] > 0), *(at_a_bid["expected"] > 0)] == [False, True, True, False]


def test_days_on_which_no_ad_is_live(tmp_path):
    log = ["1 1550400000 3 9 5 30 80 1.5 20 140", "2 1550900000 3 8 6 30 90 2.5 20 245"]
    (tmp_path / "totalExposureLog.out").write_text("\n".join(log).replace(" ", "\t"))
    (tmp_path / "ad_operation.dat").write_text("5\t20190218000000\t1\t1\t0\n")
    history = read_history(tmp_path, ExposureOptions())
    assert np.isnan(history.daily["exposure"][:, 3]).all()
