"""Audiences from a shop's orders, from the files to the saved model."""

import warnings

import numpy as np
import polars as pl
import pytest
from helpers import assert_same_scores
from sklearn.metrics import roc_auc_score

import adcast
from adcast.simulate.shop import Shop

pytestmark = pytest.mark.filterwarnings("ignore::adcast.AdcastWarning")
SHOP = Shop.draw(1500)
ORDERS, PRODUCTS, USERS, SEEDS = pl.concat(SHOP.orders(40_000)), SHOP.products(), SHOP.users(), SHOP.seeds()
QUICK = {"id": "user_id", "size": "100%", "folds": 3, "join": [(PRODUCTS, "product_id")], "threads": 1}


def auc_for_future_members(table):
    return roc_auc_score(SHOP.joins[table["user_id"]], table["score"])


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shop")
    for name, table in {"orders": ORDERS, "users": USERS, "products": PRODUCTS}.items():
        table.write_parquet(folder / f"{name}.parquet")
    return folder


@pytest.fixture(scope="module")
def dated(folder):
    with warnings.catch_warnings(action="ignore"):
        audience = adcast.lookalike(USERS, SEEDS, events=folder / "orders.parquet", **QUICK)
    audience.model.save(folder / "dated.model")
    return audience


@pytest.fixture(scope="module")
def alone(folder):
    """From the orders alone, with no dates."""
    options = QUICK | {"size": 100, "report": folder / "report.html"}
    with warnings.catch_warnings(action="ignore"):
        audience = adcast.lookalike(folder / "orders.parquet", SHOP.members, **options)
    audience.model.save(folder / "alone.model")
    return audience


def test_the_items_that_were_chosen_before_joining_find_those_who_will_join(dated):
    assert auc_for_future_members(dated.table) > 0.72
    assert dated.left_out == []
    # Had it seen the club's own products, held-out seeds would stand out far more than future members do.
    assert dated.quality[0]["auc"] < auc_for_future_members(dated.table) + 0.03
    assert not set(dated.table["user_id"]) & set(SHOP.members)


def test_without_dates_the_events_that_give_seeds_away_are_left_out(alone, folder):
    assert alone.left_out == ["category = club"]
    assert SHOP.joins[alone.table["user_id"]].mean() > 2.5 * len(SHOP.future_members()) / len(USERS)
    report = (folder / "report.html").read_text()
    assert alone.verdict in report
    trait = next(trait for trait in alone.quality[0]["traits"] if trait["column"] == "orders: mix(product_id)")
    buyers = ORDERS.filter(product_id=int(trait["value"]))["user_id"].unique()
    assert trait["audience"] == pytest.approx(alone.table["user_id"].is_in(buyers.implode()).mean())
    assert f"orders: mix(product_id): {trait['value']}<" in report


@pytest.mark.slow
def test_a_giveaway_that_is_spread_over_many_items_gets_a_warning():
    orders, members = ORDERS.filter(pl.col("user_id") < 500), SHOP.members[SHOP.members < 500]
    with pytest.warns(adcast.AdcastWarning, match="stand out almost perfectly"):
        adcast.lookalike(orders, members, id="user_id", size=20, folds=2)


def test_the_saved_model_gives_the_audience_its_scores_from_raw_events(dated, alone, folder, run):
    run("predict", folder / "alone.model", folder / "orders.parquet", "-o alone.csv")
    run(
        "predict",
        folder / "dated.model",
        folder / "users.parquet",
        "--keep user_id -o dated.csv --events",
        folder / "orders.parquet",
    )
    for name, audience in {"alone": alone, "dated": dated}.items():
        both = audience.table.join(pl.read_csv(f"{name}.csv"), "user_id")
        assert len(both) == len(audience.table)
        assert_same_scores(both["score"], both["score_right"])


def test_a_users_score_does_not_depend_on_the_other_events_or_their_order(alone):
    user, score, _ = alone.table.row(0)
    own = ORDERS.filter(user_id=user).reverse()
    assert_same_scores(alone.model.predict(own), [score])
    assert_same_scores(alone.model.predict(own.to_dicts()), [score])
    slip = own.head(1).with_columns(pl.col("time") + pl.duration(days=36_500))
    assert_same_scores(alone.model.predict(pl.concat([own, slip])), [score])
    assert "orders: mix(product_id)" in alone.model.explain(own).columns
    later = pl.concat([own, own.head(1).with_columns(pl.col("user_id") + 1, pl.col("time") + pl.duration(days=30))])
    assert alone.model.predict(later)[0] != pytest.approx(score)


def test_a_newer_table_of_products_reaches_the_events(alone, folder):
    model, own = adcast.load(folder / "alone.model"), ORDERS.filter(user_id=alone.table["user_id"][0])
    all_in_club = model.join([(PRODUCTS.with_columns(category=pl.lit("club")), "product_id")]).predict(own)
    assert_same_scores(all_in_club, alone.model.predict(own.with_columns(product_id=len(PRODUCTS) - 1)))


def test_the_saved_model_ranks_a_score_among_the_users_who_are_no_seeds(dated, folder):
    ranking = adcast.load(folder / "dated.model").trained.ranking
    others = USERS.join(dated.table, on="user_id", how="semi")
    scores = dated.model.predict(USERS, events=ORDERS)[USERS["user_id"].is_in(others["user_id"].implode()).to_numpy()]
    assert ranking.users == len(others) == len(USERS) - len(SEEDS)
    np.testing.assert_allclose(ranking.share_above(scores), (scores > scores[:, None]).mean(axis=1), atol=0.011)
    assert ranking.share_above(np.array([0.0, 1.0])).tolist() == [1, 0]


def test_rows_of_the_wrong_kind_are_refused(dated, alone):
    with pytest.raises(adcast.AdcastError, match=r"row 2: '9\*+' is not among the users.*needs --events for 'orders'"):
        dated.model.predict([{"user_id": 1, "age": 30}, {"user_id": 98765, "age": 30}])
    with pytest.raises(adcast.AdcastError, match="no 'user_id' to know the user by"):
        dated.model.predict({"age": 30})
    with pytest.raises(adcast.AdcastError, match="has no column 'age'"):
        dated.model.predict({"user_id": 98765, "orders": []})
    with pytest.raises(adcast.AdcastError, match="has no column 'price'"):
        dated.model.predict({"user_id": 1, "orders": ORDERS.drop("price").head(2).to_dicts()})
    with pytest.raises(adcast.AdcastError, match="is not among the users"):
        dated.model.predict(dict.fromkeys(dated.model.schema.inputs.names) | {"user_id": "nobody"})
    with pytest.raises(adcast.AdcastError, match="no events named 'order'; did you mean 'orders'"):
        dated.model.predict({"user_id": 1, "order": events_of(1)})
    with pytest.raises(adcast.AdcastError, match="events are a list"):
        dated.model.predict({"user_id": 1, "orders": [3, 4]})
    with pytest.raises(adcast.AdcastError, match="has columns of the events in 'orders'"):
        dated.model.predict(ORDERS)
    with pytest.raises(adcast.AdcastError, match="takes no --events"):
        alone.model.predict(ORDERS, events=ORDERS)


def events_of(user):
    return ORDERS.filter(user_id=user).with_columns(pl.col("time").cast(pl.String)).to_dicts()


@pytest.mark.parametrize("name", ["dated", "alone"])
def test_a_user_has_their_audiences_score_from_their_id_or_their_events(name, folder, request):
    table, model = request.getfixturevalue(name).table, adcast.load(folder / f"{name}.model")
    assert_same_scores(model.predict(table.select("user_id")), table["score"])
    assert_same_scores(
        model.predict(table.select("user_id").gather([0, 1, 0]), events=ORDERS), table["score"][[0, 1, 0]]
    )
    (first, second, third), scores = table["user_id"][:3], table["score"][:3]
    assert_same_scores([model.predict({"User ID": str(first)})], scores[:1])
    as_stranger = {"user_id": "new", "age": USERS["age"][second], "orders": events_of(second)}
    assert_same_scores(model.predict([{"user_id": first}, as_stranger, {"user_id": third}]), scores)
    assert_same_scores([model.predict({"user_id": second, "events": events_of(second)})], scores[1:2])


@pytest.mark.parametrize("name", ["dated", "alone"])
def test_a_request_scores_each_user_whatever_else_it_holds(name, request):
    audience = request.getfixturevalue(name)
    (first, second), scores = audience.table["user_id"][:2], audience.table["score"][:2]
    later = {"user_id": 0, "time": "2026-06-20 10:00", "product_id": 3, "price": 2.5}
    slip = events_of(first)[0] | {"time": "2262-01-01 10:00"}
    found = audience.model.rank({}, [{"user_id": second}, slip, *events_of(first), later])
    assert_same_scores(found[:-1], [scores[1], *[scores[0]] * (len(found) - 2)])
    with pytest.warns(adcast.AdcastWarning, match="events replace a user's history"):
        assert audience.model.predict({"user_id": first, "orders": []}) != pytest.approx(scores[0])


def test_a_summary_made_elsewhere_names_items_as_the_events_do(dated):
    user, score, _ = dated.table.row(0)
    shares = ORDERS.filter(user_id=user)["product_id"].value_counts(normalize=True)
    mix = {"orders: mix(product_id)": shares[:, 0].to_list(), "orders: shares(product_id)": shares[:, 1].to_list()}
    assert dated.model.predict({"user_id": user} | mix) == pytest.approx(score, rel=1e-5)


def test_a_model_can_be_told_to_forget_its_users():
    audience = adcast.lookalike(ORDERS.head(8000), SHOP.members, model="lr", remember=False, **QUICK)
    with pytest.raises(adcast.AdcastError, match="does not remember its users"):
        audience.model.predict({"user_id": 1})


def test_each_campaign_learns_its_own_items():
    seeds = pl.DataFrame({"user_id": range(len(USERS)), "campaign": SHOP.tastes[:, 0]})
    seeds = seeds.filter(pl.col("campaign").is_in([4, 5])).group_by("campaign", maintain_order=True).head(40)
    audience = adcast.lookalike(ORDERS, seeds, **QUICK | {"size": 40, "folds": 2, "join": ()})
    found = audience.table
    assert (SHOP.tastes[found["user_id"], 0] == found["campaign"].cast(pl.Int64).to_numpy()).mean() > 0.8
    assert audience.verdict.startswith("In 2 of these 2 audiences")
    assert audience.model.trained.ranking.campaigns == ["4", "5"]
    assert_same_scores(audience.model.predict(found.select("user_id", "campaign")), found["score"])
    assert "campaign" not in audience.model.explain(found.select("user_id", "campaign").head(2)).columns
