import collections
import math
import random
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linprog

import adcast
from adcast import bidding
from adcast.bidding import journal

DAY = 86_400
ONLY_THE_TIME = {"time": "time", "ignore": "time"}  # it orders the rows, and is no feature


def play(bidder, log, is_first_price=False, times=None):
    """Each auction's value won and price paid."""
    results = []
    for number, (price, value) in enumerate(log.select("price", "pctr").iter_rows()):
        bid = bidder.bid(value, now=None if times is None else times[number])
        paid = (bid if is_first_price else price) if bid >= price else None
        bidder.record(won=paid is not None, price=paid)
        results.append((0, 0) if paid is None else (value, paid))
    return np.array(results).T


def knapsack(log, budget):
    return -linprog(-log["pctr"].to_numpy(), [log["price"].to_numpy()], [budget], bounds=(0, 1)).fun


@pytest.mark.parametrize(("prices", "values"), [(1, 1), (2, 1), (0.5, 1), (1, 1000), (1, 0.01)])
def test_it_nears_the_knapsack_though_the_market_or_the_values_have_moved(plain, draw, prices, values):
    log = draw(4000, 1).with_columns(pl.col("price") * prices, pl.col("pctr") * values)
    gained, paid = play(plain.bidder(budget=20_000, auctions=len(log), max_bid=300), log)
    assert 19_800 < paid.sum() <= 20_000
    assert gained.sum() > 0.97 * knapsack(log, 20_000)


def test_it_follows_a_step_in_prices_and_needs_no_values_in_the_log(draw):
    log = draw(6000, 1).with_columns(pl.col("price") * pl.when(pl.int_range(6000) < 2000).then(1).otherwise(2.5))
    gained, paid = play(bidding.fit(draw(2000).drop("pctr")).bidder(budget=30_000, auctions=6000), log)
    assert paid[:4000].sum() == pytest.approx(20_000, rel=0.15)
    assert gained.sum() > 0.95 * knapsack(log, 30_000)


def test_with_an_end_time_it_spends_by_traffic_and_not_by_the_clock(draw):
    """Nine tenths of the auctions come after noon, and this bidder gets more of them than the log did."""

    def times(count, days):
        day, share = np.divmod(np.arange(count) * days / count, 1)
        return 20_000 * DAY + DAY * (day + np.interp(share, [0, 0.1, 1], [0, 0.5, 1]))

    market = bidding.fit(draw(3000).with_columns(time=times(3000, 3).astype(int)), value="pctr", **ONLY_THE_TIME)
    bidder, now = market.bidder(budget=25_000, until=20_001 * DAY, max_bid=300), times(5000, 1)
    gained, paid = play(bidder, draw(5000, 1), times=now.tolist())
    assert paid[:500].sum() == pytest.approx(2500, rel=0.35)
    assert gained.sum() > 0.96 * knapsack(draw(5000, 1), 25_000)
    bidder.set_budget(50_000)
    assert bidder.bid(0.01, now=20_001 * DAY) == 0


def test_a_cost_cap_holds_throughout_and_wins_nearly_all_that_it_allows(plain, draw):
    log, cap = draw(4000, 1), 2000
    gained, paid = play(plain.bidder(budget=1e9, auctions=len(log), cost_cap=cap), log)
    assert (paid.cumsum() <= cap * gained.cumsum() + 1e-6).all()
    best = linprog(-log["pctr"].to_numpy(), [(log["price"] - cap * log["pctr"]).to_numpy()], [0], bounds=(0, 1))
    assert gained.sum() > 0.97 * -best.fun


@pytest.mark.parametrize("dearer", [1, 2])
def test_shading_wins_more_for_the_same_budget(plain_first, draw, dearer):
    log = draw(6000, 1).with_columns(pl.col("price") * dearer)
    terms = {"budget": 90_000, "auctions": len(log), "max_bid": 300}
    shaded, unshaded = (play(plain_first.bidder(**terms, shade=shade), log, True)[0].sum() for shade in (None, False))
    assert shaded > 1.01 * unshaded


@pytest.mark.parametrize("noise", [0, 0.8])
def test_wins_and_losses_alone_teach_prices_by_value_if_the_bids_varied(draw, noise):
    """Here the valuable auctions are dear. Where the value set the bid, no value has a range of bids to learn from."""
    log = draw(10_000).with_columns(pl.col("price") * (pl.col("pctr") / 0.007) ** 0.5)
    bids = 5000 * log["pctr"] * np.random.default_rng(3).lognormal(0, noise, len(log))
    market = bidding.fit(log.select("pctr", bid=bids, won=bids >= log["price"]), bid="bid", won="won", value="pctr")
    curves = market.model.spend_curves(300, shades=False)
    place = np.searchsorted(curves.bids[0], 35)
    lowest, highest = (log.sort("pctr")["price"][part] <= 35 for part in (slice(1000), slice(-1000, None)))
    expected = [lowest.mean(), highest.mean()] if noise else [market.win_rate(bid=curves.bids[0, place])] * 2
    assert curves.wins[[0, -1], place] == pytest.approx(expected, abs=0.1)


def test_it_does_not_bid_below_a_floor(market):
    bidder = market.bidder(budget=1000, auctions=100, max_bid=40)
    assert bidder.bid(0.5, {"floor": 41}) == bidder.bid(0.5, {"Floor": "41"}) == 0
    assert bidder.bid(0.5, {"floor": 40}) == bidder.bid(request={"floor": None, "pctr": 0.5}) == 40
    for bad in (-1, math.inf):
        with pytest.raises(adcast.AdcastError, match="the floor is"):
            bidder.bid(0.5, {"floor": bad})


@given(st.randoms(use_true_random=True), st.floats(0, 500), st.booleans())
def never_overspends(make, chance, budget, with_ids):
    bidder, notices, owed = make(budget=budget, auctions=60), [], 0.0
    for number in range(60):
        id = f"a{number}" if with_ids else None
        bid = bidder.bid(chance.uniform(0.001, 0.02) * (chance.random() < 0.7), id=id)
        price = bid * chance.choice([1, 0.9, 0.2]) if bid and chance.random() < 0.6 else None
        owed += price or 0
        notices += [(id, price)] * chance.choice([0, 1, 1, 2] if with_ids else [1])
        while notices and chance.random() < 0.45:
            id, price = notices.pop(chance.randrange(len(notices)))
            bidder.record(price is not None, price, id=id)
        status = bidder.status()
        assert status["spent"] <= owed + 1e-9
        assert owed <= status["spent"] + status["reserved"] + 1e-9 <= budget + 2e-9


def test_late_repeated_and_lost_notices_never_make_it_overspend(plain):
    never_overspends(lambda **terms: plain.bidder(**terms))  # a failure would otherwise print the whole market


@pytest.mark.parametrize("lag", [1, 5, 30])
def test_the_notices_of_zero_bids_release_no_real_bid(plain, tmp_path, lag):
    bidder, waiting, owed = plain.bidder(budget=300, auctions=50), collections.deque(), 0.0
    for number in range(50):
        waiting.append(bid := bidder.bid(0.01 * (number >= lag)))
        owed += bid
        if number == lag:
            bidder.save(tmp_path / "state")
            bidder = plain.restore(tmp_path / "state")
        if len(waiting) > lag:
            bidder.record(won=waiting[0] > 0, price=waiting.popleft() or None)
        assert bidder.spent + bidder.reserved == pytest.approx(owed)
    assert 0 < owed <= 300 + 1e-9


def test_a_notice_with_no_id_may_come_on_any_thread(plain):
    bidder = plain.bidder(budget=1000, auctions=100)
    with ThreadPoolExecutor(1) as other:
        low, high = other.submit(bidder.bid, 0.002).result(), bidder.bid(0.02)
        assert bidder.record(won=False)  # that of the other thread's bid
        assert low < high == pytest.approx(bidder.reserved)
        assert other.submit(bidder.record, True, high).result()
    assert (bidder.spent, bidder.reserved) == (high, 0)


def test_a_win_is_not_dropped_for_want_of_its_id(plain):
    bidder = plain.bidder(budget=1000, auctions=100)
    with pytest.raises(adcast.AdcastError, match="`id` too"):
        bidder.record(won=True, price=bidder.bid(0.01, id="a"))


def test_an_end_time_in_milliseconds_or_in_the_past_is_pointed_out(plain):
    with pytest.raises(adcast.AdcastError, match="milliseconds"):
        plain.bidder(budget=1000, until=20_000 * DAY * 1000)
    with pytest.warns(adcast.AdcastWarning, match="had passed"):
        assert plain.bidder(budget=1000, until=3600).bid(0.01) == 0


def test_a_caller_may_send_no_notice_for_a_bid_of_zero(plain):
    bidder = plain.bidder(budget=1000, auctions=100)
    for value in [0.0, 0.01] * 20:
        if bidder.bid(value):
            bidder.record(won=False, price=None)
    assert bidder.reserved == 0


def test_a_timeout_releases_a_bid_and_a_late_win_is_still_charged_once(plain):
    bidder = plain.bidder(budget=1000, auctions=100, notice_timeout="1m")
    bid = bidder.bid(0.01, id=7, now=0)
    assert bidder.bid(0.5, id="7", now=1) == bid == bidder.reserved
    bidder.bid(0, id=8, now=61)
    assert bidder.reserved == 0
    assert [bidder.record(True, bid, id=7) for _ in range(2)] == [True, False]
    assert bidder.spent == bid


@pytest.mark.parametrize("tells_losses", [True, False])
def test_it_paces_evenly_while_notices_lag(plain, draw, tells_losses):
    bidder = plain.bidder(budget=50_000, auctions=10_000, notice_timeout=None if tells_losses else 300)
    waiting, paid = collections.deque(), []
    for now, (price, value) in enumerate(draw(10_000, 1).iter_rows()):
        won = bidder.bid(value, id=now, now=now) >= price
        waiting.append((won, price if won else None, now))
        paid.append(price * won)
        if len(waiting) > 100 and ((notice := waiting.popleft())[0] or tells_losses):
            bidder.record(*notice[:2], id=notice[2])
    np.testing.assert_allclose(np.reshape(paid, (4, -1)).sum(axis=1), 12_500, rtol=0.3)


@pytest.mark.parametrize("shared", [False, True])
def test_threads_and_journals_share_one_budget(plain, tmp_path, monkeypatch, shared):
    monkeypatch.setattr(journal, "_MOST_LINES", 50)
    terms = {"budget": 3000, "auctions": 800, "shared": tmp_path / "journal" if shared else None}
    bidders = [plain.bidder(**terms) for _ in range(4)] if shared else [plain.bidder(**terms)] * 4

    def work(place):
        chance, paid = random.Random(place), 0.0
        for number in range(200):
            id = f"{place}-{number}" if shared else None
            bid = bidders[place].bid(chance.uniform(0.001, 0.02), id=id)
            bidders[place - 1].record(bid > 0, bid or None, id=id)  # every bid wins, and pays in full
            paid += bid
        return paid

    usual = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(4) as pool:
            paid = sum(pool.map(work, range(4)))
    finally:
        sys.setswitchinterval(usual)
    assert 2900 < paid <= 3000 + 1e-9
    assert [(bidder.spent, bidder.status()["auctions"]) for bidder in bidders] == [(pytest.approx(paid), 800)] * 4


def test_a_journal_outlives_a_crash_in_the_middle_of_a_line(plain, tmp_path):
    terms = {"budget": 1000, "auctions": 50, "shared": tmp_path / "journal"}
    bid = plain.bidder(**terms).bid(0.01, id="a")
    with terms["shared"].open("ab") as file:
        file.write(b'["notice", "a", nu')
    assert plain.bidder(**terms).record(True, bid, id="a")
    assert plain.bidder(**terms).spent == bid
    with pytest.raises(adcast.AdcastError, match="another 'budget'"):
        plain.bidder(**terms | {"budget": 2000})
    terms["shared"].write_text("price,pctr\n1,2\n")
    with pytest.raises(adcast.AdcastError, match="not a bidder's journal"):
        plain.bidder(**terms)
    assert terms["shared"].read_text() == "price,pctr\n1,2\n"


def test_a_restored_bidder_goes_on_as_the_saved_one_does(plain, draw, tmp_path):
    bidder, log = plain.bidder(budget=8000, auctions=2001, cost_cap=2000), draw(2000, 1)
    play(bidder, log[:700])
    open_bid = bidder.bid(0.01, id="open")
    bidder.save(tmp_path / "state")
    restored = plain.restore(tmp_path / "state")
    assert restored.reserved == pytest.approx(open_bid)
    np.testing.assert_array_equal(play(restored, log[700:]), play(bidder, log[700:]))
    assert restored.record(True, open_bid, id="open")
    assert plain.restore(tmp_path / "state", spent=8000).bid(0.01) == 0


def test_a_budget_is_in_money_where_prices_are_for_a_thousand(plain, draw):
    log, in_cpm = draw(500, 1), bidding.fit(draw(5000), value="pctr", cpm=True).bidder(2, 500, cost_cap=2)
    np.testing.assert_array_equal(play(in_cpm, log), play(plain.bidder(2000, 500, cost_cap=2000), log))
    assert 1 < in_cpm.spent <= 2


def test_a_budget_is_never_cut_below_what_is_promised(plain):
    bidder = plain.bidder(budget=1000, auctions=10)
    assert bidder.bid(0.01) == bidder.set_budget(0) > bidder.remaining == 0


@pytest.mark.parametrize(
    "bad", [-1, -0.5, None, math.nan, math.inf, -math.inf, np.float32("inf"), "3", True, [1], 10**400]
)
def test_a_bad_amount_is_refused_and_changes_nothing(plain, bad):
    bidder = plain.bidder(budget=1000, auctions=100)
    bid = bidder.bid(0.01)
    before = bidder.status()
    calls = {
        "value": lambda: bidder.bid(bad),
        "price": lambda: bidder.record(won=True, price=bad),
        "budget": lambda: bidder.set_budget(bad),
        "the budget": lambda: plain.bidder(budget=bad, auctions=10),
        "above the bid": lambda: bidder.record(won=True, price=bid * 1.01),
    }
    for message, call in calls.items():
        with pytest.raises(adcast.AdcastError, match=message):
            call()
    assert bidder.status() == before
    assert bidder.record(won=np.True_, price=np.float32(bid))
    assert (bidder.spent, bidder.reserved) == (pytest.approx(bid), 0)
