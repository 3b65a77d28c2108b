"""Rows that plainly differ from training get one warning, and ordinary later rows get none."""

import warnings

import numpy as np
import polars as pl
import pytest
from helpers import click_log, train

import adcast
from adcast.core.rows import CHUNK_ROWS

BRANDS = pl.DataFrame({"ad": [f"a{n}" for n in range(12)], "brand": list("xyz") * 4})


def log(rows, day):
    """Site 570 alone has no app and pays far more. Times, days and sessions move on."""
    random = np.random.default_rng(day)
    on_web = pl.col("site_id") == 570
    return click_log(rows, seed=day).with_columns(
        time=1_767_225_600 + 86_400 * day + pl.int_range(rows),
        age_in_days=pl.Series(random.integers(1, 8, rows) + day),
        session_id=pl.Series([f"s{day}-{n}" for n in random.integers(3 * rows, size=rows)]),
        app=pl.when(~on_web).then("noise"),
        floor=pl.when(on_web).then(50).otherwise(1) * pl.Series(random.uniform(1, 2, rows)),
    )


@pytest.fixture(scope="module", params=["lr", "lightgbm"])
def model(request):
    return train(log(3000, 0), request.param, join=[(BRANDS, "ad")])


def told(call, *arguments):
    with warnings.catch_warnings(record=True, action="always") as caught:
        call(*arguments)
    return [str(warning.message) for warning in caught if "rows matched" not in str(warning.message)]


def test_one_warning_names_every_changed_column(model, tmp_path):
    rows = log(300, 1).with_columns(pl.col("noise", "tags").str.to_uppercase(), pl.col("price") * 100, app=None)
    rows.write_csv(tmp_path / "x.csv")
    expected = "'app' is all missing; 'noise', 'tags' are all unseen; 'price' is on another scale"
    for data in (rows, rows.to_dicts(), tmp_path / "x.csv"):
        for call in (model.predict, model.evaluate, lambda data: model.write_scores(data, tmp_path / "out.csv")):
            (warning,) = told(call, data)
            assert warning.endswith(expected)
    assert len(told(lambda: adcast.inspect(rows, against=model))) == 1
    assert not told(model.predict, rows[:10].to_dicts())
    assert not told(model.rank, {}, rows.to_dicts())


def test_smaller_units_and_lost_times_are_named(model):
    (warning,) = told(model.predict, log(300, 1).with_columns(pl.col("floor") / 1000, time=None))
    assert warning.endswith("'time' is all missing; 'floor' is on another scale")


@pytest.mark.parametrize("day", [1, 8])
def test_ordinary_later_rows_get_no_warning(model, day):
    rows = log(2000, day)
    slices = [*rows.partition_by("ad"), *rows.partition_by("site_id"), *rows.head(600).iter_slices(60)]
    for data in (rows, *slices, rows.with_columns(ad=pl.lit("new")), rows.sort("site_id")):
        assert not told(model.predict, data)


def test_a_file_is_judged_whole(model):
    rows = log(500, 1)
    start = rows.with_columns(price=pl.lit(None, pl.Float64)).sample(CHUNK_ROWS, with_replacement=True, seed=0)
    assert not told(model.predict, pl.concat([start, rows]))
    assert len(told(model.predict, pl.concat([start, start[:10]]))) == 1
