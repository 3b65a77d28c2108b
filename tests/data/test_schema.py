import numpy as np
import polars as pl
import pytest
from helpers import click_log, read, train

import adcast
from adcast.core import schema as names
from adcast.data.record_parser import RecordParser

ROWS = 400
random = np.random.default_rng(0)
LOG = click_log(ROWS).drop("truth")


def drawn(*values):
    return [values[index] for index in random.integers(len(values), size=ROWS)]


@pytest.mark.parametrize(
    ("name", "values", "kind", "dropped"),
    [
        ("country", drawn("NA", "FR", "US"), "category", None),
        ("city", drawn("New York", "San Jose", "Paris", "Rio de Janeiro"), "category", None),
        ("bid", drawn("1.5", "NA", "2", "null"), "number", None),
        ("max_cpc", drawn("auto: 0.50", "1.20", " --", "auto: 1.10"), "number", None),
        ("spend", drawn("CA$1,200.50", "CA$3.00", "CA$15.25"), "number", None),
        ("budget", drawn("1 200 EUR", "50 EUR", "12 000 EUR"), "number", None),
        ("plan", drawn("PEN1", "PEN2", "TRY3"), "category", None),
        ("mobile", drawn("true", "false"), "category", None),
        ("opens", drawn("09:00:00", "10:30:00"), "category", None),
        ("dwell", drawn("0 days 00:00:05", "1 days 02:00:00"), "number", None),
        ("age", drawn(*range(18, 70)), "both", None),
        ("campaign_id", drawn(*range(50)), "category", None),
        ("zip", drawn("01234", "98765"), "category", None),
        ("keywords", drawn("1 2 3", "2", "3 4", "1 4 5 2"), "list", None),
        ("topics", drawn('["a", "b"]', "[]", '["c"]'), "list", None),
        ("born", drawn("1990-01-05", "1985-11-23"), "time", None),
        ("version", ["v2"] * ROWS, "category", "constant"),
        ("note", [None] * ROWS, "category", "empty"),
        ("request", [f"r{row}" for row in range(ROWS)], "category", "row id"),
        ("n", list(range(ROWS)), "both", "row id"),
        ("user", [f"u{row % 380}" for row in range(ROWS)], "category", None),
        ("income", random.permutation(10**6)[:ROWS], "number", None),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_kinds_are_inferred(name, values, kind, dropped):
    schema = read(LOG.with_columns(pl.Series(name, values)), label="click").schema
    assert (schema[name].kind, schema[name].dropped, schema.time) == (kind, dropped, None)


def test_the_user_overrides_inference():
    columns = adcast.inspect(LOG, label="click", type={"site_id": "number"}, ignore="noise")["columns"]
    found = {column["name"]: (column["type"], column["dropped"]) for column in columns}
    assert found["site_id"] == ("number", None)
    assert found["noise"][1] == "ignored"
    assert train(LOG, ignore=["noise"]).predict(LOG.drop("noise")).shape == (ROWS,)


def test_a_word_among_whole_numbers_leaves_them_amounts():
    log = LOG.with_columns(age=pl.Series(drawn(*map(str, range(18, 65)), "65+")))
    data = read(log, label="click")
    for rows in (data.rows.spool(), RecordParser(data.schema)(log.to_dicts())):
        np.testing.assert_array_equal(rows.number_column("age"), log["age"].cast(float, strict=False))
        assert len(np.unique(rows.key_column("age"))) == log["age"].n_unique()


@pytest.mark.parametrize("ids", [(1.2345678901234567e17, 2.2345678901234567e17), ("1.23457E+17", "2.23457E+17")])
def test_ids_that_have_lost_digits_are_refused_unless_the_user_insists(ids):
    log = LOG.with_columns(campaign_id=pl.Series(drawn(*ids)))
    with pytest.raises(adcast.AdcastError, match="'campaign_id' holds long ids that have lost digits"):
        read(log, label="click")
    assert "campaign_id" in read(log, label="click", type={"campaign_id": "category"}).schema.inputs.names


def test_a_label_in_two_currencies_is_refused():
    with pytest.raises(adcast.AdcastError, match=r"'\$', 'EUR'; convert"):
        read(LOG.with_columns(value=pl.Series(drawn("$5", "6 €"))), label="value", objective="regression")
    assert len(read(LOG.with_columns(value=pl.Series(drawn("$5", "6 USD"))), label="value", objective="regression"))


def test_two_side_tables_keep_their_columns_of_one_name():
    ads, sites = (LOG.select(key).unique().sort(key).with_row_index("age") for key in ("ad", "site_id"))
    model = train(LOG, join={"ad": ads, "site_id": sites})
    rows = model.trained.parse(LOG.to_dicts())
    np.testing.assert_array_equal(rows.number_column("site_id.age"), LOG["site_id"] - 570)
    np.testing.assert_array_equal(rows.number_column("age"), LOG["ad"].rank("dense") - 1)


def test_list_weights_affect_scores_and_must_match():
    weighted = LOG.with_columns(tags=pl.col("tags").str.split("|")).with_columns(
        tags_weights=pl.col("tags").list.eval(pl.element().str.len_chars() / 10)
    )
    model, row = train(weighted), weighted.row(0, named=True) | {"tags": ["sport shoes", "pets"]}
    assert model.predict(row | {"tags_weights": [2, 0.1]}) > model.predict(row | {"tags_weights": [0.1, 2]})
    for unequal in (row | {"tags_weights": [1.0]}, pl.DataFrame([row | {"tags_weights": [1.0]}])):
        with pytest.raises(adcast.AdcastError, match="1 weights for a list of 2"):
            model.predict(unequal)


def test_money_and_shares_are_numbers_but_price_levels_are_not():
    amounts = range(500, 90_000, 700)
    columns = {"price": [f"${n:,}" for n in amounts], "off": [f"{n % 90}%" for n in amounts]}
    data = read(pl.DataFrame(columns | {"level": ["$" * (1 + n % 3) for n in amounts]}))
    assert [column.kind for column in data.schema.columns] == ["number", "number", "category"]
    assert data.rows.spool().number_column("price").tolist() == list(amounts)


def test_the_work_of_binding_names_grows_with_the_width_alone():
    def lookups(width):
        frame = pl.DataFrame({f"c{n}": ["1.5", "2", "2"] for n in range(width)})
        before = sum(names.plain_name.cache_info()[:2])
        read(frame).rows.spool()
        return sum(names.plain_name.cache_info()[:2]) - before

    assert 0 < lookups(120) <= 4 * lookups(30)
