"""The kernels that read plainly written cells give exactly what the definitions of one value give."""

import collections
import enum
import math
import struct
import sys

import numpy as np
import polars as pl
import pytest
import xxhash
from hypothesis import given, settings
from hypothesis import strategies as st

from adcast.core.errors import AdcastError
from adcast.core.schema import Column, Conventions, Schema
from adcast.core.xxh3 import LONGEST
from adcast.data.cells.kernels import UNREAD_KEY, UNREAD_NUMBER, quick_keys, quick_numbers
from adcast.data.cells.numbers import number_of
from adcast.data.cells.per_cell import BadCell
from adcast.data.cells.spelling import Spelling
from adcast.data.cells.texts import hashed
from adcast.data.cells.times import instant_of
from adcast.data.record_parser import RecordParser
from adcast.data.source import Source

texts = st.one_of(
    st.text("0123456789.,-+eE :", max_size=8),
    st.text("0123456789abcdefABCDEF-{}", min_size=30, max_size=38),
    st.text(st.characters(max_codepoint=127), max_size=14),
    st.text(max_size=4),
    st.uuids().map(str),
    st.integers(-(10**18), 10**18).map(str),
    st.decimals(-(10**9), 10**9, places=5).map(str),
    st.datetimes().map(str),
    st.sampled_from(["true", "TRUE", "False", "falsy", "(0.0, 1]", "-0", "-007", "1e5", "1e+5", "NA", "-", "inf"]),
)
cells = texts | st.none() | st.booleans() | st.integers(-(2**70), 2**70) | st.floats() | st.integers().map(float)
edges = [0, -1, 2**63 - 1, -(2**63), 2**63, -0.0, 2.0**53, 1e22, math.inf, -math.inf, math.nan, "", "\ud800", "a\nb"]


def test_the_compiled_hash_is_xxh3_at_every_length():
    letters = np.random.default_rng(0).choice(list("ghijklmnopq"), LONGEST + 1)
    words = ["".join(letters[:length]) for length in range(1, LONGEST + 2)]
    *keys, too_long = quick_keys(pl.Series(words), numeric=False).tolist()
    assert keys == [xxhash.xxh3_64_intdigest(word.encode()) for word in words[:-1]]
    assert too_long == UNREAD_KEY
    assert hashed(pl.Series([*words, None, ""])).tolist() == [
        *(xxhash.xxh3_64_intdigest(word.encode()) for word in words),
        0,
        0,
    ]


@settings(max_examples=50)
@given(st.lists(texts, min_size=20, max_size=20), st.booleans())
def test_a_quick_key_is_the_key_of_the_spelling(values, numeric):
    spelling = Spelling(numeric=numeric)
    for text, key in zip(values[3:], quick_keys(pl.Series(values)[3:], numeric).tolist(), strict=True):
        assert key in (UNREAD_KEY, spelling.key(text)), text


@given(st.lists(texts, min_size=20, max_size=20), st.sampled_from(".,"))
def test_a_quick_number_is_the_same_to_the_last_bit(values, decimal):
    for text, number in zip(values, quick_numbers(pl.Series(values), decimal == ".").tolist(), strict=True):
        if number != UNREAD_NUMBER:
            assert struct.pack("d", number) == struct.pack("d", number_of(text, decimal)), text


USUAL = ["68fd1e64", "-12", "New York", "a.com/b", None, "10.0.0.1", "2001:db8::1", "1234567890.1698765432", "18-24"]


def test_usual_cells_take_the_fast_path():
    assert UNREAD_KEY not in quick_keys(pl.Series(USUAL), False).tolist()
    assert quick_numbers(pl.Series(["12", "-0.25", "007"]), True).tolist() == [12, -0.25, 7]


KINDS = {"count": "both", "id": "category", "price": "number"}
PARSER = RecordParser(Schema(tuple(Column(name, kind) for name, kind in KINDS.items())))


def as_number(cell):
    try:
        number = number_of(cell)
    except BadCell:
        return None
    return math.nan if math.isinf(number) else number


@given(st.lists(cells | st.sampled_from(edges), min_size=20, max_size=20))
def test_a_dicts_cells_are_read_as_each_would_be_alone(values):
    for cell in (*values, *edges):
        number = as_number(cell)
        amount = None if number is None else cell
        rows = PARSER([{"extra": cell, "price": amount, "count": amount, "id": cell}])
        assert rows.keys[0].tolist() == [Spelling(numeric=True).key(amount), Spelling().key(cell)], cell
        np.testing.assert_array_equal(rows.numbers[0], math.nan if number is None else number)


@pytest.mark.parametrize("zone", ["UTC", "Asia/Tokyo"])
def test_a_dicts_unix_time_is_read_as_it_would_be_alone(zone):
    parser = RecordParser(Schema((Column("at", "time", unit="seconds"),), conventions=Conventions(timezone=zone)))
    times = [1_770_000_000, 1_770_000_000.0, "1770000000", 1_770_000_000.1234567, 1_770_000_000_000, 0, 2_600_000_000]
    expected = [instant_of(time, "seconds", None, zone, strict=True) for time in times]
    assert parser([{"at": time} for time in times]).numbers[:, 0].tolist() == expected
    with pytest.raises(AdcastError, match="not a time like those in training"):
        parser([{"at": 12_345}])


def test_reading_a_dict_leaves_every_count_of_references_as_it_was():
    record = {"id": "".join("an id"), "count": 10**12, "price": float("0.5"), "note": "\ud800"}
    watched = [record, *record.values(), float]
    PARSER([record])
    before = list(map(sys.getrefcount, watched))
    PARSER([record] * 1000)
    assert list(map(sys.getrefcount, watched)) == before


def test_any_mapping_and_any_kind_of_text_may_name_the_cells():
    names = enum.StrEnum("names", ["id", "count", "price"])
    plain = {"id": "a", "count": 3, "price": 0.5}
    others = [
        {names(name): cell for name, cell in plain.items()},
        {np.str_(name): cell for name, cell in plain.items()},
        collections.ChainMap({"id": "a"}, plain),
        collections.OrderedDict(reversed(plain.items())),
    ]
    rows, expected = PARSER(others), PARSER([plain] * len(others))
    assert rows.keys.tolist() == expected.keys.tolist()
    assert rows.numbers.tolist() == expected.numbers.tolist()


def test_candidates_lie_over_their_context_cell_by_cell():
    context = {"ID": "a", "count": "1,200", "price": "$2"}
    candidates = [{"price": "$3"}, {"Count": 4, "note": "x"}, {"id": None}]
    merged = [
        {"id": "a", "count": 1200, "price": 3},
        {"id": "a", "count": 4, "price": 2},
        {"id": None, "count": 1200, "price": 2},
    ]
    rows, expected = PARSER.merged(context, candidates), PARSER(merged)
    assert rows.keys.tolist() == expected.keys.tolist()
    assert rows.numbers.tolist() == expected.numbers.tolist()


@pytest.mark.parametrize("carrier", [list, pl.DataFrame])
def test_a_candidates_misspelt_column_is_named(carrier):
    told = []
    PARSER.merged({"id": "a", "count": 1, "price": 2}, carrier([{"pricee": 3, "note": "x"}]), told.append)
    assert told == ["the model has no column 'pricee', so it is ignored; did you mean 'price'?"]


def test_a_bad_cell_of_the_context_counts_only_where_a_candidate_takes_it():
    context = {"id": "a", "count": 1, "price": "dear"}
    assert PARSER.merged(context, [{"price": 1}, {"price": 2}]).number_column("price").tolist() == [1, 2]
    with pytest.raises(AdcastError, match="row 2, column 'price'"):
        PARSER.merged(context, [{"price": 1}, {"id": "b"}])


@given(st.lists(st.lists(st.text("ab1 #\\'é\t", max_size=3), min_size=3, max_size=3), min_size=1), st.booleans())
def test_a_block_with_no_quotes_is_read_as_one_with_them_is(tmp_path_factory, rows, crlf):
    def frame(last_row):
        path = tmp_path_factory.mktemp("bare") / "rows.csv"
        lines = ["x,y,z", "1,2,3", *map(",".join, rows), last_row, ""]
        path.write_bytes(("\r\n" if crlf else "\n").join(lines).encode())
        return pl.concat(chunk.frame for chunk in Source.of(path))

    assert frame("4,5,6").equals(frame('4,5,"6"'))


def test_a_short_row_and_a_long_one_do_not_make_up_for_each_other(tmp_path):
    (tmp_path / "rows.csv").write_text("x,y,z\n" + "1,2,3\n" * 20 + "1,2\n1,2,3,4\n")
    with pytest.raises(AdcastError, match="line 22: 2 cells where there should be 3"):
        list(Source.of(tmp_path / "rows.csv"))
