import logging
import uuid
import warnings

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
