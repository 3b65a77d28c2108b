import warnings

import numpy as np
import polars as pl
import pytest
from helpers import click_log, read, train

import adcast
from adcast.data.dataset import Dataset
from adcast.data.declarations import Declarations
from adcast.data.join import joins_of
from adcast.data.source import Source
from adcast.training.leakage.screening import leaks_in

ROWS = 3000
random = np.random.default_rng(0)
LOG = click_log(ROWS).drop("truth")
LOG = LOG.with_columns(
    user_id=random.integers(1, 60, size=ROWS), time=1_767_225_600 + 60 * pl.int_range(ROWS), bid=pl.lit(300)
)
CLICK = pl.col("click")


def leaks(data, label="click", **declared):
    return set(leaks_in(read(data, label=label, **declared), ()))


def with_noise(*names):
    return LOG.with_columns(pl.Series(name, random.lognormal(size=ROWS).round(2)) for name in names)


def test_what_is_paid_or_spent_is_left_out_and_what_is_asked_or_past_stays():
    later = ["payprice", "Win Price (USD)", "clearing_price", "price_paid", "cost", "media_cost_micros", "spend"]
    later += ["revenue", "dwell_time", "dwellMs", "play_time_ms", "time_on_page", "watch_ratio", "winning_bid"]
    later += ["winning_bid_price", "watch_time_min", "session_duration", "cost_per_click"]
    before = ["slotprice", "bidprice", "bid_floor", "item_price", "max_cpc", "shipping_cost", "annual_revenue"]
    before += ["avg_dwell_time", "user_spend", "spend_7d", "prev_payprice", "video_duration", "predicted_cost"]
    before += ["min_cpm", "min_win_price", "cpc_bid", "total_spend"]
    later += ["dwell_time_h", "first_price_paid", "dsp_cost", "billing_price", "ecpm", "time_on_landing_page"]
    before += ["display_time", "display_ratio", "dwelling_type", "review_time", "supermarket_price", "stay_duration"]
    assert leaks(with_noise(*later, *before)) == set(later)


def test_a_cost_that_the_item_decides_stays_and_a_price_that_the_bid_bounds_goes():
    assert leaks(LOG.with_columns(cost=pl.col("ad").str.slice(1).cast(int) * 1.5)) == set()
    assert leaks(LOG.with_columns(price=random.integers(1, 300, ROWS), bid=random.integers(300, 310, ROWS))) == {
        "price"
    }


@pytest.mark.parametrize(
    "leak",
    [
        CLICK * pl.col("price"),
        pl.when(click=1).then("ad"),
        CLICK.cum_sum(),
        CLICK.cum_sum().over("user_id") + 5,
        (CLICK.cum_sum() / CLICK.cum_count()).over("ad"),
        CLICK.rolling_sum(20, min_samples=1).over("user_id"),
        (CLICK * (pl.col("price") > 1) * pl.col("price")).cum_sum().over("user_id"),
        CLICK.mean().over("user_id"),
        CLICK.sum().over("user_id"),
    ],
)
def test_a_column_with_the_rows_own_label_in_it_is_found_whatever_its_name_and_the_order(leak):
    log = LOG.with_columns(x=leak)
    assert leaks(log) == leaks(log.sample(fraction=1, shuffle=True, seed=0)) == {"x"}
    assert leaks(log.drop("time").reverse()) == {"x"}


def test_totals_from_before_the_event_stay_even_where_users_seldom_change():
    habit = (pl.col("user_id") % 2 == 0).xor(pl.Series(random.random(ROWS) < 0.05)).cast(int)
    for log in (LOG, LOG.with_columns(click=habit)):
        earlier = (CLICK.cum_sum() - CLICK).over("user_id")
        rate = earlier / CLICK.cum_count().over("user_id")
        since = (pl.col("time") - pl.when(click=1).then("time").shift().forward_fill()).over("user_id")
        log = log.with_columns(clicks=earlier, ctr=rate, last=CLICK.shift().over("user_id"), since=since)
        assert leaks(log) == leaks(log.drop("time")) == set()


def test_a_days_totals_are_found_and_those_of_the_day_before_stay():
    log = LOG.with_columns(day=pl.col("time") // 86_400)
    days = log.group_by("ad", "day").agg(today=CLICK.sum()).sort("day")
    days = days.with_columns(so_far=pl.col("today").cum_sum().over("ad"), earlier=pl.col("today").shift().over("ad"))
    assert leaks(log.join(days, ["ad", "day"]).drop("day")) == {"today", "so_far"}


def test_a_running_sum_of_an_amount_is_found():
    log = LOG.with_columns(total=pl.col("price").cum_sum().over("user_id")).drop("click")
    log = log.with_columns(before=pl.col("total") - pl.col("price"))
    assert leaks(log, "price", objective="regression") == {"total"}


def test_a_device_on_which_nobody_clicks_stays():
    device = pl.Series(random.choice(["mobile", "desktop"], ROWS))
    assert leaks(LOG.with_columns(device=device, click=CLICK * (device == "mobile"))) == set()


def test_histories_that_were_exported_after_the_log_are_left_out_together():
    log = LOG.with_columns(item_id=random.integers(1000, 3000, ROWS))
    lists = log.group_by("user_id").agg(seen="item_id", bought=pl.col("item_id").filter(click=1))
    data = Dataset.infer(Source.of(log), joins_of({"user_id": lists}), Declarations(label="click"))
    assert set(leaks_in(data, ())) == {"seen", "bought"}


def test_a_leak_is_said_is_not_asked_for_and_can_be_put_back():
    log = with_noise("payprice")[:600]
    with pytest.warns(adcast.AdcastWarning, match="left out 'payprice'.*--known payprice"):
        model = train(log)
    np.testing.assert_array_equal(model.predict(log.drop("payprice")), train(log.drop("payprice")).predict(log))
    with warnings.catch_warnings(action="error", category=adcast.AdcastWarning):
        kept = train(log, known="PayPrice")
        adcast.train(log, like=kept)
    assert (kept.predict(log) != kept.predict(log.with_columns(pl.col("payprice").reverse()))).any()
    with pytest.raises(adcast.AdcastError, match="did you mean 'payprice'"):
        train(log, known="payprize")


def test_training_stops_where_a_leak_cannot_be_left_out():
    log = with_noise("x")[:600]
    with pytest.raises(adcast.AdcastError, match=r"train anew.*--known x"):
        adcast.train(log.with_columns(x=CLICK * 1.5), like=train(log))
    with pytest.raises(adcast.AdcastError, match=r"no column that is known before the event.*--known x"):
        train(log.select("click", x=CLICK * 1.5))


def test_a_column_that_may_well_be_honest_is_asked_about():
    stocked = LOG.with_columns(in_stock=random.integers(2, size=ROWS)).with_columns(CLICK * pl.col("in_stock"))
    with pytest.raises(adcast.AdcastError, match=r"never happens without it.*--known in_stock.*--ignore"):
        train(stocked)
    assert "in_stock" in train(stocked, known="in_stock").schema.inputs.names
    priced = LOG.with_columns(click=pl.col("price") * random.normal(1, 0.01, ROWS))
    with pytest.raises(adcast.AdcastError, match=r"gives 'click' away.*--known price"):
        train(priced, objective="regression")


def test_real_logs_lose_their_prices_paid_and_outcomes_alone(shared_data):
    assert leaks(shared_data / "auctions" / "prices" / "train.csv.gz") == {"payprice"}
    assert leaks(shared_data / "click" / "kuairand" / "train.parquet", "long_view") == {"is_click", "is_like"}
