"""The same rows give the same scores, whatever carries them and whichever type holds each value."""

import enum
import ipaddress
import json
import uuid
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
from helpers import assert_same_scores, click_log, train

import adcast

ROWS = 240
START = datetime(2026, 3, 10)
INDIA = timezone(timedelta(hours=5, minutes=30))
Colour = enum.Enum("Colour", {"RED": "red", "GREEN": "green", "BLUE": "blue"})
IDS = [uuid.UUID(int=(n + 1) * 0x9E3779B97F4A7C15F39CC0605CEDC835 % 2**128) for n in range(4)]

# Each column's values, and other forms of a value that mean the same.
POOLS = {
    "price": [0.99, 1.99, 4.35, 1200.5, 0.1],
    "tier": [0.99, 0.5, 9.99, 2.0],
    "ratio": [16 / 9, 4 / 3, 1 / 3],
    "views": [0, 3, 1200, 17],
    "mobile": [True, False],
    "user": IDS,
    "colour": ["red", "green", "blue"],
    "site_id": [576, 16_777_217, 1_234_567_890_123_456_789],
    "seen": [START + timedelta(hours=31 * n, milliseconds=123 * n) for n in range(7)],
    "dwell": [timedelta(seconds=5.5), timedelta(minutes=3), timedelta(days=2, hours=1)],
    "opens": [time(9), time(15, 30), time(18, 0, 0, 500_000)],
    "tags": [["café", "tea"], ["a, b"], ["tea", "cars", "a, b"], []],
}
FORMS = {
    "price": [np.float32, lambda v: float(np.float32(v)), lambda v: Decimal(str(v)), "CA${:,.2f}".format, np.array],
    "tier": [np.float32, lambda v: float(np.float32(v)), "{:.2f}".format, lambda v: Decimal(f"{v:.3f}"), np.float16],
    "ratio": [np.float32, lambda v: str(np.float32(v)), Fraction, np.longdouble],
    "views": [float, np.int16, "{:,}".format, Decimal, np.float16, pa.scalar],
    "mobile": [int, float, np.bool_, str, lambda v: str(v).upper()],
    "user": [str, lambda v: str(v).upper(), lambda v: v.hex.upper(), lambda v: v.bytes, "{{{}}}".format],
    "colour": [Colour, str.encode, np.str_, " {} ".format],
    "site_id": [str, np.uint64, Decimal, "{}.0".format],
    "seen": [str, np.datetime64, pd.Timestamp, lambda v: v.replace(tzinfo=UTC).astimezone(INDIA), datetime.isoformat],
    "dwell": [timedelta.total_seconds, np.timedelta64, pd.Timedelta, str, lambda v: pd.Timedelta(v).isoformat()],
    "opens": [str, lambda v: v.isoformat("microseconds")],
    "tags": [tuple, set, np.array, json.dumps, repr, "|".join, lambda v: pd.Series(v, dtype=object)],
}
BLANKS = [None, np.nan, pd.NA, pd.NaT, np.float32("nan"), Decimal("NaN"), np.datetime64("NaT", "s"), ""]
CATEGORIES = {"tier": "category", "ratio": "category"}


def log(seed):
    """Rows in which every column bears on the click, and some cells are missing."""
    random = np.random.default_rng(seed)
    picks = {name: random.integers(len(pool), size=ROWS) for name, pool in POOLS.items()}
    odds = sum(places % 2 - 0.45 for places in picks.values())
    blank = {name: (random.random(ROWS) < 0.08) & (name != "site_id") for name in POOLS}
    rows = [{name: None if blank[name][n] else POOLS[name][picks[name][n]] for name in POOLS} for n in range(ROWS)]
    return [row | {"click": int(click)} for row, click in zip(rows, random.logistic(odds) > 0, strict=True)]


def respelled(rows, seed):
    random = np.random.default_rng(seed)

    def other(name, value):
        if value is None:
            return BLANKS[random.integers(len(BLANKS))]
        return FORMS[name][random.integers(len(FORMS[name]))](value)

    return [row | {name: other(name, row[name]) for name in FORMS} for row in rows]


def retyped(table, **types):
    return pa.table({name: table[name].cast(types.get(name, table[name].type)) for name in table.column_names})


def carriers(rows, folder):
    table = pa.Table.from_pylist(rows)
    narrow = retyped(table, price=pa.float32(), tier=pa.float32(), ratio=pa.float32(), mobile=pa.int8())
    narrow = retyped(narrow, views=pa.float16(), seen=pa.timestamp("ns", "+05:30"), dwell=pa.duration("ms"))
    frame = pd.DataFrame(rows)
    as_json = frame.assign(tags=[(tags and json.dumps(tags)) or None for tags in frame["tags"]])
    as_json.to_csv(folder / "rows.csv", index=False, na_rep="")
    (folder / "rows.jsonl").write_text("".join(json.dumps(row, default=str) + "\n" for row in rows))
    pq.write_table(retyped(narrow, seen=pa.timestamp("ms", "Asia/Tokyo")), folder / "rows.parquet")
    return {
        "Arrow": table,
        "a batch": narrow.combine_chunks().to_batches()[0],
        "a stream": table.to_reader(),
        "Polars": pl.DataFrame(table).with_columns(pl.col("colour").cast(pl.Categorical)).lazy(),
        "pandas": frame,
        "an index": frame.set_index(["colour", "site_id"]),
        "nullable": frame.convert_dtypes(),
        "categoricals": frame.astype(dict.fromkeys(["price", "tier", "colour", "views", "mobile", "seen"], "category")),
        "Arrow-backed": narrow.to_pandas(types_mapper=pd.ArrowDtype),
        "widened": frame.astype(dict.fromkeys(["price", "tier", "ratio"], "float32")).to_dict("records"),
        "structured": frame.astype({"price": "float32"}).to_records(index=False),
        "JSON": json.loads(json.dumps(rows, default=str)),
        **{name: folder / name for name in ("rows.csv", "rows.jsonl", "rows.parquet")},
    }


@pytest.mark.parametrize("seed", range(2))
def test_every_carrier_gives_the_same_scores(seed, tmp_path):
    rows = log(seed)
    trained_on = carriers(rows, tmp_path)[["Arrow", "a batch"][seed]]
    train(trained_on, "ffm", type=CATEGORIES, known="dwell").save(tmp_path / "model")
    model = adcast.load(tmp_path / "model")
    expected = model.predict(rows)
    for name in POOLS:
        assert np.abs(model.predict([row | {name: None} for row in rows]) - expected).max() > 1e-3, name
    for name, data in carriers(rows, tmp_path).items():
        np.testing.assert_allclose(model.predict(data), expected, rtol=0, atol=1e-6, err_msg=name)
    mixed = respelled(rows, seed)
    assert_same_scores(model.predict(mixed), expected)
    assert_same_scores([model.predict(row) for row in mixed], expected)
    assert_same_scores(model.predict(pd.DataFrame(mixed, dtype=object)), expected)
    assert_same_scores(model.rank({}, mixed), expected)
    long = pd.DataFrame(mixed * 5, dtype=object)  # long columns are read in bulk
    assert_same_scores(model.predict(long), np.tile(expected, 5))


@pytest.mark.parametrize("carrier", ["rows.csv", "rows.jsonl", "rows.parquet", "pandas", "widened"])
def test_a_model_from_any_carrier_scores_typed_rows_alike(carrier, tmp_path):
    rows = log(0)
    data = carriers(rows, tmp_path)[carrier]
    model = train(data, type=CATEGORIES | {"dwell": "number"})
    assert_same_scores(model.predict(rows), model.predict(data))


def one_column(values, name="x"):
    """A table in which the click depends on which of two values a row has."""
    rows = np.arange(80)
    return pa.table({name: values.take(rows % 2), "click": rows % 8 % 3 > rows % 2})


def of_pandas(values):
    return pa.array(pd.Series(values))


TYPES = {
    "float16": (pa.array(np.float16([0.99, 7.3])), "number", [0.99, float(np.float16(7.3))]),
    "uint64": (pa.array([2**64 - 1, 2**64 - 2], pa.uint64()), "category", [str(2**64 - 1), 2**64 - 2]),
    "decimal32": (pa.array([Decimal("0.99"), Decimal(2)], pa.decimal32(5, 2)), "number", [0.99, 2]),
    "decimal256": (pa.array([Decimal("0.99"), Decimal(2)], pa.decimal256(50, 9)), "number", [0.99, 2]),
    "bool8": (pa.array([7, 0], pa.int8()).cast(pa.bool8()), "category", [True, 0]),
    "json": (pa.array(['"a"', '"b"'], pa.json_()), "category", ['"a"', '"b"']),
    "binary": (pa.array([b"\xff\x01", b"\xfe\x01"]), "category", [b"\xff\x01", "fe01"]),
    "date64": (pa.array([date(2026, 1, 1), date(2026, 1, 3)], pa.date64()), "time", ["2026-01-01", date(2026, 1, 3)]),
    "time32": (pa.array([time(1), time(2)], pa.time32("s")), "category", [time(1), "02:00:00"]),
    "duration": (pa.array([1, 90], pa.duration("s")), "number", [1, "PT1M30S"]),
    "dictionary": (pa.array(np.float32([0.99, 2])).dictionary_encode(), "number", [0.99, 2]),
    "list view": (pa.array([[1, 2], [3]], pa.list_view(pa.int8())), "list", ["1 2", (3.0,)]),
    "fixed list": (pa.array([[0.1, 2], [0.3, 4]], pa.list_(pa.float32(), 2)), "number", [[0.1, 2], "0.30|4"]),
    "union": (
        pa.UnionArray.from_sparse(pa.array([0, 1], pa.int8()), [pa.array([1, 1]), pa.array(["a", "a"])]),
        "category",
        [1, "a"],
    ),
    "months": (
        of_pandas(pd.period_range("2026-01", periods=2, freq="M")),
        "category",
        [pd.Period("2026-01"), "2026-02"],
    ),
    "days": (of_pandas(pd.period_range("2026-01-01", periods=2)), "time", [pd.Period("2026-01-01"), date(2026, 1, 2)]),
    "intervals": (of_pandas(pd.cut([1, 30], [0, 18, 65])), "category", [pd.Interval(0.0, 18.0), "(18, 65]"]),
    "text": (
        pa.array(["10.0.0.1", "::1"], pa.string_view()).cast(pa.large_string()),
        "category",
        [ipaddress.ip_address("10.0.0.1"), "::1"],
    ),
}


@pytest.mark.parametrize("name", TYPES)
def test_each_arrow_type_is_read(name):
    values, kind, others = TYPES[name]
    model = train(table := one_column(values))
    assert adcast.inspect(model)["columns"][0]["type"] == kind
    scores = model.predict(table)[:2]
    assert scores[0] > scores[1] + 0.1
    assert_same_scores(model.predict([{"x": value} for value in others]), scores)


def test_encodings_of_a_column_change_nothing():
    model = train(table := one_column(pa.array([3, 5])))
    sparse = table.to_pandas().astype({"x": pd.SparseDtype(int)})
    big_endian = np.array([(value,) for value in table["x"].to_pylist()], [("x", ">i4")])
    for data in (pa.table({"x": pc.run_end_encode(table["x"])}), sparse, big_endian):
        assert_same_scores(model.predict(data), model.predict(table))


RECORDS = [{"a": 1}, [{"a": 1}]]
UNREADABLE = [[[1], [2]], np.ones((2, 2)), object(), 1 + 2j, len, pa.MonthDayNano([1, 2, 3]), 10**5000, [10**5000]]


@pytest.fixture(scope="module")
def model():
    return train(log(0), type=CATEGORIES)


@pytest.mark.parametrize("value", UNREADABLE, ids=range(len(UNREADABLE)))
def test_what_is_no_value_is_refused_by_name(value, model):
    rows = log(0)[:30]
    for data in ([row | {"extra": value} for row in rows], [*rows, rows[0] | {"extra": value}]):
        with pytest.raises(adcast.AdcastError, match=r"row \d+, column 'extra'"):
            train(data)
        assert_same_scores(model.predict(pd.DataFrame(data)), model.predict(data))
    adcast.inspect(data, ignore="extra")


@pytest.mark.parametrize("value", RECORDS + UNREADABLE, ids=range(len(RECORDS + UNREADABLE)))
def test_what_is_no_value_is_never_scored(value, model):
    rows = log(0)[:2]
    for name in ("colour", "price", "seen", "tags"):
        spoilt = [rows[0], rows[1] | {name: value}]
        for data in (spoilt, pd.DataFrame(spoilt, dtype=object)):
            with pytest.raises(adcast.AdcastError, match=f"row 2, column '{name}'"):
                model.predict(data)


def test_columns_of_records_are_left_out_and_named(tmp_path):
    plain = click_log(100).drop("truth")
    nested = {
        "struct": pa.array([{"a": n} for n in range(100)]),
        "structs": pa.array([[{"a": n}] for n in range(100)]),
        "map": pa.array([[("a", n)] for n in range(100)], pa.map_(pa.string(), pa.int64())),
    }
    arrow = pa.table({name: plain[name].to_list() for name in plain.columns} | nested)
    pq.write_table(arrow, tmp_path / "x.parquet")
    dicts = [row | {"map": {"a": 1} if n % 2 else "none"} for n, row in enumerate(arrow.to_pylist())]
    expected = train(plain).predict(plain)
    for data in (arrow, tmp_path / "x.parquet", dicts):
        with pytest.warns(adcast.AdcastWarning, match="left out 'struct', 'structs', 'map'"):
            model = train(data)
        assert_same_scores(model.predict(data), expected)


def test_look_alike_characters_are_one_value():
    model = train(one_column(pa.array(["New York 1", "Rome 2"])), type={"x": "category"})
    rows = [{"x": text} for text in ("New York 1", "New\u00a0York \uff11", "Oslo")]
    for data in (rows, pl.DataFrame(rows * 400)):
        usual, twin, unseen = model.predict(data)[:3]
        assert usual == pytest.approx(twin) != unseen


def test_nesting_of_any_depth_is_refused(model):
    deep = []
    for _ in range(100_000):
        deep = [deep]
    for call in (model.predict, model.explain):
        with pytest.raises(adcast.AdcastError, match="column 'tags': it holds records or nested lists"):
            call(log(0)[0] | {"tags": deep})


def test_nested_lists_are_refused_in_files_too(model, tmp_path):
    frame = pl.DataFrame(pa.Table.from_pylist(log(0))).drop("user", "dwell").with_columns(tags=pl.lit([["a"], ["b"]]))
    frame.write_parquet(tmp_path / "x.parquet")
    frame.with_columns(tags=pl.lit('[["a"], ["b"]]')).write_csv(tmp_path / "x.csv")
    for path in tmp_path.iterdir():
        with pytest.raises(adcast.AdcastError, match="row 1, column 'tags': it holds records or nested lists"):
            train(path)


@pytest.mark.parametrize(
    "cells",
    [
        {"colour": "x" * (9 << 20)},
        {"unused": "é" * (5 << 20)},
        {"tags": ["x" * (3 << 20)] * 2, "colour": "x" * (3 << 20)},
    ],
    ids=["text", "an unused column", "together"],
)
def test_a_row_past_the_limit_is_refused(cells, model):
    rows = log(0)[:3]
    rows[1] = rows[1] | cells
    context = {name: rows[1].pop(name) for name in list(cells)[:1]}
    merged = [rows[0], rows[1] | context, rows[2]]
    calls = [lambda: model.predict(merged), lambda: model.predict(pd.DataFrame(merged)), lambda: train(merged)]
    for call in calls:
        with pytest.raises(adcast.AdcastError, match=r"row 2, column .* the limit on a row, 8 MB"):
            call()
    with pytest.raises(adcast.AdcastError, match="the limit on a row"):
        model.rank(context, [rows[1]])


def test_a_row_within_the_limits_is_read(model):
    row = log(0)[0] | {"colour": "x" * (7 << 20)}
    assert_same_scores(model.predict(pd.DataFrame([row])), model.predict(row))
    with pytest.raises(adcast.AdcastError, match="the limit is 10,000"):
        model.predict(row | dict.fromkeys(map(str, range(10_000))))


def test_a_table_that_is_too_wide_is_refused_at_every_door(model):
    row = dict.fromkeys(map(str, range(10_001)), 1)
    calls = [train, model.predict, lambda data: model.rank({}, data), adcast.exposure.fit]
    calls.append(lambda data: adcast.lookalike(data, [1], id="0", size=1))
    for data in ([row], pd.DataFrame([row]), pl.DataFrame([row])):
        for call in calls:
            with pytest.raises(adcast.AdcastError, match="10,001 columns, and the limit is 10,000"):
                call(data)


def test_a_row_that_is_too_long_is_refused_in_every_job():
    long = {"note": "x" * (9 << 20)}
    users = pl.DataFrame({"id": range(30), "age": [20, 30] * 15})
    for call in (
        lambda: adcast.exposure.fit([{"date": "2026-01-01", "ad_id": "a", "impressions": 1} | long]),
        lambda: adcast.lookalike(users, [{"id": 1} | long], id="id", size=1),
    ):
        with pytest.raises(adcast.AdcastError, match="row 1, column 'note': it passes the limit on a row"):
            call()


@pytest.mark.parametrize(
    ("values", "declared"),
    [(["1.1", "1.10"], "category"), ([10**9, 10**9 + 1], "number"), ([1e9 + 0.25, 1e9 + 0.5], "number")],
)
def test_values_that_training_tells_apart_stay_apart(values, declared):
    model = train(one_column(pa.array(values)), type={"x": declared})
    assert model.predict({"x": values[0]}) > model.predict({"x": values[1]}) + 0.1


def test_keys_are_bound_in_each_dict(model):
    rows = log(0)[:20]
    mixed = [{name.upper() if n % 2 else name: value for name, value in row.items()} for n, row in enumerate(rows)]
    assert_same_scores(model.predict(mixed), model.predict(rows))
    assert model.explain(mixed).equals(model.explain(rows))
    assert_same_scores(model.rank(rows[0], mixed), model.predict(rows))


def test_candidates_may_be_a_frame(model):
    context, *rows = log(0)[:20]
    candidates = [{"Colour": row["colour"], "price": row["price"], "views": row["views"]} for row in rows]
    expected = model.predict([context | {name: row[name] for name in ("colour", "price", "views")} for row in rows])
    frame = pd.DataFrame(candidates)
    for data in (candidates, frame, frame.set_index("Colour"), pl.DataFrame(candidates), pa.table(frame)):
        assert_same_scores(model.rank(context, data), expected)
    for data in (iter(candidates), pl.LazyFrame(candidates)):
        assert_same_scores(model.rank(context, data), expected)
    for data in ([], iter([]), pd.DataFrame(), frame[:0]):
        assert model.rank(context, data).shape == (0,)
    with pytest.raises(adcast.AdcastError, match="no column 'mobile'"):
        model.rank({}, frame)


@pytest.mark.parametrize(
    ("context", "candidates", "message"),
    [
        ({}, [1, 2], "candidate 1 must be a dict"),
        ({}, [{}, None], "candidate 2 must be a dict"),
        ({}, {"colour": "red"}, "candidates must be a list of dicts or a frame, not dict"),
        ({}, "red", "not str"),
        ({}, 3, "not int"),
        ([{}], [{}], "the context must be a dict"),
    ],
)
def test_other_things_cannot_be_ranked(context, candidates, message, model):
    with pytest.raises(adcast.AdcastError, match=message):
        model.rank(context, candidates)
