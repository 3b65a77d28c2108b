"""Scores keep to the label's range and to a funnel's order, and a thin log gets its base rate."""

import numpy as np
import polars as pl
import pytest
from fastapi.testclient import TestClient
from helpers import click_log, train

import adcast
from adcast.serve.app import create


def shop(rows, seed):
    """Most clicks lead to a cart, and most carts to a purchase, so that separate models often cross."""
    log, random = click_log(rows, seed, shift=-2.0), np.random.default_rng(seed + 100)
    cart = log["click"] * (random.random(rows) < 0.8)
    purchase = cart * (random.random(rows) < 0.8)
    share = np.clip(0.9 + 0.4 * log["truth"].to_numpy() + random.normal(0.3, 0.1, rows), 0, 1)
    return log.drop("truth").with_columns(
        cart=cart, purchase=purchase, revenue=purchase * random.lognormal(3, 0.3, rows), share=share
    )


LOG, LATER = shop(4000, 0), shop(4000, 1)
FUNNEL = ["purchase", "click", "cart"]


def alone(log, label, name="lr", **options):
    return train(log.select("ad", "site_id", "price", "tags", label), name, label=label, **options)


@pytest.fixture(scope="module")
def model():
    return train(LOG, label=[*FUNNEL, "revenue", "share"])


@pytest.mark.parametrize("name", ["lr", "lightgbm"])
@pytest.mark.parametrize("label", ["revenue", "share"])
def test_amounts_keep_to_their_range_and_their_mean(name, label):
    model = alone(LOG, label, name, objective="regression")
    scores = model.predict(LOG)
    assert 0 <= scores.min() < scores.max() <= LOG[label].max()
    assert scores.mean() == pytest.approx(LOG[label].mean(), rel=0.005)


def test_a_quantile_keeps_to_the_range():
    scores = alone(LOG, "share", "lightgbm", objective="quantile", quantile=0.6, trees=40).predict(LATER)
    assert 0 <= scores.min() < scores.max() <= 1


def test_an_update_widens_the_range():
    model = alone(LOG, "share", objective="regression").update(LATER.with_columns(pl.col("share") - 3))
    assert model.predict(LOG).mean() == pytest.approx(LOG["share"].mean() - 3, abs=0.05)


def assert_in_order(model):
    scores = model.scores(LATER)
    assert (scores["score_purchase"] <= scores["score_cart"]).all()
    assert (scores["score_cart"] <= scores["score_click"]).all()
    assert scores["score_revenue"].min() >= 0
    assert 0 <= scores["score_share"].min() < scores["score_share"].max() <= 1
    capped = (scores["score_purchase"] == scores["score_cart"]).to_numpy()
    rows, wanted = LATER.filter(capped).to_dicts(), scores["score_purchase"].to_numpy()[capped]
    assert len(rows) > 20
    np.testing.assert_allclose(model.predict(rows), wanted, rtol=1e-5)
    np.testing.assert_allclose(model.rank({}, rows), wanted, rtol=1e-5)
    np.testing.assert_allclose(model.predict(LATER, label="cart"), scores["score_cart"], rtol=1e-5)
    assert model.predict(rows[0]) == pytest.approx(wanted[0], rel=1e-5)
    assert model.evaluate(LATER)["mean_score"] == pytest.approx(scores["score_purchase"].mean())


def test_a_funnel_keeps_its_order_at_every_entry_point(model, tmp_path):
    assert_in_order(model)
    assert "purchase needs cart, so score_purchase is at most score_cart" in model.record.choices
    assert model.predict(LOG).mean() == pytest.approx(LOG["purchase"].mean(), rel=0.01)
    model.save(tmp_path / "shop.model")
    assert_in_order(adcast.load(tmp_path / "shop.model").update(shop(1500, 2)))
    with TestClient(create([tmp_path / "shop.model"], tmp_path)) as client:
        served = client.post("/v1/models/shop/predict", json={"rows": LATER[:300].drop(model.labels).to_dicts()}).json()
    np.testing.assert_allclose(served["scores"], model.predict(LATER[:300]), rtol=1e-5)


def test_an_update_that_breaks_the_order_lifts_the_cap(model):
    unclicked = LATER.with_columns(click=pl.col("click") * (pl.int_range(pl.len()) % 3 == 0))
    scores = adcast.Pipeline(model.trained).update(unclicked).scores(LOG)
    assert scores["score_cart"].mean() > 1.5 * scores["score_click"].mean()
    assert (scores["score_purchase"] <= scores["score_cart"]).all()


def test_a_purchase_given_a_click_is_not_capped():
    log = LOG.drop("cart", "revenue", "share").with_columns(purchase=pl.when(pl.col("click") == 1).then("purchase"))
    assert train(log, label=["click", "purchase"]).predict(LATER, label="purchase").mean() == pytest.approx(
        0.64, abs=0.06
    )


def with_clicks(count, rows=8000):
    clicked = np.random.default_rng(1).permutation(rows) < count
    return click_log(rows).drop("truth").with_columns(click=clicked.astype(int))


@pytest.mark.parametrize(
    ("count", "options"), [(5, {"model": "auto"}), (5, {"folds": 3}), (1, {}), (7995, {"early_stopping": False})]
)
def test_a_handful_of_clicks_gives_the_base_rate_and_says_so(count, options):
    with pytest.warns(adcast.AdcastWarning, match="too few rows to learn from"):
        model = train(with_clicks(count), **options)
    np.testing.assert_allclose(model.predict(LATER), count / 8000, rtol=0.01)
    assert any("base rate" in choice for choice in model.record.choices)
    assert model.record.validation.get("auc", 0.5) == 0.5


def test_a_few_clicks_are_learned_from_only_if_held_out_rows_bear_it_out():
    noise = with_clicks(20, 2000)
    with pytest.warns(adcast.AdcastWarning, match="held-out rows show nothing"):
        assert np.ptp(train(noise, folds=5).predict(LATER)) == 0
    telling = noise.with_columns(ad=pl.when(pl.col("click") == 1).then(pl.lit("a1")).otherwise("ad"))
    assert train(telling, folds=5, known="all").evaluate(telling.with_columns(price=1.0))["auc"] > 0.9


def test_one_thin_label_leaves_the_others_alone_and_an_update_can_revive_it():
    log = LOG.select("ad", "price", "click", rare=pl.int_range(pl.len()) % 1000 == 0)
    with pytest.warns(adcast.AdcastWarning, match="label 'rare' has too few rows"):
        model = train(log, label=["click", "rare"])
    later = LATER.select("ad", "price", "click", rare="purchase")
    before = model.evaluate(later)["labels"]
    assert before["click"]["auc"] > 0.7
    assert before["rare"]["auc"] == 0.5
    model.update(shop(4000, 2).select("ad", "price", "click", rare="purchase"))
    assert model.evaluate(later)["labels"]["rare"]["auc"] > 0.68
