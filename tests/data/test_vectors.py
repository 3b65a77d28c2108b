import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
from helpers import assert_same_scores, read, train

import adcast
from adcast.data.record_parser import RecordParser

ROWS = 600
random = np.random.default_rng(0)
MATRIX = random.normal(size=(ROWS, 4)).round(4)
CLICKS = (random.random(ROWS) < 1 / (1 + np.exp(-MATRIX @ [2, -2, 0, 1]))).astype(int)
LOG = pl.DataFrame({"emb": MATRIX.tolist(), "ad": random.choice(list("abc"), ROWS), "click": CLICKS})


def joined_by(mark, around="{}"):
    return lambda row: around.format(mark.join(map(str, row.tolist())))


SPELLINGS = {
    "json": lambda row: json.dumps(row.tolist()),
    "numpy": str,
    "repr": lambda row: repr(row.astype(np.float32)),
    "scalars": lambda row: str(list(row)),
    "tuple": lambda row: str(tuple(row.tolist())),
    "postgres": joined_by(",", "{{{}}}"),
    "tensor": joined_by(", ", "tensor([[{}]])"),
    "decimal commas": lambda row: joined_by(";")(row).replace(".", ","),
    **{f"joined by {mark!r}": joined_by(mark) for mark in "|,; "},
    "list": np.ndarray.tolist,
    "float32": lambda row: row.astype(np.float32),
    "batch of one": lambda row: row[None, :],
}


@pytest.mark.parametrize("spell", SPELLINGS.values(), ids=SPELLINGS)
def test_a_vector_is_read_as_numbers_however_it_is_written(spell):
    records = [{"x": spell(row), "click": 1} for row in MATRIX[:40]] + [{"x": None, "click": 0}]
    expected = np.vstack([MATRIX[:40], np.full(4, np.nan)])
    data = read(records, label="click")
    assert data.schema.inputs.names == ["x[0]", "x[1]", "x[2]", "x[3]"]
    np.testing.assert_array_equal(data.rows.spool().numbers, expected)
    np.testing.assert_array_equal(RecordParser(data.schema)(records).numbers, expected)


def test_a_model_learns_from_vectors_and_scores_them_alike_from_every_source(tmp_path):
    train(LOG).save(tmp_path / "model")
    model = adcast.load(tmp_path / "model")
    assert model.evaluate(LOG)["auc"] > 0.85
    LOG.write_parquet(tmp_path / "log.parquet")
    LOG.write_ndjson(tmp_path / "log.jsonl")
    pd.DataFrame(LOG.to_dicts()).to_csv(tmp_path / "log.csv", index=False)
    arrays = LOG.with_columns(pl.col("emb").cast(pl.Array(pl.Float32, 4)))
    apart = LOG.drop("emb").with_columns(pl.Series(f"emb[{place}]", MATRIX[:, place]) for place in range(4))
    for data in (*tmp_path.glob("log.*"), arrays, arrays.to_arrow(), LOG.to_dicts(), apart, apart.to_dicts()):
        assert_same_scores(model.predict(data), model.predict(LOG))
    first = LOG.row(0, named=True)
    for candidates in ([{"ad": first["ad"]}], LOG[:1].select("ad")):
        assert_same_scores(model.rank({"Emb": MATRIX[0]}, candidates), model.predict(first))
    assert_same_scores(model.rank({"ad": first["ad"]}, LOG[:1].select("emb")), model.predict(first))
    for wrong, message in (({"emb": [1.5, 2]}, "'emb': it holds 2 numbers, and .* hold 4"), ({}, "no column 'emb';")):
        for data in ([{"ad": "a"} | wrong], pl.DataFrame([{"ad": "a"} | wrong])):
            with pytest.raises(adcast.AdcastError, match=message):
                model.predict(data)


def test_a_side_table_supplies_vectors():
    model = train(LOG.drop("emb").with_row_index("id"), join={"id": LOG.select("emb").with_row_index("id")})
    assert model.predict({"id": 3, "ad": "a"}) == model.predict({"id": 3, "ad": "a", "emb": MATRIX[3]})
    assert model.predict({"id": 3, "ad": "a"}) != model.predict({"id": 3, "ad": "a", "emb": MATRIX[4]})


def test_ids_weights_and_intervals_are_no_vectors_and_the_user_has_the_last_word():
    whole = random.integers(1, 50, (ROWS, 4)).tolist()
    columns = {"items": whole, "items_weights": MATRIX.tolist(), "item_vec": whole, "flags": (MATRIX > 0) * 1}
    log = pl.DataFrame(columns | {"band": ["(0.5, 1.5]", "(1.5, 2.5]"] * (ROWS // 2), "click": CLICKS})
    assert set(read(log, label="click").schema.vectors) == {"item_vec", "flags"}
    declared = {"items_weights": "vector", "flags": "list"}
    assert set(read(log, label="click", type=declared).schema.vectors) == {"item_vec", "items_weights"}
