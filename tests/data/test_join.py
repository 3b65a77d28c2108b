import logging
import uuid
import warnings
from datetime import datetime

import numpy as np
import polars as pl
import pytest
from helpers import click_log, train

import adcast

LOG = click_log(1000).drop("truth", "tags")
ADS = pl.DataFrame(
    {
        "ad": [f"a{n}" for n in range(11)],
        "size": np.arange(11) % 4 + 0.5,
        "words": [f"w{n % 3}|x{n % 4}" for n in range(11)],
    }
)
PLACES = LOG.select("ad", "site_id").unique().sort("ad", "site_id").with_columns(fit=pl.int_range(pl.len()) % 7 / 7)


def test_a_join_equals_a_joined_file_and_reports_its_matches(caplog, tmp_path):
    ADS.write_csv(tmp_path / "ads.csv")
    whole = LOG.join(ADS, "ad", "left", maintain_order="left").join(
        PLACES, ["ad", "site_id"], "left", maintain_order="left"
    )
    with caplog.at_level(logging.INFO, "adcast"):
        model = train(LOG, "ffm", join=[f"{tmp_path}/ads.csv:ad", (PLACES, "ad,site_id")])
    assert f"{(LOG['ad'] != 'a11').mean():.1%} of rows matched" in caplog.text
    model.save(tmp_path / "m")
    (tmp_path / "ads.csv").unlink()
    expected = train(whole, "ffm").predict(whole)
    for rows in (LOG, LOG.to_dicts(), whole):
        np.testing.assert_allclose(adcast.load(tmp_path / "m").predict(rows), expected, atol=1e-6)


def test_side_tables_are_stored_once():
    model = train(LOG, join={"ad": ADS})
    assert len(model.trained.sides[0].rows.lists.values) == 2 * len(ADS)
    assert not len(model.trained.read(LOG).cache.lists.values)


def test_a_request_or_a_newer_table_overrides_what_is_stored():
    model, row = train(LOG, join={"ad": ADS}), LOG.row(0, named=True) | {"ad": "a0"}
    stored, overridden = model.predict([row, row | {"size": 3.5}])
    assert model.join({"ad": ADS.with_columns(size=pl.lit(3.5))}).predict(row) == overridden > stored


def test_a_repeated_key_is_shown():
    with pytest.raises(adcast.AdcastError, match="row 12: the key ad = 'a3' is repeated"):
        train(LOG, join={"ad": pl.concat([ADS, ADS[3]])})


def test_keys_match_across_spellings_and_few_matches_warn():
    sites = pl.DataFrame({"id": [570.0, 999.0], "kind": ["news", "games"]})
    with pytest.warns(adcast.AdcastWarning, match=f"{(LOG['site_id'] == 570).mean():.1%} of rows matched"):
        train(LOG, join={"site_id=id": sites})


def test_a_misspelt_override_is_named_and_other_extra_columns_are_not():
    model, row = train(LOG, join={"ad": ADS}), LOG.row(0, named=True) | {"ad": "a0"}
    for call in (model.predict, lambda row: model.rank(row, [{}]), lambda row: model.predict(pl.DataFrame([row]))):
        for slip, name in [("szie", "size"), ("Word", "words")]:
            with pytest.warns(adcast.AdcastWarning, match=f"no column '{slip}'.* did you mean '{name}'"):
                call(row | {slip: 3.5})
        with warnings.catch_warnings(action="error"):
            call(row | {"request_id": 7, "time": 1, "size2": 1, "SIZE": 3.5})


def test_keys_match_across_types():
    ids = {f"a{n}": str(uuid.UUID(int=0xABCDEF << 100 | n)) for n in range(12)}
    log = LOG.with_columns(pl.col("ad").replace(ids), tier=pl.Series([0.99, 1.99] * 500, dtype=pl.Float32))
    ads = ADS.with_columns(pl.col("ad").replace(ids).str.to_uppercase())
    with warnings.catch_warnings(action="error", category=adcast.AdcastWarning):
        model = train(log, join={"ad": ads, "tier": pl.DataFrame({"tier": [0.99, 1.99], "plan": ["a", "b"]})})
    row = log.row(0, named=True) | {"ad": ids["a1"]}
    assert model.predict(row) == model.predict(row | {"size": 1.5, "plan": "a"}) != model.predict(row | {"plan": "b"})


VISITS = LOG.with_columns(time=pl.datetime(2026, 3, 1) + pl.duration(hours=pl.int_range(pl.len()) // 4))
BUDGETS = pl.DataFrame(
    [
        {"ad": f"a{ad}", "time": datetime(2026, 3, day), "budget": ad * day % 5 + 0.5, "words": f"w{day}|x{ad}"}
        for day in (9, 2, 5)
        for ad in range(day // 2, 12)
    ]
)


@pytest.fixture(scope="module")
def as_of():
    return train(VISITS, join={"ad as of time": BUDGETS})


def test_a_join_as_of_a_time_equals_polars_own(as_of, tmp_path):
    whole = VISITS.join_asof(BUDGETS.sort("time"), on="time", by="ad", check_sortedness=False)
    assert 0.1 < whole["budget"].is_null().mean() < 0.4
    as_of.save(tmp_path / "m")
    expected = train(whole).predict(whole)
    for rows in (VISITS, VISITS.to_dicts()):
        np.testing.assert_allclose(adcast.load(tmp_path / "m").predict(rows), expected, atol=1e-6)


def test_a_newer_snapshot_changes_no_earlier_row_and_a_row_with_no_time_sees_none(as_of, tmp_path):
    newer = BUDGETS.unique("ad").with_columns(time=datetime(2026, 3, 10), budget=90.5)
    pl.concat([newer, BUDGETS]).write_csv(tmp_path / "budgets.csv")
    refreshed = adcast.Pipeline(as_of.trained).join(f"{tmp_path}/budgets.csv:ad")
    sees_it = (VISITS["time"] >= datetime(2026, 3, 10)) & (VISITS["ad"] != "a0")
    np.testing.assert_array_equal(refreshed.trained.parse(VISITS).number_column("budget") == 90.5, sees_it)
    np.testing.assert_array_equal(refreshed.predict(VISITS.filter(~sees_it)), as_of.predict(VISITS.filter(~sees_it)))
    assert np.isnan(as_of.trained.parse([VISITS.row(-1, named=True) | {"time": None}]).number_column("budget")).all()


@pytest.mark.parametrize(
    ("log", "key", "table", "message"),
    [
        (VISITS, "ad", BUDGETS.drop("time"), "is repeated.* unless it is joined as 'FILE:KEY as of TIME'"),
        (VISITS, "ad as of tme", BUDGETS, "no time column 'tme'; did you mean 'time'"),
        (VISITS, "ad as of time", BUDGETS[[0, 1, 0]], "row 3: the key ad = 'a4' is repeated with the same time"),
        (VISITS, "ad as of time", BUDGETS.with_columns(pl.col("time").shift()), "row 1.*a snapshot needs a time"),
        (VISITS, "ad as of time", BUDGETS.with_columns(time=pl.col("time").dt.day()), "the other counts steps"),
        (LOG, "ad as of time", BUDGETS, "the log needs one too"),
    ],
)
def test_a_mistake_with_snapshots_is_named(log, key, table, message):
    with pytest.raises(adcast.AdcastError, match=message):
        train(log, join={key: table})
