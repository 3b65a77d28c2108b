"""Tests with no traits, or that stop at a check, so that no model is trained."""

import hashlib
import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from scipy import stats

import adcast
from adcast import AdcastError, AdcastWarning
from adcast.incrementality.checks import check_arms
from adcast.incrementality.experiment import read_experiment
from adcast.incrementality.options import LiftOptions
from adcast.training.options.settings import Settings


def ab_test(users=4000, seed=0, effect=0.05, treated=0.5):
    random = np.random.default_rng(seed)
    arm = random.random(users) < treated
    bought = random.random(users) < 0.1 + effect * arm
    columns = {"user_id": np.arange(users) + 100, "group": np.where(arm, "ad", "control"), "bought": bought * 1}
    return pl.DataFrame(columns | {"revenue": (bought * random.lognormal(3, 1, users)).round(2)})


TEST = ab_test()
BARE = TEST.drop("revenue")


def mean_of(column, group, test=TEST):
    return test.filter(group=group)[column].mean()


def traits_of(test, **options):
    return read_experiment(test, LiftOptions(outcome="bought"), Settings(**options)).users.schema.inputs.names


def test_effects_are_differences_of_means_with_their_costs():
    result = adcast.lift(TEST, ["bought", "revenue"], cost=0.2)
    for row in result.effects.to_dicts():
        treated, control = (TEST.filter(group=arm)[row["outcome"]] for arm in ("ad", "control"))
        assert row["effect"] == pytest.approx(treated.mean() - control.mean())
        assert row["effect"] / row["plain_error"] == pytest.approx(
            stats.ttest_ind(treated, control, equal_var=False)[0]
        )
        assert row["lift"] == pytest.approx(treated.mean() / control.mean() - 1)
        assert row["lift_low"] < row["lift"] < row["lift_high"]
    bought, revenue = result.effects.to_dicts()
    assert (bought["cost_per_conversion"], bought["cost_per_conversion_low"]) == (
        0.2 / bought["effect"],
        0.2 / bought["high"],
    )
    assert (revenue["iroas"], revenue["iroas_low"]) == pytest.approx((revenue["effect"] / 0.2, revenue["low"] / 0.2))
    assert result.verdict.startswith("'ad' raised 'bought' by ")
    assert "incremental ROAS" in result.verdict
    assert result.model is None
    whole = adcast.lift(TEST, ["bought", "revenue"], total_cost=0.2 * bought["users"]).effects
    assert whole["iroas"][1] == pytest.approx(revenue["iroas"])


def test_a_test_that_shows_nothing_says_what_it_could_have_missed():
    result = adcast.lift(ab_test(effect=0).drop("revenue"), "bought", cost=1, value=30)
    [row] = result.effects.to_dicts()
    assert row["detectable"] == pytest.approx(2.8 * row["plain_error"], rel=0.1)
    assert f"could have missed an effect of up to {100 * row['detectable']:.2f} points" in result.verdict
    assert row["cost_per_conversion_high"] == np.inf


@pytest.mark.parametrize(
    "changed",
    [
        {"bought": pl.col("bought").replace_strict({0: "No", 1: "yes"})},
        {"bought": pl.col("bought").cast(bool)},
        {"bought": 2 * pl.col("bought") - 1},
        {"bought": pl.col("bought").replace(0, None)},
        {
            "group": pl.when(pl.col("user_id") % 2 == 0)
            .then(pl.col("group").str.to_uppercase() + " ")
            .otherwise("group")
        },
        {"group": pl.col("group") == "ad"},
        {"group": pl.col("group").replace("control", "None")},
        {"holdout": pl.col("group") == "control", "group": pl.lit("x")},
    ],
)
def test_other_spellings_give_the_same_effect(changed, tmp_path):
    BARE.with_columns(**changed).write_csv(tmp_path / "test.csv", separator=";")
    effect = adcast.lift(tmp_path / "test.csv", "Bought").effects["effect"].item()
    assert effect == pytest.approx(mean_of("bought", "ad") - mean_of("bought", "control"))


def test_empty_spend_is_zero_and_other_gaps_are_left_out_unless_one_arm_has_more():
    spend = TEST.drop("bought").with_columns(pl.col("revenue").replace(0, None))
    assert adcast.lift(spend, "revenue").effects["control_mean"].item() == pytest.approx(mean_of("revenue", "control"))
    gaps = BARE.with_columns(bought=pl.when(pl.col("user_id") % 7 > 0).then("bought"))
    with pytest.warns(AdcastWarning, match="empty cells"):
        assert adcast.lift(gaps, "bought").effects["mean"].item() == pytest.approx(mean_of("bought", "ad", gaps))
    uneven = BARE.with_columns(bought=pl.when((pl.col("user_id") % 7 > 0) | (pl.col("group") == "ad")).then("bought"))
    with pytest.warns(AdcastWarning), pytest.raises(AdcastError, match="missing more often in one arm"):
        adcast.lift(uneven, "bought")


def test_empty_spend_is_zero_even_where_most_users_buy():
    test = ab_test(effect=0.9).drop("bought").filter((pl.col("revenue") > 0) | (pl.col("user_id") % 4 == 0))
    effects = adcast.lift(test.with_columns(pl.col("revenue").replace(0, None)), "revenue", split="25/75").effects
    assert effects["control_mean"].item() == pytest.approx(mean_of("revenue", "control", test))


def test_a_fall_in_churn_is_what_the_cost_buys():
    test = ab_test(effect=-0.05).select("group", churned="bought")
    result = adcast.lift(test, "churned", cost=2, value=100)
    [row] = result.effects.to_dicts()
    prevented = mean_of("churned", "control", test) - mean_of("churned", "ad", test)
    assert (row["effect"], row["cost_per_conversion"]) == pytest.approx((-prevented, 2 / prevented))
    assert (row["iroas"], row["iroas_low"]) == pytest.approx((50 * prevented, -50 * row["high"]))
    assert "each one prevented cost" in result.verdict
    for options in ({"better": "more"}, {"positive": 0}):
        assert adcast.lift(test, "churned", **options).effects["direction"].item() == 1
    assert adcast.lift(test.rename({"churned": "left"}), "left", better="fewer").effects["direction"].item() == -1


def test_daily_totals_are_not_taken_for_users():
    days = pl.DataFrame({"group": ["control", "ad"] * 9, "Visitors": range(990, 1008), "sales": range(20, 38)})
    with pytest.raises(AdcastError, match="seems to hold totals"):
        adcast.lift(days, "sales")


def test_the_user_is_the_unit():
    halves = (
        TEST.with_columns(pl.col("revenue") / 4),
        TEST.with_columns(pl.col("revenue") * 0.75, bought=pl.lit(0, pl.Int64)),
    )
    expected = adcast.lift(TEST, ["bought", "revenue"]).effects.select("effect", "low", "users").to_numpy()
    for rows in (pl.concat(halves), pl.concat([TEST, TEST.head(500)])):
        assert adcast.lift(rows, ["bought", "revenue"]).effects.select(
            "effect", "low", "users"
        ).to_numpy() == pytest.approx(expected)


def test_a_user_in_two_arms_stops_it_without_naming_them():
    test = BARE.with_columns(user_id=pl.format("ann{}@example.com", "user_id"))
    twice = pl.concat([test, test.filter(group="ad").head(3).with_columns(group=pl.lit("control"))])
    with pytest.raises(AdcastError, match="3 users in more than one arm") as stopped:
        adcast.lift(twice, "bought")
    assert "example" not in str(stopped.value)


def test_neither_a_household_nor_a_flag_is_taken_for_the_user():
    test = BARE.select(
        pl.col("user_id").alias("household_id") // 2, (pl.col("user_id") % 2).alias("customer"), pl.all()
    )
    assert read_experiment(test, LiftOptions(outcome="bought"), Settings()).directory.ids.name == "user_id"


def test_arms_of_the_wrong_size_stop_it():
    lossy = ab_test(20_000, treated=0.53).drop("revenue")
    with pytest.raises(AdcastError, match="wrong size for a split of 50/50"):
        adcast.lift(lossy, "bought")
    with pytest.warns(AdcastWarning, match="wrong size"):
        assert adcast.lift(lossy, "bought", force=True).verdict.startswith("The arms were not alike")
    for split in ("47/53", "53:47", "47%", 0.47, [0.47, 0.53], {"Control": 47, "ad": 53}, ["control=47%", "ad=53%"]):
        assert adcast.lift(lossy, "bought", split=split).checks[0].passed
    holdout = ab_test(20_000, treated=0.9).drop("revenue")
    assert "10/90" in adcast.lift(holdout, "bought").checks[0].message
    with pytest.raises(AdcastError, match="wrong size for a split of 20/80"):
        adcast.lift(holdout, "bought", split="20%")


@pytest.mark.parametrize("kind", ["number", "category", "gap", "list", "exact"])
def test_a_trait_that_predicts_the_arm_stops_it(kind):
    is_treated = (BARE["group"] == "ad").to_numpy()
    high = np.random.default_rng(5).random(len(BARE)) < 0.4 + 0.12 * is_treated
    trait = {
        "number": np.random.default_rng(6).normal(size=len(BARE)) + high * 2,
        "category": np.where(high, "north", "south"),
        "gap": pl.Series(np.where(high, np.nan, np.random.default_rng(6).normal(size=len(BARE)))),
        "list": np.where(high, "a|b", "a|c|d"),
        "exact": np.where(is_treated, "north", "south"),
    }[kind]
    with pytest.raises(AdcastError, match="'region' predicts the arm"):
        adcast.lift(BARE.with_columns(region=trait), "bought")


def test_fair_tests_pass_the_checks():
    for seed in range(10):
        random, test = np.random.default_rng(100 + seed), ab_test(1500, seed, treated=0.9)
        traits = {
            "rare": random.random(1500) < 0.004,
            "past_spend": random.pareto(1, 1500),
            "shop": random.zipf(1.5, 1500).astype(str),
        }
        experiment = read_experiment(test.with_columns(**traits), LiftOptions(outcome="bought"), Settings())
        assert [check.passed for check in check_arms(experiment, None)] == [True, True]


def test_what_came_after_the_arms_is_no_trait():
    random = np.random.default_rng(3)
    later = {
        "opened": (pl.col("group") == "ad") & pl.Series(random.random(len(TEST)) < 0.4),
        "campaign_id": pl.col("group").replace_strict({"ad": 7, "control": 0}),
        "basket": pl.col("bought") * pl.Series(random.integers(0, 3, len(TEST))),
        "visits": pl.Series(random.poisson(2, len(TEST))),
    }
    test = TEST.with_columns(**later, past_spend=random.random(len(TEST)), pre_revenue=random.random(len(TEST)))
    assert traits_of(test) == ["past_spend", "pre_revenue"]
    assert "visits" in traits_of(test, known="visits")


def test_an_audiences_score_is_a_trait_only_where_there_is_no_other():
    scores = np.random.default_rng(1).random(len(BARE))
    audience = BARE.with_columns(holdout=pl.col("group") == "control", score=scores, rank=pl.col("user_id") - 99)
    audience, plans = audience.drop("group"), BARE.select("user_id", plan=pl.col("user_id") % 3)
    assert "score" in traits_of(audience)
    assert traits_of(audience.join(plans, "user_id")) == traits_of(audience, join={"user_id": plans}) == ["plan"]


@pytest.fixture
def orders():
    """Each buyer's revenue in two orders, beside strangers' and earlier ones."""
    buyers = TEST.filter(bought=1).select("user_id", date=pl.lit("2026-05-10"), total=pl.col("revenue") / 2)
    others = [buyers.with_columns(pl.col("user_id") + 90_000), buyers.head(5).with_columns(date=pl.lit("2026-04-10"))]
    return pl.concat([buyers, buyers, *others]).with_row_index("id", 100)


@pytest.mark.parametrize("by", ["id", "another name", "address", "lines", "status"])
def test_outcomes_come_from_orders(orders, by):
    users = TEST.select("user_id", "group")
    if by == "another name":
        users, orders = users.rename({"user_id": "id"}), orders.rename({"user_id": "Customer ID"})
    if by == "address":
        users = users.with_columns(email=pl.format("u{}@example.com", "user_id"))
        orders = orders.with_columns(Email=pl.format("U{}@Example.com", "user_id")).drop("user_id")
    if by == "lines":
        orders = pl.concat([orders, orders.head(99)]).rename({"id": "order_id"})
    if by == "status":
        undone = orders.head(300).with_columns(pl.col("user_id") + 1, Status=pl.lit("Cancelled"))
        orders = pl.concat([orders.with_columns(Status=pl.lit("paid")), undone])
    effects = adcast.lift(users, orders=orders, since="2026-05-01").effects
    assert effects["outcome"].to_list() == ["ordered", "total"]
    assert effects["mean"].to_list() == pytest.approx([mean_of("bought", "ad"), mean_of("revenue", "ad")])
    counted = adcast.lift(users, "orders", orders=orders, since="2026-05-01").effects
    assert counted["control_mean"].item() == pytest.approx(2 * mean_of("bought", "control"))


def test_orders_of_the_treated_alone_are_doubted(orders):
    credited = orders.join(TEST.filter(group="ad").select("user_id"), "user_id")
    with pytest.warns(AdcastWarning, match="nobody in the control group has 'ordered'"):
        adcast.lift(TEST.select("user_id", "group"), "ordered", orders=credited, since="2026-05-01")


def test_earlier_orders_narrow_the_interval():
    random = np.random.default_rng(0)
    keen = np.repeat(TEST["user_id"].to_numpy(), random.poisson(random.gamma(0.5, 8, len(TEST))))
    orders = pl.DataFrame({"user_id": keen, "date": random.choice(["2026-04-20", "2026-05-20"], len(keen))})
    [row] = adcast.lift(TEST.select("user_id", "group"), "orders", orders=orders, since="2026-05-01").effects.to_dicts()
    assert row["low"] < 0 < row["high"] < row["low"] + 0.8 * 2 * 1.96 * row["plain_error"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"outcome": "bougt"}, "did you mean 'bought'"),
        ({"control": "contrl"}, "did you mean 'control'"),
        ({"group": "user_id"}, "the limit is 20 arms"),
        ({"outcome": "group"}, "another role"),
        ({"outcome": None}, "--outcome"),
        ({"cost": {"mail": 1}}, "no entry for 'ad'"),
        ({"cost": -1}, "greater than or equal to 0"),
        ({"cost": 1, "total_cost": 5}, "only one"),
        ({"split": "1/2/3"}, "each of the 2 arms"),
        ({"since": "2026-01-01"}, "no effect"),
        ({"weight": "user_id"}, "no effect"),
        ({"size": "5%"}, "no earlier traits"),
        ({"outcome": "ordered", "orders": pl.DataFrame({"user_id": [1, 2]})}, "no order in the data is that of a user"),
        ({"outcome": "ordered", "orders": pl.DataFrame({"who": [101, 102]})}, "FILE:COL"),
    ],
)
def test_a_mistake_is_named(options, message):
    with pytest.raises(AdcastError, match=message):
        adcast.lift(BARE, **{"outcome": "bought"} | options)


def test_an_audiences_holdout_is_measured_by_its_orders(run):
    users = pl.DataFrame({"id": range(1500)}).with_columns(
        plan=pl.col("id") % 10, email=pl.format("u{}@example.com", "id")
    )
    users.write_csv("users.csv")
    users.filter(plan=0).head(40).select("id").write_csv("seeds.csv")
    flags = "--id id --size 1200 --model lr --set folds=2 --holdout 10% --for meta"
    out, _ = run("lookalike users.csv --seeds seeds.csv -o list.csv", flags)
    assert "With 120 held out, a test can detect a lift of " in out
    assert "adcast lift list-test.csv --orders" in out
    assert "@" not in Path("list-test.csv").read_text()
    uploaded = set(pl.read_csv("list.csv")["email"])
    reached = [address for address in users["email"] if hashlib.sha256(address.encode()).hexdigest() in uploaded]
    pl.DataFrame({"Email": reached[::4]}).write_csv("orders.csv")
    [row] = json.loads(run("lift list-test.csv --orders orders.csv --ignore score --json")[0])["effects"]
    assert (row["treatment"], row["users"], row["control_users"], row["effect"]) == ("treated", 1080, 120, 0.25)
