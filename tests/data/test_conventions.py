"""What training inferred applies to later inputs, and a model keeps the reading that it was trained with."""

import json
from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest
from helpers import RELEASED, assert_same_scores, click_log, train

import adcast
from adcast.core.keys import key_of
from adcast.core.migrations import migrated
from adcast.core.saved import flatten, rebuild
from adcast.core.schema import Column, Schema
from adcast.data.chunk import Chunk, Origin
from adcast.data.chunk_parser import parse_chunk
from adcast.data.frames import frame_of
from adcast.data.record_parser import RecordParser

START = datetime(2026, 2, 1)
LOG = click_log(400).select("ad", "price", "click")
DATED = LOG.with_columns(time=pl.Series([START + timedelta(hours=n) for n in range(400)]))
UNIX = DATED.with_columns(pl.col("time").dt.epoch("s"))


def everywhere(row, folder):
    """One row as a dict, a frame, and each kind of file."""
    frame = pl.DataFrame([row])
    frame.write_csv(folder / "commas.csv")
    frame.write_csv(folder / "semicolons.csv", separator=";")
    frame.write_ndjson(folder / "row.jsonl")
    frame.write_parquet(folder / "row.parquet")
    files = [folder / name for name in ("commas.csv", "semicolons.csv", "row.jsonl", "row.parquet")]
    return [row, [row, row], frame, frame.to_pandas().astype("category"), *files]


def test_the_decimal_mark_and_the_day_order_are_saved(tmp_path):
    DATED.write_csv(tmp_path / "log.csv", separator=";", decimal_comma=True, datetime_format="%d/%m/%Y %H:%M")
    train(tmp_path / "log.csv", "ffm").save(tmp_path / "m")
    model = adcast.load(tmp_path / "m")
    typed = {"ad": "a1", "price": 1.125, "time": datetime(2026, 2, 3, 4)}
    expected = model.predict(typed)
    for misread in ({"price": 1125}, {"time": datetime(2026, 3, 2, 4)}):
        assert abs(model.predict(typed | misread) - expected) > 1e-4
    for data in everywhere({"ad": "a1", "price": "1,125", "time": "03/02/2026 04:00"}, tmp_path):
        assert_same_scores(model.predict(data), expected)

    # A typed number has no mark, and a file that shows another mark is believed.
    (tmp_path / "typed.jsonl").write_text(json.dumps(typed, default=str))
    pl.DataFrame([typed, typed | {"price": 0.5}]).write_csv(tmp_path / "points.csv")
    mixed = frame_of([typed, typed | {"price": "0,5"}])
    for data in (tmp_path / "typed.jsonl", tmp_path / "points.csv", mixed):
        assert_same_scores(model.predict(data)[0], expected)
    with pytest.raises(adcast.AdcastError, match=r"column 'time'.* with the day first"):
        model.predict(typed | {"time": "02/13/2026 04:00"})


def test_a_side_table_keeps_its_own_decimal_mark(tmp_path):
    LOG.write_csv(tmp_path / "log.csv", separator=";", decimal_comma=True)
    (tmp_path / "ads.csv").write_text("ad,size\n" + "".join(f"a{n},{1 + n % 4}.125\n" for n in range(12)))
    model, row = train(tmp_path / "log.csv", join=f"{tmp_path}/ads.csv:ad"), {"ad": "a0", "price": 1}
    assert model.predict(row) == model.predict(row | {"size": 1.125}) == model.predict(row | {"size": "1.125"})
    assert model.predict(row) != model.predict(row | {"size": 1125})


@pytest.mark.parametrize("trained", [1, 1000])
def test_unix_times_in_another_unit_are_the_same_instants(trained):
    model = train(UNIX.with_columns(pl.col("time") * trained))
    expected = model.predict(DATED)
    for factor in (1, 10**3, 10**6, 10**9, pl.Series([1, 1000] * 200)):
        later = UNIX.with_columns(pl.col("time") * factor)
        assert_same_scores(model.predict(later), expected)
        assert_same_scores(model.predict(later.to_dicts()), expected)
    row = {"ad": "a1", "price": 1}
    assert model.predict(row | {"time": 202602011500}) == model.predict(row | {"time": "2026-02-01 15:00"})
    for other in (46054, 20261301, 5):
        for data in ([{"ad": "a1", "price": 1, "time": other}], UNIX.with_columns(time=other)):
            with pytest.raises(adcast.AdcastError, match=r"column 'time'.* not a time like those in training"):
                model.predict(data)


def test_dates_are_refused_where_training_had_steps():
    model = train(LOG.with_row_index("time"), time="time")
    for data in (DATED, DATED.to_dicts()):
        with pytest.raises(adcast.AdcastError, match=r"column 'time'.* is not a number"):
            model.predict(data)


def test_a_schema_from_the_first_format_keeps_its_keys_and_digits():
    saved = flatten((Column("id", "category"), Column("n", "both"), Column("price", "number")), [])
    for column in saved["tuple"]:
        column["fields"] = {name: column["fields"][name] for name in ("name", "kind")}
    columns = rebuild(migrated(saved, 1), [])
    schema = rebuild(flatten(Schema(columns[:2]), []), [])  # as when it is saved again

    upper = "6F9619FF-8B86-D011-B42D-00C04FC964FF"
    widened = float(np.float32(0.99))
    for value, text in [(True, "true"), (upper, upper), ("0.50", "0.50"), (widened, "0.9900000095367432")]:
        rows = [{"id": value, "n": 1 / 3}, {"id": value, "n": "NA"}]
        chunk = Chunk(frame_of(rows), Origin("rows"), np.arange(2))
        for parsed in (RecordParser(schema)(rows), parse_chunk(chunk, schema)):
            assert parsed.keys.tolist() == [[key_of(text), key_of(1 / 3)], [key_of(text), key_of("NA")]]
            assert parsed.numbers[0, 0] == 1 / 3
    halves = RecordParser(Schema(columns[2:]))([{"price": np.float16(0.99)}])
    assert halves.numbers.item() == 0.990234375


def test_a_released_model_gains_what_changes_no_key():
    path = RELEASED / "format-1" / "ffm.model"
    row = json.loads(path.with_suffix(".json").read_text())["rows"][0]
    model = adcast.load(path)
    assert model.predict(row | {"time": row["time"] * 1000, "price": f"CA${row['price']}"}) == model.predict(row)
