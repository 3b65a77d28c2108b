import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import CensoredData, ecdf

import adcast
from adcast import bidding
from adcast.bidding.auctions import Auctions
from adcast.bidding.bands import PriceBands
from adcast.bidding.landscape import Landscape

pytestmark = pytest.mark.filterwarnings("ignore::adcast.AdcastWarning")
BIDS = np.arange(10, 200, 10.0)


def censored(log, seed=1):
    bids = np.random.default_rng(seed).lognormal(3.5, 0.8, len(log)).round().clip(1, 300)
    return log.with_columns(bid=bids).with_columns(price=pl.when(pl.col("bid") >= pl.col("price")).then("price"))


def as_auctions(prices, bids):
    won, none = bids >= prices, np.full(len(bids), np.nan)
    return Auctions(won, np.where(won, prices, np.nan), bids, np.zeros(len(bids)), none, none, none)


@given(st.lists(st.tuples(st.integers(0, 12), st.integers(1, 12)), min_size=1, max_size=40))
def test_the_landscape_is_kaplan_and_meiers(pairs):
    prices, bids = np.array(pairs, float).T
    oracle = ecdf(CensoredData.right_censored(np.minimum(prices, bids), bids < prices)).cdf
    at = np.arange(0, 13, 0.5)
    np.testing.assert_allclose(Landscape.of(as_auctions(prices, bids)).at(at), oracle.evaluate(at), atol=1e-12)


def test_lost_auctions_keep_the_market_from_looking_cheap(draw):
    truth = draw(20_000)
    log = censored(truth)
    market = bidding.fit(log, price="price", bid="bid", value="pctr")
    assert log["price"].median() < 0.7 * truth["price"].median()
    assert market.quantile(q=0.5) == pytest.approx(truth["price"].median(), rel=0.04)
    paid = [truth["price"].filter(truth["price"] <= bid).sum() / len(truth) for bid in (20, 80)]
    np.testing.assert_allclose(market.expected_cost(bid=[20, 80]), paid, rtol=0.04)


def test_the_examples_of_a_censored_log_have_the_true_hazards(draw):
    prices = draw(40_000)["price"].to_numpy()
    log = as_auctions(prices, censored(draw(40_000))["bid"].to_numpy())
    bands = PriceBands.of(log, whole := Landscape.of(log))
    asked, labels = bands._reached(log, whole, np.random.default_rng(2).random(len(log)))
    for band in range(1, len(bands.tops) - 1):
        true = np.mean(prices[prices > bands.tops[band - 1]] <= bands.tops[band])
        assert labels[asked[:, band], band].mean() == pytest.approx(true, abs=1.5 / asked[:, band].sum() ** 0.5)


def test_features_beat_the_plain_landscape_and_rates_rise_from_the_floor(market, files):
    test = pl.read_csv(files["test"])
    rates = np.column_stack([market.win_rate(test, bid=bid) for bid in BIDS])
    won = test["price"].to_numpy()[:, None] <= BIDS
    assert np.mean((rates - won) ** 2) < 0.8 * np.mean((market.win_rate(bid=BIDS) - won) ** 2)
    np.testing.assert_allclose(rates.mean(axis=0), won.mean(axis=0), atol=0.06)
    assert (np.diff(rates) >= 0).all()
    below = test["floor"].to_numpy()[:, None] > BIDS
    assert below.any()
    assert not rates[below].any()
    assert rates[~below].all()
    assert "below that of giving every request the same prices" in market.evaluate(test)["verdict"]


def test_a_log_with_every_price_needs_no_bids_to_judge_by_but_does_to_learn_from(market, files):
    whole = pl.read_csv(files["test"]).head(300)
    prices = whole.drop("bid")
    assert market.evaluate(prices)["brier"] == market.evaluate(whole)["brier"]
    replays = [bidding.replay(log, 3000, market=market)["strategies"] for log in (prices, whole)]
    assert replays[0] == replays[1]
    with pytest.raises(adcast.AdcastError, match="no column 'bid'"):
        market.update(prices)
    with pytest.raises(adcast.AdcastError, match="name the column of bids"):
        market.evaluate(pl.read_csv(files["train"]).drop("bid"))


def test_costs_and_quantiles_agree_with_the_win_rates(market, files):
    for row in pl.read_csv(files["test"]).unique("floor").to_dicts():
        bids = np.arange(0, 121.0)
        rates = market.win_rate(row, bid=bids)
        assert market.expected_cost(row, bid=120) == pytest.approx(np.diff(rates, prepend=0) @ bids)
        assert market.quantile(row, 0.3) == bids[np.argmax(rates >= 0.3)]
        assert market.win_rate([row, row], bid=[120, 60]).tolist() == pytest.approx([rates[120], rates[60]])


def test_a_log_with_no_time_does_not_leak_prices_through_counts():
    """A dear auction has more rows than a cheap one, and here nothing else tells them apart."""
    random = np.random.default_rng(0)
    log = pl.DataFrame({"slot": [f"s{n}" for n in random.integers(40, size=2000)]})
    log = log.with_columns(price=random.integers(1, 100, 2000))
    market = bidding.fit(log, model="lightgbm", counts="slot", folds=1, threads=1)
    assert np.abs(market.win_rate(log, bid=50) - 0.5).max() < 0.2


@pytest.mark.parametrize("how", ["won", "words", "zeros", "semicolons", "shown"])
def test_other_ways_to_write_a_loss_give_the_same_market(draw, how, tmp_path):
    log, roles = censored(draw(2000)).drop("pctr"), {"price": "price", "bid": "bid"}
    expected = bidding.fit(log, **roles).win_rate(bid=BIDS)
    won = pl.col("price").is_not_null()
    if how in ("won", "words"):
        result = won if how == "won" else pl.when(won).then(pl.lit("Won")).otherwise(pl.lit("lost"))
        log, roles = log.with_columns(result=result, price=pl.col("price").fill_null(0)), roles | {"won": "result"}
    elif how == "zeros":
        log = log.fill_null(0)
    elif how == "semicolons":
        log.rename(str.upper).write_csv(log := tmp_path / "log.csv", separator=";", decimal_comma=True)
    else:
        log = log.with_columns(price=draw(2000)["price"])
        expected = [(log["price"] <= bid).mean() for bid in BIDS]
    np.testing.assert_allclose(bidding.fit(log, **roles).win_rate(bid=BIDS), expected)


def test_zeros_for_losses_never_pass_for_a_cheap_market(draw):
    log = censored(draw(1000)).drop("pctr")
    expected, zeros = bidding.fit(log, bid="bid").win_rate(bid=BIDS), log.fill_null(0)
    with_no_bids = pl.concat([zeros, log.clear(5)])
    np.testing.assert_allclose(bidding.fit(with_no_bids.with_columns(n=1), bid="bid").win_rate(bid=BIDS), expected)
    for unclear, bid in [(pl.concat([log[:20], zeros[20:]]), "bid"), (zeros, None)]:
        with pytest.raises(adcast.AdcastError, match="losses or free wins"):
            bidding.fit(unclear, bid=bid)


@pytest.mark.parametrize("roles", [{"price": "paid", "bid": "bid"}, {"won": "won", "bid": "bid"}])
def test_a_first_price_log_is_recognised_and_gives_the_market_price(draw, roles):
    truth = draw(20_000)
    won = pl.col("price").is_not_null()
    log = censored(truth).select("bid", won=won, paid=pl.when(won).then("bid")).select(*roles.values())
    market = bidding.fit(log, **roles)
    assert market.described()["auction"] == "first"
    np.testing.assert_allclose(market.win_rate(bid=BIDS), [(truth["price"] <= b).mean() for b in BIDS], atol=0.04)
    assert market.expected_cost(bid=40) == 40 * market.win_rate(bid=40)


def test_a_first_price_log_teaches_features_too(tmp_path):
    files = adcast.simulate_bidding(tmp_path, 4000, auction="first")
    market = bidding.fit(files["train"], bid="bid", floor="floor", value="pctr", model="lightgbm", threads=1)
    found = market.evaluate(files["test"])
    assert found["brier"] < 0.8 * found["plain_brier"]
    assert (np.diff([market.win_rate(files["test"], bid=bid) for bid in BIDS[::3]], axis=0) >= 0).all()
    shaded, unshaded = bidding.replay(files["test"], 20_000, market=market)["strategies"][:2]
    assert shaded["value"] > unshaded["value"]


def test_nothing_is_invented_above_the_highest_bid(draw):
    log = draw(2000).select(bid=30.0, price=pl.when(pl.col("price") <= 30).then("price"))
    market = bidding.fit(log, bid="bid")
    with pytest.warns(adcast.AdcastWarning, match="no bid above 30 was tried"):
        assert market.win_rate(bid=200) == pytest.approx(log["price"].is_not_null().mean())
    assert np.isnan(market.quantile(q=0.9))


@pytest.mark.parametrize(
    ("column", "cell", "roles", "message"),
    [
        ("price", -1.0, {}, "row 3, column 'price': the amount is negative"),
        ("price", np.inf, {}, "row 3, column 'price': the amount is infinite"),
        ("price", None, {}, "row 3, column 'price': there is no price"),
        ("pctr", None, {"value": "pctr"}, "row 3, column 'pctr': the value is missing"),
        ("price", 1.0, {"bid": "bids"}, "no bid column 'bids'"),
        ("price", 1.0, {"bid": "price"}, "two roles"),
        ("price", 1.0, {"label": "pctr"}, "no option 'label'"),
        ("price", 1.0, {"bid": "pctr"}, "no auction of the data was won"),
    ],
)
def test_a_bad_log_is_refused_by_row_and_column(draw, column, cell, roles, message):
    log = draw(50)
    log[2, column] = cell
    with pytest.raises(adcast.AdcastError, match=message):
        bidding.fit(log, **roles)


def test_a_market_is_saved_opened_and_updated(market, files, run):
    market.save("m.model")
    test, opened = pl.read_csv(files["test"]), adcast.load("m.model")
    np.testing.assert_allclose(opened.win_rate(test, bid=60), market.win_rate(test, bid=60), atol=1e-6)
    assert "second-price" in run("inspect m.model")[0]
    assert "brier" in run("evaluate m.model", files["test"])[0]
    run("bid prices m.model", files["test"], "--bid 60 --keep site -o out.csv")
    np.testing.assert_allclose(pl.read_csv("out.csv")["win_rate_60"], market.win_rate(test, bid=60), atol=1e-6)

    test.with_columns(pl.col("price", "bid") * 2).write_csv("dearer.csv")
    run("update m.model dearer.csv")
    assert adcast.load("m.model").win_rate(test, bid=60).mean() < market.win_rate(test, bid=60).mean() - 0.1
    assert "already learned" in run("update m.model dearer.csv", status=2)[1]
    with pytest.raises(adcast.AdcastError, match="saved by another"):
        opened.save("m.model")


def test_a_click_model_gives_the_values(files):
    wins = pl.read_csv(files["train"]).drop_nulls("click")
    clicks = adcast.train(wins.select("site", "interest", "click"), "click", model="lr", threads=1)
    market = bidding.fit(wins, value=clicks, ignore="time,site,device,slot,interest,floor,pctr")
    row = wins.row(0, named=True)
    first, second = (market.bidder(budget=50_000, auctions=2000) for _ in range(2))
    assert 0 < first.bid(request=row) == pytest.approx(second.bid(clicks.predict(row)))
