"""Summaries of events, and cutting them off, against SQL."""

from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import duckdb
import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import adcast
from adcast.audience.events.inference import holds_events
from adcast.audience.leakage.cutoffs import cutoffs_for, seed_dates
from adcast.audience.matching.directory import Directory
from adcast.audience.matching.people import find_people
from adcast.audience.members import models_for_seeds
from adcast.audience.options import AudienceOptions
from adcast.audience.seeds import campaigns_of
from adcast.audience.users import read_users
from adcast.core.compute import memory
from adcast.data.events import summary
from adcast.data.events.user_events import Summarised
from adcast.data.source import Source
from adcast.training.options.settings import read_settings

pytestmark = pytest.mark.filterwarnings("ignore::adcast.AdcastWarning")
DAY, START = 86_400, datetime(2026, 1, 1, tzinfo=UTC).timestamp()
PRODUCTS = pl.DataFrame({"product_id": range(1, 30), "aisle": [f"aisle{n % 4}" for n in range(1, 30)]})

ORACLE = """
with known as (
    select user, price, product_id, aisle, (moment - epoch(time)) / 86400 as age
    from orders join moments using (user) left join products using (product_id)
    where epoch(time) < moment or (time is null and not {cut})
)
select user, count(known.user) as "count", count(distinct ceil(age)) as "days active",
    max(age) as "days since first", min(age) as "days since last",
    count(distinct ceil(age)) / ceil(max(age)) as "share of days active", count(age) / ceil(max(age)) as "count a day",
    count(*) filter (age <= 7) as "count in 7 days", count(*) filter (age <= 30) as "count in 30 days",
    coalesce(sum(price), 0) as "sum(price)", avg(price) as "mean(price)", max(price) as "max(price)",
    count(distinct product_id) as "distinct(product_id)", count(distinct aisle) as "distinct(aisle)",
    list(aisle) filter (aisle is not null) as aisles
from moments left join known using (user) group by user order by user
"""


def orders(count=1500, users=40, seed=0):
    """With refunds, empty cells, products that no table lists, and events at the stroke of midnight."""
    random = np.random.default_rng(seed)
    seconds = START + random.integers(60 * 4, size=count) * DAY / 4
    frame = pl.DataFrame(
        {
            "user": random.integers(users, size=count),
            "time": pl.from_epoch(pl.Series(seconds.astype(int))),
            "product_id": random.integers(32, size=count),
            "price": random.normal(5, 4, count).round(2) + 0.001,
        }
    )
    return frame.with_columns(
        pl.when(pl.Series(random.random(count) > 0.05)).then(name) for name in ("time", "product_id", "price")
    )


def read(data, id="user", **options):
    own = {name: options.pop(name) for name in AudienceOptions.model_fields if name in options}
    return read_users(data, AudienceOptions(id=id, size=1, **own), read_settings(options, models_for_seeds))


def summaries(users, cutoffs=None):
    frame = pl.concat(chunk.frame for chunk in Summarised.over(users.source, users.histories, cutoffs))
    return frame.rename(lambda name: name.partition(": ")[2] or name)


def assert_like_sql(users, orders, cutoffs=None):
    found = summaries(users, cutoffs)
    end = (orders["time"].dt.epoch("s").max() // DAY + 1) * DAY
    moments = found.select("user", moment=pl.lit(end) if cutoffs is None else pl.Series(np.minimum(cutoffs, end)))
    database = duckdb.connect()
    for name, table in {"orders": orders, "moments": moments, "products": PRODUCTS}.items():
        database.register(name, table)
    expected = database.sql(ORACLE.format(cut=cutoffs is not None)).pl()
    found = found.sort("user")
    for name in expected.drop("aisles").columns:
        np.testing.assert_allclose(found[name].cast(pl.Float64), expected[name].cast(pl.Float64), 1e-9, err_msg=name)
    listed = summary.listed_as(summary.Spelling().keys(pl.Series([f"aisle{n}" for n in range(4)])))
    for aisles, mix, shares in zip(
        expected["aisles"].to_list(), found["mix(aisle)"], found["shares(aisle)"], strict=True
    ):
        wanted = {listed[int(aisle[-1])]: aisles.count(aisle) / len(aisles) for aisle in aisles or ()}
        assert dict(zip(mix, shares, strict=True)) == pytest.approx(wanted)


@settings(max_examples=8)
@given(st.integers(0, 1000), st.booleans())
def test_summaries_are_those_of_sql_with_and_without_cutoffs(seed, as_added_table):
    events, join = orders(seed=seed), [(PRODUCTS, "product_id")]
    people = pl.DataFrame({"user": np.random.default_rng(seed).permutation(45), "age": 30})
    users = read(people, events=events, join=join) if as_added_table else read(events, join=join)
    assert len(users) == (45 if as_added_table else 40)
    assert_like_sql(users, events)
    assert_like_sql(users, events, START + DAY * np.random.default_rng(seed).integers(-2, 70, len(users)))


def test_many_chunks_and_a_small_budget_change_nothing(tmp_path):
    events = orders(70_000, users=900)
    events.head(66_000).write_parquet(tmp_path / "1.parquet")
    events.tail(4000).write_csv(tmp_path / "2.csv", datetime_format="%Y-%m-%d %H:%M:%S")
    users = read(tmp_path, join=[(PRODUCTS, "product_id")])
    with memory.limit(100_000_000):
        assert len(list(users.histories.blocks(0, len(users)))) > 3
        assert_like_sql(users, events)


def test_seeds_are_cut_off_at_their_own_days_and_others_at_the_seeds():
    events = orders(6000, users=400)
    users = read(events, join=[(PRODUCTS, "product_id")])
    days = [f"2026-01-{10 + n % 3} 15:30" for n in range(12)] + [f"2026-02-{20 + n % 3} 00:00" for n in range(12)]
    seeds = pl.DataFrame({"user": [*range(24), 0, 24], "since": [*days, "2026-01-05 09:00", None]})
    seeds = seeds.with_columns(campaign=pl.col("since").str.slice(5, 2).fill_null("01"), born=pl.lit("1980-01-01"))
    listed = find_people(Directory(users.cells), seeds)
    dates = seed_dates(listed, None, users, read_settings({}, models_for_seeds))
    cutoffs = cutoffs_for(dates, listed, users.tables, campaigns_of(listed, None, None), seed=0)

    found = users.cells.with_columns(day=(cutoffs.moments - START) / DAY, campaign=cutoffs.drawn_for)
    own = duckdb.sql("select user, min(since::date) - date '2026-01-01' from seeds group by user").fetchall()
    assert dict(found.filter(pl.col("user") < 25).select("user", "day").rows()) == dict(own) | {24: -np.inf}
    drawn = [set(found.filter(campaign=number)["day"]) for number in (0, 1)]
    assert drawn == [{4, 9, 10, 11}, {50, 51, 52}]
    assert_like_sql(users, events, cutoffs.moments)


@pytest.mark.parametrize(
    "written", ["2026-01-20T23:59:00Z", "20/01/2026", "Jan 20, 2026", 46_042, 20260120, 1_768_920_000, 1_768_867_200]
)
def test_a_seeds_date_is_found_in_any_usual_spelling(written):
    users = read(orders(200))
    listed = find_people(Directory(users.cells), pl.DataFrame({"user": [1, 2], "joined": written, "spend": 46_000}))
    dates = seed_dates(listed, None, users, read_settings({}, models_for_seeds))
    assert dates[listed.users].tolist() == [START + 19 * DAY] * 2


def moments(zone):
    """One in each hour of a day in winter and of one in summer."""
    days = (datetime(2026, month, 10, tzinfo=ZoneInfo(zone)) for month in (1, 7))
    return [day + timedelta(hours=hour, minutes=10) for day in days for hour in range(24)]


WRITTEN = {
    "offset": lambda moment: moment.isoformat(),
    "shop": lambda moment: moment.strftime("%Y-%m-%d %H:%M:%S %z"),
    "typed": lambda moment: moment,
    "utc": lambda moment: moment.astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%SZ"),
    "unix": lambda moment: int(moment.timestamp()),
    "clock": lambda moment: moment.strftime("%Y-%m-%d %H:%M"),
    "clock in utc": lambda moment: moment.astimezone(UTC).strftime("%Y-%m-%d %H:%M"),
    "date": lambda moment: moment.date().isoformat(),
    "utc date": lambda moment: moment.astimezone(UTC).date().isoformat(),
}


@pytest.mark.parametrize("zone", ["Asia/Tokyo", "America/Los_Angeles", "Asia/Kolkata"])
@pytest.mark.parametrize(
    ("of_events", "of_seeds", "most_hours_lost"),
    [
        *((spelling, "date", 8) for spelling in ("offset", "shop", "typed")),
        ("offset", "utc date", 24),
        ("offset", "clock", 8),
        ("offset", "unix", 0),
        ("utc", "date", 22),
        ("unix", "date", 22),
        ("utc", "offset", 24),
        ("clock", "date", 0),
        ("clock in utc", "date", 22),
        ("clock", "utc date", 22),
        ("clock", "utc", 48),
        ("date", "offset", 48),
    ],
)
def test_the_joining_event_is_cut_off_however_times_are_written(zone, of_events, of_seeds, most_hours_lost):
    joined = moments(zone)
    ids = list(range(len(joined)))
    earlier = [moment - timedelta(hours=24 + most_hours_lost) for moment in joined]
    users = read(pl.DataFrame({"user": ids * 2, "time": list(map(WRITTEN[of_events], earlier + joined))}))
    seeds = pl.DataFrame({"user": ids, "joined": list(map(WRITTEN[of_seeds], joined))})
    dates = seed_dates(find_people(Directory(users.cells), seeds), None, users, read_settings({}, models_for_seeds))
    assert summaries(users, dates)["count"].to_list() == [1] * len(ids)


def test_days_end_at_the_named_zones_midnight():
    events = pl.DataFrame({"user": [1, 1, 2], "time": ["2026-03-01 23:30", "2026-03-02 00:30", "2026-03-02 23:00"]})
    found = summaries(read(events, timezone="Asia/Tokyo"))
    assert found["days active"].to_list() == [2, 1]
    assert found["days since last"].to_list() == pytest.approx([23.5 / 24, 1 / 24])


def test_a_stray_date_does_not_make_everyone_look_lapsed():
    events = orders()
    stray = events.head(1).with_columns(time=pl.datetime(2062, 1, 1).cast(events["time"].dtype))
    with pytest.warns(adcast.AdcastWarning, match="1 events dated long after the rest, up to 2062-01-01"):
        users = read(pl.concat([events, stray]), join=[(PRODUCTS, "product_id")])
    assert_like_sql(users, events)


def test_each_column_gets_the_summaries_that_suit_it():
    events = (
        orders()
        .with_row_index("line")
        .with_columns(
            order_id=pl.format("o{}-{}", "user", pl.col("line") % 3),
            quantity=pl.col("line") % 4,
            tags=pl.format("t{}|u{}", pl.col("line") % 3, pl.col("line") % 5),
            email=pl.when(pl.col("line") > 100).then(pl.format("u{}@example.com", "user")),
            born=pl.date(1980, 1, 1),
        )
    )
    regions = pl.DataFrame({"user": range(40), "region": list("ab") * 20})
    users = read(events, join=[(regions, "user")])
    [table] = users.tables
    assert (table.time, table.amounts, table.mixed) == ("time", ("price", "quantity"), ("product_id", "tags"))
    assert "order_id" in table.counted
    assert users.own.schema.inputs.names == ["region"]
    assert users.cells["email"].equals(users.cells.select(pl.format("u{}@example.com", "user")).to_series())


def test_a_robots_mix_keeps_its_commonest_values(monkeypatch):
    monkeypatch.setattr(summary, "MOST_IN_A_MIX", 2)
    found = summaries(read(pl.DataFrame({"user": [1] * 6 + [2] * 2, "page": list("aaabbcab")})))
    assert [sorted(shares) for shares in found["shares(page)"]] == [[2 / 6, 3 / 6], [0.5, 0.5]]
    assert found["distinct(page)"].to_list() == [3, 2]


@pytest.mark.parametrize(
    ("ids", "expected"),
    [
        ([*range(100), 3, 7], False),
        ([*range(100), *[0] * 50, *[None] * 50], False),
        ([*range(70_000), *range(10_000)], True),
        (["A@example.com", "a@example.com"], True),
    ],
    ids=["slips", "fillers", "late repeats", "letter case"],
)
def test_events_are_told_from_users(ids, expected):
    assert holds_events(Source.of(pl.DataFrame({"id": ids})), "id") == expected


@pytest.mark.parametrize(
    ("seeds", "options", "message"),
    [
        ({"first": "2026-01-20", "last": "2026-02-20"}, {}, "has dates in 'first', 'last'; name the one"),
        ({"since": "2025-01-20"}, {}, "20 of 20 seeds have no date, or no event before it.*--seed-date none"),
        ({"since": "01/02/2026"}, {}, "seed '.', column 'since'.*day-first or month-first"),
        ({"joined": "spring 2026"}, {}, "column 'joined'.*is not a date"),
        ({"since": "2026-01-20"}, {"ignore": "time"}, "name it with --time, or say --seed-date none"),
        ({}, {"weight": "price"}, "name the seeds' column of weights with --value"),
        ({}, {"known": "prise"}, "did you mean 'price'"),
        ({"since": "12"}, {"seed_date": "since"}, "'12' is not a date"),
        ({"since": "2026-01-20"}, {"seed_date": "snce"}, "did you mean 'since'"),
        ({"since": "2026-01-20"}, {"seed_date": "since", "ignore": "time"}, "needs a table of events with a column of"),
        ({}, {"events": pl.DataFrame({"user": [900], "page": "a"})}, "no event in the data is that of a user"),
        ({}, {"events": pl.DataFrame({"uid": [9], "page": "a"})}, "has no column 'user'"),
        ({}, {"ignore": "prise"}, "no column to ignore, 'prise'"),
    ],
)
def test_a_mistake_is_named(seeds, options, message):
    seeds = pl.DataFrame({"user": range(20)} | seeds)
    with pytest.raises(adcast.AdcastError, match=message):
        adcast.lookalike(orders(), seeds, id="user", size=5, **options)
