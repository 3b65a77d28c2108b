"""Audiences from files as shops export them: second accounts, guests, and contacts in a table of their own."""

import hashlib
import re
import uuid

import numpy as np
import polars as pl
import pytest

import adcast

pytestmark = pytest.mark.filterwarnings("ignore::adcast.AdcastWarning")
COUNT = 120
SEEDS = list(range(1, 21))
QUICK = {"id": "id", "size": "100%", "folds": 2, "threads": 1, "model": "lr"}


def customers(**changes):
    """`changes` has, for a column, the cells that differ, by id."""
    ids = range(1, COUNT + 1)
    columns = {
        "id": ids,
        "age": np.random.default_rng(0).integers(20, 70, COUNT),
        "plan": [("free", "paid")[n % 2] for n in ids],
        "email": [f"user{n}@gmail.com" for n in ids],
        "phone": [f"+44 7400 100{n:03}" for n in ids],
    }
    for name, cells in changes.items():
        columns[name] = [cells.get(n, cell) for n, cell in zip(ids, columns[name], strict=True)]
    return pl.DataFrame(columns)


def sha(text):
    return hashlib.sha256(text.encode()).hexdigest()


def test_nobody_who_is_left_out_comes_back_through_a_second_account():
    users = customers(email={51: " User.50@gmail.com", 52: "user1@gmail.com"}, phone={61: "07400 100060"})
    users = pl.concat([users, users.filter(id=70).with_columns(email=pl.lit("new@example.com"))])
    unwanted = pl.DataFrame({"id": [50, 60, None], "email": [None, None, "new@example.com"]})
    audience = adcast.lookalike(users, SEEDS, exclude=unwanted, **QUICK)
    assert set(range(21, COUNT + 1)) - set(audience.table["id"]) == {50, 51, 52, 60, 61, 70}


def test_a_list_to_exclude_that_cannot_be_matched_stops_the_run():
    with pytest.raises(adcast.AdcastError, match=r"0 of 120 to exclude.*e-mail addresses, of which the users have no"):
        adcast.lookalike(customers().drop("email"), SEEDS, exclude=customers().select("email"), **QUICK)


def test_a_campaign_holds_no_second_account_of_its_own_seeds():
    seeds = pl.DataFrame({"id": range(1, 41), "offer": ["a"] * 20 + ["b"] * 20})
    table = adcast.lookalike(customers(email={52: "user1@gmail.com"}), seeds, campaign="offer", **QUICK).table
    assert table.filter(id=52)["campaign"].to_list() == ["b"]


def test_neither_the_control_group_nor_a_filler_is_uploaded(tmp_path):
    shared = {n: f"user{n - 1}@gmail.com" for n in range(22, 81, 2)}
    users = customers(email=shared | dict.fromkeys(range(100, 120), "till@shop.com"))
    adcast.lookalike(users, SEEDS, exclude=[100], holdout="20%", platform="meta", output=tmp_path / "a.csv", **QUICK)
    held = users.join(pl.read_csv(tmp_path / "a-holdout.csv"), "id")
    uploaded = pl.read_csv(tmp_path / "a.csv")
    assert len(held) + len(uploaded) == COUNT - len(SEEDS) - 1
    assert not {sha("till@shop.com"), *map(sha, held["email"])} & set(uploaded["email"])


def orders(guest=None):
    """Five for each customer, and then many by guests."""
    random = np.random.default_rng(0)
    ids = [str(n) for n in range(1, COUNT + 1)] * 5
    emails = [f"user{n}@gmail.com" for n in ids]
    if guest:
        ids, emails = ids + [guest] * 60, emails + [f"guest{n}@example.com" for n in range(60)]
    days = np.datetime64("2026-01-01") + np.sort(random.integers(0, 90, len(ids)))
    return pl.DataFrame({"id": ids, "email": emails, "Created at": days, "total": random.uniform(1, 90, len(ids))})


@pytest.mark.parametrize("main", ["users", "orders"])
def test_contacts_in_a_joined_table_are_matched_and_uploaded(main, tmp_path):
    people = customers()
    contacts = people.select("email", "phone", "plan", customer="id").filter(pl.col("customer") != 30).reverse()
    contacts = pl.concat([contacts.head(1).with_columns(customer=pl.lit(None, pl.Int64)), contacts])
    table = people.select("id", "age") if main == "users" else orders().drop("email")
    options = QUICK | {"join": [(contacts, "id=customer")], "keep": "plan", "output": tmp_path / "a.csv"}
    audience = adcast.lookalike(table, people["email"][:20], platform="google", **options)
    ids = [n for n in audience.table["id"].cast(int) if n != 30]
    assert sorted(ids) == [n for n in range(21, COUNT + 1) if n != 30]
    assert pl.read_csv(tmp_path / "a.csv").rows() == [
        (sha(f"user{n}@gmail.com"), sha(f"+447400100{n:03}")) for n in ids
    ]
    assert audience.table["plan"].drop_nulls().to_list() == [("free", "paid")[n % 2] for n in ids]
    assert not {"email", "phone"} & set(audience.model.trained.schema.layout.names)


def test_the_contacts_of_a_joined_table_of_shops_are_not_the_users(tmp_path):
    users = customers().select("id", "age", shop=pl.col("id") % 30)
    shops = pl.DataFrame({"shop": range(30), "email": [f"shop{n}@example.com" for n in range(30)]})
    with pytest.raises(adcast.AdcastError, match="has none"):
        adcast.lookalike(users, SEEDS, join=[(shops, "shop")], platform="meta", output=tmp_path / "a.csv", **QUICK)


@pytest.mark.parametrize("events", [None, orders().drop("email")], ids=["alone", "with events"])
def test_a_model_keeps_common_values_but_no_contacts(events):
    users = customers(email=dict.fromkeys(range(80, 120), "till@shop.com"))
    users = users.with_columns(device=pl.format("0000000{}-1111-2222-3333-444444444444", pl.col("id") % 2))
    model = adcast.lookalike(users, SEEDS, events=events, type={"email": "category"}, **QUICK).model
    common = {name: sorted(values) for name, values in model.trained.reference.common_values.items() if values}
    common.pop("events: mix(Created at)", None)  # how a time is written
    assert common == {"plan": ["free", "paid"]}


@pytest.mark.parametrize("guest", ["0", "Guest", "-1", "NULL", "(not set)", "999999", str(uuid.UUID(int=0))])
def test_the_id_of_all_guests_is_not_a_user(guest):
    seeds = [f"user{n}@gmail.com" for n in SEEDS] + ["guest0@example.com"]
    with pytest.warns(
        adcast.AdcastWarning, match=f"left out '{re.escape(guest)}', with 60 rows, as the id of all guests"
    ):
        audience = adcast.lookalike(orders(guest), seeds, **QUICK)
    assert audience.matching["matched"] == len(SEEDS)
    assert sorted(audience.table["id"].cast(int)) == list(range(21, COUNT + 1))


@pytest.mark.parametrize("fillers", [["0"] * 4, ["-1"], ["n/a", "unknown"], ["till"] * 30])
def test_a_filler_among_the_users_ids_is_in_no_audience(fillers):
    users = customers().with_columns(pl.col("id").cast(pl.String)).drop("email", "phone")
    users = pl.concat([users, users.head(len(fillers)).with_columns(id=pl.Series(fillers))])
    assert sorted(adcast.lookalike(users, SEEDS, **QUICK).table["id"].cast(int)) == list(range(21, COUNT + 1))


def test_a_filler_address_makes_no_two_users_one():
    users = customers(email={1: "noemail@shop.com", 50: "noemail@shop.com"})
    assert 50 in adcast.lookalike(users, SEEDS, **QUICK).table["id"]


def test_an_ordinary_user_may_have_the_id_zero():
    assert 0 in adcast.lookalike(orders().with_columns(pl.col("id").cast(int) % COUNT), SEEDS, **QUICK).table["id"]


def test_an_orders_time_is_not_one_that_many_orders_lack():
    paid = pl.when(pl.col("total") > 30).then("Created at").alias("Paid at")
    table = orders().select(paid, pl.all()).sample(fraction=1, shuffle=True, seed=0)
    assert adcast.lookalike(table, SEEDS, **QUICK).model.trained.events.tables[0].time == "Created at"


def test_events_with_no_dates_teach_nothing_of_seeds_that_have_them():
    seeds = pl.DataFrame({"id": SEEDS, "joined": "2026-02-20"})
    pages = pl.DataFrame({"id": [*range(1, COUNT + 1), *SEEDS], "page": ["home"] * COUNT + ["account"] * len(SEEDS)})
    audience = adcast.lookalike(customers(), seeds, events=[orders().drop("email"), pages], **QUICK)
    assert not [name for name in audience.model.schema.inputs.names if name.startswith("events 2")]


def test_dates_that_cannot_be_read_get_a_warning():
    table = orders().with_columns(pl.col("Created at").dt.strftime("day %j of %Y")).rename({"Created at": "Order Date"})
    with pytest.warns(adcast.AdcastWarning, match="'Order Date' could not be read as dates"):
        adcast.lookalike(table, SEEDS, **QUICK)


@pytest.mark.parametrize("flag", ["--join", "--events"])
def test_the_output_never_replaces_a_table_that_is_named_with_its_key(flag, run, tmp_path):
    table = tmp_path / "table.csv"
    table.write_text("id\n1\n")
    assert "it is also an input" in run(f"lookalike users.csv {flag} {table}:id -o {table}", status=2)[1]
