"""Audiences from files as shops export them: second accounts, guests, and contacts in a table of their own."""

import hashlib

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
