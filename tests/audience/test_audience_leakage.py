"""An audience learns nothing from after its seeds' dates, and its verdict errs as seldom as it says."""

from datetime import date

import numpy as np
import polars as pl
import pytest

import adcast
from adcast.audience.quality import quality
from adcast.metrics.scores import auc
from adcast.simulate.shop import Shop

pytestmark = pytest.mark.filterwarnings("ignore::adcast.AdcastWarning")
SHOP = Shop.draw(1500)
ORDERS, SEEDS = pl.concat(SHOP.orders(20_000)), SHOP.seeds()
RANDOM = np.random.default_rng(0)
# Income goes with how much a user orders, as a real trait may, but no order changes it.
USERS = SHOP.users().with_columns(
    income=SHOP.activity * RANDOM.lognormal(17, 0.7, 1500),
    signed_up=np.datetime64("2024-01-01") + RANDOM.integers(700, size=1500),
    city_tier=pl.format("t{}", pl.col("user_id") % 3),
)
TOTALS = ORDERS.group_by("user_id").agg(spent=pl.sum("price"), count=pl.len(), last=pl.max("time"))
TOTALS = USERS.select("user_id").join(TOTALS, "user_id", "left", maintain_order="left")
QUICK = {"id": "user_id", "size": 100, "folds": 2, "model": "lr", "threads": 1}


def test_running_totals_change_nothing_whatever_they_are_called():
    earlier = SHOP.activity * RANDOM.poisson(30, 1500) * 10_000
    running = {
        "Total Spent": TOTALS["spent"] + earlier * RANDOM.lognormal(0, 1, 1500),
        "x1": TOTALS["spent"],
        "x2": TOTALS["count"] + RANDOM.poisson(SHOP.activity * 5000),
        "x3": TOTALS["last"],
        "x4": np.array(["bronze", "silver", "gold"])[np.digitize(TOTALS["spent"].fill_null(0), [220, 480])],
    }
    audience = adcast.lookalike(USERS.with_columns(**running), SEEDS, events=ORDERS, **QUICK)
    assert set(audience.left_out) == set(running)
    assert audience.table.equals(adcast.lookalike(USERS, SEEDS, events=ORDERS, **QUICK).table)


def test_a_total_that_is_copied_onto_each_order_is_left_out():
    orders = ORDERS.join(TOTALS.select("user_id", x1="spent"), "user_id").join(USERS["user_id", "age"], "user_id")
    audience = adcast.lookalike(orders, SEEDS.join(USERS, "email")["user_id", "joined"], **QUICK)
    assert audience.left_out == ["x1"]
    assert not [name for name in audience.model.schema.inputs.names if "x1" in name]


def test_running_totals_are_found_without_events_and_can_be_put_back():
    days_as_member = np.where(SHOP.joins, np.maximum(120 - SHOP.joining_days, 0), 0)
    users = USERS.with_columns(x1=RANDOM.poisson(RANDOM.uniform(0, 40, 1500) + days_as_member), orders=TOTALS["count"])
    assert set(adcast.lookalike(users, SEEDS, **QUICK).left_out) == {"x1", "orders"}
    assert adcast.lookalike(users, SEEDS, known="orders", **QUICK).left_out == ["x1"]
    assert adcast.lookalike(users.drop("x1"), SEEDS.drop("joined"), **QUICK).left_out == []


def test_totals_that_were_exported_before_every_seeds_date_are_kept():
    early = ORDERS.filter(pl.col("time") < date(2026, 2, 1)).group_by("user_id")
    users = USERS.join(early.agg(total_spent=pl.sum("price"), last_order=pl.max("time")), "user_id", "left")
    assert adcast.lookalike(users, SEEDS, **QUICK).left_out == []


def verdict_of_nearest_means(random, effect, campaigns=1):
    """From a classifier that is plain enough to run thousands of times, in ten folds."""
    traits, is_seed = random.normal(size=(600, 30)), np.arange(600) < 40
    traits[is_seed, 0] += effect
    folds, scores = np.arange(600) % 10, np.empty(600)
    for fold in range(10):
        direction = traits[is_seed & (folds != fold)].mean(axis=0) - traits[~is_seed & (folds != fold)].mean(axis=0)
        scores[folds == fold] = traits[folds == fold] @ direction
    found = quality(scores[is_seed], scores[~is_seed], 60, 560, campaigns)
    assert found["auc"] == auc(scores, is_seed)
    return found["distinct"]


def test_the_verdict_seldom_errs_on_cross_validated_scores():
    random = np.random.default_rng(0)
    assert np.mean([verdict_of_nearest_means(random, 0) for _ in range(300)]) <= 0.03
    assert np.mean([verdict_of_nearest_means(random, 1.5) for _ in range(40)]) >= 0.95
    assert np.mean([any(verdict_of_nearest_means(random, 0, 10) for _ in range(10)) for _ in range(40)]) <= 0.05


@pytest.mark.slow
def test_random_seeds_are_no_better_than_chance_nineteen_times_in_twenty():
    draws = (np.random.default_rng(seed).choice(1500, 100, replace=False) for seed in range(40))
    found = [adcast.lookalike(ORDERS, seeds, id="user_id", size="10%").verdict for seeds in draws]
    assert sum("no better than chance" in verdict for verdict in found) >= 38
