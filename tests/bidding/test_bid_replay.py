import json
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from browser import PHONE, chromium, clipped, opened
from fastapi.testclient import TestClient
from helpers import server
from scipy.optimize import linprog

import adcast
from adcast import bidding
from adcast.serve import app

pytestmark = pytest.mark.filterwarnings("ignore::adcast.AdcastWarning")
REPLAY_FLAGS = "--bid bid --floor floor --value pctr --budget 8000"


def by_strategy(result):
    return {line["strategy"]: line for line in result["strategies"]}


@pytest.mark.parametrize("cap", [None, 1500])
def test_hindsight_is_the_linear_programme_and_bounds_every_strategy(plain, draw, cap):
    log = draw(1500, 1)
    lines = by_strategy(bidding.replay(log, 9000, market=plain, max_bid=100, cost_cap=cap))
    prices, values = log.filter(pl.col("price") <= 100).to_numpy().T
    limits = ([prices, prices - cap * values], [9000, 0]) if cap else ([prices], [9000])
    assert lines["hindsight"]["value"] == pytest.approx(-linprog(-values, *limits, bounds=(0, 1)).fun)
    assert all(line["spent"] <= 9000 + 1e-6 for line in lines.values())
    assert lines["hindsight"]["value"] > lines["adcast"]["value"] > lines["fixed bid"]["value"]


def test_the_replay_is_what_a_loop_over_the_bidder_gives(plain, draw):
    log, value = draw(1000, 1), 0.0
    for episode in log.iter_slices(500):
        bidder = plain.bidder(budget=2000, auctions=500)
        for price, pctr in episode.iter_rows():
            won = bidder.bid(pctr) >= price
            bidder.record(won, price if won else None)
            value += pctr * won
    result = bidding.replay(log, 2000, market=plain, episode=500)
    assert by_strategy(result)["adcast"]["value"] == pytest.approx(value)
    assert "holds only wins" in result["limits"][0]


def test_the_intervals_cover_the_gain_of_many_logs(plain, draw):
    lines = [by_strategy(bidding.replay(draw(600, seed), 3000, market=plain))["fixed bid"] for seed in range(1, 21)]
    usual = np.mean([line["gain"] for line in lines])
    assert sum(low < usual < high for low, high in (line["gain_interval"] for line in lines)) >= 18


def test_a_log_that_hides_most_results_gets_no_ranking(draw):
    log = draw(1000).with_columns(bid=20.0, price=pl.when(pl.col("price") <= 20).then("price"))
    result = bidding.replay(log, 30_000, bid="bid", value="pctr", max_bid=200)
    assert result["verdict"].startswith("This log cannot rank the strategies")


@pytest.fixture
def reported(files, run):
    return json.loads(run("bid replay", files["train"], REPLAY_FLAGS, "--json --report r.html")[0])


def test_the_command_gives_a_verdict(reported, files, run, tmp_path):
    assert reported["auctions"] == 3200
    assert reported["verdict"] in run("bid replay", files["train"], REPLAY_FLAGS)[0]
    assert "hindsight" in (tmp_path / "r.html").read_text()


@pytest.mark.slow
def test_the_report_fits_a_phone(reported, tmp_path):
    with chromium() as browser, opened(browser, (tmp_path / "r.html").as_uri(), PHONE) as page:
        assert page.locator(".verdict").inner_text() == reported["verdict"]
        assert not clipped(page)


def test_workers_of_a_server_score_bid_and_settle_within_one_budget(market, files, tmp_path):
    market.save(tmp_path / "market.model")
    rows = pl.read_csv(files["test"])
    adcast.train(rows.select("site", "interest", "click"), "click", model="lr").save(tmp_path / "clicks.model")
    rows = rows.drop("bid", "click").head(60).to_dicts()
    workers = [TestClient(app.create(sorted(tmp_path.glob("*.model")), tmp_path)) for _ in range(2)]

    def ask(worker, route, status=200, **body):
        answer = workers[worker % 2].post(f"/v1/models/market/{route}", json=body)
        assert answer.status_code == status, answer.text
        return answer.json()

    assert ask(0, "predict", rows=rows, bid=60)["win_rates"] == pytest.approx(market.win_rate(rows, bid=60), abs=1e-6)
    assert "no bidder" in ask(0, "bid", 422, bidder="c1", value=0.1)["error"]
    ask(0, "bidder", 422, bidder="../c1", budget=900, auctions=60)
    paid = 0
    for number, row in enumerate(rows):
        ask(number, "bidder", bidder="c1", budget=900, auctions=60)  # opening it again changes nothing
        made = ask(number, "bid", bidder="c1", request=row, value_model="clicks" if number % 3 else None)
        notice = {"bidder": "c1", "id": made["id"], "won": made["bid"] >= row["price"], "price": row["price"]}
        assert [ask(number + n, "settle", **notice)["settled"] for n in (1, 2)] == [made["bid"] > 0, False]
        paid += row["price"] * notice["won"]
    assert 700 < paid == ask(0, "bidder", bidder="c1")["spent"] <= 900
    ask(0, "bid", 422, bidder="c1", value=-1)
    ask(0, "bidder", 422, bidder="c1", budget=None)
    assert ask(1, "bidder", bidder="c1", budget=2000)["remaining"] == 2000 - paid


@pytest.mark.slow
def test_a_real_server_keeps_its_budget_across_workers_and_a_restart(market, tmp_path):
    market.save(path := tmp_path / "market.model")
    bids = []
    for run in range(2):
        with server(path, "--workers", 2) as client:
            client.post("/v1/models/market/bidder", json={"bidder": "c", "budget": 500, "auctions": 40})
            for number in range(20):
                body = {"bidder": "c", "value": 0.1, "id": f"{run}-{number}"}
                bids.append(client.post("/v1/models/market/bid", json=body, headers={"Connection": "close"}).json())
            if run:
                with chromium() as browser, opened(browser, str(client.base_url)) as page:
                    assert "chance of winning" in page.locator(".headline").inner_text()
    assert 400 < sum(answer["bid"] for answer in bids) <= 500 + 1e-9


def test_opening_a_market_and_bidding_import_no_training(market, tmp_path):
    market.save(tmp_path / "m.model")
    code = f"""
import sys, adcast
market = adcast.load({str(tmp_path / "m.model")!r})
market.warm_up()
assert market.bidder(budget=1000, auctions=10).bid(0.1) > 0
print([name for name in sys.modules if name.startswith(("adcast.training", "lightgbm", "torch", "matplotlib"))])
"""
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout == "[]\n"
