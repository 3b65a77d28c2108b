"""Bidding on real auctions: pacing, market prices, shading and speed. `python benchmarks/auctions.py [PART...]`

The parts are stream, prices, shading and speed. With --develop, `earlier` and the training rows are split in two, and
the files for the final score stay unread.
"""

import sys
import time
import warnings

import lightgbm
import numpy as np
import polars as pl
from harness import DATA, SCRATCH, report

import adcast
from adcast import bidding

DEVELOP = "--develop" in sys.argv
MAX_BID = 300
RATES = (1.969, 7.877)  # a 32nd and an eighth of the mean price, as in Cai and others (2017)
WHOLE_BUDGETS = (307_335, 1_229_342)
BIDS = np.arange(10, 251, 10)


def stream():
    earlier = pl.read_parquet(DATA / "auctions/stream/earlier.parquet")
    if DEVELOP:
        return earlier[:60_000], earlier[60_000:]
    return earlier, pl.read_parquet(DATA / "auctions/stream/later.parquet")


def settings(count):
    whole = [round(rate * count) for rate in RATES] if DEVELOP else WHOLE_BUDGETS
    return [*((1000, round(rate * 1000)) for rate in RATES), *((count, budget) for budget in whole)]


def knapsack(values, prices, budget):
    order = np.argsort(prices / values)
    return np.interp(budget, np.append(0, prices[order].cumsum()), np.append(0, values[order].cumsum()))


class Resolver:
    """The simple controller: the multiplier at which the earlier log would spend what is left."""

    def __init__(self, earlier):
        needed = (earlier["price"] / earlier["pctr"]).to_numpy()
        order = np.argsort(needed)
        self.multipliers, self.spends = needed[order], earlier["price"].to_numpy()[order].cumsum() / len(order)

    def bidder(self, budget, auctions, max_bid):
        self.left, self.auctions, self.max_bid = budget, auctions, max_bid
        return self

    def bid(self, value):
        place = min(self.spends.searchsorted(self.left / self.auctions), len(self.spends) - 1)
        self.auctions -= 1
        return min(value * self.multipliers[place], self.max_bid, self.left)

    def record(self, won, price):
        self.left -= price or 0


def played(market, log, length, budget, first_price=False, **terms):
    """Clicks, and the value won as a share of the hindsight optimum's. A last, shorter episode is left out."""
    clicks = gained = best = 0
    for episode in log.head(len(log) // length * length).iter_slices(length):
        bidder, spent = market.bidder(budget=budget, auctions=length, max_bid=MAX_BID, **terms), 0
        for click, price, value in episode.select("click", "price", "pctr").iter_rows():
            bid = bidder.bid(value)
            won = bool(bid >= price)
            paid = (bid if first_price else price) if won else None
            bidder.record(won=won, price=paid)
            clicks, gained, spent = clicks + click * won, gained + value * won, spent + (paid or 0)
        assert spent <= budget
        best += knapsack(episode["pctr"].to_numpy().astype(float), episode["price"].to_numpy(), budget)
    return clicks, gained / best


def pacing():
    earlier, later = stream()
    markets = {"adcast": bidding.fit(earlier, price="price", value="pctr"), "controller": Resolver(earlier)}
    rows = []
    for length, budget in settings(len(later)):
        rows.append({"auctions": length, "budget": budget})
        for name, market in markets.items():
            clicks, share = played(market, later, length, budget)
            rows[-1] |= {f"{name} clicks": clicks, f"{name} share": round(share, 4)}
    report("Pacing: clicks, and the share of the hindsight optimum", rows)
    for name in markets:
        shares = [row[f"{name} share"] for row in rows]
        print(f"{name}: mean share {np.mean(shares):.4f}, worst {min(shares):.4f}")


def shading():
    """The same auctions, as if each winner paid its own bid."""
    earlier, later = stream()
    bids = random_bids(len(earlier), 0)
    blind = earlier.select("pctr", bid=bids, won=bids >= earlier["price"].to_numpy())
    with_prices = bidding.fit(earlier, price="price", value="pctr", auction="first")
    strategies = {
        "shaded": (with_prices, True),
        "shaded, from wins and losses alone": (bidding.fit(blind, bid="bid", won="won", value="pctr"), True),
        "unshaded": (with_prices, False),
    }
    rows = []
    for length, budget in settings(len(later)):
        rows.append({"auctions": length, "budget": budget})
        for name, (market, shade) in strategies.items():
            rows[-1][name] = round(played(market, later, length, budget, True, shade=shade)[1], 4)
    report("First price: the share of the hindsight optimum", rows)


def random_bids(count, seed):
    return np.random.default_rng(seed).lognormal(np.log(60), 0.8, count).round().clip(1, MAX_BID)


def requests():
    train = pl.read_csv(DATA / "auctions/prices/train.csv.gz", infer_schema_length=None)
    if DEVELOP:
        return train[:6000], train[6000:]
    return train, pl.read_csv(DATA / "auctions/prices/test.csv.gz", infer_schema_length=None)


def censored(train, seed):
    log = train.with_columns(bid=random_bids(len(train), seed))
    return log.with_columns(payprice=pl.when(pl.col("bid") >= pl.col("payprice")).then("payprice"))


def lightgbm_hazard(log, test):
    """Win rates at BIDS, from a row for each band that an auction is known to have reached."""
    both = pl.concat([log.drop("bid"), test], how="vertical_relaxed")
    ids = ["useragent", "city", "adexchange", "domain", "slotid", "slotvisibility", "creative"]
    numbers = ["weekday", "hour", "slotwidth", "slotheight", "slotprice"]
    matrix = both.select(pl.col(ids).rank("dense"), *numbers).to_numpy()
    price, bid = (log[name].to_numpy()[:, None] for name in ("payprice", "bid"))
    rows, bands = np.nonzero((bid >= BIDS) & ~(price <= np.append(-1, BIDS[:-1])))
    examples = lightgbm.Dataset(
        np.column_stack((matrix[rows], bands)), price[rows, 0] <= BIDS[bands], categorical_feature=[*range(len(ids))]
    )
    trees = lightgbm.train({"objective": "binary", "learning_rate": 0.05, "verbose": -1}, examples, 150)
    later = matrix[len(log) :]
    hazards = [trees.predict(np.column_stack((later, np.full(len(later), band)))) for band in range(len(BIDS))]
    return 1 - np.cumprod(1 - np.column_stack(hazards), axis=1)


def prices():
    train, test = requests()
    won, rows = test["payprice"].to_numpy()[:, None] <= BIDS, []
    for seed in range(3):
        log = censored(train, seed)
        market = bidding.fit(log, price="payprice", bid="bid", floor="slotprice")
        rates = {
            "adcast": np.column_stack([market.win_rate(test, bid=bid) for bid in BIDS]),
            "LightGBM hazard": lightgbm_hazard(log, test),
            "Kaplan-Meier": market.win_rate(bid=BIDS),
        }
        rows.append({"seed": seed} | {name: round(np.mean((own - won) ** 2), 4) for name, own in rates.items()})
    report("Market prices: the Brier score", rows)


def microseconds(work, calls):
    """Of CPU for a call: the least of five rounds."""
    rounds = []
    for _ in range(5):
        started = time.process_time()
        work()
        rounds.append(time.process_time() - started)
    return round(min(rounds) / calls * 1e6, 2)


def speed():
    earlier = stream()[0]
    auctions = earlier.tail(40_000).select("price", "pctr").rows()
    rows = []
    for kind in ("second", "first"):
        market = bidding.fit(earlier, price="price", value="pctr", auction=kind)
        for length in (1000, len(auctions)):

            def run(market=market, length=length):
                for start in range(0, len(auctions), length):
                    bidder = market.bidder(budget=4 * length, auctions=length, max_bid=MAX_BID)
                    for price, value in auctions[start : start + length]:
                        if bidder.bid(value) >= price:
                            bidder.record(won=True, price=price)
                        else:
                            bidder.record(won=False, price=None)

            rows.append({"auction": kind, "flight": length, "bid and record, us": microseconds(run, len(auctions))})
    report("With no features", rows)

    # The real requests hold too few clicks to learn from, so these are simulated.
    rows = []
    for kind in ("second", "first"):
        files = adcast.simulate_bidding(SCRATCH / f"bidding-{kind}", 20_000, auction=kind)
        log = pl.read_csv(files["train"]).drop("pctr")
        clicks = adcast.train(log.drop_nulls("click").drop("bid", "price"), "click")
        market = bidding.fit(log.drop("click"), price="price", bid="bid", floor="floor", value=clicks)
        raw = pl.read_csv(files["test"]).drop("pctr", "bid", "price", "click").head(1000).to_dicts()
        bidder = market.bidder(budget=1e6, auctions=10**5)

        def bid(bidder=bidder, raw=raw):
            for request in raw:
                bidder.bid(request=request)
                bidder.record(won=False, price=None)

        score = microseconds(lambda clicks=clicks, raw=raw: [clicks.predict(request) for request in raw], len(raw))
        to_bid = microseconds(bid, len(raw))
        rows.append(
            {"auction": kind, "click score, us": score, "to a bid, us": to_bid, "ratio": round(to_bid / score, 2)}
        )
    report("From a raw request", rows)


if __name__ == "__main__":
    warnings.simplefilter("ignore", adcast.AdcastWarning)
    parts = {"stream": pacing, "prices": prices, "shading": shading, "speed": speed}
    for name in [word for word in sys.argv[1:] if word != "--develop"] or parts:
        parts[name]()
